"""Erasure, judged on the files' bytes."""

import json
import os
import subprocess
import zlib
from pathlib import Path

import duckdb
import pytest

from fake_server import Reply
from langquant import LangQuantError, LangQuantSession
from langquant_store import records
from support import LITERAL, command, recalled, shelve_all

SECRET = "hunter2-Xq9"


def all_bytes(store):
    """Every file, and the events and snapshots unpacked, since a search of the files cannot see into them."""
    data = b"".join(path.read_bytes() for path in store.iterdir())
    data += "".join(text for (text,) in rows(store, "state", "SELECT payload FROM events")).encode()
    return data + b"".join(zlib.decompress(blob) for (blob,) in rows(store, "state", "SELECT payload FROM snapshots"))


def rows(store, file, sql):
    with duckdb.connect(store / f"{file}.duckdb", read_only=True) as connection:
        return connection.execute(sql).fetchall()


@pytest.fixture
def session(store, server, monkeypatch, fill_store):
    monkeypatch.setattr(records, "SNAPSHOT_EVERY", 3)

    def write():
        session = LangQuantSession(ollama_url=server.url, store=store, session="work", updater="generate")
        said = ["The sky is green", f"The password is {SECRET}", "Tea is at four", "Cats purr"]
        for text in said:
            server.script(f"Noted: {text.upper()}", json.dumps({"add_facts": [text]}))
            session.chat(text)
        session.branch(f"with-{SECRET}")
        other = LangQuantSession(store=store, session=f"about {SECRET}", updater=LITERAL)
        other.observe("+Nothing to hide", "")
        other.rename("other")

    fill_store(write)
    return LangQuantSession(ollama_url=server.url, store=store, session="work")


def test_a_text_goes_from_every_byte_with_the_hashes_made_from_it(session, store, cli):
    derived = [h for (h,) in rows(store, "state", "SELECT hash FROM events WHERE version >= 2")]
    derived += [
        h for (h,) in rows(store, "state", "SELECT payload ->> '$.scaffold.hash' FROM events WHERE version >= 2")
    ]
    derived += [h for (h,) in rows(store, "transcript", "SELECT request_hash FROM calls WHERE rowid >= 2")]
    sought = [text.encode() for text in (SECRET, SECRET.upper(), *derived)]
    assert all(text in all_bytes(store) for text in sought)

    files = {path.stat().st_ino for path in store.glob("*.duckdb")}

    result = cli("erase", "--text", SECRET, "--yes")

    assert "now reads: The password is ***" in result.out
    # Both files are new, so no freed block holds a compressed copy that the search would miss.
    assert files.isdisjoint(path.stat().st_ino for path in store.glob("*.duckdb"))
    assert not [text for text in sought if text in all_bytes(store)]
    assert sorted(path.name for path in store.iterdir()) == ["lock", "state.duckdb", "transcript.duckdb"]
    assert "The password is ***" in session.show_state()
    assert session.state.facts == ["The sky is green", "The password is ***", "Tea is at four", "Cats purr"]
    verdict = session.verify()
    assert (verdict.ok, verdict.erasures, verdict.requests, verdict.snapshots) == (True, 1, 2, 1)
    with duckdb.connect(store / "state.duckdb") as connection, pytest.raises(duckdb.Error, match="immutable"):
        connection.execute("DELETE FROM events")
    assert cli("erase", "--text", SECRET).out == "The store does not hold that text.\n"


def test_the_control_a_plain_delete_leaves_the_bytes(session, store):
    with duckdb.connect(store / "transcript.duckdb") as connection:
        connection.execute("DELETE FROM transcript WHERE contains(content, ?)", [SECRET])
        connection.execute("CHECKPOINT")
    assert SECRET.encode() in (store / "transcript.duckdb").read_bytes()


def test_a_session_goes_whole_and_the_others_stay(session, store, cli):
    before = cli("log", "-s", "other", "--json").json
    assert cli("erase", "-s", "work", "--yes").code == 0
    assert not [text for text in (b"sky is green", b"SKY IS GREEN", b"work") if text in all_bytes(store)]
    assert cli("log", "-s", "other", "--json").json == before
    assert cli("verify").code == 0
    with pytest.raises(LangQuantError, match="has been erased"):
        session.show_state()


@pytest.mark.parametrize(
    ("arguments", "stdin", "code"), [((), "", 2), (("--text", SECRET), "n\n", 1), (("-s", "work"), "", 1)]
)
def test_nothing_goes_unnamed_or_unconfirmed(session, store, cli, arguments, stdin, code):
    before = all_bytes(store)
    assert cli("erase", *arguments, stdin=stdin).code == code
    assert all_bytes(store) == before


@pytest.mark.parametrize(("method", "fails_at"), [("chmod", 1), ("chmod", 2), ("replace", 1), ("replace", 2)])
def test_an_interrupted_erasure_can_be_run_again(session, store, monkeypatch, method, fails_at):
    real, calls = getattr(Path, method), []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == fails_at:
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, method, interrupted)
        session.erase(text=SECRET)
    again = LangQuantSession(store=store, session="work")
    assert (again.verify().ok, len(again.transcript)) == (True, 8)
    again.erase(text=SECRET)
    assert SECRET.encode() not in all_bytes(store)
    assert len(list(store.iterdir())) == 3


def test_a_text_that_items_hold_only_in_parts(store):
    session = LangQuantSession(store=store, updater=LITERAL)
    session.observe('+Phrase: "alpha bravo\n+charlie" is the key', "")
    session.erase(text='"alpha bravo\n+charlie"')
    assert session.state.facts == ["Phrase: ***", "*** is the key"]
    assert b"bravo" not in all_bytes(store)


def test_words_of_the_format_can_be_erased_in_memory_too():
    session = LangQuantSession(updater="rules")
    session.add("facts", "The user likes facts and rules")
    for word in ("user", "facts", "rules", "hand"):
        session.erase(text=word)
    assert session.state.facts == ["The *** likes *** and ***"]
    assert session.verify().ok


def test_a_turn_in_flight_does_not_bring_the_text_back(session, store, server):
    server.script(Reply("One moment please"), "{}")
    stream = session.stream("And now?")
    next(stream)
    LangQuantSession(store=store).erase(text=SECRET)
    server.script("{}")
    list(stream)
    assert session.state.turn == 5
    assert SECRET not in server.calls[-1].prompt
    assert session.verify().ok


@pytest.mark.parametrize(
    ("field", "held", "sought"),
    [("vocabulary", "wifi: swordfish", "wifi: swordfish"), ("facts", "Cre\u0300me", "Crème")],
)
def test_a_text_is_found_as_the_user_reads_it(field, held, sought):
    session = LangQuantSession()
    session.add(field, held)
    session.erase(text=sought)
    assert set(session.blame()[0].text) <= set("*: ")


def test_an_edit_of_a_stale_state_object_does_not_bring_the_text_back(session, store, cli):
    cli("add", "-s", "work", "facts", "From elsewhere")
    cli("erase", "--text", SECRET, "--yes")
    session.state.facts.append("Mine")
    assert "Fact: From elsewhere\nFact: Mine\n" in session.show_state()
    assert SECRET.encode() not in all_bytes(store)


def test_nothing_is_written_to_an_erased_session(session, store, cli):
    cli("erase", "-s", "work", "--yes")
    with pytest.raises(LangQuantError, match="has been erased"):
        session.chat("My PIN is zq9981")
    assert b"zq9981" not in all_bytes(store)


def test_erasing_does_not_hide_tampering(session, store):
    with duckdb.connect(store / "state.duckdb") as connection:
        connection.execute("DROP TRIGGER events_no_update ON events")
        connection.execute("UPDATE events SET origin = 'edit' WHERE version = 3")
    session.erase(text=SECRET)
    assert [problem.version for problem in session.verify().problems] == [3]


def test_a_mask_longer_than_the_text_keeps_the_pins_within_budget():
    session = LangQuantSession("acme-llama")
    session.configure(constraints=["Al and Al and Al and Al at acme"])
    session.approx_token_budget = session.log(1)[0].tokens
    assert session.erase(text="acme", dry_run=True).settings == ["model"]
    session.erase(text="Al")
    assert (session.verify().ok, len(session.state.constraints)) == (True, 1)


@pytest.fixture
def shelved(store, server, monkeypatch):
    """The secret is on the shelf and in the index, and has been recalled for a message that does not hold it."""
    monkeypatch.setattr(records, "SNAPSHOT_EVERY", 2)
    server.responder = lambda call: "{}" if call.schema else "Noted."
    with LangQuantSession(store=store, session="s", updater=LITERAL) as session:
        for fact in (f"The password is {SECRET}", "Our van: blue"):
            session.observe(f"+{fact}", "")
        shelve_all(session)
    session = LangQuantSession(ollama_url=server.url, store=store, session="s", updater="generate")
    session.chat("What is the password?")
    session.chat("Which colour has our van?")
    return session


def test_the_shelf_and_the_index_lose_the_text_with_the_hashes_of_the_requests_that_recalled_it(shelved, store, server):
    assert [SECRET.encode() in call.raw for call in server.calls] == [True, True, False, False]
    assert SECRET.encode() in (store / "index.sqlite").read_bytes()
    shelved.erase(text=SECRET)
    assert not (store / "index.sqlite").exists()
    assert rows(store, "transcript", "SELECT request_hash != '' FROM calls") == [(False,), (False,), (True,), (True,)]
    shelved.chat("What is the password?")
    assert "The password is ***" in recalled(server.calls[-2].system)
    assert SECRET.encode() not in all_bytes(store)
    verdict = shelved.verify()
    assert (verdict.ok, verdict.requests) == (True, 4)


@pytest.mark.parametrize("made_again", [False, True])
def test_a_process_that_was_open_during_an_erasure_writes_nothing_to_the_index(shelved, store, server, made_again):
    stale, index = shelved._conversation, store / "index.sqlite"
    stale.timeline.shelf.index = None
    with LangQuantSession(ollama_url=server.url, store=store, session="s") as other:
        other.erase(text=SECRET)
        if made_again:
            other.chat("What is the password?")
    before = made_again and index.read_bytes()
    stale.index()
    assert (index.exists() and index.read_bytes()) == before


def test_erasing_a_word_of_the_format_brings_nothing_back_to_the_shelf():
    session = LangQuantSession(updater=LITERAL)
    session.observe("+The PIN is 1234\n+A hand", "")
    session.observe("The PIN is 1234>The PIN is 9876", "")
    session.drop(3)
    session.erase(text="hand")
    assert session.sql("FROM shelf") == []


def test_a_mask_that_hides_a_recalled_item_is_no_fault(server):
    session = LangQuantSession(ollama_url=server.url, updater=LITERAL)
    session.observe("+The gate code is swordfish", "")
    shelve_all(session)
    session.observe("+SWORDFISH", "")
    session.drop(2)
    session.observe("What is the gate code?", "")
    assert session.sql("SELECT recalled FROM history")[-1] == {"recalled": [1]}
    session.erase(text="swordfish")
    assert (session.sql("FROM shelf"), session.verify().ok) == ([], True)


GALA = "The gala is at 12 Elm Street in Turin on 3 May."


def texts(session):
    return [life.text for life in session.blame("")]


@pytest.mark.parametrize("transcript", [True, False])
def test_what_a_correction_kept_of_the_text_goes_with_it(store, transcript):
    session = LangQuantSession(store=store, updater="rules")
    session.observe(GALA, "Noted.")
    session.observe("The gala is on 9 May.", "Noted.")
    assert "Elm" in session.show_state()
    if not transcript:
        (store / "transcript.duckdb").unlink()
    session.erase(text=GALA)
    assert "The gala is on 9 May." in session.show_state()
    assert (b"Elm" in all_bytes(store), b"Turin" in all_bytes(store), session.verify().ok) == (False, False, True)


@pytest.mark.parametrize("sought", ["My PIN is 4821. My card is 5500 1111.", "4821. My card is 5500"])
def test_a_text_of_several_items_goes_without_the_transcript(store, sought):
    session = LangQuantSession(store=store, updater="rules")
    session.observe("My PIN is 4821. My card is 5500 1111. My van is blue.", "Noted.")
    (store / "transcript.duckdb").unlink()
    session.erase(text=sought)
    assert [word for word in ("4821", "5500", "van is blue") if word in repr(texts(session))] == ["van is blue"]


def test_a_reply_and_a_summary_lose_the_words_that_they_took_from_the_text(store, server):
    session = LangQuantSession(ollama_url=server.url, store=store, updater="summary")
    for message, summary in ((GALA, "Gala: Elm Street 12, Turin."), ("Bring a gala hat.", "Gala in Turin, with hat.")):
        server.script("Turin, on Elm Street: a fine place.", json.dumps({"summary": [summary]}))
        session.chat(message)
    assert session.erase(text=GALA).similar == []
    assert session.state.facts == ["Gala in Turin, with hat."]  # The second reply said Turin again.
    assert texts(session)[0] == "***: ***, ***."
    assert session.transcript[1]["content"] == "*****, on *** ******: a fine place."


def test_an_edit_by_hand_inherits_and_a_later_telling_is_pointed_out(store, cli):
    session = LangQuantSession(store=store, updater=LITERAL)
    session.observe(f"+{GALA}", "")
    session.state.facts[0] = "The gala is at 12 Elm Street in Turin on 4 June."
    session.observe("+Park behind Elm Street.", "")
    said = cli("erase", "--text", GALA, "--yes").out
    assert texts(session) == ["***", "The *** is at *** in *** on 4 June.", "Park behind Elm Street."]
    assert "stays: Park behind Elm Street." in said


@pytest.mark.parametrize(
    ("held", "sought"),
    [
        ("Hauptstraße 77", "HAUPTSTRASSE 77"),
        ("HAUPTSTRASSE 77", "Hauptstraße 77"),
        ("İSTANBUL Οδός", "istanbul ΟΔΟΣ"),
        ("oﬃce ４８２１", "office 4821"),
        ("O’Neil\u00a0Kro\u00adne", "o'neil krone"),
        ("Rene\u0301", "RENÉ"),
        ("padrón", "padron"),
    ],
)
def test_case_accents_and_forms_do_not_hide_a_text(held, sought):
    session = LangQuantSession(updater=LITERAL)
    session.observe(f"+ßß {held} stays", "")
    assert [life.id for life in session.blame(sought)] == [1]
    session.erase(text=sought)
    assert session.state.facts == ["ßß *** stays"]
    assert session.transcript[0]["content"] == f"+ßß {'*' * len(held)} stays"


@pytest.mark.parametrize(
    "name", ["transcript.duckdb.wal", "orphaned-state.duckdb.wal", "state.duckdb.new", "state.duckdb.rewritten"]
)
def test_a_leftover_file_goes_even_if_no_row_holds_the_text(store, cli, name):
    cli("add", "-s", "s", "facts", "Tea")
    (store / name).write_text(SECRET)
    (store / "notes.txt").write_text("Mine")
    assert name in cli("erase", "--text", SECRET, "--yes").out
    assert (SECRET.encode() in all_bytes(store), (store / "notes.txt").exists()) == (False, True)


def test_a_deleted_row_goes_from_the_bytes(store, cli):
    LangQuantSession(store=store, updater="none").observe(SECRET, "Noted.")
    with duckdb.connect(store / "transcript.duckdb") as connection:
        connection.execute("DELETE FROM transcript WHERE role = 'user'")
    assert cli("erase", "--text", SECRET, "--yes").code == 0
    assert SECRET.encode() not in all_bytes(store)


@pytest.mark.parametrize("yes", [True, False])
def test_a_reader_that_leaves_stops_no_erasure(session, store, yes):
    reader, writer = os.pipe()
    os.close(reader)
    erase = command("erase", "--text", SECRET, *["--yes"] * yes)
    done = subprocess.run(erase, input=b"y\n", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, SECRET.encode() in all_bytes(store)) == (0, False), done.stderr
