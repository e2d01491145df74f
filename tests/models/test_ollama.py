"""Most of Ollama's traps do not show in a small model's answers, so these tests read the requests."""

import os
import subprocess
import sys

import pytest
from gguf import GGUFReader
from gguf.vocab import bytes_to_unicode
from msgspec.structs import replace

import stand_ins
from fake_server import Reply, drain
from langquant.errors import MissingModelError, ModelError
from langquant.models import open_model
from langquant.models.base import Request
from langquant.models.ollama import parse_host, pull
from langquant.tokens import load_counter
from langquant.tokens.gguf import PROBE, candidates, rebuild

REPLY = Request(system="Notes", prompt="Hi", max_tokens=300, temperature=0.7)
SCHEMA = {"type": "object", "properties": {"zebra": {"type": "string"}, "ant": {"type": "integer"}}}
UPDATE = Request(system="Rules", prompt="Spans", max_tokens=0, temperature=0, seed=0, schema=SCHEMA)

VOCABULARY = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "default",
    "tokenizer.ggml.add_bos_token": False,
    "tokenizer.ggml.tokens": [*map(chr, range(33, 127)), "Ġ", "Ċ", "00", "<|end|>"],
    "tokenizer.ggml.token_type": [1] * 97 + [3],
    "tokenizer.ggml.merges": ["0 0"],
}


def test_every_call_has_the_same_load_settings_and_forbids_silent_cuts(server):
    server.responder = lambda _: "{}"
    model = open_model("qwen3.5:4b", server.endpoints, window=8000)
    for request in (REPLY, UPDATE):
        drain(model.stream(request))
    fixed = {"model": "qwen3.5:4b", "stream": True, "think": False, "truncate": False, "shift": False}
    reply, update = server.calls
    assert (reply.path, update.path) == ("/api/chat", "/api/generate")
    assert reply.body == fixed | {
        "options": {"num_ctx": 8000, "num_predict": 300, "temperature": 0.7},
        "messages": [{"role": "system", "content": "Notes"}, {"role": "user", "content": "Hi"}],
        "tools": [],
    }
    assert update.body == fixed | {
        "options": {"num_ctx": 8000, "num_predict": 1, "temperature": 0, "seed": 0},
        "system": "Rules",
        "prompt": "Spans",
        "format": SCHEMA,
    }
    assert update.raw.index(b"zebra") < update.raw.index(b"ant")


def test_the_window_is_at_most_the_training_length_and_reopening_changes_no_request(server):
    first = open_model("tiny:1b", server.endpoints, window=100_000)
    assert (first.info().server, first.info().window) == ("ollama 0.24.0", 32768)
    assert first.info().digest.startswith(b"tiny:1b".hex())
    assert open_model("tiny:1b", server.endpoints, window=32768).wire(REPLY) == first.wire(REPLY)


def test_loading_a_model_is_not_an_answer(server):
    server.script(Reply(ending="load"))
    with pytest.raises(ModelError, match="stopped before"):
        drain(open_model("tiny", server.endpoints, window=99).stream(REPLY))


def test_gpt_oss_is_told_to_think_little_and_gets_its_schema_after_the_thinking(server):
    server.model_info = {"general.architecture": "gptoss"}
    url, body = open_model("gpt-oss:20b", server.endpoints, window=99).wire(UPDATE)
    assert (url, body["think"], body["format"]) == (f"{server.url}/api/chat", "low", SCHEMA)


def test_no_key_that_is_meant_for_another_server_is_sent(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "for-the-cloud")
    server.script("Hi.")
    drain(open_model("tiny", replace(server.endpoints, api_key="k"), window=99).stream(REPLY))
    assert {call.headers.get("Authorization") for call in server.requests} == {None}


def test_the_package_makes_the_calls_at_an_address_with_a_path(server, monkeypatch):
    import ollama

    chat, asked = ollama.Client.chat, []
    monkeypatch.setattr(ollama.Client, "chat", lambda self, **given: asked.append(given) or chat(self, **given))
    server.routes = {"/in/api/show": {}, "/in/api/chat": {"message": {"role": "a", "content": "Hi."}, "done": True}}
    model = open_model("tiny", replace(server.endpoints, ollama_url=f"{server.url}/in"), window=99)
    assert drain(model.stream(REPLY))[0] == "Hi."
    assert [given["model"] for given in asked] == ["tiny"]


def test_an_environment_that_the_package_cannot_read_stops_nothing(server):
    odd = {"OLLAMA_HOST": "127.0.0.1:port", "all_proxy": server.url.replace("http", "socks")}
    program = f"""
import os, langquant
print(langquant.LangQuantSession(ollama_url={server.url!r}, updater="none").chat("Hello"), os.environ["OLLAMA_HOST"])
"""
    server.script("Hi.")
    assert subprocess.check_output([sys.executable, "-c", program], env=os.environ | odd) == b"Hi. 127.0.0.1:port\n"


def test_a_login_in_the_address_is_sent_but_not_shown(server):
    server.routes["/api/show"] = Reply(status=401)
    endpoints = replace(server.endpoints, ollama_url=server.url.replace("//", "//ann:hunter2@"))
    with pytest.raises(ModelError, match="refused access") as caught:
        open_model("tiny", endpoints, window=99).info()
    assert "hunter2" not in str(caught.value)
    assert server.requests[0].headers["Authorization"].startswith("Basic ")


@pytest.mark.parametrize("name", ["big:cloud", "big:120b-cloud", "innocent"])
def test_a_cloud_model_is_sent_no_text(server, name):
    server.routes["/api/show"] = {"remote_host": "https://example.invalid"} if name == "innocent" else {}
    with pytest.raises(ModelError, match="cloud model"):
        drain(open_model(name, server.endpoints, window=99).stream(REPLY))
    assert server.calls == []


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        (' "box" ', "http://box:11434"),
        (":99", "http://127.0.0.1:99"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::]:5", "http://[::1]:5"),
        ("http://box", "http://box:80"),
        ("https://box/ollama/", "https://box:443/ollama"),
        ("box:1/ollama", "http://box:1/ollama"),
    ],
)
def test_a_host_reads_as_it_does_to_ollama(host, url):
    assert parse_host(host) == parse_host(url) == url


@pytest.mark.parametrize("host", ["box:port", "box:99999", "box:0", "ftp://box", "two words", "[::1", "a\0b"])
def test_a_bad_host_is_named(host):
    with pytest.raises(ModelError, match=r"not a server's address.*`ollama_url=`"):
        parse_host(host)


def test_a_missing_model_can_be_pulled(server):
    server.missing.add("tiny")
    model, steps = open_model("tiny", server.endpoints, window=99), []
    with pytest.raises(MissingModelError, match="`ollama pull tiny`"):
        model.info()
    pull("tiny", server.endpoints, lambda *step: steps.append(step))
    assert steps == [("pulling manifest", 0, None), ("pulling 0123abcd", 0, 100), ("pulling 0123abcd", 100, 100)]
    assert model.info().window == 99


@pytest.mark.parametrize(
    ("last", "cause"), [(b"", "stopped before"), (b'{"error": "manifest: file does not exist"}\n', "does not exist")]
)
def test_a_pull_needs_the_word_success(server, last, cause):
    server.routes["/api/pull"] = Reply(raw=b'{"status": "pulling manifest"}\n' + last)
    with pytest.raises(ModelError, match=f"{cause}.*ollama pull tiny"):
        pull("tiny", server.endpoints)


def serve_vocabulary(server, family, start=0, error=0, **changes):
    """A server that splits as `family` does, and adds `start` tokens to every text."""
    server.model_info |= VOCABULARY | changes
    encode = rebuild(VOCABULARY | changes if family != "default" else VOCABULARY, family).compile().encode
    server.routes["/api/generate"] = lambda call: {
        "done": True,
        "prompt_eval_count": start + len(encode(call.prompt)) + error * (call.prompt == PROBE),
    }


def counter_of(server):
    return open_model("tiny:1b", server.endpoints, window=4096).counter()


def test_the_tokenizer_is_fetched_and_checked_once_and_then_needs_no_server(server):
    serve_vocabulary(server, "default")
    counter = counter_of(server)
    assert counter.count("it's 00<|end|>") == 7
    assert counter_of(server).name == counter.name
    assert sum(call.body.get("verbose", False) for call in server.requests) == 1
    check, _ = server.calls
    assert (check.prompt, check.body["raw"], check.body["shift"]) == (PROBE, True, False)
    assert check.body["options"]["num_ctx"] == 4096
    server.close()
    assert counter.name.startswith("tiny:1b@")
    assert load_counter(counter.name).count("it's 00<|end|>") == 7


@pytest.mark.parametrize(("family", "tokens"), [("qwen35", 4), ("default", 3)])
def test_the_servers_count_decides_between_architecture_and_pre(server, family, tokens):
    serve_vocabulary(server, family, **{"general.architecture": "qwen35"})
    assert counter_of(server).count("0000") == tokens


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(("family", "tokens"), [("qwen2", 6), ("qwen35", 5)])
def test_a_start_token_is_not_mistaken_for_another_splitting_rule(server, family, tokens, start):
    # One merge joins a letter to its vowel sign, so the two rules count the probe just one token apart.
    known = [*bytes_to_unicode().values(), "¤à"]
    qwen = {"general.architecture": "qwen35", "tokenizer.ggml.pre": "qwen35", "tokenizer.ggml.add_bos_token": None}
    qwen |= {"tokenizer.ggml.tokens": known, "tokenizer.ggml.merges": ["¤ à"], "tokenizer.ggml.token_type": []}
    serve_vocabulary(server, family, start, **qwen)
    assert counter_of(server).count("ते") == tokens


@pytest.mark.parametrize("generation", [3, 4])
def test_gemmas_vocabulary_is_used(server, tmp_path, generation):
    fields = GGUFReader(stand_ins.gemma(tmp_path / "gemma.gguf", generation)).fields
    server.model_info = {key: field.contents() for key, field in fields.items()}
    encode = next(candidates(server.model_info)).compile().encode
    server.routes["/api/generate"] = lambda call: {"done": True, "prompt_eval_count": 1 + len(encode(call.prompt))}
    # The last letter is not in the vocabulary, and so is two bytes.
    assert counter_of(server).count(" Завтра утромё") == 4


@pytest.mark.parametrize(("version", "sent"), [("0.24.0", 1), ("0.33.1", 2)])
def test_a_hybrid_model_is_warmed_with_a_raw_prefix_as_often_as_that_helps(server, cli, monkeypatch, version, sent):
    server.model_info["fake.ssm.state_size"] = 128
    server.routes["/api/version"] = {"version": version}

    def respond(call):
        rendered = f"<system>{call.system.strip()}<user>{call.prompt}"
        return {"_debug_info": {"rendered_template": rendered}} if call.body.get("_debug_render_only") else "Hi."

    server.responder = respond
    model = open_model("qwen3.5", server.endpoints, window=4096)
    for _ in range(2):
        model.warm(replace(REPLY, system="User: Tea is at 4.\n"))
        drain(model.stream(REPLY))
    assert [call.prompt for call in server.calls if call.body.get("raw")] == ["<system>User: Tea is at 4"] * sent
    assert all(call.body["truncate"] is False for call in server.calls)
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    assert ("no warm-up" in cli("doctor", "--updater", "rules").out) == (sent == 1)


@pytest.mark.parametrize(
    ("extra", "changes"),
    [
        (1, {}),
        (0, {"tokenizer.ggml.pre": "unheard-of"}),
        (0, {"tokenizer.ggml.model": "llama"}),
        (0, {"tokenizer.ggml.merges": None}),
        (0, {"tokenizer.ggml.merges": [7]}),
        (0, {"tokenizer.ggml.merges": ["no such"]}),
    ],
)
def test_a_tokenizer_that_cannot_be_trusted_is_not_used(server, extra, changes):
    serve_vocabulary(server, "default", error=extra, **changes)
    assert counter_of(server) is None
