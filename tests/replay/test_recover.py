"""`recover` and `backup`, on stores whose files or rows are damaged. test_verify.py recovers from each of its cases."""

import os
import subprocess
import sys
import threading

import duckdb
import pytest

from langquant import LangQuantSession
from langquant_replay import recover

SAID = ["My name is Ana.", "Our van is blue.", "The gate code is 4471.", "The launch is on 3 May."]


@pytest.fixture
def session(store, server, fill_store):
    server.responder = lambda call: "Noted."

    def write():
        LangQuantSession(store=store, session="old", updater="rules").observe("Our boat is red.", "Noted.")
        session = LangQuantSession(ollama_url=server.url, store=store, session="s", updater="rules")
        session.chat(SAID[0])
        session.add("constraints", "Answer briefly.")
        session.chat("Our van is green.")
        session.undo()
        for message in SAID[1:]:
            session.chat(message)
        session.drop(session.blame("4471")[0].id)

    fill_store(write)
    return LangQuantSession(ollama_url=server.url, store=store, session="s")


def truncate(path):
    os.truncate(path, 20_000)


def scribble(path):
    data = bytearray(path.read_bytes())
    data[20_000::1000] = bytes(255 - it for it in data[20_000::1000])
    path.write_bytes(data)


def test_a_sound_store_is_left_alone(session, store, cli):
    before = {path.name: path.read_bytes() for path in store.glob("*.duckdb")}
    assert cli("recover").out == "The store is sound. Nothing was changed.\n"
    assert {path.name: path.read_bytes() for path in store.glob("*.duckdb")} == before


@pytest.mark.parametrize("damage", [truncate, scribble, os.unlink])
def test_a_lost_state_is_rebuilt_from_the_transcript(session, store, cli, damage):
    damage(path := store / "state.duckdb")
    damaged = [path.read_bytes()] if path.exists() else []
    for said in (cli("ask", "Hello").err, cli("verify").err, cli("doctor", "--updater", "rules").out):
        assert str(path) in said and "langquant recover" in said
    done = cli("recover", "--json").json
    assert [it.read_bytes() for it in store.glob("damaged-*/state.duckdb")] == damaged
    assert ([it["rebuilt"] for it in done["sessions"]], "lost their settings" in done["warnings"][0]) == ([1, 5], True)
    assert cli("show", "--json").json["facts"] == SAID
    assert "green" in cli("show", "recovered-1").out
    assert cli("verify").code == cli("ask", "-c", "Hello").code == 0


@pytest.mark.parametrize("damage", [truncate, scribble])
def test_a_damaged_transcript_is_named_and_takes_no_more_writes(session, store, cli, damage):
    scaffold = session.show()
    damage(path := store / "transcript.duckdb")
    for said in (cli("doctor").out, cli("ask", "-c", "Hello").err):
        assert f"{path} is damaged" in said
    assert list(store.glob("*.wal")) == []
    assert "The transcript lacks 6 turn(s)" in cli("recover").err
    assert (session.show(), session.chat("Hello"), session.verify().ok) == (scaffold, "Noted.", True)


@pytest.mark.parametrize(
    ("change", "counts", "gone"),
    [
        ("UPDATE events SET payload = replace(payload, 'Ana', 'Eve')", (7, 1, 0), None),
        ("DELETE FROM events WHERE version = 4", (7, 1, 0), None),
        ("DELETE FROM events WHERE version BETWEEN 3 AND 6", (4, 4, 0), None),
        ("UPDATE events SET payload = 'junk' WHERE version = 2", (2, 5, 1), "Rule: Answer briefly.\n"),
    ],
)
def test_what_follows_a_damaged_event_is_kept_or_made_again(session, store, change, counts, gone):
    scaffold = session.show()
    with duckdb.connect(store / "state.duckdb") as connection:
        connection.execute("DROP TRIGGER events_no_update ON events; DROP TRIGGER events_no_delete ON events")
        connection.execute(change)
    (mended,) = recover(store=store).sessions
    assert (mended.name, mended.kept, mended.rebuilt, mended.lost) == ("s", *counts)
    assert session.show() == scaffold.replace(gone or "\0", "")
    assert (session.branch(), session.verify().problems) == ({"main": 7}, [])


def test_an_erasure_takes_the_files_that_were_set_aside(session, store, cli):
    truncate(store / "state.duckdb")
    aside = recover(store=store).aside
    assert aside.name in cli("erase", "--text", "4471", "--yes").out
    assert not aside.exists()


def test_a_killed_import_leaves_no_session_and_no_fault(session, store, cli, tmp_path):
    (path := tmp_path / "chat.json").write_text('[{"role": "user", "content": "My PIN is zq4821."}]')
    program = """
import os, sys
from langquant_cli import main
from langquant_store.transcript import Transcript
write = Transcript.write
Transcript.write = lambda *arguments: (write(*arguments), os._exit(9))
main(["import", sys.argv[1]])
"""
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == 9
    assert (len(session.sessions()), session.verify().ok, recover(store=store).aside) == (2, True, None)
    assert cli("erase", "-s", "old", "--yes").code == 0
    assert b"zq4821" not in (store / "transcript.duckdb").read_bytes()


def test_a_backup_beside_a_writer_is_a_whole_store(session, store, cli, tmp_path):
    writer = threading.Thread(target=lambda: [session.chat(f"Shed {number} is red.") for number in range(4)])
    writer.start()
    copies = [tmp_path / f"copy {number}" for number in range(3)]
    codes = [cli("backup", copy).code for copy in copies]
    writer.join()
    assert codes == [cli("verify", "--store", copy).code for copy in copies] == [0, 0, 0]
    assert "is not empty" in cli("backup", copies[0]).err
    session.backup(tmp_path / "last")
    assert cli("log", "--store", tmp_path / "last").out == cli("log").out
    truncate(store / "transcript.duckdb")
    assert "is damaged" in cli("backup", tmp_path / "of damage").err
