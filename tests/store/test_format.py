"""A store of every released format must open, whole, for ever. The fixtures are never made again."""

import json
import zipfile
from pathlib import Path

import msgspec
import pytest

from langquant import LangQuantSession
from langquant_store.database import FORMAT

FIXTURES = Path(__file__).parents[1] / "data" / "stores"


def within(expected, found):
    """Later releases may say more, but nothing else."""
    if isinstance(expected, dict):
        return {key: within(value, found[key]) for key, value in expected.items()}
    if isinstance(expected, list):
        return [within(*pair) for pair in zip(expected, found, strict=True)]
    return found


def contents(session):
    held = {
        "log": session.log(all=True),
        "lives": session.blame(""),
        "state": vars(session.state),
        "branches": session.branch(),
        "transcript": session.transcript,
        "changes": session.sql("SELECT session, version, op, id, field, text FROM changes"),
    }
    return json.loads(msgspec.json.encode(held))


#: Each fixture's snapshots, and its requests that `verify` either checks or passes over with a reason.
EXPECTED = {"format-1": (1, 11), "format-1-models": (0, 37)}


def test_every_format_has_a_fixture():
    assert {f"format-{version}" for version in range(1, FORMAT + 1)} <= EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_format_opens_whole_and_goes_on(name, store):
    with zipfile.ZipFile(FIXTURES / f"{name}.zip") as fixture:
        fixture.extractall(store)
    expected = json.loads((store / "expected.json").read_text("utf-8"))
    session = LangQuantSession(store=store, session="garden")
    assert within(expected, contents(session)) == expected
    verdict = session.verify()
    requests = verdict.requests + sum(verdict.unchecked.values())
    assert (verdict.ok, verdict.erasures, verdict.snapshots, requests) == (True, 1, *EXPECTED[name])
    session.updater = "rules"
    session.observe("The shed key is under pot 7.", "Noted.")
    assert "pot 7" in session.show_state()
    assert session.verify().ok
