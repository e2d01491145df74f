"""Reading a session's history, and moving in it."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from langquant.session import history
from langquant_cli import actions, display, opening, out
from langquant_cli.options import Json, Place, switch

_REV = "A version (12), HEAD, a branch, REV~3 or turn:12."
Rev = Annotated[str, Argument(metavar="REV", help=_REV)]


def log(
    place: Place,
    limit: Annotated[int | None, Option("-n", min=0, max=10**9, metavar="N", help="Only the last N.")] = None,
    patch: Annotated[bool, switch("--patch", "-p", help="List every change.")] = False,
    every_branch: Annotated[bool, switch("--all", help="Every branch, and undone versions.")] = False,
    as_json: Json = False,
) -> None:
    """List the versions of the current branch, the newest first."""
    timeline = opening.timeline_at(place)
    versions = history.log(timeline, limit, every_branch=every_branch)
    if as_json:
        out.json(versions)
    else:
        display.log(versions, timeline.head.row.version, patch=patch)


def show(
    place: Place,
    rev: Rev = "HEAD",
    message: Annotated[
        str | None, Option("--for", metavar="MESSAGE", help="Add the items that this message would recall.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the scaffold, exactly as the model is sent it; with --json, the saved-state file."""
    if message is not None:
        if as_json:
            raise BadParameter("a saved state has no recalled items: give --for or --json, not both")
        _preview(place, message, rev)
        return
    timeline = opening.timeline_at(place)
    if as_json:
        from langquant.statefile import document_of

        out.json(document_of(timeline.state_at(timeline.resolve(rev))))
    else:
        out.say(timeline.show(rev), end="")


def _preview(place: Place, message: str, rev: str) -> None:
    resume = place.session is None and not opening.archive_at(place).empty
    with opening.conversation_at(place, resume=resume) as conversation:
        out.say(conversation.preview(message, rev), end="")
        if not conversation.timeline.started:
            out.notice("This is a new session, with nothing to recall. `langquant sessions` lists the stored ones.")


def search(
    place: Place,
    text: Annotated[str, Argument(metavar="TEXT", help="A few words, a name or a question.")],
    limit: Annotated[int, Option("-n", min=1, max=10**9, metavar="N", help="The most items to list.")] = 10,
    as_json: Json = False,
) -> None:
    """List the closest items in the state and on the shelf, with their ids and sources."""
    with opening.conversation_at(place) as conversation:
        found = conversation.search(text, limit)
    if as_json:
        out.json(found)
    else:
        display.found(found)


def diff(
    place: Place,
    a: Annotated[str, Argument(metavar="A", help=_REV)],
    b: Annotated[str, Argument(metavar="B", help="The version to compare it with.")] = "HEAD",
    as_json: Json = False,
) -> None:
    """Show what turns version A into B, by field and item."""
    timeline = opening.timeline_at(place)
    if as_json:
        out.json(history.diff(timeline, a, b))
    else:
        actions.diff(timeline, a, b)


def blame(
    place: Place,
    text: Annotated[str | None, Argument(metavar="TEXT", help="Find the items that hold this, or held it.")] = None,
    as_json: Json = False,
) -> None:
    """Show where items came from, when they were recalled and where they went. Without TEXT: the state's items."""
    timeline = opening.timeline_at(place)
    if as_json:
        out.json(history.blame(timeline, text))
    else:
        actions.blame(timeline, text)


def checkout(place: Place, rev: Rev) -> None:
    """Go to a version or a branch, with its settings. Going on from an old version starts a new branch."""
    actions.checkout(opening.timeline_at(place), rev)


def branch(
    place: Place,
    name: Annotated[str | None, Argument(metavar="NAME", help="The branch to start.")] = None,
    rev: Rev = "HEAD",
    as_json: Json = False,
) -> None:
    """List the branches, or start NAME at REV and go there."""
    timeline = opening.timeline_at(place)
    if name is not None or not as_json:
        actions.branch(timeline, name, rev)
    if as_json:
        tips = timeline.log.branches(timeline.id)
        out.json([{"name": b, "version": v, "current": b == timeline.head.branch} for b, v in tips.items()])


def undo(place: Place) -> None:
    """Step back one version. The undone version stays in the store."""
    actions.undo(opening.timeline_at(place))
