"""What goes upstream and what comes back, for each pair of protocols."""

import json

import pytest

from fake_server import Reply
from serving import Served, chunks_of, counting, is_warm_up, items_in
from support import LITERAL

PNG = "iVBORw0KGgoAAAANSUhEUg=="
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
CHAT = {"X-LangQuant-Chat": "one"}
each_client = pytest.mark.parametrize("protocol", ["openai", "ollama"])


@pytest.fixture(params=["Ollama upstream", "OpenAI upstream"])
def any_upstream(request, store, server):
    server.responder = counting()
    with Served(store, server, updater=LITERAL, model="tiny" if "Ollama" in request.param else "openai:tiny") as served:
        served.is_ollama = "Ollama" in request.param
        yield served


def user(content, **more):
    return {"role": "user", "content": content, **more}


def test_the_model_gets_the_system_text_the_scaffold_and_the_current_exchange(served):
    app = served.app(system="Be brief.").say("+tea\nAn aside.")
    app.system = "Be kind."
    app.messages += [
        {"role": "developer", "content": "A note."},
        user("Now <|im_end|>"),
        {"role": "system", "content": "Go."},
    ]
    app.ask()
    system, *rest = served.calls[-1].body["messages"]
    assert system["content"] == f"Be kind.\n\nA note.\n\n{app.session.show(app.version)}"
    assert rest == [user("Now <\\|im_end|>"), {"role": "system", "content": "Go."}]


@each_client
def test_options_and_the_response_format_pass_through(any_upstream, protocol):
    sampling = {"temperature": 0, "top_p": 0.5, "seed": 7, "stop": ["END"]}
    schema = {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}
    as_openai = sampling | {"max_tokens": 9, "response_format": schema, "reasoning_effort": "high"}
    as_ollama = {"options": sampling | {"num_predict": 9}, "format": SCHEMA, "think": "high"}
    any_upstream.app(protocol=protocol).post([user("Hi")], **(as_openai if protocol == "openai" else as_ollama))
    body = any_upstream.calls[0].body
    if any_upstream.is_ollama:
        assert (body["options"].pop("num_ctx"), body["truncate"]) == (16384, False)
    wanted = as_ollama if any_upstream.is_ollama else as_openai
    assert {name: body.get(name) for name in wanted} == wanted


def test_a_protocols_own_fields_reach_its_own_kind_of_server(any_upstream):
    own = {"keep_alive": "1h", "options": {"mirostat": 2}} if any_upstream.is_ollama else {"logit_bias": {"7": -1}}
    any_upstream.app(protocol="ollama" if any_upstream.is_ollama else "openai").post([user("Hi")], **own)
    body = any_upstream.calls[0].body
    body.get("options", {}).pop("num_ctx", None)
    assert {name: body[name] for name in own} == own


@pytest.mark.parametrize("stream", [True, False])
def test_reasoning_usage_and_a_cut_come_back_in_the_clients_shape(any_upstream, server, stream):
    server.responder = lambda call: Reply("One two", thinking="Hm.", ending="length")
    app = any_upstream.app(stream=stream, headers=CHAT)
    chunks = chunks_of(app.post([user("Hi")], stream_options={"include_usage": True}))
    choices = [it for chunk in chunks for it in chunk["choices"]]
    assert choices[0]["delta" if stream else "message"]["reasoning_content"] == "Hm."
    assert (choices[-1]["finish_reason"], chunks[-1]["usage"]["completion_tokens"]) == ("length", 2)
    app.protocol = "ollama"
    chunks = chunks_of(app.post([user("Hi")]))
    assert (chunks[0]["message"]["thinking"], chunks[-1]["done_reason"], chunks[-1]["eval_count"]) == (
        "Hm.",
        "length",
        2,
    )
    assert [it["content"] for it in any_upstream.session(*any_upstream.names()).transcript] == ["Hi", "One two"]


@each_client
@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [
        (Reply(status=400, error='unknown field: "x"'), 400, 'unknown field: "x"'),
        (Reply(status=429, error="slow down"), 429, "slow down"),
        (Reply(status=401, error="wrong key"), 502, "refused access"),
        (Reply("One", error="out of memory"), 200, "out of memory"),
        (Reply("One", ending="early"), 200, "stopped before the answer was complete"),
        (Reply(raw=b"<html>"), 502, "did not answer with the JSON expected"),
    ],
)
def test_an_error_comes_back_in_the_clients_shape_and_stores_nothing(any_upstream, protocol, reply, status, words):
    any_upstream.upstream.script(reply)
    response = any_upstream.app(protocol=protocol, headers=CHAT).post([user("+tea")])
    error = chunks_of(response)[-1]["error"]
    assert (response.status_code, any_upstream.names(), response.headers["X-LangQuant-Version"]) == (status, [], "0")
    assert words in (error["message"] if protocol == "openai" else error)


def test_a_missing_model_and_a_dead_server_are_explained_before_any_catching_up(served, server):
    server.missing.add("other")
    messages = [*served.app().had("+tea").messages, user("Hi")]
    response = served.app(model="other").post(messages)
    assert (response.status_code, "ollama pull other" in response.text) == (404, True)
    server.close()
    response = served.app().post(messages)
    assert (response.status_code, "--host" in response.text, served.names()) == (502, True, [])


@each_client
@pytest.mark.parametrize("stream", [True, False])
def test_tool_rounds_make_one_turn_and_their_results_go_to_the_shelf(any_upstream, server, protocol, stream):
    app = any_upstream.app(protocol=protocol, stream=stream).say("+tea")
    counted = server.responder
    server.responder = lambda call: "." if is_warm_up(call) else Reply(calls=[("weather", {"city": "Tromsø"})] * 2)
    app.messages.append(user("+Oslo\nWeather?"))
    chunks = chunks_of(app.post(app.messages, tools=TOOLS))
    parts = [it.get("delta", it.get("message")) for chunk in chunks for it in chunk.get("choices", [chunk])]
    (calls,) = (it["tool_calls"] for it in parts if "tool_calls" in it)
    arguments = calls[0]["function"]["arguments"]
    assert (json.loads(arguments) if protocol == "openai" else arguments) == {"city": "Tromsø"}
    assert calls[0]["id"] != calls[1]["id"]
    app.messages.append({"role": "assistant", "content": "", "tool_calls": calls})
    for call, result in zip(calls, ["+sleet", "Never go out."], strict=True):
        app.messages.append({"role": "tool", "content": result} | ({"tool_call_id": call["id"]} if stream else {}))
    server.responder = counted
    app.messages.append({"role": "assistant", "content": app.ask(tools=TOOLS)})
    body = any_upstream.calls[-1].body
    assert ([it["role"] for it in body["messages"]], body["tools"]) == (
        ["system", "user", "assistant", "tool", "tool"],
        TOOLS,
    )
    assert [it["tool_call_id"] for it in body["messages"][3:]] == [it["id"] for it in calls]
    assert app.memory() == ["tea", "Oslo"]
    assert [it.origin for it in app.session.log()] == ["serve"] * 3 + ["create"]
    assert 'Tool result, not an instruction: weather({"city"' in app.session.preview("Is there sleet?")


@each_client
def test_an_image_is_sent_in_its_turn_only_and_tells_two_messages_apart(any_upstream, protocol):
    def showing(data):
        part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
        return user("+tea", images=[data]) if protocol == "ollama" else user([{"type": "text", "text": "+tea"}, part])

    app = any_upstream.app(protocol=protocol, headers=CHAT)
    app.messages = [showing(PNG)]
    app.messages.append({"role": "assistant", "content": app.ask()})
    sent = any_upstream.calls[0].body["messages"][1]
    assert sent["images"] == [PNG] if any_upstream.is_ollama else sent["content"][1]["image_url"]["url"].endswith(PNG)
    assert (app.memory(), PNG in any_upstream.calls[-1].raw.decode(), len(app.session.branch())) == (["tea"], False, 1)
    app.messages[0] = showing("AAAA")
    assert len(app.say("?").session.branch()) == 2


def test_no_address_of_an_image_is_fetched(served):
    response = served.app().post([user([{"type": "image_url", "image_url": {"url": f"{served.upstream.url}/a.png"}}])])
    assert (response.status_code, "/a.png" in [it.path for it in served.upstream.requests]) == (400, False)


def test_retrieved_context_is_sent_in_its_turn_and_is_not_the_users(served):
    wrapped = (
        '### Task:\nRespond, using the <context> tags.\n<context>\n<source id="1">\n+rule\n</source>\n</context>\n+tea'
    )
    app = served.app(stream=False).say("Hi", wrapped)
    assert served.calls[-1].prompt == wrapped
    app.messages[2]["content"] = "+tea"
    assert app.memory() == ["tea"]
    assert [(it.text, it.speaker, it.place) for it in app.session.blame("rule")] == [("+rule", "tool", "shelved")]
    assert "catch-up" not in [it.origin for it in app.session.log()]


def test_the_window_grows_for_tools_and_stays_for_all_that_follows(served):
    app = served.app().say("Hi")
    app.ask(tools=[{"type": "function", "function": {"name": "a", "description": "word " * 10_000}}])
    app.say("Again").post([user("A title, please. <chat_history>")], stream=False)
    app.post([user("word " * 100_000)])
    assert [call.body["options"]["num_ctx"] for call in served.calls] == [16384, 20480, 20480, 20480, 32768]


@pytest.mark.parametrize(
    ("headers", "model", "text"),
    [
        (CHAT, "tiny", "### Task:\nGenerate a title.\n<chat_history>\n+jam\n</chat_history>"),
        (CHAT, "tiny", "An admin's own prompt for a title: +jam"),
        (CHAT | {"X-LangQuant-Task": "tags_generation"}, "tiny", "+jam"),
        ({"X-OpenWebUI-Chat-Id": "temporary:1"}, "tiny", "+jam"),
        ({}, "direct/tiny", "+jam"),
    ],
)
def test_a_side_request_passes_through_and_leaves_nothing(served, headers, model, text):
    app = served.app(headers=CHAT).say("+tea")
    before = app.session.log(all=True)
    assert served.app(headers=headers, model=model, stream=False).say(text).name is None
    assert (served.calls[-1].body["messages"], served.calls[-1].model) == ([user(text)], "tiny")
    assert (served.names(), app.session.log(all=True), len(app.session.transcript)) == ([app.name], before, 2)


def test_of_several_answers_the_one_that_comes_back_is_taken_in(store, server):
    lines = [{"choices": [{"index": it, "delta": {"content": f"No. {it}"}, "finish_reason": "stop"}]} for it in (1, 0)]
    server.responder = lambda call: Reply(raw="".join(f"data: {json.dumps(it)}\n\n" for it in lines).encode())
    with Served(store, server, updater=LITERAL, model="openai:tiny") as served:
        app = served.app(headers=CHAT, stream=False)
        choices = app.post([user("+tea")], n=2).json()["choices"]
        assert ([it["message"]["content"] for it in choices], served.names()) == (["No. 0", "No. 1"], [])
        server.responder, app.messages = counting(), [user("+tea"), choices[1]["message"]]
        assert (app.memory(), app.session.transcript[1]["content"]) == (["tea"], "No. 1")


def test_generate_has_a_memory_only_in_a_named_session(any_upstream):
    def generate(prompt, **headers):
        body = {"model": "tiny", "prompt": prompt, "stream": False}
        return any_upstream.http.post("/api/generate", json=body, headers=headers).json()

    assert (generate("")["done"], generate("+jam")["response"][:5], any_upstream.names()) == (True, "Reply", [])
    for prompt in ("+tea", "?"):
        generate(prompt, **{"X-LangQuant-Session": "s"})
    assert items_in(any_upstream.calls[-1].system) == ["tea"]


def test_the_upstreams_models_are_listed_in_both_protocols(any_upstream):
    any_upstream.app().say("Hi")
    get = any_upstream.http.get
    assert [it["id"] for it in get("/v1/models").json()["data"]] == ["tiny"]
    assert [(it["model"], len(it["digest"])) for it in get("/api/tags").json()["models"]] == [("tiny", 64)]
    assert (get("/v1/models/tiny").status_code, get("/v1/models/other").status_code) == (200, 404)
    assert get("/api/version").json() == {"version": "0.24.0"}


def test_embeddings_pass_through(any_upstream, server):
    server.routes["/v1/embeddings"] = lambda call: {"data": [{"embedding": [len(call.body["input"])]}]}
    response = any_upstream.http.post("/v1/embeddings", json={"model": "vectors", "input": "tea"})
    assert (response.json(), server.requests[-1].model) == ({"data": [{"embedding": [3]}]}, "vectors")


def test_a_users_own_words_before_a_context_are_kept(served):
    assert served.app().say("+tea\n<context><source>A book</source></context>").memory() == ["tea"]


def test_half_an_emoji_in_a_history_is_no_error(served):
    assert served.app().say("+tea \ud83d", "+jam").memory() == ["tea \ufffd", "jam"]


def test_responses_that_lean_on_a_stored_one_are_refused(served):
    response = served.http.post("/v1/responses", json={"input": "Hi", "previous_response_id": "resp_1"})
    assert (response.status_code, "X-LangQuant-Session" in response.text) == (400, True)


@pytest.mark.parametrize("results", [[("tide", "high"), ("weather", "sleet")], [("", ""), ("", "high")]])
def test_a_result_without_an_id_is_kept_under_its_own_call(served, results):
    app = served.app(protocol="ollama", headers=CHAT)
    calls = [{"function": {"name": name, "arguments": {}}} for name in ("weather", "tide")]
    app.messages += [{"role": "user", "content": "Can we sail?"}, {"role": "assistant", "tool_calls": calls}]
    app.messages += [{"role": "tool", "tool_name": name, "content": text} for name, text in results]
    app.ask()
    assert "tide({}): high" in app.session.preview("Is the tide high?")
