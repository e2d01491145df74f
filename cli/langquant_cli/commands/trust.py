"""Checking, copying and mending a store, and removing something from it for good."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from langquant import LangQuantError
from langquant_cli import opening, out, streams
from langquant_cli.options import Json, Place, switch
from langquant_cli.out import counted

if TYPE_CHECKING:
    from langquant.session.archive import Erasure

_ITEMS_SHOWN = 20


def verify(place: Place, as_json: Json = False) -> None:
    """Check the hash chain, snapshots, budgets and the boundary: of every session, unless -s is given."""
    verdict = opening.archive_at(place).verify(place.session)
    if as_json:
        out.json(verdict)
    else:
        checked = (verdict.versions, "version"), (verdict.snapshots, "snapshot"), (verdict.requests, "request")
        out.say(("OK: ", "green") if verdict.ok else "Found good: ", ", ".join(counted(*c) for c in checked), ".")
        for reason, count in verdict.unchecked.items():
            out.say(("Not checked: ", "yellow"), f"{reason} ({count:,}).")
        if verdict.erasures:
            out.say(f"The store records {counted(verdict.erasures, 'erasure')}.")
        for problem in verdict.problems:
            out.say(("Mismatch: ", "red"), f"session '{problem.session}', version {problem.version}: {problem.what}.")
    if not verdict.ok:
        first = verdict.problems[0]
        raise LangQuantError(
            f"The store was altered or damaged, first at version {first.version} of '{first.session}'.",
            "`langquant recover` keeps the versions that are sound, and rebuilds the rest. Or restore a backup.",
        )


def backup(place: Place, folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Copy the whole store, as it is at one moment. This is safe beside a running chat."""
    _require_whole_store(place)
    opening.archive_at(place).backup(folder)
    out.say(f"Copied the store to {folder}. To use the copy, give that folder to --store.")


def recover(place: Place, as_json: Json = False) -> None:
    """Mend a damaged store: keep what verifies, and rebuild the rest from the transcript. The old files are kept."""
    from langquant_replay.recovering.run import recover_store

    _require_whole_store(place)
    with out.progress() as progress:
        done = recover_store(opening.archive_at(place).store, progress)
    if as_json:
        out.json(done)
    elif not done.aside:
        out.say("The store is sound. Nothing was changed.")
    else:
        for fault in done.faults:
            out.say(("Found: ", "yellow"), fault)
        for it in done.sessions:
            lost = f", {it.lost:,} lost" * bool(it.lost)
            out.say(f"'{it.name}': {counted(it.kept, 'version')} kept, {it.rebuilt:,} rebuilt{lost}.")
        for warning in done.warnings:
            out.notice(warning)
        out.say(f"The old files are in {done.aside}. The next erase deletes them.")


def _require_whole_store(place: Place) -> None:
    if place.session is not None:
        raise typer.BadParameter("this covers the whole store, so leave out -s")


def erase(
    place: Place,
    text: Annotated[
        str | None, Option(metavar="SECRET", help="Erase this from the whole store; - reads standard input.")
    ] = None,
    yes: Annotated[bool, switch("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Remove a text (--text) or a session (-s) from the store's files. This cannot be undone."""
    if (text is None) == (place.session is None):
        raise typer.BadParameter("give either --text SECRET, which covers the whole store, or -s NAME")
    piped = text == "-" and not sys.stdin.isatty()
    if text == "-":
        text = sys.stdin.read() if piped else typer.prompt("Text to erase", hide_input=True, err=True)
    streams.utf8(text or "")
    archive = opening.archive_at(place)

    def run(*, dry_run: bool) -> "Erasure":
        with out.progress() as progress:
            return archive.erase(text=text, session=place.session, dry_run=dry_run, progress=progress)

    found = run(dry_run=not yes)
    _describe(found, "The whole session" if text is None else "The text", done=yes)
    if found.empty:
        return
    if not yes:
        if piped:
            raise LangQuantError(
                "Nothing was erased.", "Standard input gave the text, so it cannot confirm. Add --yes."
            )
        if not _confirmed():
            raise LangQuantError("Nothing was erased.", "Answer y, or give --yes.")
        run(dry_run=False)
    out.say("Erased. Copies outside the store, such as backups, exports and saved states, are untouched.")


def _describe(found: "Erasure", what: str, *, done: bool) -> None:
    parts = {"version": found.versions, "message": found.messages, "request record": found.calls, "name": found.names}
    if found.empty:
        out.say("The store does not hold that text.")
    elif any(parts.values()):
        out.say(what, " went" if done else " will go", f" from: {', '.join(found.sessions)}" * bool(found.sessions))
        out.say("  ", ", ".join(counted(number, noun) for noun, number in parts.items() if number))
    _list(found.items, "now reads" if done else "will read")
    if found.settings:
        out.notice(f"It is also in these settings, which you will have to give again: {', '.join(found.settings)}.")
    if found.names:
        out.say("  A session or branch whose name holds it gets a name that starts with 'erased-'.")
    if found.files:
        out.say(f"Leftovers that may hold it {'went' if done else 'will go'} unread: {', '.join(found.files)}")
    if found.similar:
        out.say(("These items have some of its words, and stay. Erase what they hold too, if need be:", "yellow"))
        _list(found.similar, "stays")


def _list(items: list[str], label: str) -> None:
    for item in items[:_ITEMS_SHOWN]:
        out.say((f"  {label}: ", "dim"), out.one_line(item, 100))
    if len(items) > _ITEMS_SHOWN:
        out.say((f"  and {counted(len(items) - _ITEMS_SHOWN, 'more item')}", "dim"))


def _confirmed() -> bool:
    try:
        return typer.confirm("Erase it for good?", err=True)
    except typer.Abort:
        return False
