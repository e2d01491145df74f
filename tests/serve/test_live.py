"""The SDKs talk through the proxy to SmolLM2-135M on a real Ollama, on llama.cpp's own server and embedded."""

import contextlib
import json

import pytest

import live
from langquant.models.base import Endpoints
from langquant.models.embedded import weights
from serving import Served
from support import LITERAL

pytestmark = pytest.mark.live

#: The updater keeps only the first line, so a prompt that grew by the rest would have had the history.
TURNS = ("+My dog is called Biscuit.\n" + "Hello! " * 100, "Name a colour.", "What is my dog called?")
KIND = {"type": "object", "properties": {"kind": {"enum": ["dog", "cat"]}}, "required": ["kind"]}
TOOLS = [{"type": "function", "function": {"name": "count_pets", "parameters": KIND}}]
#: SmolLM2's own template has no tools. From this one llama.cpp works out how a call is written.
TEMPLATE = """\
{%- if tools %}{{ '<|im_start|>system\\nTools: ' + tools | tojson + '<|im_end|>\\n' }}{% endif %}
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\\n' + (message.content or '') }}
    {%- for call in message.tool_calls or [] %}
        {{- '{"name": "' + call.function.name + '", "arguments": ' + call.function.arguments | tojson + '}' }}
    {%- endfor %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


@pytest.fixture(scope="module", params=["ollama", "llama.cpp", "embedded"])
def served(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with contextlib.ExitStack() as stack:
        if request.param == "ollama":
            spec, endpoints = live.ollama_model(), Endpoints(ollama_url=live.ollama_url())
        elif request.param == "llama.cpp":
            file = weights.locate(live.embedded_model(), lambda *_: None)
            (folder / "template").write_text(TEMPLATE)
            flags = "-m", file, "-c", 2048, "--alias", "smollm2", "--chat-template-file", folder / "template"
            url = stack.enter_context(live.llama_server(folder, *flags))
            spec, endpoints = "openai:smollm2", Endpoints(base_url=f"{url}/v1")
        else:
            spec, endpoints = live.embedded_model(), Endpoints()
        choices = {"model": spec, "updater": LITERAL, "temperature": 0.0, "budget": 500, "recall": 0}
        running = stack.enter_context(Served(folder / "store", endpoints, **choices))
        running.model = spec.removeprefix("openai:").rpartition("/")[2]
        yield running
    assert not [line for line in running.log if "A request failed" in line]


def openai_client(served):
    from openai import OpenAI

    return OpenAI(base_url=f"{served.url}/v1", api_key="none", _strict_response_validation=True)


def by_openai(served, messages, most, schema=None):
    """The reply, whether it was cut, and the tokens that were read and written."""
    wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    with openai_client(served) as client:
        assert served.model in [it.id for it in client.models.list()]
        *chunks, last = client.chat.completions.create(
            model=served.model,
            messages=messages,
            max_tokens=most,
            stream=True,
            stream_options={"include_usage": True},
            response_format=schema and wanted,
        )
    text = "".join(it.choices[0].delta.content or "" for it in chunks)
    return text, chunks[-1].choices[0].finish_reason == "length", last.usage.prompt_tokens, last.usage.completion_tokens


def by_ollama(served, messages, most, schema=None):
    from ollama import Client

    client = Client(host=served.url)
    assert served.model in [it.model for it in client.list().models]
    answer = client.chat(served.model, messages, format=schema, options={"num_predict": most})
    return answer.message.content, answer.done_reason == "length", answer.prompt_eval_count, answer.eval_count


either_protocol = pytest.mark.parametrize("ask", [by_openai, by_ollama])


@either_protocol
def test_a_fact_is_recalled_without_the_history(served, ask):
    before, messages, read = set(served.names()), [], []
    for text, most in zip(TURNS, (2, 2, 12), strict=True):
        # No two chats open alike.
        messages.append({"role": "user", "content": text if messages else text + ask.__name__})
        reply, cut, given, made = ask(served, messages, most)
        assert made == most if cut else 0 < made <= most
        messages.append({"role": "assistant", "content": reply})
        read.append(given)
    assert "Biscuit" in reply
    assert read[0] > 200 > 100 > read[2] > 20
    (name,) = set(served.names()) - before
    session = served.session(name)
    assert [it.origin for it in session.log()] == ["serve"] * 3 + ["create"]
    assert session.verify().ok


@either_protocol
def test_a_response_format_is_obeyed(served, ask):
    reply, cut, *_ = ask(served, [{"role": "user", "content": "Is a poodle a dog or a cat?"}], 60, KIND)
    assert (json.loads(reply)["kind"] in ("dog", "cat"), cut) == (True, False)


@pytest.mark.parametrize("served", ["ollama"], indirect=True)
def test_ollamas_refusal_of_tools_reaches_the_client(served):
    from openai import BadRequestError

    with openai_client(served) as client, pytest.raises(BadRequestError, match="does not support tools"):
        client.responses.create(model=served.model, input="Hello.", tools=[{"type": "function", "name": "count_pets"}])


@pytest.mark.parametrize("served", ["llama.cpp"], indirect=True)
def test_a_tool_round_is_one_turn(served):
    messages = [{"role": "user", "content": "How many dogs do I have?"}]
    request = {
        "model": served.model,
        "messages": messages,
        "tools": TOOLS,
        "extra_headers": {"X-LangQuant-Session": "t"},
    }
    # A model this small calls a tool only if the start of a call is put in its mouth.
    force = {"tool_choice": "required", "parallel_tool_calls": False, "logit_bias": {'{"': 100}}
    with openai_client(served) as client:
        first = client.chat.completions.create(**request, **force, max_tokens=40)
        (choice,) = first.choices
        (call,) = choice.message.tool_calls
        assert (choice.finish_reason, call.function.name) == ("tool_calls", "count_pets")
        assert json.loads(call.function.arguments)["kind"] in ("dog", "cat")
        messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Woof. " * 30}]
        second = client.chat.completions.create(**request, tool_choice="none", max_tokens=4)
    assert second.choices[0].message.content
    assert second.usage.prompt_tokens > first.usage.prompt_tokens + 60
    assert [it.origin for it in served.session("t").log()] == ["serve", "create"]
