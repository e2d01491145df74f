import re
from pathlib import Path

import pytest

from given import Chat, Script
from langquant.errors import LangQuantError
from langquant.updaters import BUILTIN, load_updater, needs_model

PLUG_IN = """
from langquant.proposal import Keep, Proposal

class Parrot:
    name, version = "parrot", "1"
    def propose(self, state, exchange, tools):
        return Proposal((Keep("facts", exchange.user),))

parrot = Parrot()
number = 3

class Launcher:
    def __init__(self):
        raise SystemExit("It was called.")
"""


@pytest.fixture(autouse=True)
def installed_plug_in(tmp_path, monkeypatch):
    (tmp_path / "parrot_plug_in.py").write_text(PLUG_IN)
    (tmp_path / "broken_plug_in.py").write_text("1 / 0")
    info = tmp_path / "parrot-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: parrot\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[langquant.updaters]\nparrot = parrot_plug_in:Parrot\n")
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("name", BUILTIN)
def test_a_built_in_has_its_name_and_asks_a_model_only_if_it_needs_one(name):
    updater, tools = load_updater(name), Script({"changes": [], "summary": ["Tea."]})
    Chat().run(updater, "The launch is on 3 May.", tools)
    assert (updater.name, bool(tools.requests)) == (name, needs_model(name))


@pytest.mark.parametrize("name", ["parrot_plug_in:Parrot", "parrot_plug_in:parrot", "parrot"])
def test_a_plug_in_is_a_class_an_instance_or_an_entry_point(name):
    chat = Chat()
    chat.run(load_updater(name), "Tea is hot.", Script(""))
    assert chat.texts() == ["Tea is hot."]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rule", "rules, learned, select, generate, generate-contrastive, summary, none, parrot"),
        ("window", "only as a control in `eval`"),
        ("no_such_module:X", "No module named 'no_such_module'"),
        ("parrot_plug_in:Missing", "no attribute 'Missing'"),
        ("parrot_plug_in:number", "propose"),
        ("parrot_plug_in:Launcher", "not an updater.*propose"),
        ("this:s", "not an updater.*module of your own"),
        ("parrot_plug_in.__main__:X", "not an updater"),
        ("broken_plug_in:X", "ZeroDivisionError"),
        (":", "could not be loaded"),
    ],
)
def test_a_bad_name_gives_its_cause(name, cause):
    with pytest.raises(LangQuantError, match=cause):
        load_updater(name)


def test_the_plug_in_in_the_manual_works(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "updaters.md").read_text(encoding="utf-8")
    (tmp_path / "manual_plug_in.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    chat, updater = Chat(), load_updater("manual_plug_in:Todos")
    chat.run(updater, "TODO: buy tea\nTODO: call Ana", Script(""))
    chat.run(updater, "DONE: buy tea", Script(""))
    assert chat.texts("subgoals") == ["call Ana"]


def test_none_keeps_nothing():
    assert Chat().run(load_updater("none"), "The launch is on 3 May.", Script("")).ops == ()
