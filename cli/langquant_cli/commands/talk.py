"""The chat, and a single turn of it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from langquant import __version__
from langquant_cli import display, opening, out, streams
from langquant_cli.options import Choices, Place, Servers, switch

if TYPE_CHECKING:
    from langquant.session.conversation import Conversation


@dataclass
class Start:
    resume: Annotated[bool, switch("--continue", "-c", help="Go on with the last session.")] = False
    goal: Annotated[str, Option(metavar="TEXT", help="What the conversation is for.")] = ""
    role: Annotated[str, Option(metavar="TEXT", help="Who the model is to be.")] = ""
    style: Annotated[str, Option(metavar="TEXT", help="How it is to write.")] = ""
    constraint: Annotated[list[str] | None, Option(metavar="TEXT", help="A rule to pin. May be repeated.")] = None


def chat(
    context: typer.Context,
    start: Start,
    choices: Choices,
    place: Place,
    servers: Servers,
    version: Annotated[bool, switch("--version", help="Print the version.")] = False,
) -> None:
    """Chat with a local model that sees only a bounded, readable state and your current message.

    Without a command this opens the chat, in a new session unless -c or -s is given.
    """
    if version:
        out.say(f"langquant {__version__}")
        raise typer.Exit
    if command := context.invoked_subcommand:
        raise typer.BadParameter(f"flags go after the command's name: langquant {command} --flag")
    from langquant_cli.chat.loop import Chat

    with _opened(start, choices, place, servers) as conversation:
        if conversation.unfinished():
            out.notice("The last exchange is not in the state. /retry takes it in, if you give it first.")
        if not Chat(conversation).run():
            raise typer.Exit(1)


def ask(
    message: Annotated[str, Argument(metavar="MESSAGE", help="What to say; - reads standard input.")],
    start: Start,
    choices: Choices,
    place: Place,
    servers: Servers,
) -> None:
    """Make one turn, in a new session unless -c or -s is given."""
    from langquant.session.conversation import LONGEST_MESSAGE
    from langquant_cli.chat.reply import answer

    if message == "-":
        message = sys.stdin.read(LONGEST_MESSAGE + 1).removesuffix("\n")
    streams.utf8(message)
    with _opened(start, choices, place, servers) as conversation:
        if conversation.unfinished():
            out.notice("The last exchange is not in the state, and is passed over. `langquant retry` comes first.")
        pending, stopped = answer(conversation, message, sync=False)
        try:
            display.turn_line(conversation.update(pending, "chat"), "`langquant retry`")
        except KeyboardInterrupt:
            out.notice("The reply is kept, but the update was interrupted. Redo it with `langquant retry`.")
            raise
        if stopped:
            raise KeyboardInterrupt
        conversation.index()


@contextmanager
def _opened(start: Start, choices: Choices, place: Place, servers: Servers) -> Iterator["Conversation"]:
    for text in (start.role, start.style, start.goal, *(start.constraint or ())):
        streams.utf8(text)
    with opening.conversation_at(place, servers, resume=start.resume) as conversation:
        opening.choose(conversation, choices)
        if start.role or start.style or start.goal or start.constraint:
            header = {"role": start.role, "style": start.style, "goal": start.goal}
            conversation.configure(header, more_constraints=start.constraint or ())
        yield conversation
