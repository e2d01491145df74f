"""What holds for both protocols: the answer, how it ends, and every way that a server can fail."""

import contextlib
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fake_server import Reply, drain
from langquant import LangQuantSession, turn
from langquant.errors import MissingModelError, ModelError
from langquant.models import is_embedded, is_ollama, open_model, transport
from langquant.models.base import Ending, Endpoints, Request, TokenChoice
from langquant.models.reasoning import Answer
from langquant.tokens import ESTIMATOR

REQUEST = Request(system="The notes.", prompt="Say it.", max_tokens=50, temperature=0.5)


@pytest.fixture(params=["tiny:1b", "openai:tiny:1b"])
def spec(request):
    return request.param


@pytest.fixture
def model(spec, server):
    model = open_model(spec, server.endpoints, window=4096)
    yield model
    model.close()


@pytest.mark.parametrize("schema", [None, {"type": "string"}])
def test_the_body_sent_is_the_one_shown(model, server, schema):
    request = replace(REQUEST, schema=schema)
    server.script("One two three.")
    assert drain(model.stream(request)) == ("One two three.", Ending(False, 4, 3))
    [call] = server.calls
    assert (server.url + call.path, call.body) == model.wire(request)
    assert (call.system, call.prompt, call.schema) == ("The notes.", "Say it.", schema)


def test_an_answer_that_ran_out_of_room_is_marked(model, server):
    server.script(Reply('{"add": [', ending="length"))
    assert drain(model.stream(REQUEST))[1].cut


def test_only_a_line_feed_ends_a_line_and_surrogates_are_replaced(model, server):
    server.script(Reply(["a\x85b\u2028c\n", "\ud83d", "\0"]))
    assert drain(model.stream(REQUEST))[0] == "a\x85b\u2028c\n\ufffd\0"


@pytest.mark.parametrize(
    "reply", [Reply(["Yes"], thinking="secret"), Reply(["\n<th", "ink>sec", "ret</", "think>", "\n\n", "Yes"])]
)
def test_reasoning_is_in_neither_the_text_nor_the_logprobs(model, server, reply):
    server.script(reply)
    text, ending = drain(model.stream(replace(REQUEST, logprobs=2)))
    assert text == "Yes"
    assert ending.logprobs == (TokenChoice("Yes", -0.25, (("Yes", -0.25), ("other", -2.0))),)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (" <think>a < b </thin</think>\n It is.", "It is."),
        ("<think>never closed", ""),
        ("<think></think>", ""),
        ("<thin", "<thin"),
        ("  <thinker> is a tag", "  <thinker> is a tag"),
        ("Write <think>x</think>.", "Write <think>x</think>."),
    ],
)
@given(cuts=st.sets(st.integers(0, 40)))
def test_think_tags_are_found_wherever_the_chunks_break(text, shown, cuts):
    answer, bounds = Answer(), sorted({0, *cuts})
    pieces = [
        out for start, end in zip(bounds, [*bounds[1:], None], strict=True) for out in answer.add(text[start:end])
    ]
    assert "".join([*pieces, *answer.finish()]) == shown


@pytest.mark.parametrize(
    ("reply", "cause", "step"),
    [
        (Reply("secret secret", ending="early"), "stopped before", "Try again"),
        (Reply("secret", ending="drop"), "broke", "still running"),
        (Reply("secret", error="out of memory"), "out of memory", "log"),
        (Reply(error="error parsing tool call: raw='secret'"), "error parsing tool call", "log"),
        (Reply(status=500, error="Failed to parse input at pos 0: secret"), "Failed to parse input", "log"),
        (Reply(status=500, error="bad \x1b[2J"), "bad ␛[2J", "log"),
        (Reply(raw=b"<html>secret</html>"), "JSON", "address"),
        (Reply(raw=b"\xff\xfe\xfd\n"), "JSON", "address"),
        (Reply(raw=b"[" * 100_000), "JSON", "address"),
        (Reply(raw=b'{"choices": 3, "done": "secret"}\n'), "JSON", "address"),
        (Reply(status=400, error="the input length exceeds the context length"), "too long", "`approx_token_budget=`"),
        (Reply(status=400, error="request exceeds the available context size"), "too long", "`approx_token_budget=`"),
        (Reply(status=403, error="Not in your country"), "refused access (HTTP 403): Not in your country", ""),
        (Reply(status=400, error='{"error": {"code": 400, "message": "no grammar"}}'), "400: no grammar.", "log"),
        (Reply(error='runner: {"error": {"message": "bad: \\"secret"}}'), "error: runner: bad.", "log"),
        (Reply(status=500, error='cannot parse {"message": "secret"}'), "500: cannot parse.", "log"),
        (Reply(status=400, error="Bad value: 'stream' is off: 'secret'"), "Bad value: 'stream' is off.", "log"),
        (Reply(status=400, error="\n  Two lines\nsecret"), "400: Two lines.", "log"),
        (Reply(status=422, raw=b'{"detail": [{"msg": "Not a list", "input": "secret"}]}'), "Not a list", "log"),
        (Reply(status=400, raw=b'[{"error": {"code": "bad_role"}}]'), "bad_role", "log"),
        (Reply(status=500, raw=b"upstream is asleep"), "upstream is asleep", "log"),
        (Reply(status=429, raw=b'{"error": {"message": "Pay", "code": "insufficient_quota"}}'), "credit", "billing"),
        (Reply(status=429, error="Daily limit", headers={"Retry-After": "3600"}), "Daily limit", "3600 seconds"),
        (Reply(status=404, raw=b"404 page not found"), "does not know", "address"),
        (Reply(status=503, error="busy"), "busy", "Try again"),
        (Reply(status=502, raw=b"<html>secret</html>"), "HTTP 502", "Try again"),
    ],
)
def test_a_failure_names_its_cause_and_a_next_step_and_quotes_no_answer(model, server, reply, cause, step):
    server.script(reply, "Fine.")
    with pytest.raises(ModelError) as caught:
        drain(model.stream(REQUEST))
    assert cause in caught.value.message
    assert caught.value.hint
    assert step in caught.value.hint
    assert "secret" not in str(caught.value)
    assert not isinstance(caught.value, MissingModelError)
    assert drain(model.stream(REQUEST))[0] == "Fine."


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr(transport, "_pause", lambda _, wait: seconds.append(wait))
    return seconds


def limited(after=None, status=429):
    return Reply(status=status, error="Slow down", headers={} if after is None else {"Retry-After": after})


def test_a_rate_limit_is_waited_out_as_the_server_says(model, server, waits, caplog):
    server.script(limited("2"), limited("soon"), limited("0.5", 503), limited(formatdate(0, usegmt=True)), "Fine.")
    assert drain(model.stream(REQUEST))[0] == "Fine."
    assert waits == [2, 2, 0.5, 0]
    assert "trying again in 0.5 s" in caplog.text


def test_a_wait_may_be_given_as_a_date(model, server, waits, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    server.script(limited(formatdate(1007, usegmt=True)), "Fine.")
    assert (drain(model.stream(REQUEST))[0], waits) == ("Fine.", [7])


@pytest.mark.parametrize(("after", "waited"), [(None, [1, 2, 4, 8]), ("0", [0] * 6)])
def test_waiting_ends_at_the_timeout_or_after_a_few_tries(model, server, waits, after, waited):
    server.responder = lambda _: limited(after)
    with pytest.raises(ModelError, match="Slow down"):
        drain(model.stream(REQUEST))
    assert waits == waited


def test_closing_a_model_ends_a_wait(model, server, monkeypatch):
    pause = transport._pause
    monkeypatch.setattr(transport, "_pause", lambda *wait: model.close() or pause(*wait))
    server.script(limited("15"), "Too late.")
    with pytest.raises(ModelError, match="interrupted"):
        drain(model.stream(REQUEST))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(Reply(), "empty"), (Reply(" \n"), "empty"), (Reply(thinking="hm", ending="length"), "reasoning")],
)
def test_a_reply_without_words_makes_no_turn(spec, server, reply, cause):
    server.script(reply)
    session = LangQuantSession(spec, ollama_url=server.url, base_url=server.base_url, updater="none")
    with pytest.raises(ModelError, match=cause):
        session.chat("Hello")
    assert session.state.turn == 0


def test_only_state_calls_turn_the_penalties_off(model, server):
    server.responder = lambda _: "1 1 1"
    turn.ModelTools(ESTIMATOR, lambda: model, None).ask("Rules", "Spans")
    drain(model.stream(REQUEST))
    update, reply = (call.body.get("options", call.body) for call in server.calls)
    assert (update["presence_penalty"], update["frequency_penalty"]) == (0, 0)
    assert not [key for key in reply if "penalty" in key]


def test_a_state_model_that_cannot_stop_thinking_is_given_room_for_it(model, server):
    def respond(call):
        limit = call.body.get("max_tokens") or call.body["options"]["num_predict"]
        return Reply("{}", thinking="hm") if limit > 1000 else Reply(thinking="hm", ending="length")

    server.responder = respond
    tools = turn.ModelTools(ESTIMATOR, lambda: model, None)
    assert tools.ask("Rules", "Spans", max_tokens=50) == "{}"
    assert len(tools.calls) == 1
    with pytest.raises(ModelError, match=r"while it was reasoning.*`state_model=`"):
        tools.ask("Rules", "1" * 3500, max_tokens=50)


def test_a_missing_model_has_its_own_error(model, server):
    server.missing.add("tiny:1b")
    with pytest.raises(MissingModelError, match="no model tiny:1b"):
        drain(model.stream(REQUEST))


def test_a_server_that_is_down_points_to_the_embedded_model(model, server):
    server.close()
    with pytest.raises(ModelError, match=r"Cannot reach .*`ollama serve`.*`main_model="):
        model.info()


def test_silence_times_out(spec, server):
    server.script(Reply("One two", hold_after=1))
    model = open_model(spec, replace(server.endpoints, timeout=0.4), window=4096)
    with pytest.raises(ModelError, match=r"nothing for 0\.4 seconds"):
        drain(model.stream(REQUEST))


@pytest.mark.parametrize("interrupted", [False, True])
def test_leaving_a_stream_hangs_up(model, server, interrupted):
    server.script(Reply("One two", hold_after=1))
    stream = model.stream(REQUEST)
    assert next(stream) == "One"
    assert not server.hung_up.is_set()
    if interrupted:
        with pytest.raises(KeyboardInterrupt):
            stream.throw(KeyboardInterrupt)
    else:
        stream.close()
    assert server.hung_up.wait(10)


def test_closing_a_model_ends_a_call_that_another_thread_waits_on(model, server):
    server.script(Reply("One two", hold_after=0))
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(drain, model.stream(REQUEST))
        assert server.holding.wait(10)
        model.close()
        assert server.hung_up.wait(10)
        assert isinstance(call.exception(10), ModelError)


def test_ctrl_c_that_leaves_the_pool_locked_hangs_nothing(model, server, monkeypatch):
    def interrupted(lock):
        patch.undo()
        lock._lock.acquire()
        held.append(lock._lock)
        raise KeyboardInterrupt

    server.responder, held = lambda call: "Fine.", []
    model.info()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("httpcore._synchronization.ThreadLock.__enter__", interrupted)
        drain(model.stream(REQUEST))
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(drain, model.stream(REQUEST))
        try:
            assert call.result(10)[0] == "Fine."
        finally:
            held[0].release()


def test_threads_share_a_model(model, server):
    server.responder = lambda call: f"Echo {call.prompt}"
    with ThreadPoolExecutor(4) as pool:
        texts = pool.map(lambda n: drain(model.stream(replace(REQUEST, prompt=str(n))))[0], range(8))
        assert list(texts) == [f"Echo {n}" for n in range(8)]


def test_loopback_traffic_skips_the_proxy(model, server, monkeypatch):
    with type(server)() as proxy:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        server.script("Direct.")
        assert drain(model.stream(REQUEST))[0] == "Direct."
        assert proxy.requests == []


@pytest.mark.parametrize(("ranges", "direct"), [("box, 127.0.0.0/8", True), ("127.1.0.0/16", False)])
def test_a_range_in_no_proxy_skips_the_proxy(model, server, monkeypatch, ranges, direct):
    # The scripted server stands for one on the LAN.
    monkeypatch.setattr(transport, "is_loopback", lambda _: False)
    with type(server)() as proxy:
        monkeypatch.setenv("no_proxy", ranges)
        monkeypatch.setenv("http_proxy", proxy.url)
        with contextlib.suppress(ModelError):
            model.info()
        assert (bool(server.requests), bool(proxy.requests)) == (direct, not direct)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("qwen3.5:9b", "ollama"),
        ("hf.co/owner/repo:file.gguf", "ollama"),
        ("openai:model.gguf", "openai"),
        ("hf:owner/repo", "embedded"),
        ("~/models/A.GGUF", "embedded"),
    ],
)
def test_the_form_of_a_name_chooses_the_back_end(name, kind):
    assert (is_ollama(name), is_embedded(name)) == (kind == "ollama", kind == "embedded")


@pytest.mark.parametrize("name", ["", " ", "openai:", "a\nb", "a\ud800"])
def test_an_unusable_name_is_refused(name):
    with pytest.raises(ModelError, match="not a model's name"):
        open_model(name, Endpoints(), window=1)


def test_opening_imports_nothing_heavy():
    program = (
        "import json, sys; from langquant.models import open_model; from langquant.models.base import Endpoints\n"
        "for name in ('a', 'openai:a', 'hf:a/b'): open_model(name, Endpoints(base_url='127.0.0.1:1'), window=9)\n"
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = set(json.loads(subprocess.check_output([sys.executable, "-c", program])))
    assert "langquant.models.embedded" in loaded
    assert not loaded & {"httpx", "tokenizers", "numpy", "xllamacpp", "huggingface_hub", "ollama"}
