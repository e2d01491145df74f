"""The command that writes a session as one page."""

from pathlib import Path
from typing import Annotated

from typer import Option

from langquant import LangQuantError
from langquant_cli import opening, out
from langquant_cli.flags import respelled
from langquant_cli.options import Place, switch


def report(
    place: Place,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html", help="The file to write.")],
    transcript: Annotated[bool, switch("--transcript", help="Include the messages and replies.")] = False,
) -> None:
    """Write the session's memory page as one HTML file that works offline."""
    from langquant.statefile import write_atomically
    from langquant_replay.reporting.whole import gather
    from langquant_serve.page.document import offline

    # This also keeps a slip of the hand from putting a page in the place of the store or of a saved state.
    if output.suffix.lower() not in (".html", ".htm"):
        raise LangQuantError(f"A browser would not open {output} as a page.", "Give -o a name that ends in .html.")
    archive = opening.archive_at(place)
    folder = str(archive.store.path) if place.store else ""
    timeline = archive.timeline(place.session)
    gathered = gather(archive.store, timeline, transcript=transcript, folder=folder, spelled=respelled)
    write_atomically(output, offline(gathered))
    out.say(str(output))
    if transcript and not gathered.said:
        out.notice("The store has no transcript of this session, so the page has none.")
    elif not transcript:
        out.remark("The transcript is left out (--transcript adds it), but items quote the conversation.")
