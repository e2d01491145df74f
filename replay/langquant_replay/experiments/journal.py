"""An experiment's results as JSON Lines: a header, then a line for each finished task. Whole lines never change."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from langquant.errors import LangQuantError
from langquant_replay.running.manifest import Manifest

R = TypeVar("R")

_ELSEWHERE = "Give `output=` another file."
#: How a header starts, so that one whose writing was cut off can be told from somebody's text.
_HEADER_START = re.compile(rb'\{"experiment":"\w+","settings":\{')


class Header(Struct, frozen=True):
    experiment: str
    #: All that bears on a result but the models' weights, which are in the manifest.
    settings: dict[str, Any]
    manifest: Manifest

    def identity(self) -> dict[str, Any]:
        """What two parts of one run must share. Hosts, jobs and the machine may differ."""
        weights = {f"the weights of {name}": info.digest for name, info in self.manifest.models.items()}
        release = self.manifest.packages.get("langquant")
        found = {"the experiment": self.experiment, **self.settings, **weights, "langquant": release}
        return msgspec.json.decode(msgspec.json.encode(found), type=dict[str, Any])


class _Line(Struct, frozen=True):
    task: str
    result: Raw


class Journal:
    """Starts the file at `path`, or resumes it if it has the same header."""

    def __init__(self, path: Path, header: Header) -> None:
        self.path, self.header = path, header
        self._results: dict[str, Raw] = {}
        with self._file() as file:
            file.seek(0)
            data = file.read()
            whole = self._read(data)
            file.truncate(whole)
            if not whole:
                file.write(msgspec.json.encode(header) + b"\n")
            elif not data[:whole].endswith(b"\n"):
                file.write(b"\n")

    def __contains__(self, task: str) -> bool:
        return task in self._results

    def __len__(self) -> int:
        return len(self._results)

    def result(self, task: str, kind: type[R]) -> R:
        try:
            return msgspec.json.decode(self._results[task], type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            message = f"{self.path}: the result of {task!r} is damaged: {error}."
            raise LangQuantError(message, "Delete its line, and it will be run again.") from None

    def add(self, task: str, result: object) -> None:
        self._results[task] = Raw(msgspec.json.encode(result))
        with self._file() as file:
            file.write(msgspec.json.encode(_Line(task, self._results[task])) + b"\n")

    @contextmanager
    def _file(self) -> Iterator[Any]:
        try:
            with self.path.open("a+b") as file:
                yield file
        except OSError as error:
            raise LangQuantError(f"Cannot write {self.path}: {error.strerror or error}.", _ELSEWHERE) from None

    def _read(self, data: bytes) -> int:
        """Take in the lines, and give the length of the file without a last line that was cut off."""
        lines = data.removeprefix(b"\xef\xbb\xbf").split(b"\n")
        filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
        for number, line in filled:
            first = number == filled[0][0]
            try:
                if first:
                    self._resume(msgspec.json.decode(line, type=Header))
                else:
                    entry = msgspec.json.decode(line, type=_Line)
                    self._results[entry.task] = entry.result
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                if number == len(lines) and (not first or _HEADER_START.match(line)):
                    return 0 if first else len(data) - len(line)
                if first:
                    raise LangQuantError(f"{self.path} is not the record of an experiment.", _ELSEWHERE) from None
                hint = "Delete that line, and its task will be run again."
                raise LangQuantError(f"{self.path}, line {number}: {error}.", hint) from None
        return len(data) if filled else 0

    def _resume(self, found: Header) -> None:
        was, now = found.identity(), self.header.identity()
        for name in (*was, *now):
            if was.get(name) != now.get(name):
                raise LangQuantError(
                    f"{self.path} was begun with other settings: {name} was {was.get(name)}, not {now.get(name)}.",
                    "Resume it with the settings in its first line, or give `output=` another file.",
                )
        self.header = found
