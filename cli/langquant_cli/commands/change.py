"""Changing the state by hand. Each change is an event."""

from typing import Annotated

from typer import Argument

from langquant_cli import actions, display, opening, streams
from langquant_cli.options import Choices, Place, Servers

_ID = "An item's id, as `blame` and `search` list them. ID@VERSION is refused unless VERSION added it to this branch."
Id = Annotated[str, Argument(metavar="ID", help=_ID)]


def edit(place: Place) -> None:
    """Rewrite the state in $EDITOR."""
    from langquant_cli import editor

    with opening.conversation_at(place) as conversation:
        display.edited(conversation.timeline, editor.edit(conversation))


def add(
    place: Place,
    field: Annotated[str, Argument(metavar="FIELD", help="Such as facts, decisions, constraints or goal.")],
    text: Annotated[str, Argument(metavar="TEXT", help='The item; for the vocabulary, "term: meaning".')],
) -> None:
    """Add an item. A constraint is pinned. With -s, a session that does not exist is started."""
    with opening.conversation_at(place, resume=place.session is None) as conversation:
        actions.add(conversation, field, streams.utf8(text))


def drop(place: Place, item: Id) -> None:
    """Retire an item from the state or the shelf. It is never recalled, but stays in the history."""
    with opening.conversation_at(place) as conversation:
        actions.on_item(conversation, "drop", item)


def restore(place: Place, item: Id) -> None:
    """Put a shelved, replaced or dropped item back into the state, in the place of whatever replaced it."""
    with opening.conversation_at(place) as conversation:
        actions.on_item(conversation, "restore", item)


def pin(place: Place, item: Id) -> None:
    """Keep an item from being evicted, or changed by an updater."""
    with opening.conversation_at(place) as conversation:
        actions.on_item(conversation, "pin", item)


def unpin(place: Place, item: Id) -> None:
    """Make a pinned item an ordinary one."""
    with opening.conversation_at(place) as conversation:
        actions.on_item(conversation, "unpin", item)


def load(place: Place, file: Annotated[str, Argument(metavar="FILE", help="A saved state.")]) -> None:
    """Make the state the one in a file. With -s, or in an empty store, a session is started if need be."""
    resume = place.session is None and not opening.archive_at(place).empty
    with opening.conversation_at(place, resume=resume) as conversation:
        actions.load(conversation, file)


def retry(place: Place, choices: Choices, servers: Servers) -> None:
    """Redo the last update, if it failed or a crash kept it from running. Settings given here are remembered."""
    with opening.conversation_at(place, servers) as conversation:
        if conversation.unfinished():
            opening.choose(conversation, choices)
            opening.reach(conversation, chat_model=False)
        actions.retry(conversation)
