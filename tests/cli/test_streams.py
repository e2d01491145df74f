"""Standard streams that are full, closed or in another encoding, and other odd input."""

import os
import subprocess
import sys

import pytest

from support import command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and names that are not UTF-8")


@pytest.fixture(autouse=True)
def made(cli, server):
    server.responder = lambda call: "Noted."
    cli("ask", "-s", "s", "--updater", "rules", "My name is Ana.")


def shell(redirection, *args, stdin=b""):
    done = subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *command(*args)], input=stdin, capture_output=True)
    assert b"Traceback" not in done.stderr and b"Exception" not in done.stderr, done.stderr
    return done.returncode, done.stderr.decode()


@pytest.mark.parametrize("args", [["show"], ["sql", "FROM items", "--csv"], ["show", "--help"]])
def test_a_full_output_is_an_error(args):
    code, err = shell(">/dev/full", *args)
    assert (code, "No space left" in err) == (1, True)


@pytest.mark.parametrize("redirection", ["<&- >&- 2>&-", "2>/dev/full"])
def test_a_turn_needs_no_stream(cli, redirection):
    assert shell(redirection, "ask", "-c", "My van is blue.")[0] == 0
    assert "My van is blue." in cli("show").out


def test_another_encoding_is_refused_line_by_line(cli):
    code, err = shell("", "-c", stdin="I am René.\nMy van is blue.\n".encode("latin-1"))
    assert (code, "not UTF-8: character 9 is the byte 0xE9" in err) == (1, True)
    assert [it["content"] for it in cli("transcript", "--json").json[2::2]] == ["My van is blue."]


@pytest.mark.parametrize("args", ["ask -c", "ask Hi --goal", "add facts", "erase --yes --text", "sql", "export"])
def test_an_argument_in_another_encoding_is_refused(cli, tmp_path, monkeypatch, args):
    monkeypatch.chdir(tmp_path)
    result = cli(*args.split(), os.fsdecode(b"Ren\xe9"))
    assert (result.code, "not UTF-8" in result.err, len(cli("sql", "FROM history", "--json").json)) == (1, True, 2)


@pytest.mark.parametrize(("timeout", "code"), [("inf", 0), ("1e300", 0), ("nan", 2)])
def test_any_timeout_is_taken_or_refused(cli, timeout, code):
    assert cli("ask", "-c", "Hello", "--timeout", timeout).code == code


def test_a_failed_ask_does_not_become_the_last_session(cli, server):
    server.close()
    assert cli("ask", "Hello").code == 1
    assert "Ana" in cli("show").out


@pytest.mark.parametrize(("ending", "code"), [("sys.exit(0)", 0), ("raise KeyboardInterrupt", 130)])
def test_python_is_not_shut_down_around_a_thread_that_still_works(ending, code):
    program = f"""
import atexit, os, sys, threading
from langquant_cli import app, main
class Witness:
    def __del__(self, write=os.write): write(1, b"shut down")
def run(command, argv):
    atexit.register(print, "tidied")
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    {ending}
app.run, sys.witness = run, Witness()
main()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (code, "tidied\n", "")


def test_ctrl_c_inside_the_import_of_duckdb_ends_quietly():
    program = """
import enum, signal
from langquant_cli import main
make = enum.EnumType.__call__
def interrupted(cls, value, *args, **kwargs):
    if value == "PythonUDFType":
        signal.raise_signal(signal.SIGINT)
    return make(cls, value, *args, **kwargs)
enum.EnumType.__call__ = interrupted
main()
"""
    done = subprocess.run([sys.executable, "-c", program, "show"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")
