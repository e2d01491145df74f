import pytest
from hypothesis import given
from hypothesis import strategies as st

from langquant.decide import budget
from langquant.decide.draft import Draft
from langquant.errors import LangQuantError
from langquant.scaffold import entry, measure
from langquant.state import Field, Item, Settings, Source, State
from langquant.tokens import ESTIMATOR, Counter

TURN = 10


def item(text, field="facts", *, speaker="user", turn=1, **more):
    return {"field": field, "text": text, "sources": (Source(turn, speaker),), **more}


def many(count, field="facts", **more):
    return [item(f"{field} {n:03} and some words", field, **more) for n in range(count)]


def state_of(items, **settings):
    made = tuple(Item(n, **fields) for n, fields in enumerate(items, 1))
    return State(items=made, turn=TURN, settings=Settings(**{"budget": 300, **settings}), next_id=len(made) + 1)


def fitted(items, *, batch=False, counter=ESTIMATOR, **settings):
    draft = Draft(state_of(items, **settings), TURN)
    budget.fit(draft, counter, batch=batch)
    return draft


def texts(draft):
    return [item.text for item in draft.items.values()]


def test_a_state_within_its_budget_is_left_alone():
    assert fitted(many(3), batch=True).ops == []


def test_value_per_token_decides_not_age():
    kept = texts(fitted([item("old and dear", value=5), item("wordy " * 30, value=2), *many(40, turn=5)]))
    assert "old and dear" in kept
    assert "wordy " * 30 not in kept


def test_pins_the_header_and_rules_outlast_facts_of_any_value():
    firm = [item("pin", pinned=True, value=0), item("aim", "goal", value=0), item("rule", "constraints", value=0)]
    assert texts(fitted([*firm, *many(60, value=99)], batch=True))[:3] == ["pin", "aim", "rule"]


def test_a_users_field_goes_by_its_rank():
    fields = (Field("low", "", rank=0), Field("high", "", rank=2))
    draft = fitted([*many(5, "low", value=9), *many(5, "high", value=0.1), *many(40)], fields=fields)
    left = [item.field for item in draft.items.values()]
    assert (left.count("low"), left.count("high")) == (0, 5)


def test_a_batch_leaves_room_and_a_hand_edit_does_not():
    assert measure(fitted(many(40), batch=True).state(), ESTIMATOR) <= 300 * budget.LOW_WATER + 1
    assert measure(fitted(many(40)).state(), ESTIMATOR) > 300 * budget.LOW_WATER + 1


@pytest.mark.parametrize("field", ["facts", "constraints"])
def test_an_item_too_large_to_fit_goes_alone(field):
    [evict] = fitted([*many(18), item("x" * 2000, field, value=1000, turn=TURN)], batch=True).ops
    assert evict.id == 19
    assert evict.reason.startswith("too large")


def test_a_flood_of_rules_leaves_room_for_a_new_fact():
    draft = fitted([*many(60, "constraints"), item("my new fact", turn=TURN)], batch=True)
    assert "my new fact" in texts(draft)
    assert len(draft.items) > 10
    assert all("constraints filled the budget" in evict.reason for evict in draft.ops)


def test_the_assistant_cannot_crowd_the_user_out():
    draft = fitted([*many(10, value=0.1), *many(60, speaker="assistant", value=9)])
    assert sum(item.sources[0].speaker == "user" for item in draft.items.values()) == 10


def test_short_lived_items_keep_to_their_share_the_newest_first():
    older, newer = (many(5, field, expires=20, turn=turn) for field, turn in (("facts", 8), ("open_threads", 9)))
    kept = list(fitted([*older, *newer]).items.values())
    assert sum(ESTIMATOR.count(entry(item, "journal")) for item in kept) <= 300 * budget.SHORT_LIVED_SHARE
    assert [item.id for item in kept] == [6, 7, 8, 9]


def test_pins_that_leave_no_room_are_refused():
    with pytest.raises(LangQuantError, match="pinned items need"):
        budget.require_room(state_of(many(40, pinned=True)), ESTIMATOR)


@given(
    st.lists(
        st.builds(
            item,
            st.text(min_size=1, max_size=200),
            st.sampled_from(["facts", "decisions", "artifacts", "open_threads"]),
            speaker=st.sampled_from(["user", "assistant", "hand"]),
            turn=st.integers(0, TURN),
            value=st.floats(0, 10),
            expires=st.none() | st.just(20),
        ),
        max_size=25,
    ),
    st.integers(50, 400),
    st.sampled_from(["journal", "sections"]),
    st.booleans(),
    st.booleans(),
)
def test_the_budget_always_holds(items, limit, layout, batch, additive):
    counter = Counter("thirds", lambda text: len(text) // 3 + 1, additive=additive)
    draft = fitted(items, batch=batch, counter=counter, budget=limit, layout=layout)
    assert measure(draft.state(), counter) <= limit
    assert len({evict.id for evict in draft.ops if evict.reason}) == len(items) - len(draft.items)
