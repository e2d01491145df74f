import json
from pathlib import Path

import pytest

import live
from fake_server import FakeServer, Reply
from langquant.scaffold import render
from langquant.state import Exchange, Settings
from langquant.tokens import Counter
from langquant_replay.evaluating.run import evaluate
from langquant_replay.running.controls import windows
from langquant_replay.running.retrieval import Retrieval
from langquant_replay.scoring.intervals import Estimate, pooled
from replaying import offline, session_in, states
from support import LITERAL

PROBES = Path(__file__).parents[1] / "data" / "probes.jsonl"


def case(name, messages, keys, **more):
    turns = [{"user": message, "assistant": "Noted."} for message in messages]
    return {"id": name, "budget": 300, "turns": turns, "keys": [{"turn": 1} | key for key in keys], **more}


TRIP = case(
    "trip",
    ["+The hotel is in Graz", "+We leave on Monday", "+We leave on Friday"],
    [
        {"live": ["Graz"], "question": "Where does Ana stay?"},
        {"live": ["Friday"], "superseded": ["Monday"], "question": "When does Ana leave?"},
    ],
    user_name="Ana",
)
PET = case(
    "pet",
    ["+The cat is Tom", "The cat is Tom>The cat is Felix", "The vet is Ruiz", "fail"],
    [{"live": ["Felix"], "superseded": ["Tom"], "question": "Which cat?"}, {"live": ["Ruiz"], "question": "Who?"}],
)
ASK = {"after": 1, "message": "What is the code of the safe?", "needs": ["SAFE", "4711"]}
#: Far more than a budget of 300 holds.
LONG = ["The code of the safe is 4711.", *(f"I keep {n + 100} jars of jam in Crate{n} at Farm{n}." for n in range(60))]


def written(tmp_path, *cases):
    path = tmp_path / "written.jsonl"
    path.write_text("".join(f"{json.dumps(it)}\n" for it in cases))
    return path


@pytest.fixture
def cases(tmp_path):
    path = tmp_path / "cases.jsonl"
    path.write_text(f"{json.dumps(TRIP)}\n{json.dumps(PET)}\n")
    return path


def test_scores_are_pooled_over_keys(cli, cases):
    found = cli("eval", cases, "--updater", LITERAL, "--updater", "none", "--json")
    literal, none = found.json["summaries"]
    assert [literal[name]["value"] for name in ("fidelity", "recall", "stale")] == [0.5, 0.75, 0.5]
    assert (literal["recall"]["low"], literal["recall"]["high"]) == (0.5, 1.0)
    assert (literal["failures"], literal["passed"], literal["verbatim"]["value"]) == (1, 0, 1.0)
    assert literal["failed"] == {"trip": ["what 'Friday' replaced is still there"], "pet": ["'Ruiz' is not recalled"]}
    assert (none["recall"]["value"], none["verbatim"]) == (0, None)
    assert "estimates" in found.err


def test_the_table_names_each_condition_and_what_failed(cli, cases):
    shown = cli("eval", cases, "--updater", LITERAL, "--budget", 100, "--budget", 200, "--limit", 1).out
    assert f"{LITERAL} at 100" in shown and f"{LITERAL} at 200" in shown
    assert "trip: what 'Friday' replaced is still there" in shown
    assert "1 case, 3 turns, 2 keys" in shown and "Tokens are estimates." in shown


def test_the_final_scaffold_is_that_of_a_session(cli, store, tmp_path):
    cli("eval", PROBES, "--limit", 3, "-o", tmp_path / "out.jsonl")
    probe = json.loads(PROBES.read_text("utf-8").splitlines()[2])
    with session_in(store, approx_token_budget=probe["budget"]) as session:
        for turn in probe["turns"]:
            session.observe(turn["user"], turn["assistant"])
    results = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text("utf-8").splitlines()]
    assert len(results) == 3
    assert results[2]["scaffold"] == render(states(store, "main")[-1])


def test_an_ask_is_sent_what_a_session_would_send_after_its_turn(store, tmp_path, server):
    asks = [{"after": 61, "message": f"What is in Crate{n}?", "needs": [f"{n + 100} JARS"]} for n in range(30)]
    asks += [ASK, ASK | {"needs": ["safe", "Farm3"]}]
    path = written(tmp_path, {"id": "a", "budget": 300, "turns": case("", LONG, [])["turns"], "asks": asks})
    found = evaluate(path, ["rules", "window"])
    assert [it.served.value for it in found.summaries] == [31 / 32, 1 / 32]
    assert found.summaries[0].failed == {"a": ("asks not served: 32",)}
    assert found.summaries[0].recalled_tokens.value > found.summaries[1].recalled_tokens.value == 0
    assert evaluate(path, recall=0).summaries[0].served.value < 0.5
    ask = next(it for it in found.results[0].asks if it.sent != found.results[0].scaffold)
    server.responder = lambda call: "Noted."
    with session_in(store, approx_token_budget=300, ollama_url=server.url) as session:
        for message in LONG:
            session.observe(message, "Noted.")
        session.chat(ask.message)
    assert ask.sent == server.calls[0].system


def test_a_question_is_scored_and_asked_through_recall(cli, tmp_path, server):
    server.responder = lambda call: call.system.replace("\n", " ")
    keys = [{"live": [f"{n + 100} jars"], "question": f"What is in Crate{n}?"} for n in range(30)]
    path = written(tmp_path, case("long", LONG, keys, user_name="Ana"), case("short", LONG[:11], keys[:10]))
    found = cli("eval", path, "--updater", "window", "--updater", "rules", "--model", "m", "--json")
    window, rules = found.json["summaries"]
    assert [(it["fidelity"]["value"], it["answered"]["value"]) for it in (window, rules)] == [(0.25, 0.25), (1, 1)]
    assert (window["answered_difference"], rules["failed"]) == (None, {})
    assert rules["answered_difference"] == {"value": 0.75, "low": 0, "high": 1}
    assert cli("eval", path, "--recall", 0, "--json").json["summaries"][0]["fidelity"]["value"] < 0.75


def test_a_case_that_asks_nothing_has_its_whole_budget_for_the_scaffold(tmp_path):
    key = {"live": ["4711"]}
    path = written(tmp_path, case("silent", LONG[:2], [key]), case("asking", LONG[:2], [key | {"question": "Code?"}]))
    assert [it.recall_room for it in evaluate(path, budgets=[300, 900]).results] == [0, 100, 0, 300]
    assert [it.recall_room for it in evaluate(path, recall=50).results] == [50, 50]


def test_retrieval_is_the_transcript_while_that_fits_and_then_fills_its_room():
    words = Counter("words", lambda text: len(text.split()))
    control = Retrieval(Settings(budget=300, recall=100), words, lambda: None)
    reply = "\n".join(f"    line {n} of a long reply" for n in range(42)).strip()
    control.add(Exchange(LONG[0], reply))
    assert control.sent_with("Hello") == (f"User: {LONG[0]}\nYou: {reply}\n", 0)
    for message in LONG[1:]:
        control.add(Exchange(message, "Noted."))
    for message in (ASK["message"], "Xyzzy"):
        text, recalled = control.sent_with(message)
        assert 298 < words.count(text) <= 300 and recalled >= 99
        assert ("4711" in text) == (message != "Xyzzy") and text.endswith(f"User: {LONG[-1]}\nYou: Noted.\n")


def test_recall_by_meaning_is_not_measured_without_its_encoder(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("langquant.models.encoder.MiniLM", offline)
    path = written(tmp_path, case("a", LONG, [], asks=[ASK | {"after": 61}]))
    for condition in ("learned", "retrieval"):
        refused = cli("eval", path, "--updater", condition)
        assert refused.code == 1 and "cannot be reached" in refused.err
    assert cli("eval", path, "--updater", "rules").code == 0


def test_a_window_is_the_last_whole_messages_that_fit():
    words = Counter("words", lambda text: len(text.split()))
    said = [Exchange("a b", "c"), Exchange("d e", "f"), Exchange("g", "far too long to fit")]
    assert list(windows("window", said, 4, words)) == [("a b\nc\n", 3), ("c\nd e\nf\n", 4), ("", 0)]
    assert list(windows("window-user", said, 4, words))[-1] == ("d e\ng\n", 3)


@pytest.mark.parametrize("control", ["window", "window-user", "retrieval"])
def test_a_control_cannot_be_reached_from_a_session(cli, store, control):
    with session_in(store) as session:
        session.observe("The hotel is in Graz.", "Noted.")
    for command in (("ask", "hello"), ("replay",)):
        refused = cli(*command, "--updater", control)
        assert refused.code == 1 and control in refused.err


def test_questions_follow_each_other_on_one_scaffold(cli, cases, server):
    server.responder = lambda call: "Graz, on Monday."
    found = cli("eval", cases, "--updater", LITERAL, "--updater", "window", "--model", "m", "--json").json
    assert found["summaries"][0]["answered"]["value"] == 0.25
    assert found["manifest"]["models"]["m"]["server"] == "ollama 0.24.0"
    systems = [call.system for call in server.calls]
    assert len(systems) == 8 and systems[::2] == systems[1::2] and len(set(systems)) == 4
    assert [call.prompt for call in server.calls[1:3]] == ["I am Ana, the user. When does Ana leave?", "Which cat?"]


def test_every_condition_gets_the_same_sample_of_questions(cli, cases, server):
    server.responder = lambda call: "No idea."
    cli("eval", cases, "--updater", "none", "--updater", "window", "--model", "m", "--questions", 1, "--seed", 3)
    prompts = [call.prompt for call in server.calls]
    assert len(prompts) == 4 and prompts[:2] == prompts[2:]


def test_a_failing_server_is_not_scored_as_a_poor_updater(cli, cases, server):
    server.responder = lambda call: Reply(status=500, error="out of memory")
    stopped = cli("eval", cases, "--updater", "select")
    assert (stopped.code, stopped.out) == (1, "") and "out of memory" in stopped.err


def test_unusable_answers_are_counted(cli, cases, server):
    server.responder = lambda call: "no JSON"
    (summary,) = cli("eval", cases, "--updater", "summary", "--json").json["summaries"]
    assert summary["failures"] == 7


def test_several_hosts_share_the_cases_and_agree_with_one(cases):
    with FakeServer(lambda call: "Graz") as one, FakeServer(lambda call: "Graz") as two:
        shared = evaluate(cases, [LITERAL], model="m", hosts=[one.url, two.url])
        assert (len(one.calls), len(two.calls)) == (2, 2)
        alone = evaluate(cases, [LITERAL], model="m", hosts=[one.url])
    assert [(it.scaffold, it.answers) for it in shared.results] == [(it.scaffold, it.answers) for it in alone.results]


def test_intervals_resample_whole_conversations():
    split, even = [(100, 100), (0, 100)] * 5, [(50, 100)] * 10
    assert pooled(even) == Estimate(0.5, 0.5, 0.5)
    # Ten fair coins, not a thousand.
    assert pooled(split) == pooled(split) == Estimate(0.5, 0.2, 0.8)
    assert (pooled([(1, 2), (0, 0)]), pooled([(0, 0)])) == (Estimate(0.5), None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id": "cut', "truncated"),
        (json.dumps(PET | {"budget": "9"}).encode(), "budget"),
        (json.dumps(PET | {"budget": 0}).encode(), "budget"),
        (json.dumps(PET | {"turns": []}).encode(), "no turns"),
        (json.dumps(PET | {"keys": [{"turn": 1, "live": [""]}]}).encode(), "key 1"),
        (json.dumps(TRIP).encode(), "'trip'"),
        (json.dumps({"id": "a", "budget": 9, "turns": PET["turns"], "ask": []}).encode(), "neither"),
        (json.dumps(PET | {"asks": [ASK | {"after": 5}]}).encode(), "ask 1 is after turn 5"),
        (json.dumps(PET | {"asks": [ASK | {"after": 0}]}).encode(), "ask 1 is after turn 0"),
        (json.dumps(PET | {"asks": [ASK, ASK | {"message": " "}]}).encode(), "ask 2 has an empty message"),
        (json.dumps(PET | {"asks": [ASK | {"needs": []}]}).encode(), "ask 1 needs nothing"),
        (json.dumps(PET | {"asks": [ASK | {"needs": "Tom"}]}).encode(), "needs"),
        (b"caf\xe9", "UTF-8"),
    ],
)
def test_a_bad_case_is_named_by_its_line(cli, cases, line, cause):
    cases.write_bytes(json.dumps(TRIP).encode() + b"\n\n" + line)
    refused = cli("eval", cases)
    assert refused.code == 1 and "line 3" in refused.err and cause in refused.err


def test_a_file_from_windows_reads_the_same(cases):
    clean = evaluate(cases, [LITERAL])
    cases.write_bytes(b"\xef\xbb\xbf" + cases.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert [it.score for it in evaluate(cases, [LITERAL]).results] == [it.score for it in clean.results]


def test_a_run_that_cannot_start_overwrites_nothing(cli, cases, tmp_path):
    earlier, before = tmp_path / "out.jsonl", cases.read_bytes()
    earlier.write_text("kept")
    assert "need" in cli("eval", cases, "--budget", 5, "-o", earlier).err
    assert cli("eval", cases, "-o", cases).code == 1
    assert (earlier.read_text(), cases.read_bytes()) == ("kept", before)


@pytest.mark.live
def test_a_real_model_updates_and_answers(tmp_path):
    model, path = live.ollama_model(), tmp_path / "case.jsonl"
    path.write_text(json.dumps(case("a", ["My dog is called Biscuit."], [{"live": ["Biscuit"], "question": "Dog?"}])))
    found = evaluate(path, ["select"], model=model, state_model=model, hosts=[live.ollama_url()])
    assert found.counter != "estimate" and found.manifest.models[model].digest
    assert found.summaries[0].recall.value == 1 and found.results[0].answers[0].answer.strip()
