"""Several processes on one store, and processes that die."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fake_server import Reply
from langquant import LangQuantSession
from langquant_store import query
from support import LITERAL, command

WRITER = """
import sys
from langquant import LangQuantSession
session = LangQuantSession(store=sys.argv[1], session="shared", updater="support:Literal")
for number in range(100):
    session.observe(f"+{sys.argv[2]} {number}", "Noted.")
"""


def test_four_writers_lose_duplicate_and_mix_nothing(store):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, store, name], stderr=subprocess.PIPE) for name in "abcd"]
    errors = [writer.communicate()[1] for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * 4, errors
    session = LangQuantSession(store=store, session="shared")
    expected = sorted(f"{name} {number}" for name in "abcd" for number in range(100))
    assert sorted(row["text"] for row in session.sql("FROM changes WHERE op = 'add'")) == expected
    said = session.sql("FROM transcript WHERE role = 'user'", transcript=True)
    assert sorted(row["content"][1:] for row in said) == expected
    endings = []
    for branch in session.branch():
        session.checkout(branch)
        # A writer that opens late starts from what it finds, but nobody else's turn ever comes between its own.
        name = session.state.facts[-1][0]
        assert session.state.facts[-100:] == [f"{name} {number}" for number in range(100)]
        endings.append(name)
    assert len(endings) == len(set(endings))
    assert session.verify().ok


def test_two_writers_on_one_branch_fork(store, caplog):
    first = LangQuantSession(store=store, session="s", updater=LITERAL)
    first.observe("+Both", "")
    second = LangQuantSession(store=store, session="s")
    first.observe("+First", "")
    second.observe("+Second", "")
    first.observe("+First again", "")
    assert "Another writer has moved 'main', so this goes on in the new branch 'branch-2'" in caplog.text
    assert (first.state.facts, second.state.facts) == (["Both", "First", "First again"], ["Both", "Second"])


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
    server.script(*["Noted."] * (waiting_for == "update"), Reply("{}", hold_after=0), "{}")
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


def test_a_few_kills_lose_nothing():
    script = Path(__file__).parents[2] / "benchmarks" / "crashes.py"
    done = subprocess.run([sys.executable, script, "--kills", "6"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "6 kills" in done.stdout
