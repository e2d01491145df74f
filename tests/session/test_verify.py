"""`verify` against stores that somebody has tampered with."""

import json
import subprocess
import sys
import zlib

import duckdb
import pytest

from fake_server import Reply
from langquant import LangQuantError, LangQuantSession, turn
from langquant_replay import recover
from langquant_store import records
from langquant_store.records import EventRow, chained
from support import LITERAL, shelve_all


@pytest.fixture
def made(store, server, monkeypatch, fill_store):
    monkeypatch.setattr(records, "SNAPSHOT_EVERY", 3)
    server.responder = lambda call: (
        json.dumps({"add_facts": [f"Fact {len(server.calls)}"]}) if call.schema else "Noted."
    )

    def write():
        session = LangQuantSession(ollama_url=server.url, store=store, session="s", updater="generate")
        for number in range(1, 5):
            session.chat(f"Fact {2 * number}")

    fill_store(write)
    return LangQuantSession(ollama_url=server.url, store=store, session="s")


def tamper(store, sql, *parameters, file="state", rechain=False):
    with duckdb.connect(store / f"{file}.duckdb") as connection:
        if file == "state":
            for table in ("events", "moves", "names"):
                connection.execute(
                    f"DROP TRIGGER {table}_no_update ON {table}; DROP TRIGGER {table}_no_delete ON {table}"
                )
        connection.execute(sql, parameters)
        rows = {None: None}
        for row in connection.execute("FROM events ORDER BY version").fetchall() if rechain else ():
            rows[row[1]] = chained(row[0], row[1], rows[row[2]], EventRow(*row))
            connection.execute("UPDATE events SET hash = ? WHERE version = ?", [rows[row[1]].hash, row[1]])


def test_an_honest_store_is_checked_in_full(made, cli):
    assert cli("verify").out == "OK: 5 versions, 1 snapshot, 8 requests.\n"


EDIT = "UPDATE events SET payload = replace(payload, ?, ?) WHERE version = ?"


@pytest.mark.parametrize(
    ("change", "options", "version", "what"),
    [
        ((EDIT, "Fact 4", "Fact 5", 2), {}, 2, "hash does not match"),
        (("UPDATE events SET time = '2001-01-01' WHERE version = 1",), {}, 1, "hash does not match"),
        ((EDIT, "Fact 4", "Fact 5", 2), {"rechain": True}, 2, "scaffold is not the one recorded"),
        ((EDIT, '"budget":7000', '"budget":5', 0), {"rechain": True}, 0, "over the budget of 5"),
        ((EDIT, '"op":"add"', '"op":"what"', 4), {"rechain": True}, 4, "cannot be read"),
        (("DELETE FROM events WHERE version = 2",), {}, 2, "missing"),
        (("DELETE FROM events WHERE version = 4",), {}, 4, "missing"),
        (("INSERT INTO events FROM events WHERE version = 4",), {}, 5, "used twice"),
        (("UPDATE snapshots SET payload = ?", zlib.compress(b'{"turn": 3}')), {}, 3, "snapshot"),
        (("UPDATE snapshots SET payload = 'junk'",), {}, 3, "snapshot"),
        (("UPDATE transcript SET content = 'x' WHERE content = 'Fact 6'",), {"file": "transcript"}, 2, "one message"),
        (("UPDATE transcript SET content = 'x' WHERE role = 'assistant'",), {"file": "transcript"}, 1, "one exchange"),
        (("UPDATE calls SET version = version + 100",), {"file": "transcript"}, 100, "missing"),
        (("UPDATE calls SET request_hash = ''",), {"file": "transcript"}, 0, "nothing was erased"),
        (("DELETE FROM moves WHERE version >= 3",), {}, 4, "no branch was ever moved to it"),
        (("DELETE FROM moves WHERE version = 2",), {}, 3, "a move of the branch 'main'"),
        (("DELETE FROM moves",), {}, 0, "lost its checkout"),
        (("DELETE FROM events",), {}, 0, "missing"),
    ],
)
def test_tampering_is_found_at_its_first_version(made, store, cli, change, options, version, what):
    tamper(store, *change, **options)
    result = cli("verify", "--json")
    (problem,) = json.loads(result.out)["problems"]
    assert (result.code, problem["version"]) == (1, version)
    assert what in problem["what"]
    assert f"version {version} of 's'" in result.err
    assert cli("recover").code == 0
    assert cli("verify", "--json").json["problems"] == []
    assert (cli("show", "--json").json["turn"], len(cli("transcript", "--json").json)) == (4, 8)


def test_a_session_without_its_name_is_found_and_outlasts_an_erasure(made, store, cli):
    cli("add", "-s", "other", "facts", "Secret")
    scaffold = made.show()
    tamper(store, "DELETE FROM names WHERE name = 's'")
    assert "lost its name" in cli("verify").out
    assert cli("erase", "--text", "Secret", "--yes").code == cli("recover").code == 0
    assert cli("show", "-s", "recovered-1").out == scaffold


@pytest.fixture
def recalling(store, server, fill_store):
    """Version 8 recalls item 1, and a reply that broke off on it recalls item 2. Another branch has dropped both."""

    def write():
        session = LangQuantSession(ollama_url=server.url, store=store, session="s", updater=LITERAL)
        for fact in ("The gate code is 4471", "Our van: blue", "Long words. " * 3000):
            session.observe(f"+{fact}", "")
        shelve_all(session)
        session.updater = "generate"
        server.script("It is 4471.", "{}", Reply("It is", error="out of memory"))
        session.chat("What is the gate code?")
        with pytest.raises(LangQuantError):
            session.chat("Which colour has our van?")
        assert ("4471" in server.calls[0].system, "4471" in server.calls[1].prompt) == (True, True)
        assert "blue" in server.calls[2].system
        session.checkout(2)
        session.drop(1)
        session.drop(2)
        session.checkout("main")
        session.add("facts", "Tea")

    fill_store(write)


def test_requests_with_recalled_items_are_rebuilt_without_a_search(recalling):
    program = (
        "import atexit, sys; from langquant_cli import main\n"
        "atexit.register(lambda: print({'numpy', 'onnxruntime'} & set(sys.modules))); main(['verify'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == (
        "OK: 12 versions, 0 snapshots, 3 requests.\nset()\n"
    )


CALLS = "UPDATE calls SET recalled = ? WHERE recalled = [2]"


@pytest.mark.parametrize(
    ("change", "file", "what"),
    [
        ((EDIT, '"recalled":[1]', '"recalled":[4]', 8), "state", "item 4, which was not on the shelf"),
        ((EDIT, '"related":[1]', '"related":[4]', 8), "state", "item 4, which was not on the shelf"),
        ((EDIT, '"related":[1]', '"related":[2]', 8), "state", "its updater's request"),
        ((EDIT, '"recalled":[1]', '"recalled":[3]', 8), "state", "over the budget"),
        ((CALLS, [1]), "transcript", "not its scaffold and one message"),
        ((CALLS, [3]), "transcript", "over the budget"),
        ((CALLS, [2, 4]), "transcript", "not on the shelf"),
    ],
)
def test_a_false_record_of_recall_is_found(recalling, store, change, file, what):
    tamper(store, *change, file=file, rechain=file == "state")
    (problem,) = LangQuantSession(store=store, session="s").verify().problems
    assert (problem.version, what in problem.what) == (8, True), problem
    assert recover(store=store).sessions[0].lost == 0
    assert LangQuantSession(store=store, session="s").verify().problems == []


def test_damage_does_not_lock_the_user_out(made, store, cli):
    scaffold = made.show()
    cli("add", "-s", "other", "facts", "Tea")
    with duckdb.connect(store / "state.duckdb") as connection:
        connection.execute("UPDATE snapshots SET payload = 'junk'")
    assert cli("show", "-s", "s").out == scaffold
    tamper(store, "UPDATE events SET payload = 'junk' WHERE version = 4")
    assert "'s' is left out" in cli("sessions").err
    listed = cli("sql", "SELECT DISTINCT session FROM history", "--json")
    assert (listed.json, "'s' is damaged" in listed.err) == ([{"session": "other"}], True)
    assert cli("checkout", "3", "-s", "s").code == cli("show").code == 0


def test_a_request_that_crossed_the_boundary_is_found(made, cli, monkeypatch):
    honest = turn.reply_texts
    with monkeypatch.context() as patch:
        patch.setattr(turn, "reply_texts", lambda state, text, recalled: honest(state, f"Fact 2\n{text}", recalled))
        made.chat("Fact 10")
    assert "version 4: a request made on it is not its scaffold and one message" in cli("verify").out


def test_what_cannot_be_checked_is_reported(made, store, cli, monkeypatch):
    made.updater = "langquant.updaters.generate:Generate"
    made.chat("Fact 10")
    made.erase(text="Fact 8")
    monkeypatch.setattr(turn, "PROMPT_VERSION", "2.1")
    monkeypatch.setattr("langquant.scaffold.LAYOUT_VERSION", 1)
    assert cli("verify", "--json").json["unchecked"] == {
        "scaffolds in the layout of another release": 7,
        "requests with the prompts of another release": 3,
        "requests of erased turns": 3,
        "requests by plug-in updaters": 1,
    }
    (store / "transcript.duckdb").unlink()
    assert cli("verify", "--json").json["unchecked"]["requests that the transcript does not hold"] == 5
