import re
from collections import Counter

import msgspec
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import strategies
from langquant.decide import decide
from langquant.english.reader import ENGLISH
from langquant.events import Event, Expire, Retire, evolve, fold
from langquant.proposal import Drop, Keep, Proposal
from langquant.scaffold import fingerprint, render
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Exchange, Settings, State
from langquant.text import storable
from langquant.tokens import ESTIMATOR


def after(state, exchange, *changes):
    return evolve(state, decide(state, exchange, Proposal(changes), ESTIMATOR, "test", ENGLISH))


def assert_valid(state):
    assert len({item.id for item in state.items}) == len(state.items)
    assert all(item.id < state.next_id and item.field in state.fields for item in state.items)
    assert all(item.text.strip() and item.sources for item in state.items)
    assert all((item.field == "vocabulary") == bool(item.term) for item in state.items)
    assert all(sum(item.field == field for item in state.items) <= 1 for field in HEADER_FIELDS)
    assert all(item.sources[-1].speaker == "user" for item in state.items if item.field in SETTLED_FIELDS)
    assert ESTIMATOR.count(render(state)) <= state.settings.budget


def test_the_generated_histories_reach_what_the_properties_are_about():
    reached = Counter()

    @settings(max_examples=150)
    @given(strategies.histories())
    def count(history):
        _, events, last = history
        ops = [op for event in events for op in event.ops]
        items = [op.item for op in ops if hasattr(op, "item")]
        waited = {item.text for item in items if item.waiting}
        reached.update({type(op).__name__ for op in ops})
        reached.update(
            histories=1,
            empty=not last.items,
            waiting=any(item.waiting for item in last.items),
            confirmed=any(item.text in waited and len(item.sources) > 1 for item in items),
            accepted=any([source.speaker for source in item.sources] == ["assistant", "user"] for item in items),
        )

    count()
    assert reached["empty"] <= reached["histories"] / 5, reached
    assert min(reached["waiting"], reached["accepted"]) >= reached["histories"] / 15, reached
    assert all(reached[it] for it in ("confirmed", "Replace", "Retire", "Evict", "Expire")), reached


@given(strategies.histories())
def test_events_round_trip_and_fold_to_the_live_state(history):
    first, events, last = history
    stored = msgspec.json.decode(msgspec.json.encode(events), type=list[Event])
    assert stored == events
    assert fold(first, stored) == last


@given(strategies.histories(max_turns=10))
def test_every_state_is_valid_within_budget_and_as_stamped(history):
    state, events, _ = history
    for event in events:
        state = evolve(state, event)
        assert_valid(state)
        assert event.scaffold.hash == fingerprint(render(state))


@given(strategies.states, strategies.exchanges, st.data())
def test_any_proposal_however_malformed_leaves_a_valid_state(state, exchange, data):
    event = decide(state, exchange, data.draw(strategies.malformed_proposals(exchange)), ESTIMATOR, "plug-in", ENGLISH)
    assert msgspec.json.decode(msgspec.json.encode(event), type=Event) == event
    assert event.turn == state.turn + 1
    assert_valid(evolve(state, event))


@given(strategies.states, strategies.exchanges, st.data())
def test_adding_twice_in_one_proposal_is_adding_once(state, exchange, data):
    keep = data.draw(strategies.keeps(exchange))
    assert after(state, exchange, keep, keep) == after(state, exchange, keep)


@given(strategies.texts, st.sampled_from(["facts", "decisions", "goal", "open_threads"]))
def test_adding_again_in_a_later_turn_changes_no_item(text, field):
    exchange = Exchange(text, "Noted.")
    once = after(State(), exchange, Keep(field, text))
    assert after(once, exchange, Keep(field, text)).items == once.items


@given(strategies.states, st.data())
def test_retiring_touches_only_the_named_item(state, data):
    assume(state.items and not any(item.waiting for item in state.items))
    state = replace(state, settings=replace(state.settings, budget=7000))
    target = data.draw(st.sampled_from(state.items))
    event = decide(
        state, Exchange("Drop it.", "Done."), Proposal((Drop(target.id, ((0, 8),)),)), ESTIMATOR, "test", ENGLISH
    )
    assert [(type(op), op.id) for op in event.ops if not isinstance(op, Expire)] == [(Retire, target.id)]


@given(strategies.states, strategies.exchanges, st.data())
def test_no_proposal_touches_a_pinned_item(state, exchange, data):
    pinned = tuple(replace(item, pinned=True) for item in state.items)
    state = replace(state, items=pinned, settings=replace(state.settings, budget=7000))
    assert set(pinned) <= set(after(state, exchange, *data.draw(strategies.proposals(exchange)).changes).items)


@given(strategies.states, strategies.exchanges, st.data())
def test_a_new_item_with_spans_is_what_they_say(state, exchange, data):
    for item in after(state, exchange, *data.draw(strategies.proposals(exchange)).changes).items:
        source = item.sources[0]
        if source.turn > state.turn and source.spans:
            said = storable(exchange.said_by(source.speaker))
            assert " ".join(said[start:end] for start, end in source.spans).split() == item.text.split()


@given(strategies.texts, strategies.texts, st.sampled_from(["journal", "sections"]))
def test_an_items_text_forges_no_label_and_no_control_token(text, term, layout):
    def scaffold(text, term):
        keeps = Keep("facts", f"a{text}"), Keep("vocabulary", f"b{text}", term=f"c{term}")
        return render(after(State(settings=Settings(layout=layout)), Exchange("", ""), *keeps))

    def labelled_lines(shown):
        return sum(not line.startswith("> ") for line in shown.splitlines())

    shown = scaffold(text, term)
    assert labelled_lines(shown) == labelled_lines(scaffold("", ""))
    assert not re.search(r"<\|im_|\[INST\]|\x1b|\x00", shown)
