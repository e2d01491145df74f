"""Brings in conversations that were held elsewhere."""

import collections
import shlex
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from langquant import LangQuantError
from langquant_cli import display, opening, out
from langquant_cli.flags import respelled
from langquant_cli.options import Choices, Json, Place, Servers, switch

if TYPE_CHECKING:
    from langquant_replay.importing.run import Imported
    from langquant_replay.importing.whole import Outcome

_NOT_IMPORTED = {"present": "already in the store", "empty": "without a message", "failed": "failed"}


def import_chat(
    file: Annotated[Path, Argument(metavar="FILE", help="A JSON or JSON Lines file, a zip, or an unpacked zip.")],
    choices: Choices,
    place: Place,
    servers: Servers,
    listing: Annotated[bool, switch("--list", help="List the file's conversations, and import none.")] = False,
    conversation: Annotated[
        str | None, Option(metavar="WHICH", help="The conversation to import: its number, id or title.")
    ] = None,
    every: Annotated[
        bool, switch("--all", help="Make a session of each conversation that the store does not have yet.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make a new session from a ChatGPT, Claude, Open WebUI, SillyTavern, ShareGPT or OpenAI-messages export.

    Unless another is chosen, the updater is learned, which needs no model server.
    """
    if listing:
        _list(file, as_json)
        return
    if every:
        if place.session is not None or conversation is not None:
            cause = "--all takes every conversation, and names each session by its title."
            raise LangQuantError(cause, "Leave out -s and --conversation, or leave out --all.")
        _import_all(file, choices, place, servers, as_json)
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
            hint = f"--list shows the conversations and their turns, and --all imports them all. {error.hint}"
            raise PickError(error.message, hint) from None
    done.warnings[:] = map(respelled, done.warnings)
    if as_json:
        out.json(done)
    else:
        _tell(done, place)
    for warning in done.warnings:
        out.notice(warning)


def _import_all(file: Path, choices: Choices, place: Place, servers: Servers, as_json: bool) -> None:
    from langquant_replay.importing.whole import import_all

    outcomes: list[Outcome] = []
    try:
        with (
            out.progress() as progress,
            closing(opening.archive_at(place).store) as store,
            closing(servers.equipment(progress)) as equipment,
        ):
            outcomes.extend(import_all(file, store, choices.given(), equipment, progress))
    except (LangQuantError, KeyboardInterrupt):
        if outcomes:
            _tell_all(outcomes, as_json)
            out.notice(f"Stopped after conversation {len(outcomes):,}. The same command goes on from there.")
        raise
    _tell_all(outcomes, as_json)
    if any(it.session for it in outcomes) and not as_json:
        out.remark(f"`{shlex.join(['langquant', 'sessions', *_store_flag(place)])}` lists the sessions.")
    if any(it.problem for it in outcomes):
        raise Exit(1)


def _tell_all(outcomes: list["Outcome"], as_json: bool) -> None:
    made = [it.imported for it in outcomes if it.imported]
    for done in made:
        done.warnings[:] = map(respelled, done.warnings)
    if as_json:
        out.json(outcomes)
    else:
        counts = collections.Counter(it.status for it in outcomes)
        others = "".join(f"; {counts[status]:,} {words}" for status, words in _NOT_IMPORTED.items() if counts[status])
        turns = out.counted(sum(done.turns for done in made), "turn")
        out.say(f"Imported {out.counted(len(made), 'conversation')} with {turns}{others}.")
        _tell_skipped(sum((collections.Counter(done.skipped) for done in made), collections.Counter[str]()))
    warned = collections.defaultdict(list)
    for done in made:
        for warning in done.warnings:
            warned[warning].append(done.session)
    for warning, (session, *more) in warned.items():
        out.notice(f"'{session}'{f' and {len(more):,} more' * bool(more)}: {warning}")
    for it in outcomes:
        if it.problem:
            out.notice(f"Number {it.number} cannot be imported. {it.problem}")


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
    _tell_skipped(done.skipped)
    where = shlex.join(["-s", done.session, *_store_flag(place)])
    out.remark(f"Read it with `langquant show {where}`, or chat on with `langquant {where}`.")


def _tell_skipped(skipped: dict[str, int]) -> None:
    if skipped:
        out.say("Skipped: ", "; ".join(f"{kind} ({count:,})" for kind, count in skipped.items()), ".")


def _store_flag(place: Place) -> list[str]:
    return ["--store", place.store] if place.store else []
