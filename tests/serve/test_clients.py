"""Real clients hold a conversation through the proxy, over a scripted server of either protocol.

Each test imports its own client, since together they take seconds to load.
"""

import asyncio
import json
import os
import select
import subprocess

import pytest
from pydantic import BaseModel

import live
from emulator import Terminal
from fake_server import Reply
from serving import MODEL, Served, counting, items_in
from support import LITERAL, command

#: The updater keeps the lines with a plus. So the others can reach the model again only as history.
TURNS = ("+My dog is called Biscuit.\nAhoy!", "Is it raining in Oslo?", "What is my dog called?")
ALL_REPLIES = ["Reply 1.", "Reply 2.", "Reply 3."]
SYSTEM = "Be brief."
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The weather in a city.", "parameters": CITY}
CALLS = [("weather", {"city": "Oslo"}), ("weather", {"city": "Tromsø"})]

streamed_or_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
#: The two SDKs are tried over both servers, so one will do for what is built on them.
over_ollama = pytest.mark.parametrize("served", [MODEL], ids=["over Ollama"], indirect=True)


class Pet(BaseModel):
    name: str


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sleet in {city}."


@pytest.fixture(params=[MODEL, f"openai:{MODEL}"], ids=["over Ollama", "over OpenAI"])
def served(request, store, server):
    """The model calls two tools in turn 2 if it is offered any, and always thinks first."""
    numbered = counting()

    def respond(call):
        if call.body.get("tools") and call.prompt == TURNS[1]:
            return Reply("One moment.", thinking="Pondering.", calls=CALLS)
        text = numbered(call)
        return Reply(json.dumps({"name": text}) if call.schema else text, thinking="Pondering.")

    server.responder = respond
    server.routes["/api/tags"] = {"models": [{"name": MODEL, "model": MODEL, "digest": "0" * 64}]}
    server.routes["/api/show"] = {"model_info": server.model_info, "capabilities": ["completion", "tools"]}
    server.routes["/v1/models"] = {"data": [{"id": MODEL}]}
    with Served(store, server, updater=LITERAL, model=request.param) as running:
        yield running
    assert not [line for line in running.log if "A request failed" in line]


def check(served, replies, *, tools=False, system=SYSTEM):
    """What must hold once a client has said `TURNS`."""
    assert replies == ALL_REPLIES
    calls = [call for call in served.calls if call.path != "/api/generate"]  # `ollama run` loads its model with that.
    sent = [[(it["role"], it["content"]) for it in call.body["messages"][1:]] for call in calls]
    if tools:
        _, _, asking, *results = calls[2].body["messages"]
        assert [it["tool_call_id"] for it in results] == [it["id"] for it in asking["tool_calls"]]
        # Over Responses, Pydantic AI sends reasoning back as text.
        assert [(role, text.removeprefix("<think>\nPondering.\n</think>\n\n")) for role, text in sent.pop(2)] == [
            ("user", TURNS[1]),
            ("assistant", "One moment."),
            ("tool", "Sleet in Oslo."),
            ("tool", "Sleet in Tromsø."),
        ]
    assert sent == [[("user", it)] for it in TURNS]
    assert all(call.system.startswith(system) for call in calls)
    assert items_in(calls[-1].system) == ["My dog is called Biscuit."]
    assert not [word for word in ("Ahoy", "Oslo", "Reply", "Pondering") if word.encode() in calls[-1].raw]
    (name,) = served.names()
    session = served.session(name)
    assert [it.origin for it in session.log()] == ["serve"] * 3 + ["create"]
    assert session.branch() == {"main": 3}


def converse(history, ask, answer=None):
    """`ask` adds a reply to `history`, and gives its text and its calls. `answer` gives the message for a call."""
    replies = []
    for text in TURNS:
        history.append({"role": "user", "content": text})
        reply, calls = ask()
        if calls:
            history += map(answer, calls)
            reply, _ = ask()
        replies.append(reply)
    return replies


@pytest.fixture
def openai_client(served):
    from openai import OpenAI

    # With this, an answer that lacks a field of the protocol is an error.
    with OpenAI(base_url=f"{served.url}/v1", api_key="none", _strict_response_validation=True) as client:
        yield client


@pytest.mark.parametrize("way", ["create", "stream"])
def test_openai_chat_completions_with_tools(served, openai_client, way):
    history, completions = [{"role": "system", "content": SYSTEM}], openai_client.chat.completions
    request = {"model": MODEL, "messages": history, "tools": [{"type": "function", "function": WEATHER}]}

    def ask():
        if way == "create":
            completion = completions.create(**request)
        else:
            with completions.stream(**request, stream_options={"include_usage": True}) as events:
                completion = events.get_final_completion()
        (choice,) = completion.choices
        assert choice.finish_reason == ("tool_calls" if choice.message.tool_calls else "stop")
        assert (choice.message.reasoning_content, completion.usage.completion_tokens) == ("Pondering.", 2)
        history.append(choice.message)
        return choice.message.content, choice.message.tool_calls

    def answer(call):
        return {"role": "tool", "tool_call_id": call.id, "content": weather(**json.loads(call.function.arguments))}

    check(served, converse(history, ask, answer), tools=True)


def test_openai_chat_completions_in_raw_chunks(served, openai_client):
    history = [{"role": "developer", "content": SYSTEM}]

    def ask():
        chunks = openai_client.chat.completions.create(model=MODEL, messages=history, stream=True)
        history.append({"role": "assistant", "content": "".join(it.choices[0].delta.content or "" for it in chunks)})
        return history[-1]["content"], None

    check(served, converse(history, ask))


@pytest.mark.parametrize("way", ["create", "chunks", "stream"])
def test_openai_responses_with_tools(served, openai_client, way):
    history, tools = [], [{"type": "function", "strict": False, **WEATHER}]
    request = {"model": MODEL, "instructions": SYSTEM, "input": history, "tools": tools}

    def ask():
        if way == "create":
            response = openai_client.responses.create(**request)
        elif way == "chunks":
            events = list(openai_client.responses.create(**request, stream=True))
            response = events[-1].response
            assert "".join(it.delta for it in events if it.type == "response.output_text.delta") == response.output_text
        else:
            with openai_client.responses.stream(**request) as events:
                response = events.get_final_response()
        assert (response.output[0].summary[0].text, response.usage.output_tokens) == ("Pondering.", 2)
        history.extend(response.output)
        return response.output_text, [it for it in response.output if it.type == "function_call"]

    def answer(call):
        output = weather(**json.loads(call.arguments))
        return {"type": "function_call_output", "call_id": call.call_id, "output": output}

    check(served, converse(history, ask, answer), tools=True)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_openai_parses_a_response_format(served, openai_client, api):
    history = [{"role": "system", "content": SYSTEM}]

    def ask():
        if api == "chat":
            completion = openai_client.chat.completions.parse(model=MODEL, messages=history, response_format=Pet)
            history.append({"role": "assistant", "content": completion.choices[0].message.content})
            return completion.choices[0].message.parsed.name, None
        response = openai_client.responses.parse(model=MODEL, input=history, text_format=Pet)
        history.extend(response.output)
        return response.output_parsed.name, None

    check(served, converse(history, ask))
    assert [list(call.schema["properties"]) for call in served.calls] == [["name"]] * 3


@streamed_or_not
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_openai_raises_its_own_errors(served, server, openai_client, api, stream):
    import openai

    client, messages = openai_client.with_options(max_retries=0), [{"role": "user", "content": TURNS[0]}]

    def ask(model=MODEL):
        if api == "chat":
            return list(client.chat.completions.create(model=model, messages=messages, stream=stream))
        return list(client.responses.create(model=model, input=messages, stream=stream))

    server.missing.add("absent")
    with pytest.raises(openai.NotFoundError, match="absent"):
        ask("absent")
    server.script(Reply(status=400, error="no such grammar"), Reply("Half of", error="out of memory"))
    with pytest.raises(openai.BadRequestError, match="no such grammar"):
        ask()
    with pytest.raises(openai.APIError, match="out of memory"):
        ask()
    assert served.names() == []


def test_the_sdks_list_the_models(served, openai_client):
    import ollama

    assert [it.id for it in openai_client.models.list()] == [openai_client.models.retrieve(MODEL).id] == [MODEL]
    client = ollama.Client(host=served.url)
    assert [it.model for it in client.list().models] == [MODEL]
    assert "completion" in client.show(MODEL).capabilities


@streamed_or_not
def test_ollama_with_tools(served, stream):
    import ollama

    client, history = ollama.Client(host=served.url), [{"role": "system", "content": SYSTEM}]

    def ask():
        answer = client.chat(MODEL, history, tools=[weather], stream=stream)
        parts = list(answer) if stream else [answer]
        text, thinking = ("".join(it.message.get(name) or "" for it in parts) for name in ("content", "thinking"))
        calls = [call for it in parts for call in it.message.tool_calls or ()]
        assert (thinking, parts[-1].done_reason, parts[-1].eval_count) == ("Pondering.", "stop", 2)
        history.append({"role": "assistant", "content": text, "thinking": thinking, "tool_calls": calls})
        return text, calls

    def answer(call):
        return {"role": "tool", "tool_name": call.function.name, "content": weather(**call.function.arguments)}

    check(served, converse(history, ask, answer), tools=True)


@streamed_or_not
def test_ollama_raises_its_own_errors(served, server, stream):
    import ollama

    client, messages = ollama.Client(host=served.url), [{"role": "user", "content": TURNS[0]}]
    server.missing.add("absent")
    with pytest.raises(ollama.ResponseError, match=r"absent.*404"):
        list(client.chat("absent", messages, stream=stream))
    server.script(Reply("Half of", error="out of memory"))
    with pytest.raises(ollama.ResponseError, match="out of memory"):
        list(client.chat(MODEL, messages, stream=stream))
    assert served.names() == []


@over_ollama
@pytest.mark.parametrize("model", ["langquant", f"ollama/{MODEL}"])
def test_llm_continues_a_conversation(served, tmp_path, monkeypatch, model):
    monkeypatch.setenv("LLM_USER_PATH", str(tmp_path))
    monkeypatch.setenv("OLLAMA_HOST", served.url)
    entry = f"- model_id: langquant\n  model_name: {MODEL}\n  api_base: {served.url}/v1\n"
    (tmp_path / "extra-openai-models.yaml").write_text(entry)
    from click.testing import CliRunner
    from llm.cli import cli

    def llm(*arguments):
        return CliRunner().invoke(cli, arguments, catch_exceptions=False).stdout.strip()

    check(served, [llm("-m", model, "-s", SYSTEM, TURNS[0]), llm("-c", TURNS[1]), llm("-c", TURNS[2])])


@over_ollama
@streamed_or_not
@pytest.mark.parametrize("package", ["openai", "openai responses", "ollama"])
def test_langchain_with_tools(served, package, stream):
    from langchain_core.tools import tool
    from langchain_ollama import ChatOllama
    from langchain_openai import ChatOpenAI

    if package == "ollama":
        model = ChatOllama(model=MODEL, base_url=served.url)
    else:
        responses = package == "openai responses"
        model = ChatOpenAI(model=MODEL, base_url=f"{served.url}/v1", api_key="none", use_responses_api=responses)
    model, history = model.bind_tools([weather]), [("system", SYSTEM)]

    def ask():
        first, *more = model.stream(history) if stream else [model.invoke(history)]
        history.append(message := sum(more, first))
        return message.text, message.tool_calls

    check(served, converse(history, ask, tool(weather).invoke), tools=True)


@over_ollama
@streamed_or_not
@pytest.mark.parametrize("provider", ["openai", "openai-chat"])
def test_pydantic_ai_with_a_tool(served, monkeypatch, provider, stream):
    from pydantic_ai import Agent

    monkeypatch.setenv("OPENAI_BASE_URL", f"{served.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")

    async def follow(context, events):
        async for _ in events:
            pass

    async def talk():
        history, replies = [], []
        async with Agent(f"{provider}:{MODEL}", instructions=SYSTEM, tools=[weather]) as agent:
            for text in TURNS:
                result = await agent.run(text, message_history=history, event_stream_handler=follow if stream else None)
                history = result.all_messages()
                replies.append(result.output)
        return replies

    check(served, asyncio.run(talk()), tools=True)


@pytest.mark.live
def test_ollama_run(served, server, tmp_path):
    server.routes["/api/generate"] = {"done": True, "done_reason": "load"}
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    environment = {"OLLAMA_HOST": served.url, "HOME": str(tmp_path), "TERM": "xterm"}
    run = [live.program("ollama"), "run", MODEL]
    child = subprocess.Popen(run, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    terminal = Terminal()

    def prompt_after(text):
        while not (text in "\n".join(terminal.lines) and "".join(terminal.lines[-1:]).startswith(">>> Send a")):
            assert select.select([ours], [], [], 60)[0], terminal.lines
            terminal.write(os.read(ours, 4096).decode(errors="ignore"))

    with os.fdopen(ours, "wb", buffering=0) as keys, os.fdopen(theirs, "wb"):
        try:
            prompt_after("")
            for text, reply in zip(TURNS, ALL_REPLIES, strict=True):
                keys.write(f'"""{text}"""\n'.replace("\n", "\r").encode())
                prompt_after(reply)
            keys.write(b"/bye\r")
            assert child.wait(60) == 0
        finally:
            child.kill()
    check(served, [line for line in terminal.lines if line.startswith("Reply")], system="")


@over_ollama
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_what_an_mcp_client_keeps_is_in_the_next_chat_turn(served, store, transport):
    from mcp import Client, StdioServerParameters

    program, *arguments = command("mcp", "--store", store)
    stdio = StdioServerParameters(command=program, args=arguments, env={"PYTHONPATH": os.environ["PYTHONPATH"]})
    app = served.app(headers={"X-LangQuant-Session": "agent"}).say(TURNS[0])
    served.settle()

    async def talk():
        async with Client(stdio if transport == "stdio" else f"{served.url}/mcp") as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                assert not result.is_error, result.content
                return result.structured_content

            assert {"remember", "search", "correct", "forget"} <= {it.name for it in (await client.list_tools()).tools}
            (dog,) = (await call("search", query=TURNS[2]))["items"]
            assert (await call("why", id=dog["id"]))["from"] == "user"
            await call("correct", id=dog["id"], text="My dog is called Waffles.")
            await call("remember", text="I live in Bergen.")
            (wrong,) = (await call("remember", text="I keep bees."))["changes"]
            await call("forget", id=wrong["id"])
            return (await client.read_resource("langquant://scaffold/agent")).contents[0].text

    scaffold = asyncio.run(talk())
    app.say(TURNS[2])
    system, asked = served.calls[-1].body["messages"]
    for text in (scaffold, system["content"]):
        assert [word for word in ("Waffles", "Bergen", "bees", "Ahoy", "Reply") if word in text] == [
            "Waffles",
            "Bergen",
        ]
    assert (asked["content"], served.names()) == (TURNS[2], ["agent"])
    assert "catch-up" not in {it.origin for it in app.session.log()}
