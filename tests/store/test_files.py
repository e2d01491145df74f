"""The store's files: what they refuse, and what is said when they cannot be used."""

import functools
import operator
import shutil
import sqlite3
import struct
import sys
from pathlib import Path

import duckdb
import pytest

from langquant import LangQuantSession
from langquant_store import database, lock
from langquant_store.database import FORMAT
from support import LITERAL, held, run, without_privilege

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions and limits")


@pytest.fixture
def made(store):
    LangQuantSession(store=store, session="s", updater=LITERAL).observe("+Kept", "Noted.")
    return store


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "lock"}


@posix
def test_a_store_is_private(made):
    assert {path.stat().st_mode & 0o077 for path in (made, *made.iterdir())} == {0}


def test_reading_makes_no_store(cli, store):
    assert cli("sessions", "--json").json == []
    assert "no sessions yet" in cli("log").err
    assert not store.exists()


@pytest.mark.parametrize("table", ["events", "moves", "names"])
@pytest.mark.parametrize("statement", ["DELETE FROM {}", "UPDATE {} SET session = 'x'", "TRUNCATE {}"])
def test_history_refuses_change(made, table, statement):
    with duckdb.connect(made / "state.duckdb") as connection, pytest.raises(duckdb.Error, match="immutable"):
        connection.execute(statement.format(table))


def test_snapshots_are_only_a_cache(store, monkeypatch):
    monkeypatch.setattr("langquant_store.records.SNAPSHOT_EVERY", 2)
    session = LangQuantSession(store=store, session="s", updater=LITERAL)
    for number in range(5):
        session.observe(f"+Fact {number}", "")
    with duckdb.connect(store / "state.duckdb") as connection:
        assert connection.execute("DELETE FROM snapshots").fetchall() == [(2,)]
    assert LangQuantSession(store=store, session="s").state == session.state


@pytest.mark.parametrize("file", ["state", "transcript"])
@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_text("Dear diary\n" * 2000),
        lambda path: path.write_text("x"),
        lambda path: path.touch(),
        lambda path: duckdb.connect(path).execute("CREATE TABLE mine AS SELECT 1").close(),
        lambda path: sqlite3.connect(path).execute("CREATE TABLE mine (x)").connection.close(),
    ],
)
def test_a_file_that_is_not_a_store_is_left_alone(made, cli, file, make):
    (path := made / f"{file}.duckdb").unlink()
    make(path)
    before = contents(made)
    result = cli("ask", "-c", "hello")
    assert (result.code, f"is not a LangQuant {file} file" in result.err) == (1, True), result.err
    assert contents(made) == before


@pytest.mark.parametrize("command", ["log", "sessions", "add -s s facts x"])
def test_a_store_is_a_folder(tmp_path, cli, command):
    (file := tmp_path / "notes.txt").write_text("mine")
    assert "is a file, not a store" in cli(*command.split(), "--store", file).err
    assert file.read_text() == "mine"


def test_a_store_from_a_newer_release(made, cli):
    with duckdb.connect(made / "state.duckdb") as connection:
        connection.execute("INSERT INTO format VALUES ('state', 99)")
    before = contents(made)
    for command in (("log",), ("add", "facts", "x"), ("sql", "SELECT 1"), ("erase", "--text", "Kept", "--yes")):
        assert "from a newer release: it has format 99" in cli(*command).err
    assert contents(made) == before


def test_a_file_of_a_newer_duckdb_is_not_taken_for_damage(made, cli):
    with duckdb.connect(path := made / "state.duckdb") as connection:
        (tags,) = connection.execute("SELECT tags FROM duckdb_databases()").fetchone()
    assert tags["storage_version"] == "v2.0.0+"
    data = bytearray(path.read_bytes())
    for header in (4096, 8192):  # Each starts with its checksum.
        struct.pack_into("<Q", data, header + 56, 500)
        words = (word * 0xBF58476D1CE4E5B9 % 2**64 for word in struct.unpack_from("<511Q", data, header + 8))
        struct.pack_into("<Q", data, header, functools.reduce(operator.xor, words, 5381))
    path.write_bytes(data)
    before = contents(made)
    for command in ("log", "recover"):
        assert f"{path} was written by a newer DuckDB" in cli(command).err
    assert contents(made) == before


@posix
def test_a_linked_file_is_refused_and_a_linked_folder_works(made, cli, tmp_path):
    (tmp_path / "link").symlink_to(made)
    assert cli("add", "facts", "More", "--store", tmp_path / "link").code == 0
    (path := made / "state.duckdb").symlink_to(path.rename(tmp_path / "elsewhere"))
    for command in ("log", "recover", "erase --text Kept --yes"):
        assert f"{path} is a symbolic link" in cli(*command.split()).err


@posix
@pytest.mark.parametrize("odd", "?\\")
def test_a_path_that_duckdb_cannot_use(made, cli, tmp_path, odd):
    for folder in (made.rename(tmp_path / f"old{odd}"), tmp_path / f"new{odd}" / "store"):
        assert f"its path has a '{odd}'" in cli("add", "-s", "s", "facts", "x", "--store", folder).err


def test_a_damaged_file(made, cli):
    path = made / "state.duckdb"
    path.write_bytes(path.read_bytes()[:20_000])
    before = contents(made)
    result = cli("add", "facts", "x")
    assert (result.code, "backup" in result.err, contents(made)) == (1, True, before)


@pytest.mark.parametrize(
    "script", ["ALTER TABLE events ADD COLUMN note VARCHAR", "DROP TABLE snapshots; SELECT error('x')"]
)
def test_an_older_format_is_upgraded_whole_or_not_at_all(made, cli, tmp_path, monkeypatch, script):
    scripts = Path(shutil.copytree(database.SCRIPTS, tmp_path / "sql"))
    (scripts / f"state-{FORMAT + 1}.sql").write_text(script.replace("events", "erasures"))
    monkeypatch.setattr(database, "SCRIPTS", scripts)
    monkeypatch.setattr(database, "FORMAT", FORMAT + 1)
    works = "error" not in script
    assert ("Kept" in cli("show").out) == works
    with duckdb.connect(made / "state.duckdb") as connection:
        assert connection.execute("SELECT max(version) FROM format").fetchall() == [(FORMAT + works,)]
        assert connection.execute("SELECT count(*) FROM snapshots").fetchall() == [(0,)]


@posix
def test_a_read_only_store_can_be_read_and_says_why_it_cannot_be_written(made):
    for path in (*made.iterdir(), made):
        path.chmod(0o500 if path.is_dir() else 0o400)
    before = contents(made)
    assert "Kept" in run("show", preexec_fn=without_privilege).out
    for place in (made, made / "below"):
        result = run("add", "-s", "s", "facts", "x", "--store", place, preexec_fn=without_privilege)
        assert (result.code, "read-only" in result.err) == (1, True), result.err
    assert contents(made) == before
    made.chmod(0o700)


@posix
def test_a_full_disk_loses_nothing(made, cli):
    import resource

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    for command in (("add", "facts", "More"), ("erase", "--text", "Kept", "--yes")):
        result = run(*command, preexec_fn=no_room)
        assert (result.code, "is full" in result.err) == (1, True), result.err
    assert cli("show", "--json").json["facts"] == ["Kept"]
    assert cli("add", "facts", "More").code == cli("verify").code == 0


@posix
def test_a_lock_that_is_never_freed(made, cli, monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE_SECONDS", 0.05)
    with held(made):
        assert "Another process has held the store" in cli("log").err


def test_a_file_held_by_another_program(made):
    with duckdb.connect(made / "state.duckdb"):
        assert "Another program has a file of the store" in run("log").err


def test_a_held_file_in_the_words_of_windows(made, cli, monkeypatch):
    def refuse(*_):
        raise duckdb.IOException("The process cannot access the file because it is being used by another process.")

    monkeypatch.setattr(database.Database, "_attach", refuse)
    assert "Another program has a file of the store" in cli("log").err
