"""An updater's `version` stands for its behaviour: `verify` trusts that one version always makes the same requests.

If this fails after a change that you meant, raise the updater's version and add the new entry to golden.json.
An entry for a released version is never edited.
"""

import hashlib
import json
from pathlib import Path

import msgspec
import pytest

from given import Chat, Script
from langquant import judge
from langquant.judge.model import ADAPTER
from langquant.state import Exchange
from langquant.updaters import BUILTIN, load_updater

ROOT = Path(__file__).parents[2]
GOLDEN = json.loads((ROOT / "tests" / "data" / "golden.json").read_text("utf-8"))
FILES = (ROOT / "tests" / "data" / "probes.jsonl", ROOT / "benchmarks" / "cases" / "held-out-probes.jsonl")
CASES = [json.loads(line) for path in FILES for line in path.read_text("utf-8").splitlines()]
# The probes use few of the phrases that the updaters listen for, so each of those gets a sentence of its own.
for line in (ROOT / "tests" / "data" / "cues.txt").read_text("utf-8").splitlines():
    said = "\n".join(f"{cue.capitalize()}, crate {n} weighs {n + 20} kg." for n, cue in enumerate(line.split("|")))
    CASES.append({"budget": 1000, "turns": [{"user": said, "assistant": "Noted."}]})


def answer(prompt):
    """One answer that suits every updater, and that depends on the prompt alone."""
    lines = prompt.splitlines()
    said = next((line.partition("User: ")[2][:120] for line in reversed(lines) if "User: " in line), "") or "Nothing."
    votes = [f"{line.split()[0]} facts" for line in lines[4:] if " User: " in line[:10] and len(line) % 2]
    return {"a": ["2 outdated", "4 facts", *votes], "changes": [{"key": "add_facts", "text": said}], "summary": [said]}


def given_values(change):
    """Without defaults, so that a new optional attribute changes no hash."""
    values = {field.name: (getattr(change, field.name), field.default) for field in msgspec.structs.fields(change)}
    return {name: value for name, (value, default) in values.items() if value != default}


def hashes(updater):
    proposals, tools = [], Script(answer)
    for case in CASES:
        chat = Chat(budget=case["budget"], updater=updater.name)
        for turn in case["turns"]:
            proposal = updater.propose(chat.state, Exchange(turn["user"], turn["assistant"]), tools)
            proposals.append([proposal.stand_in, *map(given_values, proposal.changes)])
            chat.turn(turn["user"], *proposal.changes, reply=turn["assistant"])
    made = {"proposals": proposals, "requests": tools.requests}
    return {kind: hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16] for kind, values in made.items()}


@pytest.mark.parametrize("name", BUILTIN)
def test_one_version_of_an_updater_always_proposes_and_asks_the_same(name):
    updater = load_updater(name)
    assert hashes(updater) == GOLDEN[name].get(updater.version)


def test_one_version_of_the_judge_has_one_adapter():
    assert hashlib.sha256(ADAPTER.read_bytes()).hexdigest()[:16] == {"2": "c0ce5ca58c667562"}.get(judge.VERSION)
