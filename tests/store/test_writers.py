"""Several processes on one store, and processes that die."""

import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import fake_server
from langquant import LangQuantSession
from langquant.models.base import Ending
from langquant.session.conversation import Reply
from langquant_store import lock, query
from langquant_store.database import Database
from support import LITERAL, command, held, shelve_all

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX locks and signals")

WRITER = """
import sys
from langquant import LangQuantSession
session = LangQuantSession(store=sys.argv[1], session="shared", updater="rules")
for number in range(6):
    session.add("constraints", f"{sys.argv[2]} {number}")
    session.observe(f"Hello from {sys.argv[2]} {number}.", "Noted.")
"""


def test_four_writers_keep_to_one_branch_and_lose_nothing(store):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, store, name], stderr=subprocess.PIPE) for name in "abcd"]
    errors = [writer.communicate()[1] for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * 4, errors
    session = LangQuantSession(store=store, session="shared")
    expected = [f"{name} {number}" for name in "abcd" for number in range(6)]
    assert sorted(session.state.constraints, key=lambda text: text[0]) == expected
    assert sorted(message["content"][11:-1] for message in session.transcript[::2]) == expected
    assert (session.state.turn, list(session.branch()), session.verify().ok) == (24, ["main"], True)


@pytest.fixture
def overtaken(store, server):
    """Makes a turn during whose reply another session object does something. Gives the turn's version."""
    server.responder = lambda call: json.dumps({"add_facts": ["Mine"]}) if call.schema else "Noted."
    mine = LangQuantSession(ollama_url=server.url, store=store, session="s", updater=LITERAL)
    mine.observe("+Both", "")

    def run(message, meanwhile):
        conversation = mine._conversation
        reply = Reply(conversation, conversation.prepare(message))
        meanwhile(LangQuantSession(ollama_url=server.url, store=store, session="s"))
        list(reply.pieces())
        version = conversation.update(reply.pending, "chat")
        assert mine.verify().problems == []
        return version

    run.session = mine
    return run


@pytest.mark.parametrize(
    ("message", "meanwhile", "facts"),
    [
        ("+Mine", lambda other: other.chat("+Theirs"), ["Both", "Theirs", "Mine"]),
        ("+Mine", lambda other: other.drop(1), ["Mine"]),
        ("Both>Mine", lambda other: other.add("facts", "Theirs"), ["Theirs", "Mine"]),
        ("Both>Same", lambda other: other.chat("Both>Same"), ["Same"]),
        ("Both>Mine", lambda other: other.pin(1), ["Both"]),
        ("+Mine", lambda other: setattr(other, "approx_token_budget", 900), ["Both", "Mine"]),
        ("+Mine", lambda other: setattr(other, "updater", "generate"), ["Both", "Mine"]),
        ("fail", lambda other: other.chat("+Theirs"), ["Both", "Theirs"]),
    ],
)
def test_an_update_is_made_again_on_the_new_head(overtaken, message, meanwhile, facts):
    version = overtaken(message, meanwhile)
    assert (version.forked_from, version.branches, version.parent) == (None, ("main",), version.version - 1)
    assert overtaken.session.state.facts == facts
    assert [it["content"] for it in overtaken.session.transcript[-2:]] == [message, "Noted."]


@pytest.mark.parametrize(
    "meanwhile", [lambda other: other.chat("Both>Theirs"), lambda other: other.drop(1), lambda other: other.undo()]
)
def test_a_conflict_forks_and_the_call_says_so(overtaken, meanwhile, caplog):
    version = overtaken("Both>Mine", meanwhile)
    assert (version.forked_from, version.branches) == ("main", ("branch-2",))
    assert "change to 'main' conflicts, so this goes on in the new branch 'branch-2'" in caplog.text
    assert overtaken.session.state.facts == ["Mine"]


def test_a_recalled_item_that_is_dropped_meanwhile_is_not_in_the_event(overtaken, server):
    overtaken.session.observe("+The gate code is 4471", "")
    shelve_all(overtaken.session)
    version = overtaken("What is the gate code?", lambda other: other.drop(2))
    assert ("4471" in server.calls[-1].system, version.recalled) == (True, ())


def test_an_exchange_that_another_writer_retries_is_taken_in_once(overtaken, store):
    conversation = overtaken.session._conversation
    pending = conversation.finish(conversation.prepare("+Mine"), "Noted.", Ending())
    retried = LangQuantSession(store=store, session="s").retry()
    assert conversation.update(pending, "chat") == retried
    assert conversation.state.turn == 2


def test_erasing_another_session_costs_a_turn_in_flight_nothing(overtaken, server, store, caplog):
    overtaken.session.updater = "generate"
    LangQuantSession(store=store, session="other").add("facts", "Old")
    overtaken("Mine", lambda other: other.erase(session="other"))
    assert (overtaken.session.state.facts, len(server.calls)) == (["Both", "Mine"], 2)
    assert (overtaken.session.verify().requests, "erased" in caplog.text) == (2, False)


def test_a_message_in_flight_is_erased_from_its_update_too(overtaken):
    overtaken("+My PIN is 4821", lambda other: other.erase(text="4821"))
    assert overtaken.session.state.facts == ["Both", "My PIN is ****"]


@posix
def test_a_finished_reply_outwaits_any_lock_and_says_that_it_waits(overtaken, store, monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE_SECONDS", 0.0)
    monkeypatch.setattr(lock, "SILENT_SECONDS", 0.05)
    with ExitStack() as holder:
        notices = []
        overtaken.session._conversation.store.folder.notify = lambda text: (notices.append(text), holder.close())
        overtaken("+Mine", lambda other: holder.enter_context(held(store)))
    assert (overtaken.session.state.facts, "Waiting for the store" in notices[0]) == (["Both", "Mine"], True)


@posix
def test_ctrl_c_at_any_store_call_of_a_turn_is_only_a_keyboard_interrupt(server, store, cli, monkeypatch):
    server.responder = lambda call: "Noted."
    cli("ask", "--updater", "rules", "Hello")
    add, due = Database.add, []

    def interrupted(self, table, rows):
        if table in due:
            due.clear()
            signal.raise_signal(signal.SIGINT)
        add(self, table, rows)

    monkeypatch.setattr(Database, "add", interrupted)
    for write, table in enumerate(("transcript", "calls", "events")):  # The message, the reply and the event.
        due.append(table)
        assert cli("ask", "-c", f"Shed {write} is red.").code == 130
    said = [(it["status"], it["turn"]) for it in cli("transcript", "--json").json[2:]]
    assert said == [("unanswered", None), ("whole", 2), ("whole", 2), ("whole", 3), ("whole", 3)]


def test_threads_that_wait_for_each_other_share_one_attachment(store, monkeypatch):
    sessions = [LangQuantSession(store=store, session=name, updater="none") for name in "abcd"]
    for session in sessions:
        session.add("facts", "First")
    attached, attach, shared = [], Database._attach, sessions[0]._conversation.store
    monkeypatch.setattr(Database, "_attach", lambda self, *rest: attached.append(rest[1]) or attach(self, *rest))
    with ThreadPoolExecutor(4) as pool:
        with shared.atomic():
            added = [pool.submit(session.add, "facts", "Second") for session in sessions]
            while shared.folder._lock._waiting < 4:
                time.sleep(0.001)
        assert all(it.result() for it in added)
    assert attached.count(True) == 1


def test_an_open_session_follows_edits_and_moves_from_another_terminal(store, cli):
    session = LangQuantSession(store=store, session="s", updater=LITERAL)
    session.observe("+One", "")
    cli("add", "facts", "Two")
    cli("add", "facts", "Three")
    cli("undo")
    session.observe("+Four", "")
    assert (session.state.facts, list(session.branch())) == (["One", "Two", "Four"], ["main"])


@pytest.mark.parametrize("waiting_for", ["reply", "update"])
def test_every_read_works_while_a_chat_waits_on_its_model(server, cli, tmp_path, waiting_for):
    server.script(*["Noted."] * (waiting_for == "update"), fake_server.Reply("{}", hold_after=0), "{}")
    chat = subprocess.Popen(
        command("ask", "--updater", "generate", "Hello"), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    assert server.holding.wait(60)
    reads = ["sessions", "transcript", "log", "show", "diff 0", "blame", "branch", "verify", "doctor", "compare 0 HEAD"]
    for read in (
        *map(str.split, reads),
        ["sql", "FROM items"],
        ["export", tmp_path],
        ["report", "-o", tmp_path / "r.html"],
    ):
        assert cli(*read).code == 0, read
    assert "Hello" in cli("transcript").out
    server.release.set()
    chat.communicate()
    assert chat.returncode == 0


def test_a_slow_query_does_not_block_a_writer(store, monkeypatch):
    session = LangQuantSession(store=store, session="s", updater=LITERAL)
    session.observe("+One", "")
    copied, written, reads = threading.Event(), threading.Event(), query._reads

    def slow(statement):
        copied.set()
        return written.wait(30) and reads(statement)

    monkeypatch.setattr(query, "_reads", slow)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(LangQuantSession(store=store).sql, "SELECT text FROM items")
        assert copied.wait(30)
        session.observe("+Two", "")
        written.set()
        assert answer.result() == [{"text": "One"}]


@posix
def test_a_few_kills_lose_nothing():
    script = Path(__file__).parents[2] / "benchmarks" / "crashes.py"
    done = subprocess.run([sys.executable, script, "--kills", "6", "--fresh", "0"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "6 kills" in done.stdout
