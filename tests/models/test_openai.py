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
    ending = Ending(False, 9, 2, reasoned=True)
    assert drain(open_model("openai:tiny", server.endpoints, window=99).stream(REQUEST)) == ("Hi", ending)


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (b"data: [DONE]", "empty answer.*too long"),
        (b'data: {"choices": [{"delta": {"content": ""}, "finish_reason": "stop"}]}', "empty answer"),
        (b'data: {"choices": [{"delta": {"refusal": "No."}, "finish_reason": "stop"}]}', "refused"),
    ],
)
def test_an_empty_stream_or_a_refusal_is_no_answer(server, stream, cause):
    server.script(Reply(raw=stream))
    with pytest.raises(ModelError, match=cause):
        drain(open_model("openai:tiny", server.endpoints, window=99).stream(REQUEST))


def test_reasoning_that_shows_only_in_the_usage_is_noticed(server):
    usage = {"completion_tokens": 30, "completion_tokens_details": {"reasoning_tokens": 30}}
    server.script({"choices": [{"finish_reason": "length"}], "usage": usage})
    ending = drain(open_model("openai:tiny", server.endpoints, window=99).stream(REQUEST))[1]
    assert (ending.cut, ending.reasoned) == (True, True)


def test_fields_that_a_reasoning_model_rejects_are_left_out_from_then_on(server):
    complaints = {
        "max_tokens": "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
        "presence_penalty": "Model tiny does not support parameter presencePenalty.",
    }
    server.responder = lambda call: next(
        (Reply(status=400, error=error) for name, error in complaints.items() if name in call.body), "Fine."
    )
    model = open_model("openai:tiny", server.endpoints, window=99)
    for calls in (4, 5):
        assert drain(model.stream(replace(REQUEST, penalties=False)))[0] == "Fine."
        assert len(server.calls) == calls
    assert (server.calls[-1].body["max_completion_tokens"], server.calls[-1].body["seed"]) == (30, 7)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(status=400, error="Unsupported parameter: 'response_format' is not for this model"),
        Reply(status=400, error="temperature must be over 0"),
        Reply("Half", error="unknown seed"),
    ],
)
def test_any_other_complaint_is_passed_on_whole(server, reply):
    server.script(reply, "Fine.")
    with pytest.raises(ModelError, match=reply.error):
        drain(open_model("openai:tiny", server.endpoints, window=99).stream(REQUEST))


def test_a_key_that_the_server_repeats_is_not_shown(server):
    server.routes["/v1/models"] = Reply(status=401, error="sk-123 has expired")
    with pytest.raises(ModelError, match=r"401\): … has expired.*`api_key=`"):
        open_model("openai:tiny", replace(server.endpoints, api_key="sk-123"), window=99).info()


def test_a_gateway_may_deny_the_routes_of_other_servers(server):
    server.routes = dict.fromkeys(["/props", "/api/v1/models"], Reply(status=403))
    assert open_model("openai:tiny", server.endpoints, window=99).info().server == "openai-compatible"


@pytest.mark.parametrize(
    ("name", "loaded", "window"), [("tiny", True, 4096), ("tiny:2", True, 8192), ("tiny", False, 4096)]
)
def test_lm_studio_gives_the_window_that_it_loaded_the_model_with(server, name, loaded, window):
    instances = [{"id": id, "config": {"context_length": size}} for id, size in (("tiny:2", 8192), ("tiny", 4096))]
    server.routes = {
        "/props": {"error": "Unexpected endpoint or method."},
        "/v1/chat/completions": {"choices": [{"message": {"content": "Hi"}}]},
        "/api/v1/models": lambda _: {
            "models": [{"key": "tiny", "loaded_instances": instances if loaded or server.calls else []}]
        },
    }
    assert open_model(f"openai:{name}", server.endpoints, window=16384).info() == ModelInfo("lmstudio", "", window)
    assert len(server.calls) == (not loaded)


def test_a_llama_cpp_router_is_asked_about_the_model(server):
    server.routes = {"/props": {"default_generation_settings": {"n_ctx": 0}}, "/props?model=a%2Fb": LLAMA_CPP["/props"]}
    assert open_model("openai:a/b", server.endpoints, window=4096).info().window == 2048


@pytest.mark.parametrize(
    ("system", "start"),
    [
        ("Rule: none.\n", "<s>Rule: none"),
        ("User: it's\n> 好的。\n", "<s>User: it's\n> 好的"),
        ("User: x\n[Session turn: 3]\n", "<s>User: x\n[Session turn"),
        ("Changed <b>.\n", None),
    ],
)
def test_llama_cpp_is_warmed_up_to_the_last_token_that_nothing_later_can_change(server, system, start):
    server.routes = LLAMA_CPP | {
        "/apply-template": lambda call: {"prompt": f"<s>{call.system.replace('<', '&lt;').strip()}</s>{call.prompt}"},
        "/completion": {},
    }
    open_model("openai:tiny", server.endpoints, window=99).warm(replace(REQUEST, system=system))
    assert [call.prompt for call in server.requests if call.path == "/completion"] == [start] * bool(start)


@pytest.mark.parametrize(("name", "here", "warmed"), [("llama", True, 1), ("llama", False, 0), ("Qwen3.5-9B", True, 0)])
def test_another_server_is_warmed_only_where_that_can_help(server, monkeypatch, name, here, warmed):
    monkeypatch.setattr("langquant.models.openai.is_loopback", lambda _: here)
    server.script("Hi")
    open_model(f"openai:{name}", server.endpoints, window=99).warm(REQUEST)
    assert len(server.calls) == warmed


def test_gpt_oss_is_told_to_think_little(server):
    assert open_model("openai:gpt-oss-20b", server.endpoints, window=99).wire(REQUEST)[1]["reasoning_effort"] == "low"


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
