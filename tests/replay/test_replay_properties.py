import json
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_server import FakeServer
from langquant.errors import LangQuantError
from langquant_replay.replaying.run import Replay
from langquant_replay.running.executor import Executor
from replaying import history, session_in, states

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
    elif live := session.blame():
        getattr(session, action)(live[first % len(live)].id)


def replayed(session, updater, regenerate=False, hosts=()):
    """Replays a session that is in memory, which is many times quicker than one on disk."""
    conversation = session._conversation
    with Executor(hosts) as executor:
        (made,) = Replay(conversation.store, conversation.timeline, executor, 0, regenerate).run(
            [updater], [], {}, None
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


@pytest.mark.parametrize("regenerate", [False, True])
@settings(max_examples=3)
@given(said=st.lists(st.sampled_from(MESSAGES), min_size=3, max_size=4))
def test_an_earlier_turn_reaches_a_request_only_through_an_event(regenerate, said):
    def respond(call):
        return json.dumps({"summary": ["A chat."]}) if call.schema else f"Is it REPLY{len(server.calls)}X?"

    with session_in(None) as session, FakeServer(respond) as server:
        for number, message in enumerate(said):
            session.observe(f"{message} Is it USER{number}X?", f"Is it SAID{number}X?")
        for updater in ("generate", "summary", "select"):
            start = len(server.calls)
            _, store = replayed(session, updater, regenerate, [server.endpoints])
            recorded = "".join(row.payload for row, _, _ in history(store, updater))
            last_reply, unrecorded = "", set()
            for number, call in enumerate(server.calls[start:], start + 1):
                markers = {it for it in re.findall(r"(?:USER|SAID|REPLY)\d+X", call.raw.decode()) if it not in recorded}
                assert not (regenerate and any(marker.startswith("SAID") for marker in markers))
                # One exchange at most: one message and one reply, and of the same turn.
                assert len({marker[4:] for marker in markers if not marker.startswith("REPLY")}) <= 1
                assert all(it == last_reply for it in markers if it.startswith("REPLY"))
                if not call.schema:
                    assert not any(marker.startswith("REPLY") for marker in markers)
                    last_reply = f"REPLY{number}X"
                unrecorded |= markers
            if updater != "select":
                assert {f"USER{number}X" for number in range(len(said))} <= unrecorded
        verdict = session.verify()
        assert verdict.ok and verdict.requests == len(server.calls)
