"""/regenerate and /model: the old version stays, and a failure changes nothing."""

import signal
import subprocess
import sys

import pytest
from prompt_toolkit.document import Document

from fake_server import Reply
from langquant.models.equipment import Equipment
from langquant.session.archive import Archive
from langquant_cli.chat.prompt import _Completer
from support import LITERAL, Literal, command


@pytest.fixture
def chat(cli, server):
    """Each reply is numbered, and the store must verify after each chat."""
    server.responder = lambda call: f"Reply {len(server.calls)}."

    def say(*lines, flags=()):
        result = cli("-s", "s", "--updater", LITERAL, *flags, stdin="\n".join(lines))
        assert cli("verify").code == 0
        return result

    return say


def said(cli):
    return [it["content"] for it in cli("transcript", "--json").json if it["turn"]]


def facts(cli):
    return cli("show", "--json").json["facts"]


def test_the_same_request_is_sent_and_each_reply_keeps_a_branch(chat, cli, server):
    result = chat("+One", "+Two", "/regenerate", "/regenerate")
    assert server.calls[1].body == server.calls[2].body == server.calls[3].body
    assert "Now on 'branch-2'. /checkout main goes" in result.err and "/checkout branch-2 goes" in result.err
    assert (said(cli), facts(cli)) == (["+One", "Reply 1.", "+Two", "Reply 4."], ["One", "Two"])
    chat("/checkout main")
    assert said(cli)[-1] == "Reply 2."


@pytest.mark.parametrize("fails", [False, True])
def test_edits_made_after_the_reply_hold(chat, cli, server, monkeypatch, fails):
    chat("+One", "+Two")
    outcomes, propose = [fails], Literal.propose
    monkeypatch.setattr(Literal, "propose", lambda *given: 1 / 0 if outcomes and outcomes.pop() else propose(*given))
    result = chat("/drop 1", "/drop 2", "/add facts Mine", "/regenerate", *["/retry"] * fails)
    assert (result.code, server.calls[-1].system.count("One"), "Mine" in server.calls[-1].system) == (0, 0, True)
    assert (facts(cli), said(cli)[-1], "old version" in result.err) == (["Mine"], "Reply 3.", False)


@pytest.mark.parametrize("edit", [(), ("/add facts Mine",)])
def test_a_branch_that_ends_before_the_turn_stays_where_it_is(chat, cli, edit):
    chat("+One", "/branch idea", "+Two", *edit, "/regenerate", "/checkout main")
    assert facts(cli) == ["One"]


def test_from_an_old_version_the_way_back_is_its_number(chat, cli):
    assert "/checkout 1 goes" in chat("+One", "+Two", "/checkout 1", "/regenerate").err
    assert said(cli) == ["+One", "Reply 3."]


@pytest.mark.parametrize("retry", [(), ("/retry",)])
def test_a_failed_update_is_one_turn(chat, cli, server, retry):
    chat("+One", "fail", *retry, "/regenerate")
    assert (said(cli), cli("show", "--json").json["turn"]) == (["+One", "Reply 1.", "fail", "Reply 3."], 2)


@pytest.mark.parametrize("failure", [Reply(status=500, error="no"), Reply("Half of", ending="early")])
def test_a_message_without_a_reply_is_the_one_that_is_sent_again(chat, cli, server, failure):
    server.script("Fine.", failure)
    chat("+One", "+Two", "/regenerate")
    assert (said(cli), cli("branch").out.count("\n")) == (["+One", "Fine.", "+Two", "Reply 3."], 1)


@pytest.mark.parametrize("edit", [(), ("/add facts Mine",)])
@pytest.mark.parametrize("failure", [Reply(status=500, error="no"), Reply("Half of", ending="early")])
def test_if_the_new_reply_fails_the_chat_is_where_it_was(chat, cli, server, failure, edit):
    server.script("Fine.", "Old.", failure)
    assert chat("+One", "+Two", *edit, "/regenerate", "+Three").code == 1
    assert said(cli) == ["+One", "Fine.", "+Two", "Old.", "+Three", "Reply 4."]
    assert "* main" in cli("branch").out


def test_an_undo_does_not_take_in_the_reply_that_broke_off(chat, cli, server):
    server.script("Old.", Reply("Half of", ending="early"))
    chat("+One", "/regenerate", "/undo")
    assert facts(cli) == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_crash_during_the_new_reply_leaves_head_where_it_was(chat, cli, server):
    chat("+One", "/add facts Mine")
    server.script(Reply("Half of it", hold_after=1))
    process = subprocess.Popen(command("-c"), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    process.stdin.write(b"/regenerate\n")
    process.stdin.close()
    assert server.holding.wait(60)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert (facts(cli), "* main" in cli("branch").out) == (["One", "Mine"], True)


def test_a_fixed_seed_is_another_for_each_try(chat, server):
    assert "with seed 8" in chat("+One", "/regenerate", "/regenerate", "+Two", flags=("--seed", 7)).err
    assert [call.body["options"]["seed"] for call in server.calls] == [7, 8, 9, 7]


def test_the_same_reply_at_temperature_0_is_explained(chat, server):
    server.responder = lambda call: "Same."
    assert "At temperature 0" in chat("+One", "/regenerate", flags=("--temperature", 0)).err


@pytest.mark.parametrize("before", [(), ("/add facts Mine",), ("+One", "/undo")])
def test_there_may_be_nothing_to_regenerate(cli, server, before):
    server.responder = lambda call: "Fine."
    result = cli("--updater", LITERAL, stdin="\n".join((*before, "/regenerate")))
    assert (result.code, "no message to answer again" in result.err) == (1, True)


def test_an_erased_message_is_not_sent_again(chat, cli, server):
    chat("+The code is 4711")
    assert cli("erase", "--text", "4711", "--yes").code == 0
    assert ("has been erased" in chat("/regenerate").err, len(server.calls)) == (True, 1)


def test_another_model_answers_again_and_one_undo_brings_the_first_back(chat, cli, server):
    chat("+One")
    server.model_info["fake.context_length"] = 4096
    result = chat("/model small", "/regenerate", "/checkout main", "/undo", "/model")
    assert "small · window of 4,096 tokens · budget of 2,048" in result.out
    assert "Version 1 keeps qwen3.5:9b: /undo" in result.err
    assert result.out.splitlines()[-1].startswith("qwen3.5:9b · window of 16,384 tokens · budget of 7,000")
    assert (server.calls[-1].model, server.calls[-1].prompt) == ("small", "+One")


@pytest.mark.parametrize(
    ("before", "name"), [((), "typo"), (("+One",), "typo"), (("+One",), "openai:typo"), ((), "typo.gguf"), ((), "''")]
)
def test_a_model_that_does_not_answer_does_not_stick(chat, cli, server, before, name):
    server.missing.add("typo")
    result = chat(*before, f"/model {name}", "+Two", flags=("--base-url", server.base_url))
    assert (result.code, "hint: " in result.err, server.calls[-1].model) == (1, True, "qwen3.5:9b")
    assert "settings" not in [it["origin"] for it in cli("log", "--json").json]


def test_the_models_that_the_store_has_used_complete(chat, store, server):
    def completed():
        conversation = Archive(store, print).conversation(None, Equipment(server.endpoints), resume=False)
        found = [it.text for it in _Completer(conversation).get_completions(Document("/model q"), None)]
        conversation.close()
        return found

    assert (completed(), store.exists()) == (["qwen3.5:9b"], False)
    chat("/model quick", "+One", "/model other", "+Two")
    assert completed() == ["quick", "qwen3.5:9b"]
