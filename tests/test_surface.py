"""What a release offered stays: data/surface.txt lists it, and a later release may only add to it.

At a release, `python tests/test_surface.py > tests/data/surface.txt` takes in what has been added.
"""

import dataclasses
import importlib
import inspect
import tempfile
import typing
from pathlib import Path

import msgspec
from typer.main import get_command

from langquant import LangQuantSession
from langquant_cli import app
from langquant_cli.chat import slash

MODULES = ("langquant", "langquant.core", "langquant.cli", "langquant.tokens", "langquant.updaters", "langquant_replay")
VIEWS = ("history", "changes", "items", "branches", "transcript", "calls", "state_at('s', 1)")


def python(name, value, seen):
    """The parameters of a function; the members of a class; and those of the project's types that they give."""
    yield name
    if inspect.isfunction(value) or inspect.isclass(value):
        yield from parameters(name, value)
    if inspect.isfunction(value):
        yield from returned(typing.get_type_hints(value).get("return"), seen)
    elif inspect.isclass(value):
        yield from returned(value, seen)
        for member, inner in vars(value).items():
            if not member.startswith("_") or member in ("__enter__", "__exit__"):
                yield from python(f"{name}.{member}", inner, seen)


def parameters(name, value):
    for place, parameter in enumerate(inspect.signature(value).parameters.values()):
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            where = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {place}"
            yield f"{name}({parameter.name}) {where}"
            if parameter.default is not parameter.empty:
                yield f"{name}({parameter.name}) may be left out"


def returned(kind, seen):
    for inner in typing.get_args(kind):
        yield from returned(inner, seen)
    is_record = inspect.isclass(kind) and (issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(kind))
    if is_record and kind not in seen:
        seen.add(kind)
        for attribute, hint in typing.get_type_hints(kind).items():
            yield f"{kind.__name__}.{attribute}"
            yield from returned(hint, seen)


def commands(name, command):
    yield name
    for place, parameter in enumerate(it for it in command.params if not it.opts[0].startswith("-")):
        yield f"{name} argument {place}" + " may be left out" * (not parameter.required)
    for parameter in command.params:
        yield from (f"{name} {flag}" for flag in parameter.opts if flag.startswith("-"))
        yield from [f"{name} ${parameter.envvar}"] if parameter.envvar else []
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {inner_name}", inner)


def surface():
    seen = set()
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from python(f"{module.__name__}.{name}", getattr(module, name), seen)
    yield from commands("$ langquant", get_command(app.build(app.COMMANDS)))
    yield from slash.COMMANDS
    with tempfile.TemporaryDirectory() as store, LangQuantSession(store=store, session="s", updater="none") as session:
        session.observe("Hello.", "Hello.")
        for view in VIEWS:
            for place, column in enumerate(session.sql(f"DESCRIBE FROM {view}", transcript=True)):
                yield f"view {view}: column {place} is {column['column_name']} {column['column_type']}"


def test_all_that_was_released_is_still_offered():
    released = (Path(__file__).parent / "data" / "surface.txt").read_text("utf-8").splitlines()
    assert sorted(set(released) - set(surface())) == []


if __name__ == "__main__":
    print("\n".join(dict.fromkeys(surface())))  # noqa: T201
