"""When a reply breaks off, the user's words reach the state once they go on, and the reply's never do."""

import pytest

from fake_server import Reply
from langquant import LangQuantError, LangQuantSession
from support import LITERAL

BROKEN = Reply("+The hash is 0000", ending="early")


@pytest.fixture
def session(server, store):
    with LangQuantSession(ollama_url=server.url, store=store, session="s", updater=LITERAL) as session:
        session.observe("+Tea", "")
        server.script(BROKEN)
        server.responder = lambda _: "Fine."
        with pytest.raises(LangQuantError, match="stopped before"):
            session.chat("+Gate 4471")
        assert session.state.facts == ["Tea"]
        yield session


def test_the_next_request_holds_the_message_and_not_the_reply(session, server, cli, caplog):
    session.add("facts", "By hand")
    session.chat("+Milk")
    assert ("Gate 4471" in server.calls[-1].system, "0000" in server.calls[-1].system) == (True, False)
    assert (session.state.turn, session.state.facts) == (3, ["Tea", "By hand", "Gate 4471", "Milk"])
    assert "now counts as a turn" in caplog.text
    assert [said["content"] for said in session.transcript[2:]] == ["+Gate 4471", "", "+Milk", "Fine."]
    verdict = session.verify()
    assert (verdict.ok, verdict.requests) == (True, 2)
    assert cli("replay", "--updater", "rules").code == 0


def test_a_message_that_is_sent_again_makes_one_turn(session, server):
    server.script(Reply(status=500, error="down"), BROKEN)
    for _ in range(2):
        with pytest.raises(LangQuantError):
            session.chat("+Gate 4471")
    session.chat("+Gate 4471\n")
    assert (session.state.turn, session.state.facts) == (2, ["Tea", "Gate 4471"])
    session.undo()
    session.chat("+Milk")
    assert session.state.facts == ["Tea", "Milk"]


def test_observing_is_going_on(session):
    session.observe("+Milk", "")
    assert session.state.facts == ["Tea", "Gate 4471", "Milk"]


@pytest.mark.parametrize(
    ("step", "facts"),
    [
        (lambda session, cli: session.checkout(0), []),
        (lambda session, cli: cli("ask", "-c", "+Elsewhere"), ["Tea", "Elsewhere"]),
        (lambda session, cli: session.erase(session="s"), []),
    ],
)
def test_it_is_passed_over_once_the_session_has_moved(session, cli, step, facts):
    step(session, cli)
    session.chat("+Milk")
    assert session.state.facts == [*facts, "Milk"]


def test_what_was_erased_meanwhile_is_sent_to_no_model(session, server):
    session.updater = "generate"
    session.erase(text="4471")
    server.responder = lambda call: "{}" if call.schema else "Fine."
    session.chat("Milk")
    assert "Gate" in server.calls[1].prompt
    assert not any(b"4471" in call.raw for call in server.calls[1:])


def test_leaving_is_going_on_and_a_failed_update_can_be_redone(server, cli):
    server.script(BROKEN, "not JSON", '{"add_facts": ["Gate 4471"]}')
    asked = cli("ask", "--updater", "generate", "Gate 4471")
    assert (asked.code, "is not in the state" in asked.err) == (1, True)
    assert cli("retry").code == 0
    assert cli("show", "--json").json["facts"] == ["Gate 4471"]
    assert b"0000" not in server.calls[-1].raw


def test_a_message_that_got_no_reply_at_all_is_not_taken_in(server, cli):
    server.script(Reply(status=500, error="down"))
    assert cli("ask", "--updater", LITERAL, "+Tea").code == 1
    assert cli("show", "--json").json["facts"] == []
