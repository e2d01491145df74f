"""A whole export becomes a session for each conversation, however often the import is stopped or run."""

import json

import pytest

from langquant import LangQuantSession
from langquant.errors import StoreError
from langquant.models.base import Endpoints
from langquant.models.equipment import Equipment
from langquant_replay.importing.whole import import_all
from langquant_store.store import Store
from langquant_store.transcript import Transcript


def chat(title, *said):
    messages = [{"role": role, "content": text} for text in said for role in ("user", "assistant")]
    return {"title": title, "messages": messages}


GARDEN, TAXES = chat("Garden", "The shed code is 4417."), chat("Taxes", "I earn 300 a day.", "I live in Oslo.")


@pytest.fixture
def saved(tmp_path):
    def save(*chats):
        (tmp_path / "export.json").write_text(json.dumps(chats))
        return tmp_path / "export.json"

    return save


def run(path, store):
    return import_all(path, store, {}, Equipment(Endpoints()), lambda *_: None)


def outcomes(path, store):
    return [(it.status, it.session) for it in run(path, store)]


def test_each_conversation_gets_a_session_and_a_damaged_one_is_named(cli, saved):
    path = saved(GARDEN, {"messages": [{"role": 5}]}, chat("Blank"), TAXES)
    done = cli("import", path, "--all", "--budget", 900)
    assert (done.code, done.out) == (1, "Imported 2 conversations with 3 turns; 1 without a message; 1 failed.\n")
    assert "Number 2 cannot be imported" in done.err
    garden = cli("show", "-s", "Garden").out
    assert "4417" in garden and "Oslo" not in garden and "Oslo" in cli("show", "-s", "Taxes").out
    again = json.loads(cli("import", path, "--all", "--json").out)
    assert [it["status"] for it in again] == ["present", "failed", "empty", "present"]
    assert cli("verify").code == 0


def test_names_are_usable_and_never_clash(saved):
    titles = ["Garden", "Garden", " Two\nlines\x1b", "long " * 50, "x" * 300, None]
    names = [name for _, name in outcomes(saved(*(chat(it, "Hello.") for it in titles)), Store(None, StoreError))]
    assert names == ["Garden", "Garden (2)", "Two lines␛", " ".join(["long"] * 12), "x" * 60, "export-6"]


@pytest.mark.parametrize("stop", range(5))
def test_lookalikes_are_each_imported_once_wherever_a_run_stops(stop, saved):
    path = saved(chat("", "Room 1.", "More."), chat("", "Room 1."), chat("", "Room 2."), chat("", "Room 1."))
    store = Store(None, StoreError)
    list(zip(range(stop), run(path, store), strict=False))
    assert outcomes(path, store) == [("present" if n < stop else "imported", f"export-{n + 1}") for n in range(4)]


def test_ctrl_c_keeps_the_sessions_that_are_whole(cli, saved, store, monkeypatch):
    path, write = saved(GARDEN, TAXES), Transcript.write

    def interrupted(transcript, messages, calls):
        write(transcript, messages, calls)
        if "Oslo" in messages[-1].content:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Transcript, "write", interrupted)
        stopped = cli("import", path, "--all")
    assert stopped.code == 130 and "The same command goes on" in stopped.err
    assert cli("import", path, "--all").out == "Imported 1 conversation with 2 turns; 1 already in the store.\n"
    assert len(Store(store, StoreError).transcript.messages()) == 6


def test_a_dead_state_model_ends_the_run_and_the_next_goes_on(cli, saved, server):
    arguments = ("import", saved(GARDEN, TAXES), "--all", "--updater", "generate")
    server.script("{}")
    stopped = cli(*arguments)
    assert stopped.code == 1 and "Stopped after conversation 1" in stopped.err and "Nothing was" not in stopped.err
    server.responder, asked = lambda call: "{}", len(server.calls)
    assert cli(*arguments).code == 0
    assert ["4417" in call.prompt for call in server.calls[asked:]] == [False, False]


def test_a_session_is_known_after_a_rename_a_chat_and_an_erasure(cli, saved, store):
    path, opened = saved(GARDEN), Store(store, StoreError)
    cli("import", path, "-s", "first")
    opened.log.rename(opened.log.sessions()[0].id, "shed")
    with LangQuantSession(store=store, session="shed") as session:
        session.observe("It is green.", "Noted.")
    assert cli("erase", "--text", "4417", "--yes").code == 0
    assert outcomes(path, opened) == [("present", "shed")]


def test_a_conversation_that_has_grown_gets_a_session_beside_the_old(saved):
    store = Store(None, StoreError)
    outcomes(saved(GARDEN, chat("Taxes", "I earn 300 a day.")), store)
    assert outcomes(saved(TAXES, GARDEN), store) == [("imported", "Taxes (2)"), ("present", "Garden")]


@pytest.mark.parametrize("flag", ["-s", "--conversation"])
def test_all_does_not_go_with_a_pick(flag, cli, saved, store):
    assert (cli("import", saved(GARDEN), "--all", flag, "1").code, store.exists()) == (1, False)
