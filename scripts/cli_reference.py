"""Prints docs/cli.md from the commands themselves: python scripts/cli_reference.py > docs/cli.md"""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from langquant_cli import app, options
from langquant_cli.chat import slash

INTRO = """# Commands

<!-- Written by scripts/cli_reference.py. -->

Flags go after the command's name. Results go to standard output, commentary and progress to standard error. The exit
code is 0, 1 for an error, 2 for wrong usage, or 130 after Ctrl-C. `LANGQUANT_API_KEY` is sent to the server of
`openai:` models, and `NO_COLOR` turns colour off. Arguments and standard input must be UTF-8. If the reader of the
output leaves, as `head` does, the command still does its work.

Without `-s`, a command takes the last used session; the chat and `ask` start a new one unless `-c` is given. A session
remembers its settings, but not where its servers are.
"""

GROUPS = {"store flags": options.Place, "settings flags": options.Choices, "server flags": options.Servers}


def table(parameters: list[Any]) -> Iterator[str]:
    if parameters:
        yield "| Flag | Meaning |\n|---|---|"
    for parameter in parameters:
        names = ", ".join(parameter.opts) if parameter.opts[0].startswith("-") else ""
        variable = f" Or set `{parameter.envvar}`." if parameter.envvar else ""
        value = parameter.metavar or r"\|".join(parameter.type_descriptor.choices or ())
        yield f"| `{f'{names} {value}'.strip()}` | {parameter.help or ''}{variable} |"
    yield ""


def section(title: str, command: Any, shared: dict[str, list[Any]]) -> Iterator[str]:
    own, taken = [parameter for parameter in command.params if not parameter.hidden], []
    for group, members in shared.items():
        marks = {(member.name, member.help) for member in members}
        if marks <= {(parameter.name, parameter.help) for parameter in own}:
            own = [parameter for parameter in own if (parameter.name, parameter.help) not in marks]
            taken.append(group)
    yield f"## `{title}`\n\n{inspect.cleandoc(command.help or '')}\n"
    if taken:
        yield f"Takes the {', '.join(taken)}.\n"
    yield from table(own) if own else ()
    for name, inner in getattr(command, "commands", {}).items():
        yield from section(f"{title} {name}", inner, shared)


def reference() -> str:
    root = get_command(app.build(app.COMMANDS))
    by_name = {parameter.name: parameter for parameter in root.params}
    shared = {title: [by_name[field.name] for field in dataclasses.fields(group)] for title, group in GROUPS.items()}
    lines = [INTRO]
    for title, members in shared.items():
        lines += [f"## The {title}\n", *table(members)]
    lines += ["## In the chat\n", "| Command | Does |\n|---|---|"]
    for name, command in slash.COMMANDS.items():
        usage = f"{name} {command.usage}".strip().replace("|", r"\|")
        lines.append(f"| `{usage}` | {command.help} |")
    return "\n".join([*lines, "", *section("langquant", root, shared)]).rstrip() + "\n"


if __name__ == "__main__":
    print(reference(), end="")
