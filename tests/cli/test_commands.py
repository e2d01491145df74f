"""The commands, by their whole output."""

import json
import re
import sys

import pytest

from fake_server import Reply
from langquant import LangQuantSession
from support import LITERAL, run


@pytest.fixture
def made(store, fill_store):

    def write():
        session = LangQuantSession(store=store, session="trip", updater=LITERAL)
        session.configure(goal="Plan a trip", constraints=["No flights"])
        session.observe("+Leave on 3 May\n+Take the tent", "Noted.")
        session.observe("Leave on 3 May>Leave on 17 May\n-Take the tent", "Changed.")

    fill_store(write)
    return LangQuantSession(store=store, session="trip")


def timeless(text):
    return re.sub(r"\d+/7,000 tokens", "N/7,000 tokens", re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "TIME", text))


def test_log(made, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "140")
    assert timeless(cli("log").out) == (
        "3  TIME  turn 2  observe   (HEAD, main) ~ Leave on 17 May  - Take the tent\n"
        "2  TIME  turn 1  observe   + Leave on 3 May (and 1 more)\n"
        "1  TIME  turn 0  configure + Plan a trip (and 1 more)\n"
        "0  TIME  turn 0  create\n"
    )
    assert timeless(cli("log", "-p", "-n", "1").out) == (
        "3  TIME  turn 2  observe   (HEAD, main) support:Literal · N/7,000 tokens (estimate)\n"
        "    - [4] facts: Take the tent  (retire)\n"
        "    ~ [5] facts: Leave on 3 May → Leave on 17 May  ([3] is now on the shelf as outdated)\n"
    )


def test_a_secret_from_a_pipe_is_erased_only_with_yes(made, cli):
    refused = run("erase", "--text", "-", stdin="tent")
    assert (refused.code, "Add --yes" in refused.err, "tent" in cli("log", "-p").out) == (1, True, True)
    assert run("erase", "--text", "-", "--yes", stdin="tent").code == 0
    assert "tent" not in cli("log", "-p").out


def test_show_diff_and_blame(made, cli):
    assert cli("show", "turn:1").out.splitlines()[1:] == [
        "Goal: Plan a trip",
        "Rule: No flights",
        "User: Leave on 3 May",
        "User: Take the tent",
    ]
    assert cli("show", "--json").json == vars(made.state)
    assert cli("diff", "turn:1").out == (
        "~ [5] facts: Leave on 3 May → Leave on 17 May  ([3] is now on the shelf as outdated)\n"
        "- [4] facts: Take the tent\n"
    )
    assert cli("blame", "leave").out == (
        "[3] facts: Leave on 3 May\n"
        "    turn 1, said by the user, kept by support:Literal, version 2\n"
        "    replaced in turn 2, version 3 by: Leave on 17 May\n"
        "    now on the shelf as outdated\n"
        "[5] facts: Leave on 17 May\n"
        "    turn 2, said by the user, kept by support:Literal, version 3\n"
        "    in place of: Leave on 3 May\n"
        "    now in the state\n"
    )
    assert "the updater did not keep it" in cli("blame", "train").err


def test_going_on_after_a_checkout_leaves_the_old_branch_whole(made, cli, server):
    server.script("Fine.")
    assert "on no branch" in cli("checkout", "turn:1").err
    assert "new branch 'branch-2'" in cli("ask", "-c", "+Go by train").err
    assert [m["content"] for m in cli("transcript", "--json").json[2:]] == ["+Go by train", "Fine."]
    assert cli("branch").out == "  main  version 3\n* branch-2  version 5\n"
    assert "from 2" in cli("log", "--all").out
    assert "Version 5 can still be checked out" in cli("undo").err
    cli("checkout", "main")
    assert cli("show", "--json").json["facts"] == ["Leave on 17 May"]


def test_each_hand_change_is_an_event(made, cli, tmp_path):
    (file := tmp_path / "state.json").write_text('{"facts": ["Loaded"]}')
    for change in (("add", "vocabulary", "ETA: arrival"), ("pin", "5"), ("unpin", "5"), ("drop", "5"), ("load", file)):
        assert cli(*change).code == 0
        assert made.log(1)[0].origin == change[0]
    assert cli("add", "facts", "loaded.").err == "Nothing changed.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("load", "~x.json"), "error: Cannot read ~x.json: No such file or directory.\nhint: Check the path.\n"),
        (("add", "fact", "x"), "error: There is no field 'fact'.\nhint: Did you mean 'facts'?\n"),
        (("drop", "99"), "error: The state has no item 99.\nhint: `langquant blame` lists the items with their ids.\n"),
        (("log", "-s", "trap"), "error: There is no session named 'trap'.\nhint: `langquant sessions` lists them.\n"),
        (
            ("load", "absent.json"),
            "error: Cannot read absent.json: No such file or directory.\nhint: Check the path.\n",
        ),
    ],
)
def test_errors_give_a_cause_and_a_next_step(made, cli, arguments, message):
    result = cli(*arguments)
    assert (result.code, result.out, result.err) == (1, "", message)


def test_an_item_too_large_is_refused_and_evicts_nothing(made, cli):
    assert "Shorten it" in cli("add", "facts", "word " * 9000).err
    assert len(made.log()) == 4


def test_usage_errors_exit_with_2(cli):
    assert cli("lgo").code == cli("log", "--nope").code == cli("--store", "x", "log").code == 2
    assert cli("--version").out.startswith("langquant 0.")


def test_sessions_are_listed_and_renamed(made, cli):
    cli("add", "-s", "other", "goal", "Else")
    assert "already" in cli("sessions", "-s", "trip", "--rename", "other").err
    cli("sessions", "-s", "trip", "--rename", "May trip")
    assert [(s["name"], s["turn"]) for s in cli("sessions", "--json").json] == [("other", 0), ("May trip", 2)]
    assert "Plan a trip" in cli("sessions").out


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """An editor that makes one replacement each time it is opened, and keeps what it was shown."""

    def use(*steps):
        (script := tmp_path / "editor.py").write_text(
            f"import sys, pathlib\nhere, file = pathlib.Path({str(tmp_path)!r}), pathlib.Path(sys.argv[1])\n"
            "n = len(list(here.glob('shown*')))\n(here / f'shown{n}').write_text(file.read_text())\n"
            f"file.write_text(file.read_text().replace(*{list(steps)!r}[n]))\n"
        )
        monkeypatch.delenv("VISUAL", raising=False)
        monkeypatch.setenv("EDITOR", f'"{sys.executable}" "{script}"')
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    return use


def test_a_mistake_in_the_editor_reopens_the_users_text(made, cli, editor, tmp_path):
    editor(('"Leave on 17 May"', '"Leave on 18 May",'), ('18 May",', '18 May"'))
    assert cli("edit").out.startswith("~ [6] facts: Leave on 17 May → Leave on 18 May  (")
    reopened = (tmp_path / "shown1").read_text().splitlines()
    line = int(re.search(r"ERROR: .* line (\d+)", reopened[1])[1])
    assert any("18 May" in text for text in reopened[line - 2 : line])
    assert not list(tmp_path.glob("langquant-*"))


def test_giving_up_in_the_editor_keeps_the_text(made, cli, editor, tmp_path):
    editor(('"facts"', '"my facts"'), ("", ""))
    result = cli("edit")
    (kept,) = tmp_path.glob("langquant-*")
    assert (result.code, str(kept) in result.err, "my facts" in kept.read_text()) == (1, True, True)
    assert len(made.log()) == 4


def test_ask_starts_a_session_unless_told_to_go_on(cli, server):
    server.responder = lambda call: "Fine."
    first = cli("ask", "--updater", LITERAL, "--constraint", "Be brief", "-", stdin="+One\n+Two\n")
    assert (first.out, timeless(first.err)) == ("Fine.\n", "+ One (and 1 more) · N/7,000 tokens (estimate)\n")
    cli("ask", "-c", "--constraint", "Be kind", "+Three")
    assert server.calls[-1].system.splitlines()[1:] == ["Rule: Be brief", "Rule: Be kind", "User: One", "User: Two"]
    cli("ask", "--updater", "none", "Hello")
    assert len(cli("sessions", "--json").json) == 2


@pytest.mark.parametrize("name", ["fkae", "openai:fkae"])
def test_a_mistyped_model_does_not_stick(made, cli, server, name):
    server.missing.add("fkae")
    assert cli("ask", "-c", "--model", name, "--base-url", server.base_url, "Hello").code == 1
    assert cli("sessions", "--json").json[0]["model"] == "qwen3.5:9b"


def test_ask_through_an_openai_server(cli, server, monkeypatch):
    monkeypatch.setenv("LANGQUANT_API_KEY", "key")
    server.script("Hi.", '{"add_facts": ["Cats purr"]}')
    assert (
        cli("ask", "--model", "openai:m", "--base-url", server.base_url, "--updater", "generate", "Cats purr").code == 0
    )
    assert [(call.model, call.headers["Authorization"]) for call in server.calls] == [("m", "Bearer key")] * 2


def test_reasoning_reaches_neither_the_reply_nor_the_state(cli, server):
    server.script(Reply("<think>The code is 9911.</think>Done.", thinking="The code is 9911."))
    assert cli("ask", "--updater", "rules", "Think.").out == "Done.\n"
    assert "9911" not in cli("log", "-p").out + cli("transcript").out


def test_a_failed_update_is_redone_with_another_updater(cli, server):
    server.script("Noted.", Reply("{", ending="length"))
    asked = cli("ask", "--updater", "generate", "The gate code is 4711.")
    assert (asked.code, asked.out) == (0, "Noted.\n")
    assert "the state was not updated" in asked.err
    assert cli("retry").code == 1
    assert "4711" in cli("retry", "--updater", "rules").out
    assert (cli("show", "--json").json["turn"], cli("verify").code) == (1, 0)


def test_doctor(cli, server, store):
    server.missing.add("qwen3.5:4b")
    result = cli("doctor", "--updater", "select", "--json")
    checks = {check["name"]: check["ok"] for check in json.loads(result.out)}
    assert checks == dict.fromkeys(("store", "chat model", "tokenizer", "updater", "judge"), True) | {
        "state model": False
    }
    assert (result.code, store.exists()) == (1, False)
    assert cli("doctor").code == 0
    server.close()
    assert "--embedded" in cli("doctor").out


def test_pipes_carry_utf8_whatever_the_locale(server, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    server.responder = lambda call: call.prompt
    assert run("--updater", "none", stdin="\ufeff青鸟\r\n").out == "青鸟\n"
