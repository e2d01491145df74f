"""SQL over the history, and the same views as Parquet."""

import csv
import io
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from langquant.text import printable
from langquant_cli import opening, out, streams
from langquant_cli.options import Json, Place, switch

Transcript = Annotated[bool, switch("--transcript", help="Include the views `transcript` and `calls`.")]

# What a spreadsheet takes for the start of a formula, with the full-width forms that some locales accept.
_FORMULA = tuple("=+-@＝＋－＠")


def sql(
    place: Place,
    query: Annotated[str, Argument(metavar="QUERY", help="A DuckDB query; - reads standard input.")],
    as_json: Json = False,
    as_csv: Annotated[bool, switch("--csv", help="Print CSV.")] = False,
    transcript: Transcript = False,
) -> None:
    """Query the views history, changes, items, shelf and branches, and state_at(session, version).

    They hold every session, unless -s is given.
    """
    if as_json and as_csv:
        raise typer.BadParameter("give --json or --csv, not both")
    text = streams.utf8(sys.stdin.read() if query == "-" else query)
    table = opening.archive_at(place).query(text, place.session, transcript=transcript)
    if as_json:
        out.json(table.records())
    elif as_csv:
        lines = io.StringIO()
        csv.writer(lines, lineterminator="\n").writerows(map(_csv_cell, row) for row in (table.columns, *table.rows))
        streams.write(sys.stdout, lines.getvalue())
    else:
        out.table(table.columns, table.rows)


def export(
    place: Place,
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write a file for each view.")],
    transcript: Transcript = False,
) -> None:
    """Write the SQL views as Parquet: of every session, unless -s is given."""
    for path in opening.archive_at(place).export(folder, place.session, transcript=transcript):
        out.say(str(path))


def _csv_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if value.lstrip().startswith(_FORMULA) or value.startswith(("\t", "\r")) else value)
