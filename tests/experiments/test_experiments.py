"""Each experiment from the command line, against a scripted model whose right score is known."""

import json
import re
import sys
from pathlib import Path

import pytest

from fake_server import Reply
from langquant_replay.experiments.amplification import battery
from langquant_replay.experiments.scripts import scripts


def table(result, title):
    """The rows of the table whose title starts so, with estimates as their values."""
    (rows,) = (rows for name, rows in result.json["tables"].items() if name.startswith(title))
    return [{name: it["value"] if isinstance(it, dict) else it for name, it in row.items()} for row in rows]


def has_plot(result):
    return Path(result.json["plot"]).read_bytes().startswith(b"\x89PNG")


def test_continuity_scores_every_condition_against_one_key(experiment, server):
    script = scripts(1, 0)[0]
    known = [key.live[0] for key in script.keys]

    def respond(call):
        if call.schema:
            return "{}"
        return "Sure." if "conflict" in call.prompt else " ".join(it for it in known if it in call.system) or "Hm."

    server.responder = respond
    done = experiment("continuity --conversations 1 --scripted-replies --budget 100 --json", plot=True)
    rows = {row["condition"]: row for row in table(done, "Continuity")}
    assert len(rows) == 9
    assert {row["keys"] for row in rows.values()} == {7}
    assert (rows["none"]["held"], rows["none"]["answered"]) == (0, 0)
    assert (rows["transcript"]["held"], rows["transcript"]["answered"]) == (1, pytest.approx(6 / 7))
    assert {row["contradiction"] for row in table(done, "Answered")} == {0}
    assert all((row["tokens at the end"] > 100) == (name == "transcript") for name, row in rows.items())
    assert rows["summary"]["failed updates"] == 20
    assert has_plot(done)


def test_a_reply_is_made_from_the_memory_of_the_turn_before(experiment, server):
    server.responder = lambda call: f"Reply {len(server.calls)}."
    assert experiment("continuity --conversations 1 --updater window --budget 2000").code == 0
    assert [re.findall(r"Reply (\d+)", call.system) for call in server.calls] == [
        [str(earlier) for earlier in range(1, turn)] for turn in range(1, 21)
    ]


def test_no_session_can_reach_the_transcript_control(cli, server):
    assert "no updater named 'transcript'" in cli("ask", "Hello", "--updater", "transcript").err


def test_scale_holds_the_budget_and_a_window_forgets_by_age(experiment):
    done = experiment("scale --turns 20 --turns 120 --conversations 2 --budget 300 --json", plot=True)
    rows = table(done, "Compression")
    assert all(0 < row["peak tokens"] <= 300 < row["conversation tokens"] for row in rows)
    learned, rules, window = (row for row in rows if row["turns"] == 120)
    assert rules["fidelity"] > 0.7 and learned["fidelity"] > window["fidelity"] > 0
    assert rules["tokens recalled"] > window["tokens recalled"] == 0
    ages = table(done, "Fidelity")[-1]
    assert ages["<30"] > ages["<100"] == ages["<300"] == 0
    assert has_plot(done)


@pytest.mark.live
def test_the_real_judge_tells_look_alike_facts_apart(experiment):
    done = experiment("scale --turns 60 --conversations 1 --budget 300 --json")
    learned, _, window = table(done, "Compression")
    assert learned["fidelity"] >= 0.85 > window["fidelity"]


def test_minimum_finds_the_budget_below_which_memory_gives_way(experiment, reciter):
    done = experiment(
        "minimum --conversations 2 --updater window --budget 40 --budget 2000 --budget 900 --json", plot=True
    )
    assert [(row["fidelity"], row["answered"]) for row in table(done, "Minimum")] == [(0, 0), *[(6 / 7, 6 / 7)] * 2]
    assert table(done, "The smallest") == [{"condition": "window", "fidelity": 900, "answered": 900}]
    assert has_plot(done)


def test_ablation_finds_the_parts_that_an_answer_rests_on(experiment, server):
    name = scripts(1, 0)[0].keys[0].live[0]
    server.responder = lambda call: name if name in call.system else "Unknown"
    done = experiment("ablation --conversations 1 --turns 1 --json", plot=True)
    rows = table(done, "Ablation")
    assert len(rows) == 6
    for row in rows:
        if "without" in row["removed"]:
            assert (row["bits lost"], row["words changed"], row["right after"]) == (0, 0, 1)
        else:
            # The scripted server gives its own token -0.25 and its least likely alternative -2.
            assert (row["bits lost"], row["right before"], row["right after"]) == (pytest.approx(2.5247, 1e-4), 1, 0)
    assert has_plot(done)


def test_ablation_without_log_probabilities_says_so(experiment, server):
    server.responder = lambda call: Reply(raw=b'{"message": {"content": "No"}, "done": true, "done_reason": "stop"}\n')
    done = experiment("ablation --conversations 1 --turns 1 --unit item --json")
    assert "no log-probabilities" in done.err
    assert {row["bits lost"] for row in table(done, "Ablation")} == {None}


def test_transfer_tells_a_poor_builder_from_a_poor_reader(experiment, server):
    name = scripts(1, 0)[0].keys[0].live[0]

    def respond(call):
        if call.schema:
            return json.dumps(
                {"summary": [f"The service is called {name}." if call.model == "writer" else "A service."]}
            )
        return Reply([call.system if call.model == "reader" else "Hm."])

    server.responder = respond
    done = experiment(
        "transfer --model writer --model reader --updater summary --conversations 1 --turns 1 --json", plot=True
    )
    matrix = [(row["built by"], row["read by writer"], row["read by reader"]) for row in table(done, "Cross")]
    assert matrix == [("writer", 0, 1), ("reader", 0, 0), ("rules (no model)", 0, 1)]
    assert set(done.json["manifest"]["models"]) == {"writer", "reader"}
    assert has_plot(done)


def test_information_gives_the_transcript_only_to_the_direct_test(experiment, server):
    server.responder = lambda call: Reply([call.system if call.prompt.startswith(("Which", "Under")) else "All right."])
    done = experiment("information --turns 24 --conversations 1 --budget 80 --json", plot=True)
    assert all(call.prompt.startswith(("Which", "Under")) for call in server.calls if "The whole chat" in call.system)
    for row in table(done, "The direct test"):
        assert row["gain"] == pytest.approx(row["with the transcript"] - row["state alone"])
        assert row["gain"] > 0
    assert len(table(done, "Against")) == 10
    assert len(table(done, "KL between conditions")) == 1
    assert has_plot(done)


def test_information_says_when_there_are_too_few_turns(experiment, reciter):
    done = experiment("information --turns 1 --conversations 1 --updater rules --json")
    assert {row["verdict"] for row in table(done, "Against")} == {"too few turns"}


def test_amplification_finds_a_framing_that_helps_one_model(experiment, server):
    right = {task.prompt: task.right[0] for task in battery().tasks}
    server.responder = lambda call: right[call.prompt] if call.model == "large" or "Method" in call.system else "Hm."
    done = experiment("amplification --model small --model large --tasks 3 --runs 2 --json", plot=True)
    assert [row["small"] for row in table(done, "Mean score")] == [0, 0, 0, 0, 1]
    tests = {row["trials of"]: row for row in table(done, "Does")}
    assert tests["all"]["n"] == 60
    assert tests["small"]["p"] < 0.001
    assert (tests["large"]["p"], tests["without method"]["p"]) == (None, pytest.approx(1))
    assert {call.body["options"]["seed"] for call in server.calls} == {0, 1}
    assert has_plot(done)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("transfer --updater rules", "asks no model"),
        ("ablation --updater window", "no fields or items"),
        ("ablation --updater none --conversations 1", "no items to remove"),
        ("continuity --updater nonsense", "no updater named"),
        ("minimum --budget 3", "the budget is 3"),
        ("minimum --cases absent.jsonl", "Cannot read"),
        ("scale --turns 100001", "at most 100000"),
        ("scale -o plot.png", "cannot go to"),
        ("scale --turns 5 -o absent/results.jsonl", "Cannot write"),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_cause(experiment, reciter, line, cause):
    done = experiment(line)
    assert done.code == 1
    assert cause in done.err


def test_a_missing_extra_is_named(experiment, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert "Experiments need scipy" in experiment("scale").err
