"""Analyses what was run before: a file recorded by the original LangQuant, or a session in a store. Asks no model."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from langquant import scaffold
from langquant.errors import LangQuantError
from langquant.events import evolve
from langquant.session.codec import event_of
from langquant.session.timeline import Timeline
from langquant.session.transcript import exchanges
from langquant.state import State
from langquant_replay.experiments import flow, variance
from langquant_replay.experiments.dialogue import Turn
from langquant_replay.experiments.runner import Findings
from langquant_store.transcript import Transcript

T = TypeVar("T")

#: Forty times the larger of the original's files. Rows are held in memory.
MAX_BYTES = 64 * 2**20
#: Every condition is compared with every other, and each has a row in the plot.
MOST_GROUPS = 20

_HINT = (
    "Each line is a turn (condition, turn, user, response, scaffold_snapshot) "
    "or a trial (model, condition, task_id, task_score)."
)


class _TurnRow(Struct, frozen=True):
    condition: str
    turn: int
    user: str
    response: str
    scaffold_snapshot: str
    scaffold_tokens: int | None = None
    scaffold_entropy: float | None = None


class _TrialRow(Struct, frozen=True):
    model: str
    condition: str
    task_id: str
    task_score: float


def analyse_file(path: Path, seed: int) -> Findings:
    lines = _lines(path)
    if "task_score" in next(_rows(path, lines, dict)):
        rows = _rows(path, lines, _TrialRow)
        trials = [variance.Scored(it.model, it.condition, it.task_id, it.task_score) for it in rows]
        _require_few(path, {it.model for it in trials}, {it.framing for it in trials})
        return variance.analyse(trials, seed)
    by_condition: dict[str, list[_TurnRow]] = {}
    for row in sorted(_rows(path, lines, _TurnRow), key=lambda row: row.turn):
        by_condition.setdefault(row.condition, []).append(row)
    _require_few(path, set(by_condition))
    traces = []
    for condition, own in by_condition.items():
        if [row.turn for row in own] != list(range(1, len(own) + 1)):
            message = f"{path}: the turns of {condition!r} are not 1, 2, 3 and so on, once each."
            raise LangQuantError(message, "Keep one whole conversation for each condition.")
        turns = [Turn(it.user, it.response, it.scaffold_snapshot) for it in own]
        sizes = [
            flow.Size(it.scaffold_tokens, it.scaffold_entropy)
            for it in own
            if it.scaffold_tokens is not None and it.scaffold_entropy is not None
        ]
        traces.append(flow.Trace(condition, "", turns, sizes if len(sizes) == len(turns) else ()))
    return flow.analyse(traces, seed)


def analyse_session(timeline: Timeline, transcript: Transcript, seed: int) -> Findings:
    """A turn's scaffold is the one that the next turn was shown, so it has the hand edits made in between."""
    said = exchanges(transcript.messages(timeline.id))
    name, state, latest = str(timeline.name), State(), ""
    scaffolds: dict[str, str] = {}
    for row in timeline.log.line(timeline.head.row):
        event = event_of(row)
        state, latest = evolve(state, event), event.exchange or latest
        if latest in said:
            scaffolds[latest] = scaffold.render(state)
        if len(scaffolds) > flow.MOST_TURNS:
            break
    if not scaffolds:
        raise LangQuantError(f"The session {name} has no turns with a transcript.", "Name another with `session=`.")
    turns = [Turn(said[it].user, said[it].assistant, text) for it, text in scaffolds.items()]
    return flow.analyse([flow.Trace(name, "", turns)], seed)


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise LangQuantError(f"{path} is over {MAX_BYTES >> 20} MB.", "Split it into several files.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise LangQuantError(f"Cannot read {path}: {error.strerror}.", "Give the path of a recorded run.") from None
    except UnicodeDecodeError:
        raise LangQuantError(f"{path} is not UTF-8 text.", "Save the file as UTF-8.") from None
    if not text.strip():
        raise LangQuantError(f"{path} is empty.", _HINT)
    return text.split("\n")


def _rows(path: Path, lines: list[str], kind: type[T]) -> Iterator[T]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield msgspec.json.decode(line, type=kind)
            except (msgspec.DecodeError, RecursionError) as error:
                raise LangQuantError(f"{path}, line {number}: {error}.", _HINT) from None


def _require_few(path: Path, *groups: set[str]) -> None:
    if max(map(len, groups)) > MOST_GROUPS:
        raise LangQuantError(f"{path} has over {MOST_GROUPS} conditions or models.", "Split it into several files.")
