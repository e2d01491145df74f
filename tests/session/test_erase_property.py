"""After any history and any erasure, nothing holds the text: no item that came from it, no file and no index."""

import re
import sqlite3
import zlib
from contextlib import closing, suppress

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langquant import LangQuantError, LangQuantSession
from langquant_store import records
from support import shelve_all

#: Each has words that nothing else has. A history says it once, and may then change, accept, shelve or restore it.
SECRETS = {
    "The gala is at 12 Qelm Street in Zurino on 3 May.": ("Qelm", "Zurino"),
    "My PIN is zq4821. My card is xk5500 vw1111.": ("zq4821", "xk5500", "vw1111"),
    "We decided to meet Jörgq at Hauptstraßeq 77 on Monday.": ("Jörgq", "Hauptstraßeq"),
}
STEPS = {
    "correct": lambda it: it.observe("The gala is on 9 May.", "Noted."),
    "correct again": lambda it: it.observe("Actually, the gala is on 11 May.", "Noted."),
    "move": lambda it: it.observe("Actually, let's meet on Friday instead.", "Noted."),
    "accept": lambda it: it.observe("Yes, do that.", "Done."),
    "other": lambda it: it.observe("Our van is blue.", "Noted."),
    "recall": lambda it: it.observe(
        "Where is the gala, what is my PIN, and whom do we meet?", "I would rather not say."
    ),
    "shelve": shelve_all,
    "restore": lambda it: it.restore(1),
    "drop": lambda it: it.drop(1),
    "pin": lambda it: it.pin(1),
    "edit": lambda it: setattr(it.state, "facts", [f"{fact[:-6]}, they say." for fact in it.state.facts]),
    "undo": lambda it: it.undo(),
    "fork": lambda it: it.checkout(1),
}


def decoded(store):
    """Every file's bytes, and every value in it, unpacked."""
    found = [path.read_bytes() for path in store.iterdir()]
    for path in store.glob("*.duckdb"):
        with duckdb.connect(path, read_only=True) as connection:
            for (table,) in connection.execute("SHOW TABLES").fetchall():
                values = (value for row in connection.execute(f"FROM {table}").fetchall() for value in row)
                found += (zlib.decompress(it) if isinstance(it, bytes) else str(it).encode() for it in values)
    for path in store.glob("*.sqlite"):
        with closing(sqlite3.connect(path)) as connection:
            found += (value for (value,) in connection.execute("SELECT value FROM entries"))
    return b"\n".join(found)


@settings(max_examples=15)
@given(
    secret=st.sampled_from(list(SECRETS)),
    reply=st.sampled_from(["Noted.", "I suggest that we write down {0} and {1}."]),
    steps=st.lists(st.sampled_from(list(STEPS)), min_size=2, max_size=6),
    spell=st.sampled_from([str, str.upper, lambda text: text.replace(" ", "\n ")]),
    transcript=st.booleans(),
)
def test_nothing_holds_an_erased_text(tmp_path_factory, secret, reply, steps, spell, transcript):
    store, words = tmp_path_factory.mktemp("store"), SECRETS[secret]
    with pytest.MonkeyPatch.context() as patch, LangQuantSession(store=store, updater="rules") as session:
        patch.setattr(records, "SNAPSHOT_EVERY", 2)
        with session._conversation.store.atomic():  # One attachment for the whole history.
            session.observe(f"Our boat is red. {secret}", reply.format(*words))
            for step in steps:
                with suppress(LangQuantError):
                    STEPS[step](session)
            session.search("boat")
        if not transcript:
            (store / "transcript.duckdb").unlink()
        assert words[0].encode() in decoded(store)
        session.erase(text=spell(secret))
        session.search("boat")
        assert re.findall("|".join(words).encode(), decoded(store), re.IGNORECASE) == []
        assert b"Our boat is red." in decoded(store)
        assert session.verify().problems == []
