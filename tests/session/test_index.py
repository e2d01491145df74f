"""The derived index saves work, and nothing else depends on it."""

import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from langquant import LangQuantSession
from langquant.errors import ModelError
from langquant.models import encoder
from langquant.recall import Recall, indexing
from langquant.session import segments
from langquant.session.background import BackgroundUpdate
from langquant.session.conversation import Pending
from langquant.state import Exchange
from langquant_store import records
from scripted_encoder import ScriptedEncoder
from support import LITERAL, read_only, recalled, shelve_all, without_privilege

THINGS = ("gate", "shed", "cellar", "attic", "garage", "studio", "pantry", "locker", "vault", "office", "barn")


@pytest.fixture
def resume(store, server, monkeypatch, fill_store):
    """Opens a session of 14 versions, with a snapshot at every third, and no index yet."""
    monkeypatch.setattr(records, "SNAPSHOT_EVERY", 3)

    def write():
        with LangQuantSession(ollama_url=server.url, store=store, session="s", updater=LITERAL) as session:
            session._conversation.connect()
            for number, thing in enumerate(THINGS):
                session.observe(f"+The {thing} code is {number * 1111}", "")
            shelve_all(session)
        (store / "index.sqlite").unlink()

    fill_store(write)
    return lambda: LangQuantSession(ollama_url=server.url, store=store, session="s")


@pytest.fixture
def work(monkeypatch):
    """The versions that are folded into a shelf, and the texts that are cut into words and that are encoded."""
    done = {"folded": [], "cut": [], "encoded": []}

    def spy(owner, name, kind, note):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: done[kind].extend(note(given[-1])) or real(*given))

    spy(segments, "event_of", "folded", lambda row: [row.version])
    spy(indexing, "words_of", "cut", lambda items: [item.text for item in items])
    spy(ScriptedEncoder, "encode", "encoded", list)
    return done


def answers(session):
    found = [session.preview(f"What is the {thing} code?") for thing in THINGS]
    assert all(thing in recalled(system) for thing, system in zip(THINGS, found, strict=True))
    return found


def test_a_resumed_session_works_only_on_what_is_new(resume, work):
    first = answers(resume())
    assert (work["folded"], len(work["cut"]), len(work["encoded"])) == (list(range(14)), 11, 22)
    for done in work.values():
        done.clear()
    assert answers(resume()) == first
    assert (work["folded"], work["cut"], len(work["encoded"])) == ([13], [], 11)


def test_another_branch_shares_the_segments_and_vectors_before_the_fork(resume, work):
    answers(session := resume())
    for done in work.values():
        done.clear()
    session.checkout(8)
    shelve_all(session)
    assert "code" in recalled(system := session.preview("The gate or the barn code?"))
    assert "barn" not in system
    assert (work["folded"], work["encoded"]) == ([7, 8, 14, 15], ["The gate or the barn code?"])


def sql(statement):
    def change(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(statement)

    return change


def scatter(seed):
    def change(path):
        data, dice = bytearray(path.read_bytes()), random.Random(seed)
        used = [at for at, byte in enumerate(data) if byte]
        for at in dice.sample(used, 4**seed):
            data[at] ^= 1 << dice.randrange(8)
        path.write_bytes(data)

    return change


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"Dear diary\n" * 999),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:9000]),
    "a word changed": lambda path: path.write_bytes(path.read_bytes().replace(b"1111", b"7777")),
    "a segment gone": sql("DELETE FROM entries WHERE key LIKE 'shelf % 6 %'"),
    "values mixed up": sql("UPDATE entries SET (checksum, value) = (SELECT checksum, value FROM entries LIMIT 1)"),
    "values as text": sql("UPDATE entries SET value = CAST(value AS TEXT)"),
    "no table": sql("DROP TABLE entries"),
    **{f"{4**seed} bits flipped": scatter(seed) for seed in range(1, 6)},
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_changes_no_request_and_is_made_again(resume, store, work, damage):
    first = answers(resume())
    DAMAGE[damage](store / "index.sqlite")
    assert answers(resume()) == answers(resume()) == first
    work["folded"].clear()
    answers(resume())
    assert work["folded"] == [13]


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")
@pytest.mark.parametrize("indexed", [False, True])
def test_a_read_only_store_recalls_with_or_without_an_index(resume, store, indexed):
    if indexed:
        answers(resume())
        assert (store / "index.sqlite").stat().st_mode & 0o777 == 0o600
    program = (
        "import sys; from langquant import LangQuantSession\n"
        "print(LangQuantSession(store=sys.argv[1], session='s').preview('What is the shed code?'))"
    )
    with read_only(store):
        found = subprocess.check_output([sys.executable, "-c", program, store], preexec_fn=without_privilege)
    assert (b"shed code is 1111" in found, (store / "index.sqlite").exists()) == (True, indexed)


def test_the_chat_indexes_in_the_background_but_consults_the_shelf_before_it(resume, work, monkeypatch):
    conversation, threads = resume()._conversation, {}
    for name, real in (("for_update", Recall.for_update), ("prepare", Recall.prepare)):

        def spy(*given, name=name, real=real):
            threads[name] = threading.current_thread() is threading.main_thread()
            return real(*given)

        monkeypatch.setattr(Recall, name, spy)
    BackgroundUpdate(conversation, Pending("1", Exchange("+Tea is at four", ""), ()), print, warm=False).wait()
    assert (threads, work["encoded"][-1]) == ({"for_update": True, "prepare": False}, "Tea is at four")


def test_without_the_encoder_recall_goes_by_words_and_says_so_once(resume, monkeypatch, caplog):
    def missing(progress):
        raise ModelError("Could not download it.", "Check the network.")

    monkeypatch.setattr(encoder, "MiniLM", missing)
    answers(resume())
    (notice,) = caplog.messages
    assert "by words alone" in notice
    assert "Could not download it. Check the network." in notice
