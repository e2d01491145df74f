"""Disconnects, slow chats, crashes, other writers and the log."""

import json
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from fake_server import Reply
from langquant import LangQuantSession
from langquant.session.served import turns
from serving import App, Served, counting, is_warm_up, items_in, until
from support import LITERAL, Literal, command

CHAT = {"X-LangQuant-Chat": "one"}


@pytest.fixture
def slow_updates(monkeypatch):
    """An update of a message with "slow" in it waits until this is set."""
    released, propose = threading.Event(), Literal.propose

    def waiting(self, state, exchange, tools):
        if "slow" in exchange.user:
            released.wait(60)
        return propose(self, state, exchange, tools)

    monkeypatch.setattr(Literal, "propose", waiting)
    yield released
    released.set()


@pytest.mark.parametrize(("stream", "pieces"), [(True, 0), (True, 1), (False, 1)])
def test_a_disconnect_stops_the_model_and_stores_nothing(served, server, stream, pieces):
    server.script(Reply("One two", hold_after=pieces))
    body = {"model": "tiny", "stream": stream, "messages": [{"role": "user", "content": "+tea"}]}
    with pytest.raises(httpx.ReadTimeout):
        served.http.post("/api/chat", json=body, headers=CHAT, timeout=httpx.Timeout(20, read=1))
    assert (server.hung_up.wait(20), served.names()) == (True, [])


@pytest.mark.parametrize(("stream", "status"), [(True, 200), (False, 503)])
def test_a_reply_that_a_shutdown_cuts_off_ends_with_an_error(served, server, stream, status):
    server.script(Reply("One two", hold_after=1))
    body = {"model": "tiny", "stream": stream, "messages": [{"role": "user", "content": "+tea"}]}
    with ThreadPoolExecutor() as threads:
        sent = threads.submit(httpx.post, f"{served.url}/api/chat", json=body, timeout=60, trust_env=False)
        assert server.holding.wait(20)
        served.restart()
    assert (sent.result().status_code, served.names()) == (status, [])
    assert json.loads(sent.result().text.splitlines()[-1])["error"].startswith("The server was stopped")


def test_a_slow_reply_holds_up_no_other_chat_nor_another_request_of_its_own(served, server):
    server.script(Reply("One two", hold_after=1))
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(served.app(headers=CHAT).say, "+tea")
        assert server.holding.wait(20)
        assert served.app().say("+jam").memory() == ["jam"]
        assert served.app(headers=CHAT).say("+figs").memory() == ["figs"]
        server.release.set()
        assert slow.result().memory() == ["tea"]


@pytest.mark.parametrize("headers", [{}, CHAT])
def test_the_reply_does_not_wait_for_its_update_and_only_the_next_turn_does(served, slow_updates, headers):
    app = served.app(headers=headers).say("+tea", "+slow")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(app.memory)
        assert served.app().say("+jam").memory() == ["jam"]
        assert not waiting.done()
        slow_updates.set()
        assert waiting.result() == ["tea", "slow"]
    assert {it.origin for it in app.session.log()} == {"create", "serve"}


def test_a_catch_up_that_is_given_up_keeps_what_it_has_done(served, slow_updates):
    app = served.app().had("+tea", "+slow", "+jam")
    body = {"model": "tiny", "messages": [*app.messages, {"role": "user", "content": "?"}]}
    with pytest.raises(httpx.ReadTimeout):
        served.http.post("/api/chat", json=body, timeout=httpx.Timeout(20, read=2))
    until(lambda: not any(seat.busy for seat in served._server.config.app.state.memory.seats.all()))
    slow_updates.set()
    assert served.session(*served.names()).state.facts == ["tea", "slow"]
    assert (app.memory(), app.session.state.turn, len(served.names())) == (["tea", "slow", "jam"], 4, 1)


def test_chats_that_open_alike_at_the_same_moment_do_not_cross(served, server):
    server.responder = lambda call: Reply("Noted.", delay=0.02)

    def chat(number):
        return served.app(stream=number % 2 == 0).say("Hi", f"+tea {number}", f"+jam {number}")

    with ThreadPoolExecutor(8) as threads:
        apps = list(threads.map(chat, range(8)))
    for number, app in enumerate(apps):
        assert (app.session.state.facts, len(app.session.branch())) == ([f"tea {number}", f"jam {number}"], 1)


def test_an_edit_during_a_reply_holds(served, server):
    app = served.app(headers=CHAT).say("+tea", "+jam")
    session = app.session
    server.responder = lambda call: "." if is_warm_up(call) else Reply("One two", hold_after=1)
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(app.say, "+figs")
        assert server.holding.wait(20)
        session.drop(1)
        server.release.set()
        assert slow.result().memory() == ["jam", "figs"]
    assert (list(app.session.branch()), session.verify().ok) == (["main"], True)


def test_a_session_that_is_erased_during_a_reply_stays_erased(served, server):
    app = served.app(headers=CHAT).say("+tea")
    session = app.session
    server.responder = lambda call: "." if is_warm_up(call) else Reply("You like tea", hold_after=1)
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(app.say, "?")
        assert server.holding.wait(20)
        session.erase(session=app.name)
        server.release.set()
        slow.result()
    assert served.names() == []


@pytest.mark.parametrize("earlier", [[], ["+tea"]])
def test_a_reply_whose_update_was_cut_off_is_taken_in_at_the_next_start(store, server, monkeypatch, earlier):
    server.responder = counting()
    with Served(store, server, updater=LITERAL) as served:
        app = served.app(headers={"X-LangQuant-Session": "s"}, keep=1).say(*earlier)
        served.settle()
        with monkeypatch.context() as patch:
            patch.setattr(turns, "take_in", lambda *_: None)
            assert app.say("+jam").session.state.turn == len(earlier)
        served.restart()
        assert app.session.state.facts == [*(it[1:] for it in earlier), "jam"]
        assert app.session.transcript == app.messages


def test_a_failed_update_is_logged_and_can_be_redone(served):
    app = served.app(headers=CHAT).say("+tea", "fail")
    session = app.session
    assert "`langquant retry`" in served.log[-1]
    session.updater = "none"
    session.retry()
    assert (app.memory(), app.session.state.turn) == (["tea"], 3)


def test_the_new_scaffold_is_read_ahead_with_the_clients_system_text_and_tools(served, server):
    tools = [{"type": "function", "function": {"name": "clock"}}]
    app = served.app(system="Be brief.")
    app.messages = [{"role": "user", "content": "+tea"}]
    app.ask(tools=tools)
    until(lambda: any(map(is_warm_up, server.calls)))
    warm_up = server.calls[-1]
    assert (items_in(warm_up.system), warm_up.system.startswith("Be brief."), warm_up.body["tools"]) == (
        ["tea"],
        True,
        tools,
    )
    assert warm_up.body["options"]["num_ctx"] == served.calls[0].body["options"]["num_ctx"]


def test_the_command_logs_no_conversation_text_and_stops_on_ctrl_c(server, store):
    arguments = command("serve", "--listen", "127.0.0.1:0", "--updater", LITERAL, "--model", "tiny")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = process.stdout.readline().split()[3]
            served = type("Outside", (), {"http": httpx.Client(base_url=url, timeout=60, trust_env=False)})
            server.responder = lambda call: "Reply zq1."
            app = (
                App(served, headers=CHAT).had(*["+zq2"] * 10).say("fail\nzq3", "My password is zq4!x").edit(11, "+zq5")
            )
            server.responder = lambda call: Reply(status=400, error='Cannot parse: "zq6"')
            assert "zq6" in app.post([{"role": "user", "content": "zq6"}]).text
            served.http.post("/api/chat?zq7", content=json.dumps({"messages": [{"role": "zq8"}]}))
            served.http.post(
                "/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "zq9"}}
            )
        finally:
            process.send_signal(signal.SIGINT)
        log = process.communicate(timeout=60)[0]
    assert all(line in log for line in ("Catching up on 10", "not in the state", "HTTP 400")), log
    assert "zq" not in log and "Traceback" not in log, log
    assert "zq5" in LangQuantSession(store=store, session=app.name).state.facts


def test_the_examples_of_the_docs_run(served):
    page = (Path(__file__).parents[2] / "docs" / "serve.md").read_text("utf-8")
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block.replace("http://127.0.0.1:11534", served.url), {})
    assert [served.session(name).state.turn for name in served.names()] == [2, 2]
