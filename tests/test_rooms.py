"""The rules between the packages that import-linter cannot see."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent


def nodes(*folders):
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            yield f"{path.relative_to(ROOT)}:{getattr(node, 'lineno', 0)}", node


def test_only_the_store_touches_its_folder_and_databases():
    def uses(*folders):
        return [place for place, node in nodes(*folders) if getattr(node, "attr", "") in ("folder", "database")]

    assert uses("store")
    assert uses("langquant", "replay", "cli") == []
