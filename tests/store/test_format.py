"""A store of every released format must open, whole, for ever. The fixtures are never made again."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import duckdb
import msgspec
import pytest

from langquant import LangQuantSession
from langquant.recall.indexing import indexed
from langquant_store.database import FORMAT
from support import read_only, run, without_privilege

FIXTURES = Path(__file__).parents[1] / "data" / "stores"


def within(expected, found):
    """Later releases may say more, but nothing else."""
    if isinstance(expected, dict):
        return {key: within(value, found[key]) for key, value in expected.items()}
    if isinstance(expected, list):
        return [within(*pair) for pair in zip(expected, found, strict=True)]
    return found


def contents(session):
    held = {
        "log": session.log(all=True),
        "lives": session.blame(""),
        "state": vars(session.state),
        "branches": session.branch(),
        "transcript": session.transcript,
        "changes": session.sql("SELECT session, version, op, id, field, text FROM changes"),
        "shelf": session.sql("SELECT id, text, standing FROM shelf"),
        "recalled": session.sql("SELECT version, recalled, related FROM history WHERE recalled != []"),
    }
    return json.loads(msgspec.json.encode(held))


def unpack(name, store):
    with zipfile.ZipFile(FIXTURES / f"{name}.zip") as fixture:
        fixture.extractall(store)
    return json.loads((store / "expected.json").read_text("utf-8"))


def formats(store):
    def of(kind):
        with duckdb.connect(store / f"{kind}.duckdb", read_only=True) as connection:
            return connection.execute("SELECT max(version) FROM format").fetchone()[0]

    return of("state"), of("transcript")


#: Each fixture's snapshots, and its requests that `verify` either checks or passes over with a reason.
EXPECTED = {"format-1": (1, 11), "format-1-models": (0, 37), "format-2": (1, 8)}


def test_every_format_has_a_fixture():
    assert {f"format-{version}" for version in range(1, FORMAT + 1)} <= EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_format_opens_whole_and_goes_on(name, store):
    expected = unpack(name, store)
    session = LangQuantSession(store=store, session="garden")
    assert within(expected, contents(session)) == expected
    verdict = session.verify()
    requests = verdict.requests + sum(verdict.unchecked.values())
    assert (verdict.ok, verdict.erasures, verdict.snapshots, requests) == (True, 1, *EXPECTED[name])
    assert verdict.requests > 0
    assert formats(store) == (FORMAT, FORMAT)
    session.updater = "rules"
    session.observe("The shed key is under pot 7.", "Noted.")
    assert "pot 7" in session.show_state()
    assert session.verify().ok


@pytest.mark.parametrize("name", ["format-1", "format-1-models"])
def test_a_session_of_format_1_recalls_nothing_until_told_and_then_all_that_it_evicted(name, store, server):
    unpack(name, store)
    session = LangQuantSession(ollama_url=server.url, store=store, session="garden", updater="none")
    evicted = [life for life in session.blame("") if life.reason == "evicted"]
    session.approx_token_budget = 3000
    assert session.recall == 0
    assert {session.preview(f"{life.text}?") for life in evicted} == {session.show()}
    session.recall = 1000
    assert [life.text for life in evicted if life.text not in session.preview(f"{life.text}?")] == []


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")
def test_format_1_is_read_whole_from_a_read_only_folder(store, cli):
    unpack("format-1-models", store)
    commands = [("log", "--all", "--json"), ("verify",), ("sql", "FROM calls", "--transcript", "--json")]
    with read_only(store):
        found = [run(*command, preexec_fn=without_privilege) for command in commands]
    assert formats(store) == (1, 1)
    assert [(it.code, it.out) for it in found] == [(0, cli(*command).out) for command in commands]


@pytest.mark.parametrize("script", ["state", "transcript"])
@pytest.mark.parametrize("committed", [False, True])
def test_a_crash_during_the_upgrade_loses_nothing(store, script, committed):
    expected = unpack("format-1-models", store)
    program = f"""
import os, sys
from langquant import LangQuantSession
from langquant_store.database import Database
upgrade = Database._upgrade
def crash(self, connection, found):
    upgrade(self, connection, found)
    if self.kind == {script!r}:
        if {committed}:
            connection.commit()
        os._exit(9)
Database._upgrade = crash
LangQuantSession(store=sys.argv[1], session="garden").verify()
"""
    assert subprocess.run([sys.executable, "-c", program, store]).returncode == 9
    session = LangQuantSession(store=store, session="garden")
    assert within(expected, contents(session)) == expected
    assert (session.verify().ok, formats(store)) == (True, (FORMAT, FORMAT))


def test_the_index_of_an_earlier_release_is_right_or_passed_over(store, server):
    """If this fails, raise `VERSION` in `session/segments.py` or `recall/index.py`."""
    unpack("format-2", store)

    def held():
        shelf = LangQuantSession(store=store, session="garden")._conversation.timeline.shelf
        index = indexed(shelf, None)
        return list(shelf), index.postings.tolist(), index.turns.tolist(), index.by_user.tolist()

    cached = held()
    (store / "index.sqlite").unlink()
    assert held() == cached
