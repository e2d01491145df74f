"""What all experiments share: meeting the models, running only the tasks that the journal lacks, and the findings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langquant import scaffold
from langquant.models.base import ModelInfo
from langquant.state import Layout, Settings
from langquant.updaters import load_updater
from langquant_replay.evaluating.run import prepare
from langquant_replay.experiments.journal import Header, Journal
from langquant_replay.running.controls import CONTROLS
from langquant_replay.running.executor import Bench, Executor, Tally
from langquant_replay.running.manifest import manifest, meet_chat_model
from langquant_replay.scoring.intervals import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")
R = TypeVar("R")

Cell = str | int | float | Estimate | None


class Table(Struct, frozen=True):
    title: str
    #: Every row has the same columns.
    rows: Sequence[Mapping[str, Cell]]


@dataclass(frozen=True)
class Findings:
    tables: Sequence[Table]
    draw: Callable[["Figure"], None]
    notes: Sequence[str] = field(default=())


class Common(Struct, frozen=True):
    """The choices that every experiment has."""

    seed: int = 0
    tokenizer: str | None = None
    layout: Layout | None = None
    num_ctx: int | None = None


class Run:
    """One run of the experiment `name`. Call `meet` for its models, then `begin`, then `do` for each stage."""

    journal: Journal

    def __init__(self, name: str, executor: Executor, path: Path, common: Common) -> None:
        self.name, self.seed = name, common.seed
        self._executor, self._path, self._common = executor, path, common
        self._models: dict[str, ModelInfo] = {}
        self._settings: dict[str, Any] = {}
        #: How many tasks were found done.
        self.resumed = 0

    def meet(
        self,
        updaters: Sequence[str],
        budgets: Sequence[int],
        model: str | None,
        state_model: str | None = None,
        recall: int = 0,
    ) -> Settings:
        """The settings that the conditions share. Whatever would stop the run is raised here."""
        choices = msgspec.structs.asdict(self._common) | {"model": model, "state_model": state_model, "recall": recall}
        settings, models = prepare(self._executor, updaters, budgets, choices)
        self._models |= models
        versions = {f"the version of {name}": load_updater(name).version for name in updaters if name not in CONTROLS}
        self._settings |= {"counter": settings.counter, "recall": recall, **versions}
        return settings

    def meet_another(self, settings: Settings, model: str) -> Settings:
        """`settings` with `model` in both roles. The counter stays, so that a budget is the same for every model."""
        met, models = meet_chat_model(self._executor, replace(settings, model=model, state_model=model))
        self._models |= models
        return replace(met, counter=settings.counter)

    def begin(self, design: Struct, material: object) -> None:
        """`material` is the conversations or tasks: a run is not resumed once they have changed."""
        settings = msgspec.structs.asdict(design) | msgspec.structs.asdict(self._common) | self._settings
        settings["the material"] = scaffold.fingerprint(msgspec.json.encode(material).decode())
        made = manifest(self.seed, self._models)
        made = replace(made, packages=made.packages | {name: version(name) for name in ("numpy", "scipy")})
        self.journal = Journal(self._path, Header(self.name, settings, made))
        self.resumed = len(self.journal)

    def do(
        self,
        what: str,
        work: Callable[[Bench, T], R],
        tasks: Mapping[str, T],
        kind: type[R],
        steps: Callable[[T], int] = lambda task: 1,
    ) -> list[R]:
        """The result of each task, in order. `steps` is how often its work ticks."""
        waiting = [name for name in tasks if name not in self.journal]
        if waiting:
            sizes = [steps(tasks[name]) for name in waiting]
            tally = Tally(self._executor.progress, what, sum(sizes))

            def finish(index: int, result: R) -> None:
                self.journal.add(waiting[index], result)
                tally.finish(index, sizes[index])

            self._executor.run(work, [tasks[name] for name in waiting], finish, tally.tick)
        return [self.journal.result(name, kind) for name in tasks]
