"""The documentation is run, and kept whole."""

import re
import runpy
from pathlib import Path

import pytest

import langquant
import langquant_replay

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_command_reference_is_current():
    expected = runpy.run_path(str(ROOT / "scripts" / "cli_reference.py"))["reference"]()
    assert (ROOT / "docs" / "cli.md").read_text("utf-8") == expected, "python scripts/cli_reference.py > docs/cli.md"


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(page, server, tmp_path, monkeypatch):
    server.responder = lambda call: "Noted."
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("langquant.models.ollama.parse_host", lambda host: server.url)
    blocks, names = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL), {}
    for block in blocks:
        exec(block, names)
    assert names["session"].state.turn > 0


def test_every_public_name_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    methods = [name for name in vars(langquant.LangQuantSession) if not name.startswith("_")]
    public = [*langquant.__all__, *langquant_replay.__all__, *methods]
    assert [name for name in public if not re.search(rf"`[\w.]*{name}[`(]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")
