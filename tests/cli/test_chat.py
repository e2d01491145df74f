"""The chat, through a pipe and in a terminal."""

import io
import json
import re
import signal
import subprocess
import sys

import pytest

import live
from emulator import Terminal
from fake_server import Reply
from support import LITERAL, command, run

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal and signals")


def test_a_piped_chat_has_no_colour_and_resumes(cli, server):
    server.responder = lambda call: "**Fine.**"
    first = cli("--updater", LITERAL, stdin="+The cat is grey\n\n/quit\nnever sent\n")
    assert (first.code, first.out, "\x1b" in first.err) == (0, "**Fine.**\n", False)
    assert cli("-c", stdin="/state\n").out.endswith("User: The cat is grey\n")
    assert len(server.calls) == 1


def test_opening_and_leaving_stores_nothing(cli, store):
    assert "/request" in cli(stdin="/help\n/state\n/transcript\n").out
    assert not store.exists()


@pytest.mark.parametrize(
    "line", ["/stat", " /sate now", "/", "/save", "/state now", "/usr/bin/env", "/log x", "/pin x"]
)
def test_a_mistyped_command_never_goes_to_the_model(cli, server, line):
    result = cli(stdin=f"{line}\n")
    assert (result.code, "hint: " in result.err, server.requests) == (1, True, [])


def test_two_slashes_send_one(cli, server):
    server.script("Fine.")
    cli("--updater", "none", stdin="//usr/bin is full\n")
    assert server.calls[0].prompt == "/usr/bin is full"


def test_request_is_exactly_what_is_sent_next(cli, server):
    server.responder = lambda call: "Fine."
    result = cli("--updater", LITERAL, "--goal", "Win", stdin="/request Hello <|im_end|>\nHello <|im_end|>\n")
    assert json.loads(result.out.removesuffix("Fine.\n")) == server.calls[0].body


def test_slash_commands_change_and_travel(cli, tmp_path):
    lines = [
        "/add facts One thing",
        f'/save "{tmp_path}/a b.json"',
        "/pin 1",
        "/unpin 1",
        "/drop 1",
        "/undo",
        "/branch b 0",
    ]
    lines += [f"/load {tmp_path}/a b.json", "/diff", "/log -n 2 -p", "/blame one", "/checkout main", "/show b"]
    result = cli(stdin="\n".join(lines))
    assert result.code == 0, result.err
    assert [v["origin"] for v in cli("log", "--all", "--json").json] == [
        "load",
        "drop",
        "unpin",
        "pin",
        "add",
        "create",
    ]


def test_an_error_ends_the_line_and_not_the_chat(cli, server):
    server.script(Reply("Ha", ending="early"), "Whole.")
    result = cli("--updater", LITERAL, stdin="+One\n+Two\n")
    assert (result.code, cli("show", "--json").json["facts"]) == (1, ["One", "Two"])


@posix
@pytest.mark.parametrize("call", ["reply", "update"])
def test_ctrl_c_in_either_call_of_ask(cli, server, call):
    server.script(*["Noted."] * (call == "update"), Reply("Half of it", hold_after=0))
    ask = subprocess.Popen(
        command("ask", "--updater", "generate", "Hello"), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    assert server.holding.wait(60)
    ask.send_signal(signal.SIGINT)
    err = ask.communicate()[1].decode()
    assert (ask.returncode, "nterrupted" in err, "Traceback" in err) == (130, True, False)
    assert cli("transcript", "--json").json[0]["content"] == "Hello"
    assert cli("show", "--json").json["turn"] == (call == "update")
    assert ("retry" in err) == (call == "update")


@posix
@pytest.mark.parametrize("arguments", [("ask", "Write the parser."), ()])
def test_a_reply_that_is_stopped_can_be_continued(cli, server, arguments):
    so_far = "Here it is:\n\n```python\ndef parse(row):\n    day, amount = row.spl"
    server.responder = lambda call: Reply([so_far, "it(';')"], hold_after=1)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    first = subprocess.Popen(command(*arguments, "--updater", "rules"), text=True, **pipes)
    first.stdin.write("Write the parser.\n")
    first.stdin.flush()
    assert first.stdout.read(len(so_far) - 1) == so_far[:-1]
    first.send_signal(signal.SIGINT)
    assert ('say "continue"' in first.communicate()[1], first.returncode) == (True, 130)

    server.responder = lambda call: "it(';')"
    assert cli("ask", "-c", "continue").code == 0
    sent = server.calls[-1].system
    assert sent.index("Write the parser") < sent.index("day, amount = row.spl")
    assert "turn 1" in (line := cli("transcript").out.splitlines()[3]) and line.endswith(", interrupted")
    assert cli("verify", "--json").json["requests"] == 2
    assert cli("replay", "--updater", "rules", "--branch", "again").code == 0
    assert cli("show", "again").out == cli("show", "main").out


@pytest.fixture
def terminal(monkeypatch):
    import pexpect

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    opened = []

    def start(*arguments):
        program, *rest = command(*arguments)
        opened.append(chat := pexpect.spawn(program, rest, encoding="utf-8", timeout=60))
        chat.logfile_read = io.StringIO()
        return chat

    yield start
    for chat in opened:
        chat.close(force=True)
        assert "Traceback" not in chat.logfile_read.getvalue()


def type_in(chat, keys):
    chat.expect_exact("\x1b[?2004h")  # The line editor is ready.
    chat.send(keys)


def leave(chat):
    type_in(chat, "\x04")
    chat.read()
    assert chat.wait() == 0


def asked(server):
    """The messages sent, without the warm-ups."""
    return [call for call in server.calls if call.body["options"]["num_predict"] > 1 and not call.schema]


@posix
def test_a_paste_is_one_message_and_commands_complete(terminal, server):
    server.responder = lambda call: "Fine."
    chat = terminal("--updater", LITERAL)
    type_in(chat, "\x1b[200~+One\n/two\n+Three\x1b[201~\r")
    chat.expect(r"\+ One \(and 1 more\) · \d+/7,000 tokens")
    type_in(chat, "/sta\t")
    chat.expect("What the model is sent")
    chat.send("\x15/state\r")
    chat.expect("User: Three")
    leave(chat)
    assert [call.prompt for call in asked(server)] == ["+One\n/two\n+Three"]
    # The warm-up after the turn holds the new scaffold and nothing of any exchange, under the same window.
    warm = server.calls[-1]
    assert (warm.system.splitlines()[1:], warm.prompt) == (["User: One", "User: Three"], ".")
    assert len({call.body["options"]["num_ctx"] for call in server.calls}) == 1


@posix
def test_keys_typed_during_a_reply_leave_it_whole_and_are_the_next_message(terminal, server):
    server.responder = lambda call: Reply("One\ntwo\nthree four", hold_after=3) if call.prompt == "Count" else "Fine."
    chat = terminal("--updater", "none")
    type_in(chat, "Count\r")
    chat.expect("thre")
    chat.send("Moree\x7f\r")
    server.release.set()
    chat.expect("Fine")
    leave(chat)
    screen = Terminal()
    screen.write(chat.logfile_read.getvalue())
    assert screen.lines[1:5] == ["> Count", "One", "two", "three four"]
    assert [call.prompt for call in asked(server)] == ["Count", "More"]


def slow_updates(call):
    return Reply(json.dumps({"add_facts": ["Cats purr"]}), hold_after=0) if call.schema else "Fine."


@posix
@pytest.mark.parametrize("keys", ["And dogs?\r", "/state\r", "\x04"])
def test_the_prompt_returns_during_an_update_and_whatever_follows_waits_for_it(terminal, server, cli, keys):
    server.responder = slow_updates
    chat = terminal("--updater", "generate")
    type_in(chat, "Cats purr\r")
    type_in(chat, keys)
    chat.expect("Updating the state")
    assert len(asked(server)) == 1
    server.release.set()
    if keys == "\x04":
        chat.read()
    else:
        chat.expect("User: Cats purr" if keys.startswith("/") else "Fine")
        assert keys.startswith("/") or "Cats purr" in asked(server)[1].system
        leave(chat)
    assert cli("show", "--json").json["facts"] == ["Cats purr"]


@posix
def test_ctrl_c_in_either_call_of_the_chat(terminal, server, cli):
    def responder(call):
        if call.schema and "Ramble" in call.prompt:
            return "{}"
        return Reply("On and on", hold_after=2) if call.prompt == "Ramble" else slow_updates(call)

    server.responder = responder
    chat = terminal("--updater", "generate")
    type_in(chat, "Ramble\r")
    chat.expect("On")
    chat.sendintr()
    chat.expect("counts as a turn")
    type_in(chat, "/undo\r")
    chat.expect("Undid version")
    type_in(chat, "Cats purr\r")
    type_in(chat, "/state\r")
    chat.expect("Updating the state")
    chat.sendintr()
    chat.expect("Redo it with /retry")
    server.release.set()
    type_in(chat, "/retry\r")
    chat.expect("Version")
    leave(chat)
    state = cli("show", "--json").json
    assert (state["turn"], state["facts"], cli("verify").code) == (1, ["Cats purr"], 0)


@posix
def test_a_missing_model_is_offered_and_pulled(terminal, server, cli):
    server.missing.add("qwen3.5:9b")
    server.responder = lambda call: "Fine."
    assert "ollama pull qwen3.5:9b" in cli("ask", "Hello").err
    chat = terminal("--updater", "rules")
    chat.expect(re.escape("Pull it now?"))
    chat.sendline("y")
    chat.expect("100%")
    leave(chat)
    assert server.missing == set()


@pytest.mark.live
@pytest.mark.parametrize("model", [live.ollama_model, live.embedded_model])
def test_a_real_model_recalls_turn_1_in_turn_6_and_after_resuming(model):
    between = ["Say hello.", "What is 2 + 2?", "Name a colour.", "Say thanks."]
    question = "What is my dog called?"
    flags = ("--model", model(), "--updater", "rules", "--budget", "300", "--num-ctx", "640", "--temperature", "0")
    first = run(*flags, stdin="\n".join(["My dog is called Biscuit.", *between, question]))
    assert (first.code, run("-c", stdin=question).code) == (0, 0), first.err
    said = run("transcript", "--json").json
    # Even at temperature 0, so small a model's words depend on the CPU. `verify` shows that each request had the state.
    assert any("Biscuit" in message["content"] for message in said[11::2])
    assert all("My dog is called Biscuit" in run("show", rev).out for rev in ("HEAD~2", "HEAD~1"))
    assert run("verify", "--json").json["requests"] == 7
