"""Runs an experiment with the flags that all of them share, and prints what it found."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from langquant import LangQuantError
from langquant.settings import ESTIMATE
from langquant_cli import out
from langquant_cli.options import Json, LayoutFlag, Workers

if TYPE_CHECKING:
    from langquant_replay.experiments.runner import Cell, Findings, Run

#: Leaves room to add a replication's number and stay within what servers take.
Seed = Annotated[int, Option(min=0, max=2**30, metavar="N", help="Seeds the material, the models and the statistics.")]


@dataclass
class Setup:
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The results, to start or resume. Default: EXPERIMENT.jsonl."),
    ] = None
    seed: Seed = 0
    tokenizer: Annotated[
        str | None, Option(metavar="NAME", help="Count with this Hugging Face tokenizer or tokenizer.json.")
    ] = None
    layout: LayoutFlag = None
    num_ctx: Annotated[int | None, Option(min=0, metavar="N", help="The window; 0 sizes it from the budget.")] = None
    json: Json = False
    store: Annotated[str | None, Option(hidden=True)] = None  # Every command takes these; these read no store.
    session: Annotated[str | None, Option("--session", "-s", hidden=True)] = None


def require_research() -> None:
    if missing := [name for name in ("matplotlib", "numpy", "scipy") if importlib.util.find_spec(name) is None]:
        hint = 'In a clone of LangQuant, run: pip install ".[research]"'
        raise LangQuantError(f"Experiments need {', '.join(missing)}.", hint)


def conduct(name: str, setup: Setup, workers: Workers, experiment: Callable[["Run"], "Findings"]) -> None:
    from langquant_replay.experiments.runner import Common, Run

    path = setup.output or Path(f"{name}.jsonl")
    if not path.name or path.suffix.lower() == ".png" or (path.exists() and not path.is_file()):
        raise LangQuantError(f"The results cannot go to {path}.", "Give --output a file that ends in .jsonl.")
    with workers.executor() as executor:
        run = Run(name, executor, path, Common(setup.seed, setup.tokenizer, setup.layout, setup.num_ctx))
        findings = experiment(run)
    header, plot = run.journal.header, path.with_suffix(".png")
    if run.resumed:
        out.remark(f"Resumed {path}, which had {out.counted(run.resumed, 'result')}.")
    if header.settings["counter"] == ESTIMATE and name != "amplification":
        out.notice("Token counts are estimates, which run high, so less fits in a budget. Give --tokenizer to count.")
    about = {"experiment": name, "settings": header.settings, "manifest": header.manifest, "results": path}
    show(findings, plot, about if setup.json else None)
    if not setup.json:
        made = header.manifest
        if not header.settings["recall"] and name != "amplification":
            out.say("Recall is off: these figures are of the scaffold alone.")
        out.say(f"Results: {path}. Seed {made.seed}.")
        for model, info in made.models.items():
            out.say(f"{model}: {info.digest[:19] or 'no digest'} on {info.server}")
        out.say(f"{', '.join(f'{package} {version}' for package, version in made.packages.items())}; {made.machine}")


def show(findings: "Findings", plot: Path | None, json: dict[str, object] | None) -> None:
    """As JSON if `json`, the other entries of its object, is given."""
    from langquant_replay.experiments import plots

    if plot:
        plots.save(findings.draw, plot)
    for note in findings.notes:
        out.notice(note)
    tables = [table for table in findings.tables if table.rows]
    if json is not None:
        out.json(json | {"tables": {table.title: table.rows for table in tables}, "plot": plot})
        return
    for table in tables:
        out.say((table.title, "bold"))
        out.table(list(table.rows[0]), [[_cell(value) for value in row.values()] for row in table.rows])
        out.say()
    out.say("In brackets: 95% intervals.", f" Plot: {plot}" if plot else "")


def _cell(value: "Cell") -> str | int | None:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 1 else f"{value:.2f}"
    # Information is often a few thousandths of a bit.
    digits = ".2g" if 0 < abs(value.high or value.value) < 0.02 else ".2f"
    ends = "" if value.low is None else f" [{value.low:{digits}}, {value.high:{digits}}]"
    return f"{value.value:{digits}}{ends}"
