import json
import random
from contextlib import suppress
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_server import FakeServer
from langquant.errors import LangQuantError
from langquant_replay.replaying.run import Replay
from langquant_replay.running.executor import Executor
from markers import MODEL_UPDATERS, Watch, caught, marker, plant, respond, statement
from replaying import history, session_in, states, steps

MESSAGES = (
    "The launch is on 3 May.",
    "Correction: the launch is on 17 May.",
    "Ana lives in Porto. Ana works as a nurse.",
    "Ana now lives in Madrid.",
    "We decided to use Postgres for storage.",
    "Let's use MySQL for storage instead.",
    "Never use Redis.",
    "The report is due tomorrow.",
    "The second one.",
)
REPLIES = ("Noted.", "Options:\n1. Rent a van\n2. Take the train\nWhich one?", "I can't change that: it was decided.")
TEXTS = st.sampled_from(("Never use Redis.", "never use redis", "Ana lives in Porto.", "The van is blue", "van: a car"))
FIELDS = st.sampled_from(("facts", "constraints", "goal", "vocabulary"))

OBSERVE = st.tuples(st.just("observe"), st.sampled_from(MESSAGES), st.sampled_from(REPLIES))
ACTIONS = st.one_of(
    OBSERVE,
    st.tuples(st.sampled_from(("drop", "pin", "unpin")), st.integers(0, 9)),
    st.tuples(st.sampled_from(("drop any", "restore any")), st.integers(0, 9)),
    st.tuples(st.just("add"), FIELDS, TEXTS),
    st.tuples(st.sampled_from(("configure", "load", "rewrite")), st.lists(TEXTS, min_size=1, max_size=3)),
    st.tuples(st.just("budget"), st.sampled_from((70, 110, 500))),
)


def act(session, folder, action, *arguments):
    first = arguments[0]
    if action in ("observe", "add"):
        getattr(session, action)(*arguments)
    elif action == "configure":
        session.configure(goal=first[0], constraints=first[1:])
    elif action == "load":
        (folder / "saved.json").write_text(json.dumps({"facts": first, "turn": len(first)}))
        session.load_state(folder / "saved.json")
    elif action == "rewrite":
        session.state.facts[:2] = first
    elif action == "budget":
        session._conversation.choose(budget=first)
    elif action.endswith(" any"):
        getattr(session._conversation, action.split()[0])(first % session._conversation.state.next_id)
    elif live := session.blame():
        getattr(session, action)(live[first % len(live)].id)


def replayed(session, updater, regenerate=False, hosts=(), recall=None):
    """Replays a session that is in memory, which is many times quicker than one on disk."""
    conversation = session._conversation
    with Executor(hosts) as executor:
        (made,) = Replay(conversation.store, conversation.timeline, executor, 0, regenerate).run(
            [updater], [], {"recall": recall}, None
        )
    return made, conversation.store


@settings(max_examples=15)
@given(st.lists(st.tuples(OBSERVE, ACTIONS), min_size=2, max_size=6))
def test_replaying_rules_over_rules_gives_the_same_states_version_for_version(tmp_path, pairs):
    with session_in(None) as session:
        for action in (action for pair in pairs for action in pair):
            # An edit may be refused, as when the pins leave no room.
            with suppress(LangQuantError):
                act(session, tmp_path, *action)
                session.show_state()
        made, store = replayed(session, "rules")
        assert made.skipped == 0
        assert states(store, "rules")[1:] == states(store, "main")
        assert steps(history(store, "rules")) == steps(history(store, "main"))


def check_boundary(updater, regenerate, recall=None):
    dice, watch = random.Random(f"{updater}{regenerate}"), Watch()
    said = [f"{dice.choice(MESSAGES)} {statement(*it)}" for it in enumerate(("kept", "passed", "failed", "kept"))]
    replies = [f"Thanks for {marker(number, 'original')}!" for number in range(len(said))]
    with session_in(None) as session, FakeServer(respond) as server:
        for number, exchange in enumerate(zip(said, replies, strict=True)):
            session.observe(*exchange)
            session.observe(statement(number, "undone"), "")
            session.undo()
        _, store = replayed(session, updater, regenerate, [server.endpoints], recall)
        each = regenerate + (updater in MODEL_UPDATERS)
        assert len(server.calls) == each * len(said)
        turns = [(row, event) for row, event, _ in history(store, updater) if event.exchange]
        for number, message in enumerate(said):
            recorded = "".join(row.payload for row, _ in turns[:number])
            exchange = message if regenerate else f"{message} {replies[number]}"
            watch.check(server.calls[each * number : each * (number + 1)], recorded, exchange)
        verdict = session.verify()
    assert verdict.ok and verdict.requests == len(server.calls)
    assert [bool(event.failure or event.stand_in) for _, event in turns] == [False, False, updater != "rules", False]
    return watch


@pytest.mark.parametrize(
    ("updater", "regenerate", "recall"),
    [
        ("rules", True, None),
        *product(MODEL_UPDATERS, [False, True], [None]),
        *product(["generate"], [False, True], [0]),
    ],
)
def test_an_earlier_turn_reaches_a_request_only_through_an_event(updater, regenerate, recall):
    watch = check_boundary(updater, regenerate, recall)
    # With recall, `generate` shelves what its model passes over.
    withheld = {("rules", None): set(), ("select", None): {"raw"}, ("generate", None): {"raw", "failed"}}
    assert watch.withheld >= withheld.get((updater, recall), {"raw", "passed", "failed"})
    assert "kept" in watch.carried


@pytest.mark.parametrize(("updater", "into"), [("generate", "reply"), ("generate", "update"), ("summary", "update")])
def test_a_model_that_is_sent_its_history_is_caught(monkeypatch, updater, into):
    plant(monkeypatch, into)
    with caught():
        check_boundary(updater, regenerate=True)


@pytest.mark.parametrize("kind", ["undone", "original"])
@pytest.mark.parametrize(("updater", "into"), [("rules", "reply"), ("select", "update")])
def test_a_leak_from_the_replayed_branch_is_caught(monkeypatch, updater, into, kind):
    plant(monkeypatch, into, lambda: marker(0, kind))
    with caught(kind):
        check_boundary(updater, regenerate=True)
