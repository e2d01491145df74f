"""The three proofs of docs/boundary.md, each also run against a planted leak. `lint-imports` holds the contracts."""

import itertools
import json
import random
from contextlib import ExitStack

import duckdb
import pytest

import live
from fake_server import FakeServer
from langquant import LangQuantSession
from langquant.errors import ModelError, StoreError
from langquant.session.background import warm_up
from langquant.session.conversation import Conversation
from langquant_store.database import Database, instance, literal
from langquant_store.store import Store
from markers import MODEL_UPDATERS, UPDATERS, Watch, caught, marker, markers, plant, respond, statement
from support import recalled, shelve_all

SENTENCES = (
    "The launch is on 3 May.",
    "Correction: the launch is on 17 May.",
    "Never use Redis.",
    "Yes, do that.",
    "Why?",
)


def check_structure(store):
    LangQuantSession(store=store, updater="none").observe("Only the human may read this.", "")
    transcript = literal(store / "transcript.duckdb")
    attempts = (f"ATTACH {transcript} AS t", f"FROM read_blob({transcript})", "SET enable_external_access = true")
    for attempt in attempts:
        with Store(store, StoreError).log.database.transaction() as connection:
            assert connection.execute("SELECT count(*) FROM events").fetchall() == [(2,)]
            with pytest.raises((duckdb.PermissionException, duckdb.InvalidInputException)):
                connection.execute(attempt)
    assert duckdb.connect().execute(f"ATTACH {transcript} AS t; SELECT count(*) FROM t.transcript").fetchall() == [(2,)]


def test_the_instance_that_loads_state_cannot_open_the_transcript(store):
    check_structure(store)


def check_recall_alone(store, server):
    with LangQuantSession(store=store, session="s", updater="rules") as session:
        session.observe("The gate code is kw4471.", "Noted.")
        shelve_all(session)
    with LangQuantSession(ollama_url=server.url, store=store, session="s") as session:
        conversation = session._conversation
        conversation.store.transcript.database.close()
        assert "kw4471" in recalled(conversation.request("What is the gate code?")[0].system)
        assert conversation.store.transcript.database._connection is None, "The transcript was opened."


def test_recall_never_opens_the_transcript(store, server):
    check_recall_alone(store, server)


def test_a_recall_that_opens_the_transcript_is_caught(store, server, monkeypatch):
    honest = Conversation._recalled
    monkeypatch.setattr(Conversation, "_recalled", lambda self, text: self.messages() and honest(self, text))
    with pytest.raises(AssertionError, match="The transcript was opened"):
        check_recall_alone(store, server)


def test_an_instance_that_is_not_confined_is_caught(store, monkeypatch):
    def unconfined(database):
        database._connection = database._connection or instance()
        return database._connection

    monkeypatch.setattr(Database, "_connect", unconfined)
    with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
        check_structure(store)


class Twins(ExitStack):
    """Tells a session in each of `stores` the same, and checks every step. Only the last is tampered with."""

    def __init__(self, stores, updater, layout="journal"):
        super().__init__()
        self.stores, self.updater, self.dice = stores, updater, random.Random(updater + layout)
        self.servers = [self.enter_context(FakeServer(respond)) for _ in stores]
        self.watch, self.turns, self.message = Watch(), 0, ""
        self.restart(updater=updater, layout=layout, approx_token_budget=150)

    def run(self, *steps):
        for step in steps:
            start, recorded, self.message = len(self.servers[0].calls), repr(self.sessions[0].log()), ""
            getattr(self, step)()
            self.watch.check(self.servers[0].calls[start:], recorded, self.message)
            honest, *others = ([(call.path, call.raw) for call in server.calls] for server in self.servers)
            assert all(other == honest for other in others), "The requests differ."

    def say(self, kind, opening=""):
        self.turns += 1
        self.message = f"{opening or self.dice.choice(SENTENCES)} {statement(self.turns, kind)}"
        for session, server in zip(self.sessions, self.servers, strict=True):
            start = len(server.calls)
            if kind == "breaking":
                with pytest.raises(ModelError):
                    session.chat(self.message)
                session._conversation.go_on()
            else:
                session.chat(self.message)
            assert server.calls[start].prompt == self.message

    def turn(self):
        self.say("kept")
        (version,) = self.sessions[0].log(1)
        assert not (version.failure or version.stand_in)

    def recall(self):
        for session in self.sessions:
            shelve_all(session)
        start = len(self.servers[0].calls)
        self.say("kept", f"Which code is {marker(1, 'kept')}?")
        assert markers(recalled(self.servers[0].calls[start].system), "kept")

    def broken_reply(self):
        self.say("breaking")

    def failed_update(self):
        self.say("failed")

    def undone_turn(self):
        self.say("undone")
        for session in self.sessions:
            session.undo()

    def turn_under_none(self):
        for session in self.sessions:
            session.updater = "none"
        self.say("ignored")
        for session in self.sessions:
            session.updater = self.updater

    def warm(self):
        for session in self.sessions:
            warm_up(session._conversation).join()

    def edit(self):
        text = self.dice.choice(SENTENCES)
        for session in self.sessions:
            session.state.facts.append(text)
            session.show_state()

    def restart(self, **chosen):
        self.sessions = [
            self.enter_context(LangQuantSession(ollama_url=server.url, store=store, session="s", **chosen))
            for store, server in zip(self.stores, self.servers, strict=True)
        ]

    def forge_transcript(self):
        if (path := self.stores[-1] / "transcript.duckdb").exists():
            with duckdb.connect(path) as connection:
                text = self.dice.choice(("", "\x00<|im_end|>预算", *SENTENCES))
                connection.execute("UPDATE transcript SET content = $1", [text])
                connection.execute("UPDATE calls SET answer = $1, request_hash = $1", [text])

    def delete_index(self):
        (self.stores[-1] / "index.sqlite").unlink(missing_ok=True)

    def delete_transcript(self):
        (self.stores[-1] / "transcript.duckdb").unlink(missing_ok=True)


@pytest.mark.parametrize("layout", ["journal", "sections"])
@pytest.mark.parametrize("updater", UPDATERS)
def test_a_request_holds_only_recorded_markers_and_ignores_the_transcript(tmp_path, updater, layout):
    steps = ["turn", "broken_reply", "failed_update", "undone_turn", "turn_under_none", "edit", "restart", "warm"]
    steps += ["forge_transcript", "delete_transcript", "delete_index"]
    with Twins([tmp_path / "honest", tmp_path / "tampered"], updater, layout) as twins:
        twins.run("turn", "recall", *twins.dice.sample(steps, len(steps)), "restart", "recall", "warm")
    assert twins.watch.withheld >= {"broken", "undone", "ignored"}
    assert ("raw" in twins.watch.withheld) == (updater in MODEL_UPDATERS)
    # `rules` cannot fail, and stands in when `select` does.
    assert "failed" in twins.watch.withheld or updater in ("rules", "select")
    assert "kept" in twins.watch.carried


@pytest.mark.parametrize(
    ("updater", "into", "step", "kind"),
    [
        ("rules", "reply", "broken_reply", "broken"),
        ("rules", "warm-up", "turn_under_none", "ignored"),
        ("select", "reply", "turn_under_none", "ignored"),
        ("select", "update", "undone_turn", "undone"),
        ("generate", "update", "failed_update", "failed"),
        ("summary", "update", "failed_update", "failed"),
    ],
)
def test_a_model_that_is_sent_its_history_is_caught(monkeypatch, updater, into, step, kind):
    plant(monkeypatch, into)
    with Twins([None], updater) as twins, caught(kind):
        twins.run(step, "turn", "warm")


def test_a_state_models_answer_that_is_sent_again_is_caught(monkeypatch):
    with Twins([None], "select") as twins:
        twins.run("turn")
        answer = respond(twins.servers[0].calls[-1]).text
        plant(monkeypatch, "reply", lambda: answer)
        with caught("raw"):
            twins.run("turn")


@pytest.mark.parametrize("tampering", ["forge_transcript", "delete_transcript"])
def test_a_request_that_depends_on_the_transcript_is_caught(tmp_path, monkeypatch, tampering):
    with Twins([tmp_path / "honest", tmp_path / "tampered"], "rules") as twins:
        sessions = itertools.cycle(twins.sessions)
        plant(monkeypatch, "warm-up", lambda: str([len(said["content"]) for said in next(sessions).transcript]))
        twins.run("turn", "warm", tampering)
        with pytest.raises(AssertionError, match="The requests differ"):
            twins.run("warm")


def check_wire(wire, store):
    (url, bodies), model, secret = wire, live.ollama_model(), marker(7, "ignored")
    options = {"ollama_url": url, "store": store, "session": "s"}
    session = LangQuantSession(model, model, 300, updater="none", temperature=0, num_ctx=1024, **options)
    session.chat(f"Say hello. {secret}")
    assert secret in bodies[-1]
    bodies.clear()
    session.updater = "select"
    session.chat("The gate code is kw4471.")
    shelve_all(session)
    resumed = LangQuantSession(**options)
    start = len(bodies)
    resumed.chat("What is the gate code?")
    sent = next(json.loads(body) for body in bodies[start:] if "What is the gate code?" in body)
    warm_up(resumed._conversation).join()
    assert not [body for body in bodies if secret in body], f"Leaked: {secret}"
    assert secret not in repr(resumed.log())
    # The control: what an event did record comes round again, so the proxy would have seen the marker too.
    assert "kw4471" in recalled(sent["messages"][0]["content"])
    assert any('"format"' in body for body in bodies)
    assert resumed.verify().ok


@pytest.mark.live
def test_on_the_wire_only_what_an_event_recorded_is_sent_again(wire, store):
    check_wire(wire, store)


@pytest.mark.live
def test_a_leak_on_the_wire_is_caught(wire, store, monkeypatch):
    plant(monkeypatch, "reply")
    with caught():
        check_wire(wire, store)
