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


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_format_opens_whole_and_goes_on(version, store):
    with zipfile.ZipFile(FIXTURES / f"format-{version}.zip") as fixture:
        fixture.extractall(store)
    expected = json.loads((store / "expected.json").read_text("utf-8"))
    session = LangQuantSession(store=store, session="garden")
    assert within(expected, contents(session)) == expected
    verdict = session.verify()
    assert (verdict.ok, verdict.snapshots, verdict.erasures) == (True, 1, 1)
    session.observe("The shed key is under pot 7.", "Noted.")
    assert "pot 7" in session.show_state()
    assert session.verify().ok
