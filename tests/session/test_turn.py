"""The three steps of a turn, for a caller that owns the stream."""

import pytest

from langquant import LangQuantSession
from langquant.errors import StoreError
from langquant.models.base import Ending
from langquant.models.equipment import Equipment
from langquant.session.conversation import Conversation
from langquant_store.database import Database
from langquant_store.store import Store
from support import LITERAL


def said(cli):
    return [(message["content"], message["status"]) for message in cli("transcript", "--json").json]


def test_each_step_stores_its_part(server, store, cli):
    conversation = Conversation(Store(store, StoreError), "s", Equipment(server.endpoints), print)
    conversation.choose(updater=LITERAL)
    asked = conversation.prepare("+Tea")
    assert (said(cli), asked.request.prompt, server.calls) == ([("+Tea", "unanswered")], "+Tea", [])
    pending = conversation.finish(asked, "From elsewhere.", Ending())
    assert (said(cli), conversation.state.turn) == ([("+Tea", "whole"), ("From elsewhere.", "whole")], 0)
    conversation.update(pending, "chat")
    conversation.abandon(conversation.prepare("+Milk"), "Half")
    assert said(cli)[2:] == [("+Milk", "unanswered"), ("Half", "partial")]
    assert [item.text for item in conversation.state.items] == ["Tea"]
    assert cli("verify", "--json").json["requests"] == 2
    conversation.close()


def test_ctrl_c_in_pythons_stream_makes_no_turn(server, store, cli):
    server.script("Half of it")
    with LangQuantSession(ollama_url=server.url, store=store, updater=LITERAL) as session:
        next(stream := session.stream("+Tea"))
        with pytest.raises(KeyboardInterrupt):
            stream.throw(KeyboardInterrupt())
        assert (session.state.turn, [status for _, status in said(cli)]) == (0, ["unanswered", "partial"])


def test_ask_stores_a_message_for_a_model_that_is_missing_and_asks_for_it_once(server, cli):
    server.missing.add("absent")
    done = cli("ask", "--model", "absent", "Hello")
    assert (done.code, said(cli)) == (1, [("Hello", "unanswered")])
    assert [request.path for request in server.requests] == ["/api/show"]


# The seventh is for the state model's answers, which go to the transcript once their event has a version.
@pytest.mark.parametrize(("updater", "most"), [("rules", 6), ("generate", 7)])
def test_a_resumed_ask_attaches_the_files_only_a_few_times(server, store, cli, monkeypatch, updater, most):
    server.responder = lambda call: "{}"
    with LangQuantSession(ollama_url=server.url, store=store, session="s", updater=updater) as session:
        session.chat("The code is 4711.")
    attached, attach = [], Database._attach
    monkeypatch.setattr(Database, "_attach", lambda self, *rest: attached.append(self.kind) or attach(self, *rest))
    assert cli("ask", "-c", "What is the code?").code == 0
    assert 0 < len(attached) <= most, attached
