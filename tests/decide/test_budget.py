import pytest
from hypothesis import given
from hypothesis import strategies as st

from langquant.decide import budget
from langquant.decide.draft import Draft
from langquant.errors import LangQuantError
from langquant.scaffold import measure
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
    assert measure(fitted(many(40), batch=True).state(), ESTIMATOR) <= 300 * (1 - budget.WITHOUT_RECALL.batch) + 1
    assert measure(fitted(many(40)).state(), ESTIMATOR) > 300 * (1 - budget.WITHOUT_RECALL.batch) + 1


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


def test_the_last_exchange_stays_whole_though_it_is_worth_the_least():
    last = [item("why?", turn=TURN, value=0), *many(3, speaker="assistant", turn=TURN, value=0)]
    assert texts(fitted([*many(40), *last], batch=True))[-4:] == [each["text"] for each in last]


def test_of_a_last_exchange_that_does_not_fit_the_question_and_the_end_stay():
    reply = many(60, speaker="assistant", turn=TURN)
    kept = texts(fitted([item("why?", turn=TURN), *reply], batch=True, recall=100))
    assert kept == ["why?", *(each["text"] for each in reply[1 - len(kept) :])]


def test_recall_keeps_its_room_but_lends_it_to_a_long_reply_and_to_pins():
    assert measure(fitted(many(40), recall=100).state(), ESTIMATOR) <= 200
    for needy in (many(18, speaker="assistant", turn=TURN), many(18, pinned=True)):
        draft = fitted(needy, recall=100)
        assert (draft.ops, measure(draft.state(), ESTIMATOR) > 200) == ([], True)


def test_with_recall_a_batch_spares_the_start_of_the_scaffold():
    items = [item(f"fact {n:03} and some words", value=1 + n / 100) for n in range(50)]
    first_gone = {
        recall: min(op.id for op in fitted(items, batch=True, budget=600 + recall, recall=recall).ops)
        for recall in (0, 100)
    }
    assert first_gone[0] == 1
    assert first_gone[100] > 8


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
    st.sampled_from([0, 30, 1000]),
)
def test_the_budget_always_holds(items, limit, layout, batch, additive, recall):
    counter = Counter("thirds", lambda text: len(text) // 3 + 1, additive=additive)
    draft = fitted(items, batch=batch, counter=counter, budget=limit, layout=layout, recall=recall)
    assert measure(draft.state(), counter) <= limit
    assert len({evict.id for evict in draft.ops if evict.reason}) == len(items) - len(draft.items)
