"""The analysis of files in the original's formats, and of stored sessions."""

import json
import re
from pathlib import Path

import pytest
from scipy import stats

from langquant import LangQuantSession


def written(rows):
    Path("run.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return "recorded run.jsonl --json"


def turn(number, **more):
    snapshot = " ".join(f"w{word}" for word in range(2**number))
    return {
        "condition": "a $x_$",
        "turn": number,
        "user": "Hi",
        "response": "Yes",
        "scaffold_snapshot": snapshot,
    } | more


def test_turns_are_recounted_beside_what_the_file_says(experiment):
    rows = [turn(number, scaffold_tokens=7, scaffold_entropy=0.5) for number in (2, 1, 3, 4)]
    counted, recorded = next(iter(experiment(written(rows), "--plot", "p.png", plot=True).json["tables"].values()))
    assert list(counted.values()) == ["a $x_$", 2, 4, 8, 16, 4]
    assert list(recorded.values()) == ["a $x_$, as recorded", 7, 7, 7, 7, 0.5]


def test_trials_get_scipys_kruskal_wallis(experiment):
    scores = {"a": [0, 0.3, 0.3, 1], "b": [0.6, 0.9, 1, 1]}
    rows = [
        {"model": "m", "condition": name, "task_id": str(task), "task_score": score}
        for name, own in scores.items()
        for task, score in enumerate(own)
    ]
    tests = list(experiment(written(rows)).json["tables"].values())[1]
    assert tests[0]["p"] == pytest.approx(stats.kruskal(*scores.values()).pvalue)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "is empty"),
        ([[1]], "line 1"),
        ([turn(1), {"turn": 2}], "line 2"),
        ([turn(1), turn(1)], "once each"),
        ([turn(1, condition=str(number)) for number in range(21)], "over 20 conditions"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(experiment, rows, cause):
    done = experiment(written(rows))
    assert done.code == 1
    assert cause in done.err


def test_a_stored_session_is_analysed(experiment, cli, store):
    session = LangQuantSession(store=store, session="trip", updater="rules")
    for number in range(12):
        session.observe(f"The code of locker {number} is {7001 + number}.", "Noted.")
    sizes, tests, *_ = experiment("recorded -s trip --json").json["tables"].values()
    assert sizes[0]["turn 12"] == len(re.findall(r"\w+", cli("show", "-s", "trip").out))
    assert {row["measure"]: row["verdict"] for row in tests}["transfer entropy"] == "too few turns"
