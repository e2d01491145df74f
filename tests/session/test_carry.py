"""Going back to an older version keeps what was done by hand since."""

import pytest

from langquant import LangQuantSession
from langquant.session import carry
from support import LITERAL, shelve_all


@pytest.fixture
def session(store):
    with LangQuantSession(store=store, session="s", updater=LITERAL) as session:
        session.observe("+tea\n+jam", "Noted.")
        session.observe("+figs\n+nuts", "Noted.")
        yield session
        assert session.verify().ok


def ids(session):
    return {life.text: life.id for life in session.blame("")}


def held(session):
    return {life.text: life.pinned for life in session.blame()}


def go_back(session, rev):
    conversation = session._conversation
    return carry.go_back(conversation, conversation.timeline.resolve(rev))


def test_with_nothing_to_carry_nothing_is_stored_until_the_next_turn(session):
    go_back(session, "turn:1")
    assert session.branch() == {"main": 2}
    session.observe("+plums", "Noted.")
    assert (session.branch(), list(held(session))) == ({"main": 2, "branch-2": 3}, ["tea", "jam", "plums"])


def test_additions_removals_pins_and_settings_come_along(session):
    session.drop(ids(session)["tea"])
    session.pin(ids(session)["jam"])
    session.add("constraints", "no salt")
    session.approx_token_budget = 900
    go_back(session, "turn:1")
    assert (held(session), session.approx_token_budget) == ({"jam": True, "no salt": True}, 900)
    assert {life.turn for life in session.blame()} == {1}


def test_an_edit_of_a_later_item_is_made_again_when_that_is_said_again(session):
    session._conversation.rewrite(ids(session)["figs"], "dates")
    session.pin(ids(session)["nuts"])
    found = go_back(session, "turn:1")
    first = session._conversation.state.next_id
    session.observe("+figs\n+nuts", "Again.")
    carry.again(session._conversation, found, first)
    assert held(session) == {"tea": False, "jam": False, "dates": False, "nuts": True}


def test_a_removal_reaches_the_shelf(session):
    shelve_all(session)
    session.observe("+plums", "Noted.")
    session.drop(ids(session)["tea"])
    go_back(session, "turn:3~")
    assert {life.text: life.place for life in session.blame("")}["tea"] == "gone"


def test_what_a_line_has_corrected_does_not_come_back_from_another(session):
    session.add("facts", "at noon")
    session.observe("at noon>at two", "Noted.")
    go_back(session, "turn:1")
    assert "at noon" in held(session)
    go_back(session, "main")
    assert list(held(session)) == ["tea", "jam", "figs", "nuts", "at two"]


def test_only_an_item_that_both_lines_had_is_restored(session):
    session.observe("-tea\n-figs", "Noted.")
    session.restore(ids(session)["tea"])
    session.restore(ids(session)["figs"])
    go_back(session, "turn:1")
    assert sorted(held(session)) == ["jam", "tea"]
