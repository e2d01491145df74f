"""The rules between the packages that import-linter cannot see."""

import ast
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

from fake_server import Reply
from langquant import LangQuantSession
from langquant_cli.flags import respelled

ROOT = Path(__file__).parent.parent
FLAG = re.compile(r"(?<![^\s`(])(?:--[a-z][a-z-]*|-[a-z]\b)")


def nodes(*folders):
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            yield f"{path.relative_to(ROOT)}:{getattr(node, 'lineno', 0)}", node


def test_only_the_store_touches_its_folder_and_databases():
    def uses(*folders):
        return [place for place, node in nodes(*folders) if getattr(node, "attr", "") in ("folder", "database")]

    assert uses("store")
    assert uses("langquant", "replay", "serve", "cli") == []


def test_the_command_line_uses_few_modules_of_the_library():
    graph = grimp.build_graph("langquant", "langquant_cli", cache_dir=None)
    own = graph.find_descendants("langquant_cli")
    used = {name for module in own for name in graph.find_modules_directly_imported_by(module)} - own
    assert 0 < len(used) <= 10, sorted(used)


@pytest.mark.parametrize("command", ["log", "show"])
def test_reading_loads_no_engine(store, command):
    with LangQuantSession(store=store, updater="rules", approx_token_budget=150) as session:
        for number in range(12):
            session.observe(f"Crate {number} holds {number + 2} jars from {1990 + number}.", "Noted.")
        session.observe("What is from 1991, or from 1995?", "Jars.")
        assert session.log(1)[0].recalled
        session.add("facts", "Tea")
    program = (
        "import atexit, json, sys; from langquant_cli import main\n"
        f"atexit.register(lambda: print(json.dumps(list(sys.modules)))); main([{command!r}])"
    )
    *shown, loaded = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert "Tea" in "".join(shown)
    engine = {f"langquant.{room}" for room in ("decide", "english", "judge", "models", "turn", "updaters")}
    assert not set(json.loads(loaded)) & {*engine, "langquant_replay", "httpx", "ollama", "numpy", "onnxruntime"}


def texts(*folders):
    """Every string of the code but the docstrings."""
    found = list(nodes(*folders))
    docstrings = {node.value for _, node in found if isinstance(node, ast.Expr)}
    return [
        (place, node.value)
        for place, node in found
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
    ]


def test_code_below_the_command_line_names_no_flag():
    assert [place for place, text in texts("cli") if FLAG.search(text)]
    assert [(place, text) for place, text in texts("langquant", "store", "replay") if FLAG.search(text)] == []


def test_each_option_that_the_library_names_becomes_a_real_flag():
    real = set(FLAG.findall((ROOT / "docs" / "cli.md").read_text("utf-8")))
    spelled = [respelled(text) for _, text in texts("langquant", "store", "replay")]
    named = {flag for text in spelled for flag in FLAG.findall(text)}
    assert {"--budget", "--embedded", "--from", "--num-ctx", "-s"} <= named <= real
    assert [text for text in spelled if re.search(r"`[a-z_]+=", text)] == []


def test_each_option_that_a_session_names_is_a_real_parameter():
    methods = filter(inspect.isfunction, vars(LangQuantSession).values())
    real = {name for method in methods for name in inspect.signature(method).parameters}
    named = {name for _, text in texts("langquant", "store") for name in re.findall(r"[`(]([a-z_]+)=", text)}
    assert {"num_ctx", "store"} <= named <= real


def test_a_stored_failure_names_a_flag_only_when_the_command_line_shows_it(server, store, cli):
    server.script("Noted.", Reply("not JSON"))
    told = cli("ask", "-s", "s", "--updater", "generate", "Hello").err
    stored = LangQuantSession(store=store, session="s").log(1)[0].failure
    assert stored.endswith("another `state_model=`, or `updater='rules'`.")
    for shown in (told, cli("log", "-p").out):
        assert "another --state-model, or --updater rules." in shown
