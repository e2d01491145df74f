import pickle

import pytest
from msgspec.structs import replace

from fake_server import Reply, drain
from langquant.errors import ModelError
from langquant.models import open_model
from langquant.models.base import Ending, Endpoints, ModelInfo, Request

REQUEST = Request(system="Notes", prompt="Hi", max_tokens=30, temperature=0, seed=7, schema={"type": "string"})
LLAMA_CPP = {"/props": {"default_generation_settings": {"n_ctx": 2048}, "build_info": "b1"}}
VLLM = {"/v1/models": {"data": [{"id": "/srv/tiny", "owned_by": "vllm", "max_model_len": 1024}]}}


def test_an_unknown_server_is_sent_the_standard_fields_only(server):
    server.script("{}")
    model = open_model("openai:tiny", replace(server.endpoints, api_key="key\n"), window=4096)
    drain(model.stream(REQUEST))
    assert server.calls[0].body == {
        "model": "tiny",
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": 30,
        "temperature": 0,
        "seed": 7,
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"type": "string"}}},
        "messages": [{"role": "system", "content": "Notes"}, {"role": "user", "content": "Hi"}],
    }
    assert server.calls[0].headers["Authorization"] == "Bearer key"
    assert (model.info(), model.counter()) == (ModelInfo("openai-compatible", "", 4096), None)


@pytest.mark.parametrize(
    ("routes", "info", "key"),
    [(LLAMA_CPP, ModelInfo("llama.cpp b1", "", 2048), "content"), (VLLM, ModelInfo("vllm", "", 1024), "prompt")],
)
def test_a_known_server_gives_its_window_and_counts_and_is_told_not_to_think(server, routes, info, key):
    server.routes = routes | {"/tokenize": lambda call: {"tokens": list(call.body[key].encode())}}
    model = open_model("openai:/srv/tiny", server.endpoints, window=4096)
    assert model.info() == info
    assert model.wire(REQUEST)[1]["chat_template_kwargs"] == {"enable_thinking": False}
    counter = pickle.loads(pickle.dumps(model.counter()))
    assert counter.count("héllo") == 6
    assert counter.name.startswith("tiny@")


def test_a_known_server_that_hides_its_tokenizer_gives_no_counter(server):
    server.routes = LLAMA_CPP
    assert open_model("openai:tiny", server.endpoints, window=4096).counter() is None


def test_comments_crlf_and_a_late_usage_chunk_are_read(server):
    events = [
        b": ping",
        b'data:{"choices": [{"delta": {"reasoning": "hm", "content": null}}]}',
        b'event: message\r\ndata: {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}',
        b'data: {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}',
    ]
    server.script(Reply(raw=b"\r\n\r\n".join(events)))
    assert drain(open_model("openai:tiny", server.endpoints, window=99).stream(REQUEST)) == ("Hi", Ending(False, 9, 2))


@pytest.mark.parametrize(("reason", "cause"), [("content_filter", "filter"), ("abort", "stopped before")])
def test_an_answer_that_the_server_stopped_is_a_failure(server, reason, cause):
    server.script(Reply("Half", ending=reason))
    with pytest.raises(ModelError, match=cause):
        drain(open_model("openai:tiny", server.endpoints, window=99).stream(REQUEST))


@pytest.mark.parametrize("form", ["{}", "http://{}/", "http://{}/v1/", "http://{}/v1/chat/completions"])
def test_the_address_is_taken_as_people_write_it(server, form):
    endpoints = Endpoints(base_url=form.format(server.url.removeprefix("http://")))
    assert open_model("openai:tiny", endpoints, window=99).wire(REQUEST)[0] == f"{server.base_url}/chat/completions"


@pytest.mark.parametrize(
    ("endpoints", "step"),
    [
        (Endpoints(), "`base_url=`"),
        (Endpoints(base_url="127.0.0.1:port"), "`base_url=`"),
        (Endpoints(base_url="127.0.0.1:1", api_key="“key”"), "`api_key=`"),
    ],
)
def test_bad_settings_are_refused_on_opening(endpoints, step):
    with pytest.raises(ModelError, match=step):
        open_model("openai:tiny", endpoints, window=99)
