"""The architectures of qwen3.5 and Gemma, with random weights, on real servers that these tests start."""

import contextlib
import itertools
import re

import ollama
import pytest
import xllamacpp
from msgspec.structs import replace

import live
import stand_ins
from fake_server import drain
from langquant import LangQuantSession, turn
from langquant.models import open_model
from langquant.models.base import Endpoints, Request
from langquant.session.background import warm_up
from support import recalled, shelve_all

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    stand_ins.qwen35(folder / "qwen35.gguf")
    for generation in (3, 4):
        stand_ins.gemma(folder / f"gemma{generation}.gguf", generation)
    return folder


@pytest.fixture(scope="module")
def ollama_url(folder):
    """Its own Ollama, since only the debug log says how much of a prompt was cached."""
    url = f"http://127.0.0.1:{live.free_port()}"
    settings = {
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(folder / "ollama"),
        "OLLAMA_DEBUG": "1",
        "OLLAMA_NO_CLOUD": "1",
    }
    with live.running([live.program("ollama"), "serve"], url, folder / "ollama.log", HOME=str(folder), **settings):
        client = ollama.Client(url, trust_env=False)
        for file in folder.glob("*.gguf"):
            body = {"model": file.stem, "files": {file.name: client.create_blob(file)}, "stream": False}
            body["parameters"] = {"num_thread": 1}
            if file.stem == "qwen35":
                body |= {"renderer": "qwen3.5", "parser": "qwen3.5"}
            client._client.post("/api/create", json=body).raise_for_status()
        yield url


@pytest.fixture(scope="module")
def llama_url(folder):
    """As a router, which gives no window until it is asked about a model."""
    with live.llama_server(folder, "--models-dir", folder, "-c", 8192, "-t", 1) as url:
        yield url


@pytest.fixture(params=["ollama", "llama.cpp", "embedded"])
def place(request, folder, private_cache, monkeypatch):
    """How a stand-in is named there, and the server's address."""
    if request.param == "ollama":
        return "{}", {"ollama_url": request.getfixturevalue("ollama_url")}
    if request.param == "llama.cpp":
        return "openai:{}", {"base_url": request.getfixturevalue("llama_url")}
    usual = xllamacpp.CommonParams

    def one_thread():
        """On a busy machine, a tiny model's threads spend all their time waiting for each other."""
        params = usual()
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
        return params

    monkeypatch.setattr(xllamacpp, "CommonParams", one_thread)
    return f"{folder}/{{}}.gguf", {}


def hybrid_session(name, address, facts):
    session = LangQuantSession(name.format("qwen35"), None, 5000, updater="rules", num_ctx=8192, timeout=60, **address)
    session.observe("The gate code is kw4471.", "Noted.")
    shelve_all(session)
    session.approx_token_budget = 5000
    session.state.facts += [f"The crate in room {room} holds {room * 7} jars of plum jam." for room in range(facts)]
    session.show_state()
    return session


@pytest.mark.parametrize("place", ["llama.cpp", "embedded"], indirect=True)
@pytest.mark.parametrize("facts", [30, 70])
def test_after_a_pause_a_hybrid_model_reads_little_but_the_message_and_what_it_recalls(place, facts):
    with hybrid_session(*place, facts) as session:
        conversation = session._conversation
        for message, recalls in (("Hello", False), ("What is the gate code?", True), ("And then?", False)):
            session.add("facts", f"I last wrote {len(message)} letters.")
            request = replace(conversation.request(message)[0], max_tokens=4)
            assert ("kw4471" in recalled(request.system)) == recalls
            # Twice, as when a chat is closed and opened again.
            for _ in range(2):
                conversation.model.warm(turn.warm_request(conversation.state))
            client = conversation.model._load()[1] if hasattr(conversation.model, "_load") else conversation.model
            url, body = client.wire(request)
            read = client._server.ask(url, dict, body | {"stream": False})["timings"]["prompt_n"]
            new = conversation.counter.count(request.system + message) - conversation.tokens
            assert new <= read <= new + conversation.tokens / 10


def test_ollama_0_24_is_warmed_once_with_an_exact_prefix_and_resumes_only_from_a_checkpoint(ollama_url, folder):
    def last_read():
        """The tokens of the last prompt, and how many of them were cached."""
        log = (folder / "ollama.log").read_text()
        return tuple(map(int, re.findall(r"loading cache slot.* prompt=(\d+) used=(\d+)", log)[-1]))

    for facts, resumed in ((10, None), (50, 512)):
        with hybrid_session("{}", {"ollama_url": ollama_url}, facts) as session:
            conversation = session._conversation
            request = replace(conversation.request("What is the gate code?")[0], max_tokens=4)
            if conversation.model.warms():
                pytest.skip("This Ollama is 0.30 or later.")
            conversation.model._read("Something else")
            warm_up(conversation).join()
            warmed = last_read()[0]
            drain(conversation.model.stream(request))
            asked = last_read()
            # Within the first batch, the warm-up's own end is the checkpoint.
            assert asked[1] == (resumed or warmed)
            warm_up(conversation).join()
            assert last_read() == asked


@pytest.mark.parametrize(
    ("place", "architecture"),
    [*itertools.product(["ollama", "llama.cpp", "embedded"], ["qwen35", "gemma3"]), ("ollama", "gemma4")],
    indirect=["place"],
)
def test_every_script_is_counted_as_the_server_counts_it(place, architecture):
    name, address = place
    with contextlib.closing(open_model(name.format(architecture), Endpoints(**address), window=8192)) as model:

        def served(text):
            request = Request(system="A", prompt=f"A\n{text}A", max_tokens=2, temperature=0)
            return turn.complete(model, request)[1].prompt_tokens

        counted = {script: model.counter().count(text) for script, text in stand_ins.TEXTS.items()}
        assert counted == {script: served(text) - served("") for script, text in stand_ins.TEXTS.items()}


def test_a_router_gives_its_models_window(llama_url):
    assert open_model("openai:qwen35", Endpoints(base_url=llama_url), window=16384).info().window == 8192


def test_a_hybrid_model_obeys_a_schema_with_thinking_off(place):
    name, address = place
    request = Request(system="A", prompt="B", max_tokens=60, temperature=0, schema={"enum": ["jars"]}, penalties=False)
    with contextlib.closing(open_model(name.format("qwen35"), Endpoints(**address), window=8192)) as model:
        assert drain(model.stream(request))[0].strip().startswith('"jars"')
