"""Ablation: which parts of a scaffold an answer rests on. Each part is removed in turn, and the model asked again."""

import itertools
import math
import re
import textwrap
from collections.abc import Iterator, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from msgspec import Struct
from msgspec.structs import replace
from rapidfuzz.distance import Levenshtein

from langquant import scaffold
from langquant.errors import LangQuantError
from langquant.models.base import TokenChoice
from langquant.state import Settings, State
from langquant_replay.evaluating import conditions
from langquant_replay.evaluating.run import sampled_questions
from langquant_replay.experiments import dialogue, plots
from langquant_replay.experiments.runner import Cell, Findings, Run, Table
from langquant_replay.experiments.transfer import Reading
from langquant_replay.running.controls import CONTROLS
from langquant_replay.running.executor import Bench
from langquant_replay.scoring import fidelity
from langquant_replay.scoring.fidelity import Case, Key
from langquant_replay.scoring.intervals import Estimate, pooled

#: The most alternatives that servers report for a token.
ALTERNATIVES = 20
#: A token is a word or a mark, so that one heat map serves models with different tokenizers.
_TOKEN = re.compile(r"\w+|[^\w\s]")
#: The characters in a row of the token map.
_COLUMNS = 104
#: An answer is scored only up to its first change, so the value has to come first, before any turn of phrase.
_BARE = ' Give only the value, as JSON: {"answer": "..."}'
_SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
    "additionalProperties": False,
}
_FRAME, _FRAME_TOKENS = re.compile(r'\s*\{\s*"answer"\s*:\s*"((?:[^"\\]|\\.)*)'), 6


class Design(Struct, frozen=True, kw_only=True):
    model: str
    state_model: str | None
    updater: str
    budget: int
    units: Sequence[str]
    questions: int | None
    reply_tokens: int


class Cut(Struct, frozen=True):
    """A scaffold without one part. `start` is where a token stood."""

    unit: str
    name: str
    rest: str
    start: int = 0


class Said(Struct, frozen=True):
    text: str
    tokens: tuple[TokenChoice, ...]


class Effect(Struct, frozen=True):
    """What a cut did to one answer. `bits` is None where the server gives no log-probabilities."""

    #: Whether the cut took the key out of the scaffold.
    needed: bool
    bits: float | None
    changed: float
    was_right: bool
    right: bool
    answer: str


#: A conversation's cuts, each with its effect on each answer.
Effects = list[tuple[Cut, list[Effect]]]


def run(run: Run, design: Design, cases: Sequence[Case]) -> Findings:
    if design.updater in CONTROLS:
        raise LangQuantError(f"`{design.updater}` has no fields or items to remove.", "Give `updater=` an updater.")
    base = run.meet([design.updater], [design.budget], design.model, design.state_model)
    settings = replace(base, updater=design.updater)
    run.begin(design, cases)
    cases = [case for case in cases if any(key.question for key in case.keys)]
    builds = {f"state {case.id}": (case, settings) for case in cases}
    states = run.do("Building states", _build, builds, State, lambda task: len(task[0].turns))
    if not states[0].items:
        raise LangQuantError("The first state has no items to remove.", "Raise `budget=`, or try another `updater=`.")
    readings = [
        Reading(settings, scaffold.render(state), sampled_questions(case, design.questions, run.seed), case.user_name)
        for case, state in zip(cases, states, strict=True)
    ]
    wholes = {f"whole {case.id}": (it, design.reply_tokens) for case, it in zip(cases, readings, strict=True)}
    answers = run.do("Asking the whole scaffolds", _say, wholes, list[Said])
    parts = [[cut for unit in design.units for cut in cuts(state, unit)] for state in states]
    tasks = {
        f"{case.id} without part {number}, {cut.unit} {cut.name}": (reading, design.reply_tokens, cut.rest, whole)
        for case, reading, whole, own in zip(cases, readings, answers, parts, strict=True)
        for number, cut in enumerate(own, 1)
    }
    results = iter(run.do("Removing parts", _ablate, tasks, list[Effect]))
    effects = [[(cut, next(results)) for cut in own] for own in parts]
    return _findings(effects, readings[0], design.units, run.seed)


def cuts(state: State, unit: str) -> Iterator[Cut]:
    if unit == "token":
        text = scaffold.render(state)
        for match in _TOKEN.finditer(text):
            before, after = text[: match.start()], text[match.end() :]
            # Two spaces in a row would be a second change.
            rest = before + (after.removeprefix(" ") if before[-1:] in " \n" else after)
            yield Cut(unit, match[0], rest, match.start())
        return
    names = [it.field if unit == "field" else scaffold.entry(it, state.settings.layout).strip() for it in state.items]
    for name in dict.fromkeys(names):
        kept = tuple(item for item, own in zip(state.items, names, strict=True) if own != name)
        yield Cut(unit, name, scaffold.render(replace(state, items=kept)))


def bits_lost(whole: Sequence[TokenChoice], cut: Sequence[TokenChoice]) -> float | None:
    """How much less likely the whole scaffold's answer became, up to and including the first token that differs.

    Servers score only what they generate, so nothing is known past that token. If it is not among the
    alternatives, the least likely of them stands in for it, which understates the loss.
    """
    if not whole or not cut:
        return None
    lost = 0.0
    for was, now in zip(whole, cut, strict=False):
        listed = dict(now.alternatives) | {now.token: now.logprob}
        floor = min((logprob for logprob in listed.values() if math.isfinite(logprob)), default=was.logprob)
        lost += was.logprob - max(listed.get(was.token, floor), floor)
        if was.token != now.token:
            break
    return lost / math.log(2)


def unframed(text: str, tokens: Sequence[TokenChoice]) -> Said:
    """The value of an answer in JSON, which may be cut off. A server that ignores the schema gives no frame."""
    frame = _FRAME.match(text)
    if frame is None:
        return Said(text, tuple(tokens))
    ends = itertools.accumulate(len(it.token) for it in tokens)
    start, end = frame.span(1)
    return Said(frame[1], tuple(it for it, at in zip(tokens, ends, strict=True) if start < at < end + len(it.token)))


def _build(bench: Bench, task: tuple[Case, Settings]) -> State:
    case, settings = task
    for memory in conditions.memories(bench, settings, case.turns):
        state = memory.state
        bench.tick()
    return state


def _answers(bench: Bench, reading: Reading, most: int) -> Iterator[Said]:
    for key in reading.keys:
        request = conditions.question_request(reading.memory, key.question, reading.user_name, reading.settings.seed)
        request = replace(request, prompt=request.prompt + _BARE, schema=_SCHEMA, logprobs=ALTERNATIVES)
        model = bench.equipment.chat_model(reading.settings)
        text, ending = dialogue.complete(model, replace(request, max_tokens=most + _FRAME_TOKENS))
        yield unframed(text, ending.logprobs)


def _say(bench: Bench, task: tuple[Reading, int]) -> list[Said]:
    """The alternatives are left out: only those of a cut scaffold's answers are used."""
    return [
        Said(said.text, tuple(TokenChoice(it.token, it.logprob) for it in said.tokens if math.isfinite(it.logprob)))
        for said in _answers(bench, *task)
    ]


def _ablate(bench: Bench, task: tuple[Reading, int, str, list[Said]]) -> list[Effect]:
    reading, most, rest, wholes = task

    def gives(text: str, key: Key) -> bool:
        return fidelity.score(text, [key]).faithful == 1

    return [
        Effect(
            needed=fidelity.is_recalled(reading.memory, key) and not fidelity.is_recalled(rest, key),
            bits=bits_lost(whole.tokens, said.tokens),
            changed=Levenshtein.normalized_distance(whole.text.split(), said.text.split()),
            was_right=gives(whole.text, key),
            right=gives(said.text, key),
            answer=said.text,
        )
        for key, whole, said in zip(
            reading.keys, wholes, _answers(bench, replace(reading, memory=rest), most), strict=True
        )
    ]


def _row(effects: list[Effects], unit: str, needed: bool, seed: int) -> dict[str, Cell]:
    groups = [[it for cut, each in own if cut.unit == unit for it in each if it.needed == needed] for own in effects]

    def mean(measure: str) -> Estimate | None:
        values = [[value for it in group if (value := getattr(it, measure)) is not None] for group in groups]
        return pooled([(sum(own), len(own)) for own in values], seed)

    return {
        "removed": f"{unit} {'with' if needed else 'without'} the key",
        "answers": sum(map(len, groups)),
        "bits lost": mean("bits"),
        "words changed": mean("changed"),
        "right before": mean("was_right"),
        "right after": mean("right"),
    }


def _findings(effects: list[Effects], first: Reading, units: Sequence[str], seed: int) -> Findings:
    in_bits = any(it.bits is not None for _, each in effects[0] for it in each)
    measure = "bits lost" if in_bits else "share of words changed"

    def draw(figure: Figure) -> None:
        shown = {
            unit: [
                (cut, [it.bits if in_bits else it.changed for it in each])
                for cut, each in effects[0]
                if cut.unit == unit
            ]
            for unit in units
        }
        top = max(value or 0 for own in shown.values() for _, values in own for value in values) or 1
        lines = sum(len(line) // _COLUMNS + 1 for line in first.memory.splitlines())
        heights = [0.25 * (lines + 2 if unit == "token" else len(shown[unit]) + 4) for unit in units]
        figure.set_figheight(min(sum(heights), 100))
        for panel, unit in zip(
            figure.subfigures(len(units), squeeze=False, height_ratios=heights).flat, units, strict=True
        ):
            axes = panel.subplots()
            if unit == "token":
                _token_map(axes, first.memory, shown[unit], top)
                panel.colorbar(ScalarMappable(Normalize(0, top), "Blues"), ax=axes, pad=0.01)
                axes.set_title(f"Without each token: {measure}, for the question that it moves most")
            else:
                cells = [[None if value is None else Estimate(value) for value in row] for _, row in shown[unit]]
                questions = [textwrap.fill(plots.label(key.question, 48), 17) for key in first.keys]
                plots.heat(axes, [cut.name for cut, _ in shown[unit]], questions, cells, top)
                axes.tick_params(labelsize=8)
                axes.set_title(f"Without each {unit}: {measure}")

    rows = [_row(effects, unit, needed, seed) for unit in units for needed in (True, False)]
    notes = [] if in_bits else ["The server gave no log-probabilities, so the heat map shows changed words."]
    return Findings([Table("Ablation", rows)], draw, notes)


def _token_map(axes: Axes, text: str, tokens: list[tuple[Cut, list[float | None]]], top: float) -> None:
    row = column = end = 0
    for cut, values in tokens:
        gap, end = text[end : cut.start], cut.start + len(cut.name)
        column += len(gap)
        if "\n" in gap or column + len(cut.name) > _COLUMNS:
            row, column = row + 1, 0
        share = max(0, *(value or 0 for value in values)) / top
        axes.barh(row, len(cut.name), 0.85, column, color=matplotlib.colormaps["Blues"](share))
        ink = "white" if share > 0.6 else "black"
        axes.text(column + len(cut.name) / 2, row, cut.name, family="monospace", ha="center", va="center", color=ink)
        column += len(cut.name)
    axes.set(xlim=(0, _COLUMNS), ylim=(row + 0.5, -0.5))
    axes.axis("off")
