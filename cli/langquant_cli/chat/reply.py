"""Shows a reply as it arrives: as Markdown in a terminal, as it is anywhere else."""

import functools
import sys
from collections.abc import Generator, Iterator
from contextlib import closing

from msgspec.structs import replace

from langquant.session.conversation import Conversation, Pending, Reply
from langquant_cli import opening, out


def answer(
    conversation: Conversation, message: str, *, reached: bool = False, sync: bool = True, seed: int | None = None
) -> tuple[Pending, bool]:
    """Send `message` and show the reply. Gives the exchange to take in, and whether the user stopped the reply.

    Unless they are `reached` already, the models are loaded first. A `seed` stands in for the session's.
    """
    load = None if reached else functools.partial(opening.reach, conversation)
    # A notice waits for the end of the reply, so as not to land in the middle of a line.
    notices: list[str] = []
    notify, conversation.notify = conversation.notify, notices.append
    reply, stopped = None, False
    try:
        asked = conversation.prepare(message, sync=sync, load=load)
        if seed is not None:
            asked = replace(asked, request=replace(asked.request, seed=seed))
        reply = Reply(conversation, asked, stoppable=True)
        _show(reply.pieces())
    except KeyboardInterrupt:
        stopped = True
    finally:
        conversation.notify = notify
        for notice in notices:
            notify(notice)
    if not (reply and reply.pending):
        out.notice("Interrupted before the reply began. The state is unchanged; the transcript keeps your message.")
        raise KeyboardInterrupt
    if stopped:
        out.notice('Interrupted. The reply so far counts as a turn: say "continue" for the rest, or undo it.')
    return reply.pending, stopped


def _show(pieces: Generator[str]) -> None:
    with closing(pieces):
        try:
            if sys.stdout.isatty():
                from langquant_cli.chat.screen import show_markdown

                show_markdown(pieces)
            else:
                _show_plain(pieces)
        except KeyboardInterrupt as interrupt:
            # Ctrl-C may come while a piece is being drawn. The stream must learn that it was the user who stopped it.
            pieces.throw(interrupt)


def _show_plain(pieces: Iterator[str]) -> None:
    last = "\n"
    try:
        for last in pieces:
            out.say(last, end="")
    finally:
        if not last.endswith("\n"):
            out.say()
