"""Each experiment that asks a model, at its smallest, on a real one."""

import json
from pathlib import Path

import pytest

import live

pytestmark = pytest.mark.live


@pytest.fixture
def results(experiment):
    """Runs an experiment, and gives its tables and the results in its file."""

    def run(line):
        found = experiment(line, "--model", live.ollama_model(), "--json").json
        assert found["manifest"]["models"][live.OLLAMA_MODEL]["digest"]
        lines = Path(found["results"]).read_text(encoding="utf-8").splitlines()[1:]
        return list(found["tables"].values()), [json.loads(line)["result"] for line in lines]

    return run


def test_continuity(results):
    _, (played,) = results("continuity --conversations 1 --updater rules --scripted-replies --reply-tokens 6")
    assert all(turn["reply"] for turn in played["turns"])
    assert sum(probe["keys"] for probe in played["probes"]) == 7


def test_minimum(results):
    _, (result,) = results("minimum --conversations 1 --updater rules --budget 100 --questions 1")
    assert result["answers"][0]["answer"]


def test_ablation(results):
    (rows,), _ = results("ablation --conversations 1 --turns 1 --unit item --reply-tokens 10")
    assert rows[0]["bits lost"]["value"] > 0


def test_transfer(results):
    _, (built, _, *read) = results("transfer --conversations 1 --turns 1")
    assert built["updater"] == "generate"
    assert [bool(answers[0]["answer"]) for answers in read] == [True, True]


def test_information(results):
    tables, (turns, *_) = results(
        "information --conversations 1 --turns 2 --updater rules --questions 1 --reply-tokens 6"
    )
    assert [bool(turn["reply"]) for turn in turns] == [True, True]
    assert tables[-1][0]["questions"] == 1


def test_amplification(results):
    _, trials = results("amplification --tasks 1 --runs 1 --reply-tokens 6")
    assert [bool(trial["reply"]) for trial in trials] == [True] * 5
