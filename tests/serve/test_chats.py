"""A client's ids and history lead to the right session and version."""

import shutil

import pytest

from fake_server import Reply
from langquant import LangQuantSession
from langquant_replay import replay
from serving import items_in
from support import LITERAL

CHAT = {"X-OpenWebUI-Chat-Id": "one"}
NAMED = {"X-LangQuant-Session": "work"}
any_id = pytest.mark.parametrize("headers", [{}, CHAT, NAMED], ids=["no id", "chat id", "named"])


def drop(app, text):
    session = app.session
    session.drop(next(life.id for life in session.blame() if life.text == text))


@any_id
@pytest.mark.parametrize(("protocol", "stream"), [("openai", True), ("openai", False), ("ollama", True)])
def test_a_chat_is_one_session_with_one_version_a_turn(served, headers, protocol, stream):
    app = served.app(headers=headers, protocol=protocol, stream=stream).say("+tea")
    first = app.name
    assert app.say("+jam").memory() == ["tea", "jam"]
    assert (served.names(), app.version) == ([first], 2)
    assert [it.origin for it in app.session.log()] == ["serve"] * 3 + ["create"]
    assert app.session.transcript == app.messages
    verdict = app.session.verify()
    assert (verdict.ok, verdict.requests > 1) == (True, True)


@any_id
def test_an_edit_rewinds_and_makes_a_branch_and_the_old_one_can_be_gone_back_to(served, headers):
    app = served.app(headers=headers).say("+tea", "+jam", "+figs")
    old = list(app.messages)
    assert app.edit(2, "+nuts").memory() == ["tea", "nuts"]
    assert app.session.branch() == {"main": 3, "branch-2": 5}
    app.messages = old
    assert app.memory() == ["tea", "jam", "figs"]
    assert (app.session.branch(), len(served.names())) == ({"main": 6, "branch-2": 5}, 1)


@pytest.mark.parametrize("headers", [{}, CHAT])
def test_an_edit_of_the_first_message_starts_from_nothing(served, headers):
    assert served.app(headers=headers).say("+tea", "+jam").edit(1, "+nuts").memory() == ["nuts"]


@any_id
def test_a_regenerated_reply_is_made_without_the_first_try(served, headers):
    app = served.app(headers=headers).say("+tea", "+jam").regenerate()
    assert items_in(served.calls[-1].system) == ["tea"]
    assert (app.memory(), app.session.state.turn, len(app.session.branch())) == (["tea", "jam"], 3, 2)


def test_a_regeneration_leaves_the_users_own_branch_where_it_is(served):
    app = served.app().say("+tea", "+jam")
    session = app.session
    session.branch("mark", "turn:1")
    session.checkout("main")
    assert app.regenerate().session.branch() == {"main": 2, "mark": 1, "branch-2": 3}


@any_id
def test_a_retry_that_gets_the_same_reply_is_not_learnt_twice(served, server, headers):
    app = served.app(headers=headers).say("+tea")
    server.responder = lambda call: "The same."
    app.say("+jam").regenerate()
    assert app.session.branch() == {"main": 2}


@any_id
def test_an_unseen_history_is_caught_up_once(served, headers):
    app = served.app(headers=headers).had("+tea", "+jam", "-tea")
    assert app.memory() == ["jam"]
    assert app.had("+figs").memory() == ["jam", "figs"]
    assert [it.origin for it in app.session.log()[::-1]] == ["create", *["catch-up"] * 3, "serve", "catch-up", "serve"]


@any_id
def test_an_old_message_that_is_changed_is_taken_in_again_with_those_after_it(served, headers):
    app = served.app(headers=headers).say("+tea", "+jam", "+figs")
    app.messages[2]["content"] = "+nuts"
    assert app.memory() == ["tea", "nuts", "figs"]


@any_id
@pytest.mark.parametrize("keep", [5, 6])
def test_a_trimmed_history_keeps_what_was_trimmed(served, headers, keep):
    facts = [f"jar {number}" for number in range(7)]
    app = served.app(headers=headers, keep=keep).say(*(f"+{fact}" for fact in facts))
    assert (app.memory(), len(served.names())) == (facts, 1)


def test_with_a_chat_id_one_reply_is_history_enough(served):
    assert served.app(headers=CHAT, keep=2).say("+tea", "+jam", "+figs").memory() == ["tea", "jam", "figs"]


def test_with_a_chat_id_the_oldest_exchange_that_is_left_may_be_changed(served):
    app = served.app(headers=CHAT, keep=5).say("+tea", "+jam", "+figs", "+nuts")
    app.messages[4]["content"] = "+plums"
    assert app.memory() == ["tea", "jam", "plums", "nuts"]


@any_id
def test_a_restart_and_a_deleted_transcript_lose_no_place(served, headers):
    app = served.app(headers=headers).say("+tea", "+jam")
    served.stop()
    (served.store / "transcript.duckdb").unlink()
    served.start()
    assert (app.memory(), app.version, len(served.names())) == (["tea", "jam"], 2, 1)


def test_what_clients_do_to_their_history_does_not_lose_the_place(served, server):
    app = served.app().say("+tea")
    server.responder = lambda call: "<think>Hm.</think>\n\nTwo  lines, \nand spaces. \n"
    app.say("+jam")
    app.messages[-1]["content"] = [{"type": "text", "text": "Two lines,\r\nand spaces."}]
    app.messages.insert(2, {"role": "system", "content": "An author's note."})
    app.system, app.protocol = "Today is Monday.", "ollama"
    app.say("+figs")
    assert [it.origin for it in app.session.log()] == ["serve"] * 3 + ["create"]
    assert "Hm." not in str(app.session.transcript)


def test_a_client_that_rewrites_every_reply_still_has_one_session(served):
    app = served.app()
    for number in range(5):
        app.say(f"+jar {number}").messages[-1]["content"] += " (tidied)"
    assert len(app.memory()) == 5
    assert len(served.names()) == 2  # Nothing but its message ties the first exchange to its session.


def test_a_stopped_reply_is_taken_in_when_it_comes_back(served, server):
    app = served.app(headers=CHAT).say("+tea")
    served.settle()
    server.responder, counting = lambda call: Reply("Half of", ending="drop"), server.responder
    app.post([*app.messages, {"role": "user", "content": "+jam"}])
    assert app.session.state.turn == 1
    server.responder = counting
    app.messages += [{"role": "user", "content": "+jam"}, {"role": "assistant", "content": "Half"}]
    assert app.memory() == ["tea", "jam"]


def test_a_reply_that_is_continued_replaces_its_beginning(served, server):
    app = served.app(headers=CHAT).say("+tea", "+jam")
    app.messages[-1]["content"] += app.ask()
    assert [it["role"] for it in served.calls[-1].body["messages"]] == ["system", "user", "assistant"]
    assert app.memory() == ["tea", "jam"]
    assert app.session.transcript == app.messages
    assert "catch-up" not in [it.origin for it in app.session.log()]


def test_a_greeting_reaches_the_model_only_through_the_state(served):
    app = served.app()
    app.messages = [{"role": "assistant", "content": "Welcome, traveller."}]
    assert app.say("+tea").memory() == ["tea"]
    assert "traveller" not in "".join(call.raw.decode() for call in served.calls)
    assert (app.session.state.turn, len(served.names())) == (3, 1)


class TestChatsThatOpenAlike:
    @pytest.fixture(autouse=True)
    def same_replies(self, server):
        server.responder = lambda call: "Noted."

    @pytest.mark.parametrize("stream", [True, False])
    @pytest.mark.parametrize("in_step", [True, False])
    def test_each_gets_its_own_session(self, served, stream, in_step):
        a, b = served.app(stream=stream), served.app(stream=stream)
        for app, text in [(a, "Hi"), (b, "Hi"), (a, "+tea"), (b, "+jam")] if in_step else [(a, "Hi"), (a, "+tea")]:
            app.say(text)
        if not in_step:
            a.session.add("facts", "by hand")
            b.say("Hi", "+jam")
        assert (b.memory(), a.memory()[0], len(served.names())) == (["jam"], "tea", 2)

    @pytest.mark.parametrize("stream", [True, False])
    def test_an_edit_by_hand_reaches_neither_while_they_cannot_be_told_apart(self, served, stream):
        a, b = served.app().say("Hi"), served.app(stream=stream).say("Hi")
        a.session.add("facts", "by hand")
        a.say("+tea")
        assert b.say("+jam").memory() == ["jam"]

    def test_documents_that_leave_no_trace_in_the_history_stay_apart(self, served):
        a, b = (served.app().say(f"<context>The code is {it}.</context>Read this.") for it in ("4471", "9023"))
        served.settle()
        assert [life.text for life in b.say("?").session.blame("code")] == ["The code is 9023."]
        assert [life.text for life in a.say("?").session.blame("code")] == ["The code is 4471."]

    def test_a_greeting_and_the_same_first_message_do_not_join_them(self, served):
        a, b = served.app(), served.app()
        for app in (a, b):
            app.messages = [{"role": "assistant", "content": "Welcome, traveller."}]
            app.say("Hi", "+tea")
            app.session.add("facts", f"only in {app.name}")
        assert [app.memory() for app in (a, b)] == [["tea", f"only in {app.name}"] for app in (a, b)]

    def test_tool_results_stay_apart_over_a_restart(self, served):
        a, b = (served.app(stream=False) for _ in range(2))
        for app, balance in ((a, "900"), (b, "35")):
            call = {"role": "assistant", "tool_calls": [{"function": {"name": "load"}}]}
            app.messages = [
                {"role": "user", "content": "Load"},
                call,
                {"role": "tool", "content": f"Balance {balance}"},
            ]
            app.messages.append({"role": "assistant", "content": app.ask()})
        a.say("And now?")
        served.restart()
        assert [life.text for life in b.say("And now?").session.blame("Balance")] == ["load({}): Balance 35"]

    def test_examples_that_both_start_with_do_not_join_them(self, served):
        a = served.app().had("An example", "Another").say("+tea")
        a.session.add("facts", "by hand")
        b = served.app().had("An example", "Another").say("+jam")
        assert (b.memory(), a.memory()) == (["jam"], ["tea", "by hand"])

    def test_one_exchange_from_the_middle_of_another_chat_is_no_match(self, served, server):
        server.responder = lambda call: "A stock answer. " * 20
        a = served.app().say("+tea", "Thanks")
        b = served.app()
        b.messages = a.messages[2:]
        assert b.memory() == []

    @pytest.mark.parametrize("header", ["X-OpenWebUI-Chat-Id", "X-LangQuant-Chat", "X-OpenWebUI-User-Id"])
    def test_different_ids_never_meet(self, served, header):
        a = served.app(headers={header: "a"}).say("+tea", "+jam")
        a.session.add("facts", "by hand")
        b = served.app(headers={header: "b"})
        b.messages = list(a.messages)
        assert b.memory() == ["tea", "jam"]


@any_id
class TestWhatTheUserTookAway:
    def test_a_drop_holds_through_a_regeneration_and_an_edit(self, served, headers):
        app = served.app(headers=headers).say("Hi", "+tea", "+jam\n+figs", "+nuts")
        drop(app, "tea")
        drop(app, "figs")
        app.session.add("constraints", "by hand")
        assert app.regenerate().memory() == ["by hand", "jam", "nuts"]
        assert app.edit(3, "+figs\n+plums").memory() == ["by hand", "plums"]
        assert app.session.verify().ok

    def test_a_drop_holds_when_the_first_try_at_a_new_reply_fails(self, served, server, headers):
        app = served.app(headers=headers).say("+tea", "+jam", "+figs")
        drop(app, "tea")
        drop(app, "figs")
        server.responder, counting = lambda call: Reply(status=500, error="no"), server.responder
        assert app.post(app.messages[:-1]).status_code == 500
        server.responder = counting
        assert app.regenerate().memory() == ["jam"]

    def test_a_drop_holds_in_a_copy_of_the_chat(self, served, headers):
        app = served.app(headers=headers).say("+tea", "+jam")
        drop(app, "tea")
        app.headers = {"X-LangQuant-Chat": "a copy"}
        assert app.memory() == ["jam"]

    def test_a_drop_holds_on_the_way_over_a_branch_that_lacks_the_item(self, served, headers):
        app = served.app(headers=headers).say("Hi", "Hello", "+tea")
        first = list(app.messages)
        drop(app.regenerate(), "tea")
        app.edit(3, "+jam").messages = first
        assert app.memory() == []
        assert app.say("+tea").regenerate().memory() == ["tea"]

    def test_a_drop_and_an_erasure_hold_when_the_first_reply_is_regenerated(self, served, headers):
        app = served.app(headers=headers).say("+tea\n+jam")
        drop(app, "tea")
        assert app.regenerate().memory() == ["jam"]
        app = served.app(headers=dict.fromkeys(headers, "two")).say("+the code is 7391")
        session = app.session
        session.erase(text="7391")
        app.regenerate().say("?")
        assert session.erase(text="7391", dry_run=True).empty

    def test_an_erasure_holds_when_the_reply_is_deleted_and_the_app_starts_to_send_ids(self, served, headers):
        app = served.app(headers=headers).say("+tea", "+the code is 7391", "+jam")
        app.session.erase(text="7391")
        del app.messages[3]
        app.headers = {"X-LangQuant-Chat": "new", "X-LangQuant-User": "someone"}
        assert app.memory() == ["tea", "jam"]

    def test_an_undo_holds(self, served, headers):
        app = served.app(headers=headers).say("+tea", "+jam", "+figs")
        app.session.undo()
        assert app.regenerate().say("+nuts").regenerate().memory() == ["tea", "jam", "nuts"]
        served.restart()
        assert app.memory() == ["tea", "jam", "nuts"]

    def test_a_chat_goes_on_from_a_checkout(self, served, headers):
        app = served.app(headers=headers).say("+tea", "+jam", "+figs")
        app.session.checkout("turn:1")
        assert app.say("+nuts").memory() == ["tea", "nuts"]

    def test_an_erased_text_is_not_stored_again(self, served, headers):
        app = served.app(headers=headers).say("+tea", "+jam", "+the code is 7391")
        app.session.erase(text="7391")
        assert app.regenerate().memory() == ["tea", "jam", "the code is ***"]
        app.messages[2]["content"] = "+nuts"
        assert app.memory() == ["tea", "nuts"]
        assert app.session.erase(text="7391", dry_run=True).empty

    def test_an_erased_session_is_not_built_again_even_from_a_backup(self, served, headers, tmp_path):
        app = served.app(headers=headers).say("+tea", "+jam")
        app.session.erase(session=app.name)
        assert app.say("+figs").memory() == ["figs"]
        app.session.backup(tmp_path / "copy")
        served.stop()
        shutil.rmtree(served.store)
        (tmp_path / "copy").rename(served.store)
        served.start()
        app.headers = {"X-LangQuant-Chat": "a copy"}
        assert app.memory() == ["figs"]


@any_id
def test_a_chat_goes_on_in_a_replay_that_is_checked_out_and_after_a_rename(served, headers):
    app = served.app(headers=headers).say("+tea", "+jam")
    served.settle()
    replay(store=served.store, session=app.name, updaters=["none"])
    *_, branch = app.session.branch()
    app.session.checkout(branch)
    if headers is not NAMED:
        app.session.rename("renamed")
    assert (app.memory(), served.names()) == ([], [app.name])
    assert app.session.log(1)[0].branches == (branch,)


def test_a_named_session_needs_no_history_and_is_shared_with_the_command_line(served, store):
    LangQuantSession(store=store, session="Küche", updater=LITERAL).observe("+tea", "Noted.")
    app = served.app(headers={"X-LangQuant-Session": "Küche".encode()}, keep=1).say("+jam", "More", "More")
    app.session.observe("+figs", "Noted.")
    assert (app.memory(), app.session.state.turn) == (["tea", "jam", "figs"], 6)
    app.headers["X-Stainless-Retry-Count"] = "1"
    assert app.say("?").session.state.turn == 6


@pytest.mark.parametrize("greeting", [[], [{"role": "assistant", "content": "Welcome."}]])
def test_a_named_session_goes_on_through_conversations_that_open_alike(served, server, greeting):
    server.responder = lambda call: "Noted."
    for text in ("+tea", "+jam"):
        app = served.app(headers=NAMED)
        app.messages = list(greeting)
        app.say("Hi", text)
    assert (app.memory(), list(app.session.branch())) == (["tea", "jam"], ["main"])


def test_in_a_named_session_the_retry_of_a_request_that_failed_is_a_new_turn(served, server):
    app = served.app(headers=dict(NAMED), keep=1).say("Hi", "Next")
    server.responder, counting = lambda call: Reply(status=503, error="busy"), server.responder
    assert app.post(app.messages[-2:-1]).status_code == 503
    server.responder, app.headers["X-Stainless-Retry-Count"] = counting, "1"
    assert app.say("Next").session.state.turn == 3


def test_the_first_message_may_be_changed_before_exchanges_that_repeat(served, server):
    server.responder = lambda call: "Noted."
    app = served.app(headers=CHAT).say("+tea", "Go on", "Go on")
    app.messages[0]["content"] = "+jam"
    assert app.memory() == ["jam"]


def test_an_undo_in_one_chat_takes_nothing_from_a_new_one_that_opens_the_same(served, server):
    server.responder = lambda call: "Noted."
    served.app(headers=CHAT).say("+tea").session.undo()
    assert served.app(stream=False).say("+tea").memory() == ["tea"]


def test_the_name_in_a_first_answer_can_be_used_for_the_second(served):
    app = served.app(stream=False, keep=1).say("+tea")
    assert served.names() == []
    app.headers = {"X-LangQuant-Session": app.name}
    assert app.memory() == ["tea"]


def test_the_model_that_a_client_names_answers_and_the_session_remembers_it(served):
    app = served.app().say("+tea")
    app.model = "other"
    assert (app.memory(), served.calls[-1].model, app.session.main_model) == (["tea"], "other", "other")
