"""What a command and its slash command both do."""

import re
from typing import TYPE_CHECKING

from langquant import LangQuantError
from langquant.session import history
from langquant.session.archive import Timeline
from langquant_cli import display, out
from langquant_cli.gist import gist

if TYPE_CHECKING:
    from langquant.session.conversation import Conversation


def diff(timeline: Timeline, a: str, b: str) -> None:
    changes = history.diff(timeline, a, b)
    display.changes(changes)
    if not changes:
        out.remark("No difference.")


def blame(timeline: Timeline, text: str | None) -> None:
    display.lives(history.blame(timeline, text), text)
    if text is None and (shelved := len(timeline.shelf)):
        out.remark((f"The shelf holds {out.counted(shelved, 'more item')}. `search TEXT` finds them.", "dim"))


def checkout(timeline: Timeline, rev: str) -> None:
    timeline.checkout(rev)
    display.position(timeline)


def branch(timeline: Timeline, name: str | None, rev: str) -> None:
    if name is None:
        display.branches(timeline)
    else:
        timeline.branch(name, rev)
        display.position(timeline)


def undo(timeline: Timeline) -> None:
    (undone,) = history.log(timeline, 1)
    timeline.undo()
    out.remark(f"Undid version {undone.version}: {gist(undone, 80)}")
    display.position(timeline)
    out.remark((f"Version {undone.version} can still be checked out.", "dim"))


def add(conversation: "Conversation", field: str, text: str) -> None:
    display.edited(conversation.timeline, conversation.add(field, text))


def on_item(conversation: "Conversation", action: str, item_id: str) -> None:
    """`action` is drop, restore, pin or unpin."""
    if not (given := re.fullmatch("([0-9]{1,18})(?:@([0-9]{1,9}))?", item_id.strip("[]# "))):
        raise LangQuantError(f"'{item_id}' is not an item's id.", "`blame` lists the items with their ids.")
    _ = conversation.counter  # Loading it may be slow, so it comes before the store is held.
    with conversation.store.atomic():
        if given[2]:
            conversation.timeline.sync()
            history.require_item(conversation.timeline, int(given[1]), int(given[2]))
        version = getattr(conversation, action)(int(given[1]))
    display.edited(conversation.timeline, version)


def load(conversation: "Conversation", path: str) -> None:
    from langquant import statefile

    display.edited(conversation.timeline, conversation.load(statefile.read(path)))


def retry(conversation: "Conversation") -> None:
    version = conversation.retry()
    if version.failure:
        raise LangQuantError(
            f"The update failed again. {version.failure}",
            "`langquant retry --updater rules` needs no model, and the session keeps that updater.",
        )
    display.edited(conversation.timeline, version)
