"""The three proofs of docs/boundary.md, but for the import contracts, which `lint-imports` holds."""

import json
import shutil
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import duckdb
import httpx
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import live
from fake_server import FakeServer
from langquant import LangQuantSession
from langquant.errors import StoreError
from langquant.session.background import warm_up
from langquant_store.database import literal
from langquant_store.store import Store

SENTENCES = st.sampled_from(
    ["The launch is on 3 May.", "Correction: the launch is on 17 May.", "Never use Redis.", "Yes, do that.", "Why?"]
)


def test_the_instance_that_loads_state_cannot_open_the_transcript(store):
    LangQuantSession(store=store, updater="none").observe("Only the human may read this.", "")
    transcript = literal(store / "transcript.duckdb")
    attempts = (f"ATTACH {transcript} AS t", f"FROM read_blob({transcript})", "SET enable_external_access = true")
    for attempt in attempts:
        with Store(store, StoreError).log.database.transaction() as connection:
            assert connection.execute("SELECT count(*) FROM events").fetchall() == [(2,)]
            with pytest.raises((duckdb.PermissionException, duckdb.InvalidInputException)):
                connection.execute(attempt)
    assert duckdb.connect().execute(f"ATTACH {transcript} AS t; SELECT count(*) FROM t.transcript").fetchall() == [(2,)]


def respond(call):
    """A function of the request alone, and one that would pass on a marker if it were shown one."""
    if call.schema is None:
        return f"I can offer plan {len(call.system) % 7}. You wrote: {call.prompt}"
    return json.dumps({"add_facts": ["The launch is on 3 May."]}) if len(call.prompt) % 3 else "{}"


class Twins(RuleBasedStateMachine):
    """Two sessions are told the same. One keeps its transcript; the other's is forged or deleted."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.servers = [FakeServer(respond), FakeServer(respond)]
        self.sessions, self.markers, self.checked = [], [], 0

    def open(self, **chosen):
        self.sessions = [
            LangQuantSession(ollama_url=server.url, store=self.folder / str(number), session="s", **chosen)
            for number, server in enumerate(self.servers)
        ]

    @initialize(updater=st.sampled_from(["rules", "select", "generate", "summary"]), sections=st.booleans())
    def start(self, updater, sections):
        self.open(updater=updater, layout="sections" if sections else "journal", approx_token_budget=150)
        self.turn("Hello.")

    @rule(sentence=SENTENCES)
    def turn(self, sentence):
        marker = f"zq{len(self.markers)}xj"
        recorded = repr(self.sessions[0].log(all=True))
        secret = [old for old in self.markers if old not in recorded]
        for session in self.sessions:
            session.chat(f"{sentence} Is it {marker}?")
        sent = b"".join(call.raw for call in self.servers[0].calls[self.checked :]).decode()
        assert marker in sent
        assert not [old for old in secret if old in sent]
        self.markers.append(marker)
        self.checked = len(self.servers[0].calls)

    @rule()
    def warm(self):
        for session in self.sessions:
            warm_up(session._conversation).join()

    @rule(text=SENTENCES)
    def edit(self, text):
        for session in self.sessions:
            session.state.facts.append(text)
            session.show_state()

    @rule()
    def restart(self):
        self.open()

    @rule(text=st.text(max_size=30))
    def forge_transcript(self, text):
        if (path := self.folder / "1" / "transcript.duckdb").exists():
            with duckdb.connect(path) as connection:
                connection.execute("UPDATE transcript SET content = $1", [text])
                connection.execute("UPDATE calls SET answer = $1, request_hash = $1", [text])

    @rule()
    def delete_transcript(self):
        (self.folder / "1" / "transcript.duckdb").unlink(missing_ok=True)

    @invariant()
    def the_requests_are_the_same_bytes(self):
        honest, tampered = ([(call.path, call.raw) for call in server.calls] for server in self.servers)
        assert honest == tampered

    def teardown(self):
        for server in self.servers:
            server.close()
        shutil.rmtree(self.folder)


TestTwins = Twins.TestCase
TestTwins.settings = settings(max_examples=10, stateful_step_count=12, phases=[Phase.generate])


@pytest.fixture
def wire():
    """A loopback proxy in front of the real Ollama, and every body that passes it."""
    upstream, bodies = live.ollama_url(), []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            bodies.append(body.decode())
            answer = httpx.request(self.command, upstream + self.path, content=body, timeout=300, trust_env=False)
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}", bodies
        proxy.shutdown()


@pytest.mark.live
def test_on_the_wire_only_what_an_event_recorded_is_sent_again(wire, store):
    (url, bodies), model = wire, live.ollama_model()
    options = {"ollama_url": url, "store": store, "session": "s"}
    session = LangQuantSession(model, model, 300, updater="none", temperature=0, num_ctx=1024, **options)
    session.chat("Say hello. zq7xj")
    assert "zq7xj" in bodies[-1]
    bodies.clear()
    session.updater = "select"
    session.chat("The gate code is kw4471.")
    resumed = LangQuantSession(**options)
    resumed.chat("What is the gate code?")
    warm_up(resumed._conversation).join()
    assert "zq7xj" not in repr(resumed.log())
    assert not [body for body in bodies if "zq7xj" in body]
    # The control: what an event did record comes round again, so the proxy would have seen the marker too.
    assert "kw4471" in bodies[-1]
    assert any('"format"' in body for body in bodies)
    assert resumed.verify().ok
