"""Scoring updaters against answer keys."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Argument, Option

from langquant import LangQuantError
from langquant.settings import ESTIMATE
from langquant_cli import out
from langquant_cli.options import Json, LayoutFlag, Workers

if TYPE_CHECKING:
    from langquant_replay.evaluating.run import CaseResult, Evaluation, Summary
    from langquant_replay.scoring.intervals import Estimate

#: With more failed cases than this, the file is no set of probes, and their faults would bury the table.
_FAULTS_SHOWN = 8


def evaluate(
    workers: Workers,
    cases: Annotated[Path, Argument(metavar="CASES", help="Conversations with answer keys, one JSON object a line.")],
    updater: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An updater, window, window-user or retrieval. Repeatable. Default: rules."),
    ] = None,
    budget: Annotated[
        list[int] | None, Option(min=1, metavar="N", help="Repeatable. Default: each case's own.")
    ] = None,
    recall: Annotated[
        int | None,
        Option(min=0, metavar="N", help="The budget's tokens for recall. Default: a chat's, or 0 if nothing is asked."),
    ] = None,
    state_model: Annotated[str | None, Option(metavar="NAME", help="The model that the updater asks.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Ask this model each key's question, and score its answers.")
    ] = None,
    tokenizer: Annotated[
        str | None, Option(metavar="NAME", help="Count with this Hugging Face tokenizer or tokenizer.json.")
    ] = None,
    layout: LayoutFlag = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N cases.")] = None,
    questions: Annotated[int | None, Option(min=1, metavar="N", help="Ask a sample of N questions a case.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the models, the sample and the intervals.")] = 0,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write each case's result and final scaffold.")
    ] = None,
    json: Json = False,
    store: Annotated[str | None, Option(hidden=True)] = None,  # Every command takes these; this one reads no store.
    session: Annotated[str | None, Option("--session", "-s", hidden=True)] = None,
) -> None:
    """Score updaters against answer keys, with 95% intervals over conversations."""
    from langquant_replay.evaluating.run import evaluate_cases
    from langquant_replay.scoring.cases import read_cases

    chosen = read_cases(cases)[:limit]
    if output and output.exists() and output.samefile(cases):
        raise LangQuantError("The results would overwrite the cases.", "Give --output another file.")
    if questions and model is None:
        raise LangQuantError("--questions needs a model to ask.", "Give --model.")
    choices = {"model": model, "state_model": state_model, "tokenizer": tokenizer, "layout": layout, "seed": seed}
    with _keeper(output) as keep, workers.executor() as executor:
        found = evaluate_cases(
            executor,
            chosen,
            updater or ["rules"],
            budget or [],
            choices | {"recall": recall},
            questions=questions,
            keep=keep,
        )
    if found.counter == ESTIMATE:
        out.notice("Token counts are estimates, which run high, so less fits in a budget. Give --tokenizer to count.")
    if json:
        out.json({name: value for name, value in msgspec.structs.asdict(found).items() if name != "results"})
    else:
        _show(found)


@contextmanager
def _keeper(path: Path | None) -> Iterator[Callable[["CaseResult"], None]]:
    """Writes results as they come. An earlier file stays as it is until the first one does."""
    mode = "wb"

    def write(data: bytes, how: str) -> None:
        try:
            if path:
                with path.open(how) as file:
                    file.write(data)
        except OSError as error:
            raise LangQuantError(f"Cannot write {path}: {error.strerror}.", "Give --output another file.") from None

    def keep(result: "CaseResult") -> None:
        nonlocal mode
        write(msgspec.json.encode(result) + b"\n", mode)
        mode = "ab"

    write(b"", "ab")
    yield keep


def _show(found: "Evaluation") -> None:
    summaries, first = found.summaries, found.summaries[0]
    columns = [_figures(summary) for summary in summaries]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    out.table(["", *map(_label, summaries)], [row for row in rows if any(row[1:])])
    for summary in summaries:
        if len(summary.failed) > _FAULTS_SHOWN:
            out.say(f"\n{_label(summary)} failed {out.one_line(', '.join(summary.failed), 200)}")
        elif summary.failed:
            out.say(f"\n{_label(summary)} failed")
            for case, faults in summary.failed.items():
                out.say(out.one_line(f"{case}: {'; '.join(faults)}", 200))
    sizes = {
        "case": first.cases,
        "turn": first.turns,
        "key": first.keys,
        "ask": first.asks,
        "question": first.questions,
    }
    counts = ", ".join(out.counted(number, noun) for noun, number in sizes.items() if number)
    made = found.manifest
    out.say(f"\n{counts}. In brackets: 95% intervals over conversations, seed {made.seed}.")
    out.say("Tokens are estimates." if found.counter == ESTIMATE else f"Tokens counted by {found.counter}.")
    for name, info in made.models.items():
        out.say(f"{name}: {info.digest[:19] or 'no digest'} on {info.server}")
    out.say(f"{', '.join(f'{name} {version}' for name, version in made.packages.items())}; {made.machine}")


def _label(summary: "Summary") -> str:
    return f"{summary.updater} at {summary.budget}" if summary.budget else summary.updater


def _figures(summary: "Summary") -> dict[str, str]:
    return {
        "served": _interval(summary.served),
        "fidelity": _interval(summary.fidelity),
        "recall": _interval(summary.recall),
        "stale": _interval(summary.stale),
        "answered": _interval(summary.answered),
        "  less the first's": _interval(summary.answered_difference),
        "tokens": _interval(summary.tokens, digits=0),
        "tokens recalled": _interval(summary.recalled_tokens, digits=0),
        "ms a turn": _interval(summary.seconds_a_turn, digits=1, scale=1000),
        "duplicates": _interval(summary.duplicates, digits=3),
        "verbatim": _interval(summary.verbatim, digits=3),
        "failures": str(summary.failures),
        "stand-ins": str(summary.stand_ins),
        "cases passed": f"{summary.passed} of {summary.cases}",
    }


def _interval(estimate: "Estimate | None", digits: int = 2, scale: int = 1) -> str:
    if estimate is None:
        return ""
    value, *ends = (f"{scale * it:.{digits}f}" for it in msgspec.structs.astuple(estimate) if it is not None)
    return f"{value} [{', '.join(ends)}]" if ends else value
