"""SmolLM2-135M on a real Ollama, on llama.cpp's own server and on the embedded llama.cpp."""

import contextlib
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from msgspec.structs import replace

import live
from fake_server import FakeServer, drain
from langquant.errors import ModelError
from langquant.models import open_model
from langquant.models.base import Endpoints, Request
from langquant.models.embedded import weights
from langquant.tokens import load_counter

pytestmark = pytest.mark.live

QUESTION = Request(
    system="User: My dog is called Biscuit.\n", prompt="What is my dog called?", max_tokens=12, temperature=0
)


@pytest.fixture(scope="module", params=["ollama", "llama.cpp", "embedded"])
def model(request, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        if request.param == "ollama":
            spec, endpoints = live.ollama_model(), Endpoints(ollama_url=live.ollama_url())
        elif request.param == "llama.cpp":
            file = weights.locate(live.embedded_model(), lambda *_: None)
            url = stack.enter_context(live.llama_server(tmp_path_factory.mktemp("llama"), "-m", file, "-c", 2048))
            spec, endpoints = "openai:smollm2", Endpoints(base_url=url)
        else:
            spec, endpoints = live.embedded_model(), Endpoints()
        yield stack.enter_context(contextlib.closing(open_model(spec, endpoints, window=2048)))


def test_it_answers_from_the_system_text(model):
    assert "Biscuit" in drain(model.stream(QUESTION))[0]


def test_a_schema_is_obeyed_and_logprobs_follow_the_text(model):
    schema = {"type": "object", "properties": {"kind": {"enum": ["dog", "cat"]}}, "required": ["kind"]}
    text, ending = drain(model.stream(replace(QUESTION, schema=schema, max_tokens=60, logprobs=3)))
    assert json.loads(text)["kind"] in ("dog", "cat")
    assert not ending.cut
    assert text.strip() in "".join(choice.token for choice in ending.logprobs)
    assert all(choice.logprob <= 0 and len(choice.alternatives) == 3 for choice in ending.logprobs)


def test_an_answer_stopped_by_its_limit_is_marked(model):
    ending = drain(model.stream(replace(QUESTION, max_tokens=2)))[1]
    assert (ending.cut, ending.answer_tokens) == (True, 2)


def test_a_prompt_over_the_window_is_refused(model):
    with pytest.raises(ModelError, match="too long"):
        drain(model.stream(replace(QUESTION, prompt="word " * 9000)))


def test_counts_are_never_under_the_servers_and_at_most_three_percent_over(model):
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "token_counts.py"))
    rows = benchmark["compare"](model)
    assert len(rows) == 5
    for row in rows:
        assert row.server <= row.whole <= row.by_line <= row.server * 1.03, row
        assert row.server <= row.estimate, row
    if not model.info().server.startswith("llama.cpp"):
        assert load_counter(model.counter().name).count("It's 2048.") == model.counter().count("It's 2048.")


def test_embedded_models_share_a_server_that_needs_a_key():
    first, second = (open_model(live.embedded_model(), Endpoints(), window=window) for window in (2048, 1024))
    url, body = first.wire(QUESTION)
    assert second.wire(QUESTION) == (url, body)
    assert second.info().window == 1024
    assert httpx.post(url, json=body, trust_env=False).status_code == 401
    first.close()
    assert "Biscuit" in drain(second.stream(QUESTION))[0]


@pytest.mark.parametrize("interrupt", [False, True])
def test_an_embedded_model_needs_no_network_and_exits_quietly_in_mid_answer(interrupt):
    program = f"""
from langquant.models import open_model
from langquant.models.base import Endpoints, Request
endless = {{"type": "array", "items": {{"type": "integer"}}, "minItems": 900}}
model = open_model({live.embedded_model()!r}, Endpoints(), window=2048)
stream = model.stream(Request(system="", prompt="Count.", max_tokens=2000, temperature=0, schema=endless))
try:
    next(stream)
    print("streaming", flush=True)
    if {interrupt}:
        list(stream)
except KeyboardInterrupt:
    print("interrupted")
"""
    with FakeServer() as hub:
        child = subprocess.Popen(
            [sys.executable, "-c", program],
            env=os.environ | {"HF_ENDPOINT": hub.url},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        try:
            assert child.stdout.readline() == "streaming\n"
            if interrupt:
                child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30) == ("interrupted\n" if interrupt else "", "")
        finally:
            child.kill()
        assert (child.returncode, hub.requests) == (0, [])
