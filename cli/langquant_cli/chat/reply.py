"""Shows a reply as it arrives: as Markdown in a terminal, as it is anywhere else."""

import functools
import sys
from collections.abc import Iterator
from contextlib import closing

from langquant.session.conversation import Conversation, Pending, Reply
from langquant_cli import opening, out


def answer(conversation: Conversation, message: str, *, reached: bool = False, sync: bool = True) -> Pending:
    """Send `message` and show the reply. Unless they are `reached` already, the models are loaded first."""
    load = None if reached else functools.partial(opening.reach, conversation)
    # A notice waits for the end of the reply, so as not to land in the middle of a line.
    notices: list[str] = []
    notify, conversation.notify = conversation.notify, notices.append
    try:
        reply = Reply(conversation, conversation.prepare(message, sync=sync, load=load))
        with closing(reply.pieces()) as stream:
            if sys.stdout.isatty():
                from langquant_cli.chat.markdown import show_markdown

                show_markdown(stream)
            else:
                _show_plain(stream)
    except KeyboardInterrupt:
        out.notice("Interrupted. The state is unchanged; the transcript keeps what was said.")
        raise
    finally:
        conversation.notify = notify
        for notice in notices:
            notify(notice)
    return reply.pending


def _show_plain(pieces: Iterator[str]) -> None:
    last = "\n"
    try:
        for last in pieces:
            out.say(last, end="")
    finally:
        if not last.endswith("\n"):
            out.say()
