"""Finds the command, runs it, and turns every expected error into a cause, a next step and an exit code."""

import atexit
import gc
import pkgutil
import sys
from collections.abc import Iterable

import typer

from langquant import LangQuantError
from langquant_cli import out, streams
from langquant_cli.options import flattened

#: Each command's heading in the help, and its module and function under `commands`.
COMMANDS = {
    "ask": ("Talk", "talk:ask"),
    "serve": ("Talk", "serve:serve"),
    "mcp": ("Talk", "serve:mcp"),
    "sessions": ("Talk", "sessions:sessions"),
    "transcript": ("Talk", "sessions:transcript"),
    "doctor": ("Talk", "doctor:doctor"),
    "log": ("History", "history:log"),
    "show": ("History", "history:show"),
    "diff": ("History", "history:diff"),
    "blame": ("History", "history:blame"),
    "search": ("History", "history:search"),
    "checkout": ("History", "history:checkout"),
    "branch": ("History", "history:branch"),
    "undo": ("History", "history:undo"),
    "edit": ("Change the state", "change:edit"),
    "add": ("Change the state", "change:add"),
    "drop": ("Change the state", "change:drop"),
    "restore": ("Change the state", "change:restore"),
    "pin": ("Change the state", "change:pin"),
    "unpin": ("Change the state", "change:unpin"),
    "load": ("Change the state", "change:load"),
    "retry": ("Change the state", "change:retry"),
    "sql": ("Query and trust", "query:sql"),
    "export": ("Query and trust", "query:export"),
    "verify": ("Query and trust", "trust:verify"),
    "backup": ("Query and trust", "trust:backup"),
    "recover": ("Query and trust", "trust:recover"),
    "erase": ("Query and trust", "trust:erase"),
    "import": ("Replay and measure", "importing:import_chat"),
    "replay": ("Replay and measure", "replay:replay"),
    "compare": ("Replay and measure", "compare:compare"),
    "report": ("Replay and measure", "report:report"),
    "eval": ("Replay and measure", "evaluate:evaluate"),
    "experiment": ("Replay and measure", "experiment.commands:experiment"),
}


def build(names: Iterable[str]) -> typer.Typer:
    """The application with the commands `names`. With a single one, the chat and its flags are left out."""
    app = typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    names = list(names)
    if len(names) == 1:
        app.callback()(lambda: None)
    else:
        app.callback(invoke_without_command=True)(flattened(pkgutil.resolve_name(f"{__package__}.commands.talk:chat")))
    for name in names:
        heading, target = COMMANDS[name]
        command = pkgutil.resolve_name(f"{__package__}.commands.{target}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=heading)
        else:
            app.command(name, rich_help_panel=heading)(flattened(command))
    return app


def load(argv: list[str] | None) -> typer.Typer:
    """Imports only the command that `argv` names, if it names one."""
    if argv is None:
        argv = sys.argv[1:]
        # Most of a short command's time is importing, which makes many objects and no garbage to look for.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    streams.prepare()
    return build(argv[:1] if argv and argv[0] in COMMANDS else COMMANDS)


def run(app: typer.Typer, argv: list[str] | None) -> None:
    try:
        app(sys.argv[1:] if argv is None else argv, prog_name="langquant")
    except LangQuantError as error:
        out.error(error)
        sys.exit(1)
    except OSError as error:  # Typer's own printing, as of the help.
        streams.discard(sys.stdout)
        out.error(LangQuantError(f"{error}.", "Check the disk, and where the output goes."))
        sys.exit(1)
