"""The command, and the guarded ids that its page hands out. The page itself is tested in tests/page."""

import subprocess
import sys

import pytest

from langquant import LangQuantSession
from support import LITERAL


@pytest.fixture
def session(store):
    with LangQuantSession(store=store, session="<b>$data", updater=LITERAL, approx_token_budget=400) as made:
        made.observe("+The launch is on 3 May.\nAn aside about Reykjavik.", "A reply about walruses.")
        yield made


@pytest.fixture
def written(cli, tmp_path):
    def write(*flags):
        assert cli("report", "-o", tmp_path / "r.html", *flags).code == 0
        return tmp_path / "r.html"

    return write


def test_the_transcript_is_included_only_when_asked(session, written):
    session.branch("other")
    page = written().read_text("utf-8")
    assert "3 May" in page and "Reykjavik" not in page and "walruses" not in page
    exchange = session.sql("SELECT exchange FROM history WHERE turn = 1")[0]["exchange"]
    assert exchange not in page  # Through the server, it is made from a hash of the words.
    page = written("--transcript").read_text("utf-8")
    assert "Reykjavik" in page and "walruses" in page


def test_a_bad_path_is_refused(session, store, cli, tmp_path):
    assert "Cannot write" in cli("report", "-o", tmp_path / "absent" / "r.html").err
    assert ".html" in cli("report", "-o", store / "state.duckdb").err
    assert "3 May" in session.show()


def test_it_needs_no_server_library(session, tmp_path):
    program = (
        "import sys; sys.modules.update(starlette=None, uvicorn=None, mcp=None)\n"
        f"from langquant_cli import main; main(['report', '-o', {str(tmp_path / 'r.html')!r}])"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert "3 May" in (tmp_path / "r.html").read_text("utf-8")


def test_an_id_with_its_version_reaches_no_other_item(session, cli):
    session.branch("other")
    session.add("facts", "Only on the other branch")
    session.checkout("main")
    session.add("facts", "Only on main")
    assert "Item 2@2 is not on the branch 'main'" in cli("drop", "2@2").err
    assert "did not add an item 1" in cli("drop", "1@3").err
    assert "no version '99'" in cli("drop", "2@99").err
    assert "not an item's id" in cli("drop", "2@").err
    assert "Only on main" in session.show()

    assert cli("drop", "2@3").code == 0
    assert "Only on main" not in session.show()
    session.undo()
    session.undo()
    session.add("facts", "Under the same id, after an undo")
    assert "is not on the branch" in cli("drop", "2@3").err
