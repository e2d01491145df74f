import copy
import json

import pytest
from hypothesis import given

import strategies
from given import Chat
from langquant.decide import decide
from langquant.english.reader import ENGLISH
from langquant.proposal import Drop, Keep
from langquant.state import HEADER_FIELDS, LIST_FIELDS, Field
from langquant.text import storable
from langquant.tokens import ESTIMATOR
from langquant.updaters.generate.delta import apply_to_document, to_proposal


def document(**values):
    return dict.fromkeys(HEADER_FIELDS, "") | {key: [] for key in LIST_FIELDS} | {"vocabulary": {}, "turn": 0} | values


def applied(delta, **values):
    saved = document(**values)
    apply_to_document(saved, delta)
    return saved


@pytest.mark.parametrize("field", LIST_FIELDS)
def test_every_list_is_added_to_and_removed_from_in_place(field):
    held = ["old", "kept"]
    saved = applied({f"add_{field}": ["new", "Kept."], f"remove_{field}": ["old"]}, **{field: held})
    assert saved == document(**{field: ["kept", "new"]}, turn=1)
    assert saved[field] is held


def test_goal_style_and_vocabulary():
    delta = {"goal": "Ship", "style": "Style: terse", "add_vocabulary": {"sprint": "ten days"}}
    assert applied(delta, vocabulary={"sprint": "a week"}) == document(
        goal="Ship", style="terse", vocabulary={"sprint": "ten days"}, turn=1
    )


@pytest.mark.parametrize("removal", [["sprint"], "sprint", ["sprint: a week"], {"sprint": "a week"}])
def test_a_term_is_removed_by_its_name(removal):
    vocabulary = {"sprint": "a week", "sprint goal": "its aim"}
    assert applied({"remove_vocabulary": removal}, vocabulary=vocabulary)["vocabulary"] == {"sprint goal": "its aim"}


def test_identity_is_removed_by_its_labelled_lines():
    saved = applied({"remove_identity": ["Role: a tutor"]}, role="a tutor", style="terse")
    assert (saved["role"], saved["style"]) == ("", "terse")


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("NOT: The size must stay fixed", "The size must stay fixed"),
        ("NOT: NOT: no Redis", "no Redis"),
        ("Rule: answer in French", "answer in French"),
        ("NOT: NOT: use Redis", "NOT: use Redis"),
    ],
)
def test_an_echoed_label_goes_unless_it_is_the_sense(written, kept):
    assert applied({"add_constraints": [written]})["constraints"] == [kept]


def test_another_fields_label_is_part_of_the_text():
    assert applied({"add_facts": ["Role: admin"]})["facts"] == ["Role: admin"]


HELD = ["Use Postgres", "Use Postgres 15 for analytics", "Run the load test on the staging cluster", "Write the docs"]


@pytest.mark.parametrize(
    ("removal", "gone"),
    [
        ("Use Postgres", [0]),
        ("- NOT: use postgres.", [0]),
        ("Run load tests on staging cluster", [2]),
        ("Run the load test", [2]),
        ("Postgres", []),
        ("the", []),
        ("", []),
        ("Use Postgres 16 for analytics", []),
        ("Do not write the docs", []),
    ],
)
def test_a_removal_matches_one_item_or_none(removal, gone):
    left = applied({"remove_subgoals": [removal]}, subgoals=list(HELD))["subgoals"]
    assert left == [text for at, text in enumerate(HELD) if at not in gone]


def test_a_removal_aimed_at_the_wrong_field_finds_its_item_but_spares_a_decision():
    saved = applied({"remove_open_threads": HELD}, subgoals=["Write the docs"], decisions=["Use Postgres"])
    assert (saved["subgoals"], saved["decisions"]) == ([], ["Use Postgres"])


@pytest.mark.parametrize("held", [[], ["Write the docs"]])
def test_an_item_both_added_and_removed_stays(held):
    delta = {"add_subgoals": ["Write the docs"], "remove_subgoals": ["Write the docs"]}
    assert applied(delta, subgoals=held)["subgoals"] == ["Write the docs"]


def test_an_item_moves_between_fields():
    saved = applied({"add_decisions": ["Use Go"], "remove_open_threads": ["Use Go"]}, open_threads=["Use Go"])
    assert (saved["decisions"], saved["open_threads"]) == (["Use Go"], [])


def test_a_proposal_names_items_by_id_and_fills_the_users_fields():
    chat = Chat(fields=(Field("risks", "what could go wrong"),))
    old = chat.says("facts", "Ana lives in Porto.")
    delta = {"remove_facts": ["User: Ana lives in Porto"], "add_risks": "Rain", "add_spells": ["Lumos"]}
    assert to_proposal(delta, chat.state).changes == (Drop(old), Keep("risks", "Rain"))


@given(strategies.deltas)
def test_any_delta_leaves_a_valid_document_and_applying_it_again_adds_nothing(delta):
    saved = applied(delta, facts=list(strategies.PHRASES[:3]))
    assert {key: type(value) for key, value in saved.items()} == {key: type(value) for key, value in document().items()}
    assert all(isinstance(text, str) and text for field in LIST_FIELDS for text in saved[field])
    assert json.loads(storable(json.dumps(saved)))["turn"] == 1
    again = copy.deepcopy(saved)
    apply_to_document(again, delta)
    assert all(set(again[field]) <= set(saved[field]) for field in LIST_FIELDS)


@given(strategies.deltas, strategies.histories(max_turns=2), strategies.exchanges)
def test_any_delta_gives_a_well_formed_proposal(delta, history, exchange):
    state = history[-1]
    event = decide(state, exchange, to_proposal(delta, state), ESTIMATOR, "generate", ENGLISH)
    assert not any("types" in refusal.reason or "not exist" in refusal.reason for refusal in event.refused)
