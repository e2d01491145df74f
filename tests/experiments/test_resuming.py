"""A run that was cut off goes on where it stopped, and a file is never mixed or overwritten."""

from pathlib import Path

import pytest

from fake_server import Reply

LINE = "amplification --model m --tasks 1 --runs 1 --json"
FILE = Path("amplification.jsonl")


@pytest.fixture
def whole(experiment, server):
    server.responder = lambda call: "19 ✓" if "plan" in call.system else "24"
    done = experiment(LINE)
    server.requests.clear()
    return done.json, FILE.read_bytes()


@pytest.mark.parametrize(
    ("damage", "calls"),
    [
        (lambda data: data, 0),
        (lambda data: data[:-1], 0),
        (lambda data: data[:-5], 1),
        (lambda data: data[:60], 5),
        (lambda data: data[: data.index(b"}")] + b"}", 5),
        (lambda data: b"", 5),
    ],
)
def test_only_what_is_missing_is_run_again(experiment, server, whole, damage, calls):
    findings, data = whole
    FILE.write_bytes(damage(data))
    assert experiment(LINE).json == findings
    assert len(server.calls) == calls
    assert FILE.read_bytes() == data


def test_a_file_saved_by_an_editor_resumes(experiment, server, whole):
    FILE.write_bytes(b"\xef\xbb\xbf" + whole[1].replace(b"\n", b"\r\n\r\n"))
    assert experiment(LINE).json == whole[0]
    assert not server.calls


def test_a_dead_server_stops_the_run_and_loses_nothing(experiment, server, whole):
    FILE.unlink()
    server.script("24", "24", *[Reply(status=500, error="out of memory")] * 3)
    assert experiment(LINE).code == 1
    assert experiment(LINE).json == whole[0]
    assert len(server.calls) == 8


def test_a_model_that_loops_is_cut_short_and_the_run_goes_on(experiment, server):
    server.responder = lambda call: Reply(
        "19 19", ending="early" if call.body["options"]["num_predict"] > 30 else "length"
    )
    assert {row["m"]["value"] for row in experiment(LINE).json["tables"]["Mean score"]} == {1}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{LINE} --seed 1", "seed was 0, not 1"),
        (f"{LINE} --temperature 0", "temperature was 0.7, not 0"),
        (f"scale --turns 5 -o {FILE}", "the experiment was amplification, not scale"),
    ],
)
def test_other_settings_are_refused(experiment, whole, line, cause):
    assert cause in experiment(line).err
    assert FILE.read_bytes() == whole[1]


def test_other_weights_are_refused(experiment, server, whole):
    server.routes["/api/tags"] = {"models": [{"name": "m", "digest": "f" * 64}]}
    assert "the weights of m was" in experiment(LINE).err


@pytest.mark.parametrize("data", [b"my notes", b'{"id": 1}\n', b'{"experiment":"a","settings":1}', b"\xff\xfe"])
def test_another_file_is_left_alone(experiment, reciter, data):
    FILE.write_bytes(data)
    assert "is not the record of an experiment" in experiment(LINE).err
    assert FILE.read_bytes() == data


def test_a_damaged_line_is_named(experiment, whole):
    lines = whole[1].splitlines(keepends=True)
    FILE.write_bytes(b"".join([*lines[:2], b"oops\n", *lines[2:]]))
    assert "line 3" in experiment(LINE).err
