"""Results go to stdout and commentary to stderr. All of it passes through `printable`, so text is never obeyed."""

import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

import msgspec

from langquant import LangQuantError
from langquant.text import printable
from langquant_cli import streams
from langquant_cli.flags import respelled

if TYPE_CHECKING:
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}

#: Plain text, or text and the name of its style.
Piece = str | tuple[str, str]


def say(*pieces: Piece, end: str = "\n") -> None:
    _write(sys.stdout, pieces, end)


def remark(*pieces: Piece) -> None:
    _write(sys.stderr, pieces, "\n")


def notice(text: str) -> None:
    remark((respelled(text), "yellow"))


def error(problem: LangQuantError) -> None:
    remark(("error: ", "red"), respelled(problem.message))
    if problem.hint:
        remark(("hint: ", "cyan"), respelled(problem.hint))


def json(value: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(value, enc_hook=str), indent=2).decode()
    # JSON may leave these controls raw. Escaped, they mean the same and `printable` has nothing to alter.
    say(re.sub("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda match: f"\\u{ord(match[0]):04x}", text))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Numbers to the right, text to the left, and a line a row."""
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [min(80, max(_width(row[column]) for row in cells)) for column in range(len(header))]
    numeric = [any(type(row[column]) in (int, float) for row in rows) for column in range(len(header))]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric, strict=True)]
        lines.append("  ".join(padded).rstrip())
    say((lines[0], "bold"), "".join(f"\n{line}" for line in lines[1:]))


def _width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)


def one_line(text: str, most: int | None = None) -> str:
    line = " ".join(text.split())
    return line if most is None or len(line) <= most else f"{line[: most - 1]}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Progress:
    """Shows jobs as they report: in a terminal as bars, which go when all are done, and elsewhere a line a tenth."""

    def __init__(self) -> None:
        self._bars: Bars | None = None
        self._tasks: dict[str, TaskID] = {}
        self._tenths: dict[str, int] = {}
        self._lock = threading.RLock()

    def __call__(self, what: str, done: int, total: int | None) -> None:
        if not sys.stderr.isatty():
            tenths = 10 * done // total if total else 0
            if self._tenths.get(what) != tenths:
                self._tenths[what] = tenths
                remark(f"{what}: {10 * tenths}%" if total else what)
            return
        with self._lock:
            bars = self._bars or self._start()
            if what not in self._tasks:
                for task in bars.tasks:
                    bars.update(task.id, visible=task.total is not None)
                self._tasks[what] = bars.add_task(printable(what), total=total)
            bars.update(self._tasks[what], completed=done, total=total)
            if all(task.finished for task in bars.tasks if task.visible):
                self.stop()

    def stop(self) -> None:
        with self._lock:
            if self._bars:
                self._bars.stop()
            self._bars, self._tasks = None, {}

    def _start(self) -> "Bars":
        from rich import progress
        from rich.console import Console

        columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
        label = progress.TextColumn("{task.description}", markup=False)
        self._bars = progress.Progress(label, *columns, console=Console(stderr=True), transient=True)
        self._bars.start()
        return self._bars


@contextmanager
def progress() -> Iterator[Progress]:
    shown = Progress()
    try:
        yield shown
    finally:
        shown.stop()


def _cell(value: object) -> str:
    return "" if value is None else printable(str(value)).replace("\n", "↵").replace("\t", " ")


def _write(stream: TextIO, pieces: Sequence[Piece], end: str) -> None:
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    text = ""
    for piece in pieces:
        words, style = (piece, "") if isinstance(piece, str) else piece
        text += f"\x1b[{_CODES[style]}m{printable(words)}\x1b[0m" if colour and style else printable(words)
    streams.write(stream, text + end)
