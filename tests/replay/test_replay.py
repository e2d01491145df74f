import json
import shutil
import signal
import subprocess

import pytest

import live
from fake_server import Reply
from langquant.recall import Shelf
from langquant_replay.comparing.run import compare
from langquant_replay.replaying import work
from langquant_replay.replaying.branch import Branch
from langquant_replay.replaying.run import replay
from replaying import CRATES, NAME, STALLING, history, offline, session_in, stalled, states, steps, texts
from support import LITERAL, command, run

SAID = ["The launch is on 3 May.", "Ana lives in Porto.", "Never use Redis.", "The audit is on 21 April."]
ONE_FACT = json.dumps({"add_facts": ["Ana lives in Porto."]})


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    with session_in(folder) as session:
        for message in SAID:
            session.observe(message, "Noted.")
    return folder


@pytest.fixture
def session(store, server, recorded):
    shutil.copytree(recorded, store)
    with session_in(store) as session:
        yield session


def turns(store, rev):
    return [(row.turn, row.time, event.exchange) for row, event, _ in history(store, rev) if event.exchange]


@pytest.fixture
def crates(store, fill_store):
    def write():
        with session_in(store, updater="learned", approx_token_budget=200) as session:
            for message in CRATES:
                session.observe(message, "Noted.")

    fill_store(write)


def shelved(store, rev):
    return {it.item.text: it.item.id for it in Shelf(event for _, event, _ in history(store, rev))}


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_replay_recalls_as_the_chat_did_across_batches_and_resumptions(cli, store, crates, monkeypatch, jobs):
    monkeypatch.setattr("langquant_replay.replaying.run.BATCH_STEPS", 4)
    for rev in ("turn:22", "main"):
        cli("checkout", rev)
        replayed = cli("replay", "--from", "turn:15", "--branch", "b", "--jobs", jobs)
    assert "the last 5 of 12 turns" in replayed.out
    made = steps(history(store, "b"))
    assert made == steps(history(store, "main")) and any(recalled and related for recalled, related, _ in made[22:])


def test_recall_can_be_turned_off_for_a_replay(cli, store, crates):
    cli("replay", "--recall", 0, "--branch", "off")
    replay(store=store, recall=90, branch="on")
    assert [states(store, rev)[-1].settings.recall for rev in ("off", "on")] == [0, 90]
    assert not any(recalled or related for recalled, related, _ in steps(history(store, "off")))


def test_a_replay_without_the_encoder_says_so_once(cli, crates, monkeypatch):
    monkeypatch.setattr("langquant.models.encoder.MiniLM", offline)
    monkeypatch.setattr("langquant_replay.replaying.run.BATCH_STEPS", 4)
    assert cli("replay").err.count("words alone") == 1


def test_a_regenerated_reply_is_made_with_what_its_message_recalls(cli, store, crates, server):
    server.responder = lambda call: "Noted."
    cli("replay", "--regenerate", "--model", "m", "--branch", "b")
    assert all(f"in Crate{n} at" in call.system for n, call in zip(range(0, 20, 3), server.calls[20:], strict=True))
    assert any(recalled for recalled, _, _ in steps(history(store, "b")))
    verdict = cli("verify", "--json").json
    assert verdict["requests"] == len(CRATES)


def test_edits_find_their_items_on_the_shelf_and_in_the_state(cli, store, crates):
    (dropped, one), (restored, other) = [it for it in shelved(store, "main").items() if it[0] in CRATES[:20]][:2]
    assert cli("drop", one).code == cli("restore", other).code == 0
    for made in replay(budgets=[150, 200, 2000], store=store):
        kept = texts(store, made.branch)
        assert (made.skipped, kept.count(restored)) == (0, 1)
        assert dropped not in (*kept, *shelved(store, made.branch))
    assert states(store, "replay-200")[1:] == states(store, "main")
    assert replay(["none"], store=store)[0].skipped == 2
    assert cli("verify").code == 0


def test_a_pin_brings_back_what_a_smaller_budget_has_shelved(store, crates):
    replay(budgets=[2000], store=store, branch="roomy")
    text = next(it for it in shelved(store, "main") if it in CRATES[:20])
    with session_in(store, updater=None) as session:
        session.checkout("roomy")
        session.pin(session.blame(text)[0].id)
    (made,) = replay(budgets=[200], store=store, branch="tight")
    assert (made.skipped, [item.text for item in states(store, "tight")[-1].items if item.pinned]) == (0, [text])
    assert text not in shelved(store, "tight")


def test_another_version_of_the_updater_does_not_finish_a_replay(cli, store, session, monkeypatch):
    cli("replay", "--updater", LITERAL, "--branch", "b")
    session.observe("Ben lives in Oslo.", "Noted.")
    monkeypatch.setattr("support.Literal.version", "2")
    refused = cli("replay", "--updater", LITERAL, "--branch", "b")
    assert refused.code == 1 and "begun with version 1" in refused.err and len(turns(store, "b")) == 4


def test_a_replay_is_a_new_branch_that_can_be_chatted_on(cli, store, session, server):
    before = history(store, "HEAD")
    assert "none: replayed 4 turns" in cli("replay", "--updater", "none", "--seed", 7).out
    assert history(store, "HEAD") == history(store, "main") == before
    assert turns(store, "none") == turns(store, "main") and texts(store, "none") == []
    assert server.requests == []
    row, opening, state = history(store, "none")[1]
    about = dict(opening.about)
    assert (row.origin, row.parent, state.settings.updater) == ("replay", 0, "none")
    assert (about["source"], about["seed"]) == (str(before[-1][0].version), "7") and about["langquant"]
    cli("checkout", "none")
    assert "already finished" in cli("replay", "--updater", "none", "--seed", 7).out
    server.script("Hello.")
    assert cli("ask", "-c", "Hi.").out == "Hello.\n"
    assert [it["content"] for it in cli("transcript", "--json").json][::2] == [*SAID, "Hi."]
    assert cli("verify").code == 0


def test_from_keeps_what_came_before(cli, store, session):
    cli("replay", "--updater", "none", "--from", "turn:2")
    assert texts(store, "none") == texts(store, "turn:2") != []
    assert turns(store, "none") == turns(store, "main")
    assert "not in the history" in cli("replay", "--from", "none").err
    assert "no turn to replay" in cli("replay", "--from", "HEAD").err


def test_a_grid_ends_in_a_comparison(cli, store, session):
    grid = ("replay", "--updater", "rules", "--updater", "none", "--budget", 60, "--budget", 500)
    assert "Stated values held" in cli(*grid).out
    sides = cli(*grid, "--json").json["comparison"]["sides"]
    assert [side["rev"] for side in sides] == ["main", "rules-60", "rules-500", "none-60", "none-500"]
    assert len(texts(store, "rules-60")) < len(texts(store, "rules-500"))


def test_the_same_command_adds_only_what_is_new(cli, store, session):
    cli("replay", "--updater", "rules")
    versions = len(session.log(all=True))
    assert "already finished" in cli("replay", "--updater", "rules").out
    assert len(session.log(all=True)) == versions
    session.observe("Ben lives in Oslo.", "Noted.")
    assert "the last 1 of 5 turns" in cli("replay", "--updater", "rules").out
    assert states(store, "rules")[-1] == states(store, "main")[-1]


def test_no_other_branch_is_overwritten(cli, store, session):
    cli("replay", "--updater", "none")
    before = session.branch()
    for flags in (("--branch", "main"), ("--branch", "none", "--budget", 90)):
        assert "holds something other" in cli("replay", "--updater", "none", *flags).err
    assert session.branch() == before
    session.checkout("none")
    session.add("facts", "Mine")
    session.checkout("main")
    assert cli("replay", "--updater", "none").out.startswith("none.2: replayed 4 turns")
    assert texts(store, "none") == ["Mine"]


def test_a_budget_alone_names_a_branch(store, session):
    assert [it.branch for it in replay(budgets=[500], store=store)] == ["replay-500"]


@pytest.mark.parametrize("flags", [("--updater", "nope"), ("--budget", 500, "--budget", 3), ("--branch", "a b")])
def test_a_bad_request_makes_no_branch(cli, session, flags):
    assert cli("replay", *flags).code == 1
    assert list(session.branch()) == ["main"]


def test_a_store_without_its_transcript_is_explained(cli, store, session):
    (store / "transcript.duckdb").unlink()
    assert "does not hold turn 1" in cli("replay").err


@pytest.mark.parametrize("replayed_before", [False, True])
def test_a_retry_is_not_a_second_turn(cli, store, server, replayed_before):
    with session_in(store, updater=LITERAL) as session:
        session.observe("+one", "")
        assert session.observe("+two\nfail", "").failure
    if replayed_before:
        cli("replay", "--updater", "rules")
    assert cli("retry", "--updater", "none").code == 0
    cli("replay", "--updater", "rules")
    assert turns(store, "rules") == turns(store, "main")[:2]


def test_settings_change_at_their_turn_unless_a_flag_overrides_them(cli, store, session):
    with session_in(store, approx_token_budget=400, layout="sections") as later:
        later.observe("Ben lives in Oslo.", "Noted.")
    cli("replay", "--budget", 900, "--branch", "b")
    used = [(state.settings.budget, state.settings.layout) for _, event, state in history(store, "b") if event.exchange]
    assert used == [(900, "journal")] * 4 + [(900, "sections")]


def test_an_edit_finds_its_item_by_span_or_is_skipped(cli, store, server):
    with session_in(store, updater=LITERAL) as session:
        session.configure(goal="Plan the move")
        session.observe("Ben lives in Oslo.\n+Ana lives in Porto\n+The van costs 90 euros", "Noted.")
        ana, van = (life.id for life in session.blame() if life.field == "facts")
        session.drop(ana)
        session.pin(van)
        session.add("facts", "By hand")
    rules, none = replay(["rules", "none"], store=store)
    kept = {item.text.strip("+"): item.pinned for item in states(store, "rules")[-1].items}
    assert kept == {
        "Plan the move": False,
        "Ben lives in Oslo.": False,
        "The van costs 90 euros": True,
        "By hand": False,
    }
    assert (rules.skipped, none.skipped, texts(store, "none")) == (0, 2, ["Plan the move", "By hand"])
    edits = [(row.origin, bool(event.refused)) for row, event, _ in history(store, "none")[-3:]]
    assert edits == [("drop", True), ("pin", True), ("add", False)]
    assert [side.refused for side in compare("rules", "none", store=store).sides] == [0, 2]


def test_a_loaded_file_is_the_state_on_every_branch(store, server, tmp_path):
    (tmp_path / "saved.json").write_text('{"facts": ["Ana lives in Porto.", "From the file"], "turn": 40}')
    with session_in(store, updater="none") as session:
        session.observe("Ben lives in Oslo.", "Noted.")
        session.load_state(tmp_path / "saved.json")
        session.observe("Hello.", "Hello.")
    replay(["rules"], store=store)
    assert (texts(store, "rules"), states(store, "rules")[-1].turn) == (["Ana lives in Porto.", "From the file"], 41)


def test_a_pin_that_a_smaller_budget_cannot_hold_is_skipped(cli, store, session):
    session.add("constraints", "Keep every answer " + "very " * 60 + "short")
    assert "1 skipped edit" in cli("replay", "--budget", 80).out
    assert cli("verify").code == 0


@pytest.mark.parametrize("updater", ["generate", "select"])
def test_a_dead_server_stops_the_replay_and_it_resumes(cli, store, session, server, updater):
    def working(call):
        return ONE_FACT

    server.responder = lambda call: working(call) if len(server.calls) <= 2 else Reply(ending="drop")
    stopped = cli("replay", "--updater", updater)
    assert stopped.code == 1 and "failed at turn 3" in stopped.err and "resumes" in stopped.err
    assert len(turns(store, updater)) == 2
    server.responder = working
    assert "the last 2 of 4 turns" in cli("replay", "--updater", updater).out
    cli("replay", "--updater", updater, "--branch", "whole")
    assert states(store, updater) == states(store, "whole")
    assert cli("verify", "--json").json["requests"] == 8


def test_a_server_that_is_down_makes_no_branch(cli, session, server):
    server.close()
    assert "Cannot reach" in cli("replay", "--updater", "rules", "--updater", "select").err
    assert list(session.branch()) == ["main"]


def test_one_refused_request_does_not_wedge_a_replay(cli, session, server):
    server.responder = lambda call: Reply(status=400, error="bad") if "audit" in call.prompt else ONE_FACT
    assert "replayed 4 turns, 1 failed update" in cli("replay", "--updater", "generate").out


def test_other_weights_do_not_finish_a_replay(cli, session, server):
    server.script(ONE_FACT)
    cli("replay", "--updater", "generate", "--state-model", "m")
    server.routes["/api/tags"] = {"models": [{"name": "m", "digest": "f" * 64}]}
    assert "digest of m has changed" in cli("replay", "--updater", "generate", "--state-model", "m").err


def test_regenerated_replies_are_the_branchs_own(cli, store, session, server):
    server.responder = lambda call: f"Again: {call.prompt}"
    assert cli("replay", "--regenerate", "--model", "m", "--branch", "b").code == 0
    assert {it["content"] for it in cli("transcript", "--json").json[1::2]} == {"Noted."}
    cli("checkout", "b")
    assert [it["content"] for it in cli("transcript", "--json").json[1::2]] == [f"Again: {it}" for it in SAID]
    assert [it[:2] for it in turns(store, "b")] == [it[:2] for it in turns(store, "main")]
    assert cli("verify", "--json").json["requests"] == 4


def test_batches_join_up_across_snapshots(cli, store, tmp_path, monkeypatch):
    messages = [f"Box {number} is due tomorrow." for number in range(120)]
    chat = [{"role": role, "content": text} for it in messages for role, text in (("user", it), ("assistant", "OK."))]
    (tmp_path / "chat.json").write_text(json.dumps(chat))
    cli("import", tmp_path / "chat.json", "-s", NAME, "--budget", 200)
    monkeypatch.setattr("langquant_replay.replaying.run.BATCH_STEPS", 45)
    cli("replay", "--branch", "counted")
    assert states(store, "counted")[1:] == states(store, "main")
    assert cli("verify", "--json").json["snapshots"] == 2


def test_a_slow_turn_is_committed_before_the_next_begins(cli, store, session, server, monkeypatch):
    monkeypatch.setattr(work, "BATCH_SECONDS", -1)
    stored = []
    server.responder = lambda call: stored.append(len(turns(store, "generate"))) or ONE_FACT
    cli("replay", "--updater", "generate")
    assert stored == [0, 1, 2, 3]


@pytest.mark.parametrize(("jobs", "kept"), [(1, 2), (2, 0)])
def test_ctrl_c_keeps_what_is_done(cli, store, server, tmp_path, monkeypatch, jobs, kept):
    with session_in(store) as session:
        for message in ("+one", "+two", "stall", "+three"):
            session.observe(message, "")
    monkeypatch.setenv("STALL_FILE", str(tmp_path / "stalled"))
    flags = ("replay", "--updater", STALLING, "--branch", "b")
    with subprocess.Popen(command(*flags, "--jobs", jobs), stderr=subprocess.PIPE, text=True) as process:
        stalled(tmp_path / "stalled")
        process.send_signal(signal.SIGINT)
        # The pipe closes only when the workers have gone too.
        remarks = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "same command resumes" in remarks and "Traceback" not in remarks
    assert len(turns(store, "b")) == kept
    assert cli(*flags).code == 0
    assert texts(store, "b") == ["one", "two", "three"] and turns(store, "b") == turns(store, "main")


@pytest.mark.parametrize("batch_seconds", [0, 60])
def test_a_turn_that_was_shown_as_done_survives_ctrl_c(store, cli, monkeypatch, batch_seconds):
    with session_in(store) as session:
        for number in range(5):
            session.observe(f"Shelf {number} holds plums.", "Noted.")
    monkeypatch.setattr("langquant_replay.replaying.work.BATCH_SECONDS", batch_seconds)
    commit = Branch.commit

    def late(self, made, after):
        if self.state.turn == 0 and made[0].update.event.exchange:
            signal.raise_signal(signal.SIGINT)
        commit(self, made, after)

    monkeypatch.setattr(Branch, "commit", late)
    stopped = cli("replay", "--branch", "b")
    assert (stopped.code, len(turns(store, "b"))) == (130, 5 if batch_seconds else 1)


@pytest.mark.live
def test_a_replay_with_a_real_model_is_interrupted_and_resumed(store):
    model = live.ollama_model()
    with session_in(store) as session:
        for number in range(5):
            session.observe(f"Shelf {number} holds {number * 7} jars of plums.", "Noted.")
        flags = ("replay", "--updater", "select", "--state-model", model, "--host", live.ollama_url(), "--branch", "b")
        with subprocess.Popen(command(*flags), stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if "20%" in line)
            process.send_signal(signal.SIGINT)
            remarks = process.communicate(timeout=60)[1]
        assert process.returncode == 130, remarks
        assert 0 < len(turns(store, "b")) < 5
        assert "replayed the last" in run(*flags).out
        assert turns(store, "b") == turns(store, "main")
        assert dict(history(store, "b")[1][1].about)[f"digest of {model}"]
        verdict = session.verify()
        assert verdict.ok and verdict.requests >= 5
