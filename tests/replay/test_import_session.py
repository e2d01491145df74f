"""The session that an import makes, and that it makes none when it fails."""

import json
import random
from pathlib import Path

import pytest

import live
from fake_server import FakeServer, Reply
from langquant import LangQuantError, LangQuantSession
from langquant.errors import StoreError
from langquant.models.base import Endpoints
from langquant.models.equipment import Equipment
from langquant.session.verify import verify
from langquant_replay.importing.run import import_chat, make_session
from langquant_store.store import Store
from langquant_store.transcript import Transcript
from markers import MODEL_UPDATERS, Watch, caught, marker, markers, plant, respond, statement
from replaying import CRATES, NAME, history, offline, session_in, steps
from support import LITERAL

EXPORTS = Path(__file__).parents[1] / "data" / "exports"
TRIP = EXPORTS / "chatgpt.json"


def written(folder, *exchanges, system=""):
    messages = [{"role": "system", "content": system}]
    for user, assistant in exchanges:
        messages += [{"role": "user", "content": user}, {"role": "assistant", "content": assistant}]
    (folder / "chat.json").write_text(json.dumps(messages))
    return folder / "chat.json"


def stored(store):
    opened = Store(store, StoreError)
    return [row.name for row in opened.log.sessions()], len(opened.transcript.messages())


def test_an_import_can_be_read_verified_and_chatted_on(cli, server, store):
    done = cli("import", TRIP, "-s", "trip", "--budget", 900)
    assert "Imported 2 turns of 'Trip north' (ChatGPT) as 'trip'" in done.out
    assert "messages on other branches (2)" in done.out
    assert "100%" in done.err
    assert not server.requests
    times = [message["time"] for message in cli("transcript", "--json").json if message["role"] != "tool"]
    assert times == ["2025-03-10T12:00:00Z", "2025-03-10T12:00:05Z", "2025-03-11T12:00:00Z", "2025-03-11T12:00:05Z"]
    opened = Store(store, StoreError)
    events = opened.log.events(opened.log.sessions()[0].id)
    assert [row.origin for row in events] == ["create", "configure", "import", "import"]
    assert events[-1].time.isoformat() == "2025-03-11T12:00:00"
    assert all(row.day.startswith("2025-03-1") for row in opened.transcript.messages())
    assert "09:40" in cli("blame", "ferry").out
    server.script("Gladly.")
    assert cli("ask", "Go on.", "-s", "trip").out.strip() == "Gladly."
    assert "Rule: Use metric units." in server.calls[0].system
    assert "night train" in server.calls[0].system
    assert cli("verify").code == 0


def test_an_import_recalls_as_a_chat_does(store, tmp_path):
    path = written(tmp_path, *((message, "Noted.") for message in CRATES))
    done = import_chat(path, store=store, session=NAME, updater="learned", budget=200, recall=90)
    with session_in(None, updater="learned", approx_token_budget=200) as session:
        session._conversation.choose(recall=90)
        for message in CRATES:
            session.observe(message, "Noted.")
        chatted = history(session._conversation.store, "main")
    assert steps(history(store, "main")) == steps(chatted)
    assert any(event.recalled and event.related for _, event, _ in chatted) and done.shelved > done.items


def test_an_import_without_the_encoder_says_so(store, tmp_path, monkeypatch):
    monkeypatch.setattr("langquant.models.encoder.MiniLM", offline)
    path = written(tmp_path, *((message, "Noted.") for message in CRATES))
    (warning,) = import_chat(path, store=store, updater="learned", budget=200).warnings
    assert "words alone" in warning


def test_listing_needs_no_session_and_makes_no_store(cli, store):
    (row,) = cli("import", TRIP, "--list", "--json").json
    assert (row["number"], row["id"], row["title"], row["turns"]) == (1, "trip-1", "Trip north", 2)
    assert "Trip north" in cli("import", TRIP, "--list").out
    assert not store.exists()


def test_without_timestamps_the_day_is_unknown_and_a_later_prompt_comes_at_its_turn(store):
    import_chat(EXPORTS / "openai.jsonl", store=store, session="s")
    assert {row.day for row in Store(store, StoreError).transcript.messages()} == {""}
    with LangQuantSession(store=store, session="s") as session:
        assert (session.state.role, session.updater) == ("You are a travel agent.", "learned")
        assert "euros" not in session.show("turn:1")
        assert "Rule: Quote prices in euros." in session.show("turn:2")


def test_a_long_import_has_true_snapshots_and_odd_text_stays_text(store, tmp_path):
    exchanges = [(f"+fact {n} \x00\ud800", "Fine.") for n in range(120)]
    done = import_chat(written(tmp_path, *exchanges, ("fail", "")), store=store, session="s", updater=LITERAL)
    assert (done.turns, done.items) == (121, 120)
    assert done.warnings == ["1 update(s) failed, first in turn 121: The updater raised RuntimeError."]
    with LangQuantSession(store=store, session="s") as session:
        verdict = session.verify()
        assert (verdict.ok, verdict.snapshots) == (True, 1)
        assert session.transcript[0]["content"] == "+fact 0 \x00\ufffd"


@pytest.mark.parametrize("start", ["You are a pilot. ", ""])
def test_an_oversized_system_prompt_is_evicted_on_the_record(start, store, tmp_path):
    path = written(tmp_path, ("My dog is called Bruno.", "Nice."), system=start + "never ending " * 900 + "zebra")
    done = import_chat(path, store=store, session="s", budget=200)
    assert "11,705 characters" in done.warnings[0]
    with LangQuantSession(store=store, session="s") as session:
        assert session.state.role == start.strip()
        assert "Bruno" in session.show_state()
        assert "zebra" not in session.show_state()
        assert len(session.blame("zebra")) == 1
        assert session.verify().ok


def test_a_long_system_prompt_is_pinned_by_sentence_and_leaves_room(store, tmp_path):
    rules = [f"{n}. Check valve {n}." for n in range(1, 200)]
    path = written(tmp_path, ("My dog is called Bruno.", "Nice."), system=" ".join(["You are a pilot.", *rules]))
    assert import_chat(path, store=store, session="s", budget=300).warnings
    with LangQuantSession(store=store, session="s") as session:
        held = session.state.constraints
        assert (len(held) > 2, held) == (True, rules[: len(held)])
        assert "Bruno" in session.show_state()


def test_a_session_is_never_overwritten(cli, store, tmp_path):
    cli("import", TRIP, "-s", "trip")
    again = cli("import", tmp_path / "not even read.json", "-s", "trip")
    assert (again.code, "never overwrites" in again.err) == (1, True)
    assert stored(store) == (["trip"], 5)


def test_a_name_taken_during_the_work_is_noticed(store, tmp_path):
    def rival(what, done, total):
        if done == total:
            import_chat(written(tmp_path, ("Mine.", "Yours.")), store=store, session="trip")

    with pytest.raises(LangQuantError, match="never overwrites"):
        make_session(TRIP, None, Store(store, StoreError), "trip", {}, Equipment(Endpoints()), rival)
    assert stored(store) == (["trip"], 2)


@pytest.mark.parametrize("data", ['[{"role": "user", "content": "a"}, {"role": 1}]', '[{"role": "tool"}]'])
def test_a_file_that_cannot_be_used_stores_nothing(data, cli, store, tmp_path):
    (tmp_path / "chat.json").write_text(data)
    assert cli("import", tmp_path / "chat.json", "-s", "s").code == 1
    assert not store.exists()


def test_ctrl_c_between_the_two_commits_stores_nothing(cli, store, monkeypatch):
    write = Transcript.write

    def interrupted(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Transcript, "write", interrupted)
    assert cli("import", TRIP, "-s", "trip").code == 130
    assert stored(store) == ([], 0)


def test_a_state_model_that_dies_stores_nothing(cli, server, store):
    server.script("{}")
    done = cli("import", TRIP, "-s", "trip", "--updater", "generate")
    assert (done.code, "failed at turn 2" in done.err) == (1, True)
    assert not store.exists()


def test_one_failed_call_is_made_again(cli, server):
    server.script(Reply(status=400, error="busy"))
    server.responder = lambda call: "{}"
    assert cli("import", TRIP, "--updater", "generate", "--json").json["warnings"] == []
    assert cli("verify").code == 0


def check_boundary(folder, updater, budget, recall=None):
    order = ["kept", *random.Random(f"{updater}{budget}").sample(["kept", "passed", "failed"], 3), "kept"]
    exchanges = [(statement(n, kind), f"Thanks for {marker(n, 'original')}!") for n, kind in enumerate(order)]
    starts, watch = [], Watch()
    with FakeServer(respond) as server:
        store, choices = Store(None, StoreError), {"updater": updater, "budget": budget, "recall": recall}
        path, equipment = written(folder, *exchanges), Equipment(server.endpoints)
        make_session(path, None, store, "s", choices, equipment, lambda *_: starts.append(len(server.calls)))
        equipment.close()
    payloads = [row.payload for row in store.log.events(store.log.sessions()[0].id)[1:]]
    assert not markers(repr(server.calls[: starts[0]]))
    for number, exchange in enumerate(exchanges):
        calls = server.calls[starts[number] : starts[number + 1]]
        assert any(marker(number, order[number]) in call.prompt for call in calls)
        watch.check(calls, "".join(payloads[:number]), " ".join(exchange))
    verdict = verify(store)
    assert (verdict.ok, verdict.requests, verdict.unchecked) == (True, len(server.calls), {})
    fell_short = [bool({"failure", "stand_in"} & set(json.loads(payload))) for payload in payloads]
    assert fell_short == [kind == "failed" for kind in order]
    return watch


@pytest.mark.parametrize("budget", [80, 2000])
@pytest.mark.parametrize(("updater", "recall"), [*((name, None) for name in MODEL_UPDATERS), ("generate", 0)])
def test_an_earlier_turn_reaches_a_request_only_through_an_event(tmp_path, updater, recall, budget):
    watch = check_boundary(tmp_path, updater, budget, recall)
    # With recall, `generate` shelves what its model passes over.
    withheld = {("select", None): {"raw"}, ("generate", None): {"raw", "failed"}}
    assert watch.withheld >= withheld.get((updater, recall), {"raw", "passed", "failed"})
    assert "kept" in watch.carried or budget == 80


@pytest.mark.parametrize("updater", MODEL_UPDATERS)
def test_a_state_models_answer_that_is_sent_again_is_caught(tmp_path, monkeypatch, updater):
    answers, answer = [], FakeServer.answer

    def noted(server, call):
        reply = answer(server, call)
        answers.append(repr(reply))
        return reply

    monkeypatch.setattr(FakeServer, "answer", noted)
    plant(monkeypatch, "update", lambda: "".join(answers[-1:]))
    with caught("raw"):
        check_boundary(tmp_path, updater, 2000)


def test_a_later_turn_that_is_sent_early_is_caught(tmp_path, monkeypatch):
    plant(monkeypatch, "update", lambda: statement(4, "kept"))
    with caught("kept"):
        check_boundary(tmp_path, "select", 2000)


@pytest.mark.live
def test_a_real_model_builds_the_state(store):
    model, url = live.ollama_model(), live.ollama_url()
    done = import_chat(TRIP, store=store, session="s", updater="select", model=model, state_model=model, ollama_url=url)
    assert done.turns == 2
    # So small a model may answer badly enough for `rules` to stand in, but it must have answered.
    assert all(call.answer for call in Store(store, StoreError).transcript.calls())
    with LangQuantSession(store=store, session="s", ollama_url=url) as session:
        verdict = session.verify()
        assert verdict.ok
        assert verdict.requests >= 2
        assert "night train" in session.show_state()
