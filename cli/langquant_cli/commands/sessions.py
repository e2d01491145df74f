"""The sessions of a store, and the human's record of one."""

from typing import Annotated

from typer import Option

from langquant_cli import display, opening, out
from langquant_cli.options import Json, Place


def sessions(
    place: Place,
    rename: Annotated[str | None, Option(metavar="NEW", help="Rename the session.")] = None,
    as_json: Json = False,
) -> None:
    """List the sessions, the last used first, or rename one."""
    if rename is not None:
        timeline = opening.timeline_at(place)
        old = timeline.name
        timeline.rename(rename)
        out.remark(f"Renamed '{old}' to '{rename}'.")
        return
    listed = opening.archive_at(place).sessions()
    if as_json:
        out.json(listed)
    elif not listed:
        out.remark("The store has no sessions yet. Start one with `langquant`.")
    else:
        out.table(
            ("session", "last used", "turns", "items", "model", "updater", "goal"),
            [
                (s.name, display.when(s.used), s.turn, s.items, s.model, s.updater, out.one_line(s.goal, 40))
                for s in listed
            ],
        )


def transcript(place: Place, as_json: Json = False) -> None:
    """Print what was said on the current branch. No model ever sees this."""
    (out.json if as_json else display.transcript)(opening.archive_at(place).messages(place.session))
