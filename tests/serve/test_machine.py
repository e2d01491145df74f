"""Clients that chat, edit, regenerate, trim and retry, against a model that knows only each client's own history."""

import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from fake_server import Reply
from serving import is_warm_up, items_in

#: Few, so that chats often open alike and say the same.
MESSAGES = st.sampled_from(["Hi", "+tea", "+jam", "-tea", "new"])
CLIENTS = st.integers(0, 2)


def facts(messages):
    """What the tests' updater makes of a history."""
    held = set()
    for text in (it["content"] for it in messages if it["role"] == "user"):
        held = held | {text[1:]} if text[0] == "+" else held - {text[1:]}
    return held


def test_each_client_is_shown_just_what_its_own_history_gives(served, server):
    numbers, done = itertools.count(), set()

    class Chats(RuleBasedStateMachine):
        @initialize(kinds=st.lists(st.tuples(st.booleans(), st.booleans()), min_size=3, max_size=3), same=st.booleans())
        def open(self, kinds, same):
            user = {"X-LangQuant-User": str(next(numbers))}
            self.apps = [
                served.app(headers=user | ({"X-LangQuant-Chat": str(at)} if has_id else {}), stream=stream)
                for at, (has_id, stream) in enumerate(kinds)
            ]
            self.left = [[], [], []]
            server.responder = self.responder = lambda call: "Noted." if same else f"Reply {next(numbers)}."

        def send(self, client, text, keep=None):
            app, text = self.apps[client], f"+jar {next(numbers)}" if text == "new" else text
            expected, app.keep = facts(app.messages), keep
            app.say(text)
            assert set(items_in(served.calls[-1].system)) == expected
            assert [it["role"] for it in served.calls[-1].body["messages"]] == ["system", "user"]

        @rule(client=CLIENTS, texts=st.lists(MESSAGES, min_size=1, max_size=3))
        def chat(self, client, texts):
            for text in texts:
                self.send(client, text)

        @rule(client=CLIENTS, back=st.integers(1, 3), text=MESSAGES)
        def edit(self, client, back, text):
            self.branch(client, back, text)
            done.add("edit")

        @rule(client=CLIENTS)
        def regenerate(self, client):
            self.branch(client, 1, None)
            done.add("regenerate")

        @rule(client=CLIENTS, text=MESSAGES)
        def go_back_to_a_branch(self, client, text):
            if not self.left[client]:
                self.branch(client, 1, "new")
            self.apps[client].messages = self.left[client].pop()
            self.send(client, text)
            done.add("go back")

        def branch(self, client, back, text):
            app = self.apps[client]
            while len(app.messages) < 2 * back:
                self.send(client, "Hi")
            self.left[client].append(list(app.messages))
            old, app.messages = app.messages[-2 * back]["content"], app.messages[: -2 * back]
            self.send(client, text or old)

        @rule(client=CLIENTS, keep=st.sampled_from([5, 6]))
        def trim(self, client, keep):
            """What is left must be enough to tell the place by."""
            for _ in range(3):
                self.send(client, "new")
            self.send(client, "?", keep)
            done.add("trim")

        @rule(client=CLIENTS, text=MESSAGES, failure=st.sampled_from([Reply(status=500), Reply("Ha", "drop"), None]))
        def retry(self, client, text, failure):
            """Without a `failure`, it is the answer that was lost on its way."""
            app = self.apps[client]
            server.responder = lambda call: failure if failure and not is_warm_up(call) else self.responder(call)
            app.post([*app.messages, {"role": "user", "content": text}])
            server.responder = self.responder
            self.send(client, text)
            done.add("retry")

    run_state_machine_as_test(Chats, settings=settings(max_examples=12, stateful_step_count=10))
    assert done == {"edit", "regenerate", "go back", "trim", "retry"}
    assert served.app().say("Hi").session.verify().ok
