"""Brings in a conversation that was held elsewhere."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from langquant_cli import display, opening, out
from langquant_cli.flags import respelled
from langquant_cli.options import Choices, Json, Place, Servers, switch

if TYPE_CHECKING:
    from langquant_replay.importing.run import Imported


def import_chat(
    file: Annotated[Path, Argument(metavar="FILE", help="A JSON or JSON Lines file, a zip, or an unpacked zip.")],
    choices: Choices,
    place: Place,
    servers: Servers,
    listing: Annotated[bool, switch("--list", help="List the file's conversations, and import none.")] = False,
    conversation: Annotated[
        str | None, Option(metavar="WHICH", help="The conversation to import: its number, id or title.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a new session from a ChatGPT, Claude, Open WebUI, ShareGPT or OpenAI-messages export.

    Unless another is chosen, the updater is rules, which needs no model server.
    """
    if listing:
        _list(file, as_json)
        return
    from langquant_replay.importing.export import PickError
    from langquant_replay.importing.run import make_session

    with (
        out.progress() as progress,
        closing(opening.archive_at(place).store) as store,
        closing(servers.equipment(progress)) as equipment,
    ):
        try:
            done = make_session(file, conversation, store, place.session, choices.given(), equipment, progress)
        except PickError as error:
            raise PickError(error.message, f"--list shows the conversations and their turns. {error.hint}") from None
    done.warnings[:] = map(respelled, done.warnings)
    if as_json:
        out.json(done)
    else:
        _tell(done, place)
    for warning in done.warnings:
        out.notice(warning)


def _list(file: Path, as_json: bool) -> None:
    from langquant_replay.importing.export import listed

    rows = listed(file)
    if as_json:
        out.json(rows)
        return
    out.table(
        ("number", "created", "turns", "id", "title"),
        [
            (
                it.number,
                it.created and display.when(it.created),
                it.turns,
                it.id,
                out.one_line(it.title or it.opening, 60),
            )
            for it in rows
        ],
    )
    for row in rows:
        if row.problem:
            out.notice(f"Number {row.number} cannot be imported. {row.problem}")


def _tell(done: "Imported", place: Place) -> None:
    title = f" of '{out.one_line(done.title, 60)}'" if done.title else ""
    out.say(f"Imported {out.counted(done.turns, 'turn')}{title} ({done.format}) as '{done.session}'.")
    configured = f", configured by {out.counted(done.instructions, 'instruction')}" if done.instructions else ""
    out.say(f"The state holds {out.counted(done.items, 'item')}{configured}.")
    if done.shelved:
        out.say(f"The shelf holds {out.counted(done.shelved, 'item')}.")
    if done.skipped:
        out.say("Skipped: ", "; ".join(f"{kind} ({count:,})" for kind, count in done.skipped.items()), ".")
    where = shlex.join(["-s", done.session, *(["--store", place.store] if place.store else [])])
    out.remark(f"Read it with `langquant show {where}`, or chat on with `langquant {where}`.")
