"""Replays the turns that lead to a session's checkout into new branches, one for each updater and budget.

Everything that can be checked is checked before the first branch is made. Only this process writes the store.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from langquant import turn
from langquant.decide import edits
from langquant.downloads import PathLike
from langquant.errors import LangQuantError, StoreError
from langquant.events import Event, evolve
from langquant.models.base import Endpoints, ModelInfo
from langquant.recall import Shelf
from langquant.session import transcript
from langquant.session.codec import event_of, state_at
from langquant.session.timeline import Rev, Timeline, checked_branch, find_session
from langquant.settings import chosen
from langquant.state import Settings, State
from langquant_replay.replaying.branch import Branch, Earlier, earlier_replay
from langquant_replay.replaying.overrides import Overrides
from langquant_replay.replaying.plan import Step, Turn, steps_after
from langquant_replay.replaying.work import BATCH_STEPS, Batch, Made, Outcome, run_batch
from langquant_replay.running.executor import Executor, Tally
from langquant_replay.running.manifest import manifest
from langquant_replay.running.update import words_alone
from langquant_store import interrupts
from langquant_store.records import EventRow, Head, now
from langquant_store.store import Store


class Replayed(Struct, frozen=True, kw_only=True):
    """A finished replay. The counts are of the whole branch, and `new_turns` of this run alone."""

    branch: str
    version: int
    #: The version whose history was replayed.
    source: int
    turns: int
    new_turns: int
    failures: int
    stand_ins: int
    #: Hand edits and changes of settings that could not be made again, in whole or in part.
    skipped: int


def replay(
    updaters: Sequence[str] = (),
    budgets: Sequence[int] = (),
    *,
    store: PathLike,
    session: str | None = None,
    recall: int | None = None,
    start: Rev = 0,
    branch: str | None = None,
    state_model: str | None = None,
    model: str | None = None,
    regenerate: bool = False,
    seed: int | None = None,
    hosts: Sequence[str] = (),
    jobs: int = 1,
) -> list[Replayed]:
    """Replay `session`, by default the last used, with each updater at each budget, as `langquant replay` does."""
    choices = {"state_model": state_model, "model": model, "recall": recall, "seed": seed}
    endpoints = [Endpoints(ollama_url=host) for host in hosts]
    with closing(Store(Path(store), StoreError)) as opened, Executor(endpoints, jobs) as executor:
        timeline = Timeline(opened.log, find_session(opened.log, session).name, lambda _: None)
        return Replay(opened, timeline, executor, start, regenerate).run(updaters, budgets, choices, branch)


@dataclass
class _Job:
    branch: Branch
    source: int
    opening: Made | None
    steps: Sequence[Step]
    done: int = 0


class Replay:
    """The history from `start` to the checkout, ready to be replayed. Remarks go to the timeline's `notify`."""

    def __init__(self, store: Store, timeline: Timeline, executor: Executor, start: Rev, regenerate: bool) -> None:
        self.store, self.timeline, self.executor, self.regenerate = store, timeline, executor, regenerate
        self.notify: Callable[[str], None] = timeline.notify
        with store.atomic():
            timeline.sync()
            self.fork = timeline.resolve(start)
            self.rows = {row.version: row for row in store.log.events(timeline.id)}
            self.tips = store.log.branches(timeline.id)
            self.exchanges = transcript.exchanges(store.transcript.messages(timeline.id))
        self.line = self._line(timeline.head.row.version)
        if self.fork not in self.line:
            raise LangQuantError(
                f"Version {self.fork.version} is not in the history of the checkout.",
                "Check out the branch to replay; `start=` names one of its versions, as `log` lists them.",
            )
        if not any(event_of(row).exchange for row in self.line[self.fork.depth + 1 :]):
            raise LangQuantError(
                f"There is no turn to replay after version {self.fork.version}.",
                "Check out a later version, or give an earlier one to `start=`.",
            )

    def run(
        self, updaters: Sequence[str], budgets: Sequence[int], choices: dict[str, Any], branch: str | None
    ) -> list[Replayed]:
        """`choices` are by the names of `Settings`. What they leave open stays as the original had it at each turn."""
        grid = list(itertools.product(dict.fromkeys(updaters) or [None], dict.fromkeys(budgets) or [None]))
        jobs: list[_Job] = []
        for updater, budget in grid:
            own = {k: v for k, v in (choices | {"updater": updater, "budget": budget}).items() if v is not None}
            chosen(self.timeline.state.settings, own)
            name = branch if branch is not None and len(grid) == 1 else _name(branch, updater, budget)
            jobs.append(self._job(own, checked_branch(name), branch is not None, jobs))
        for job in jobs:
            if opening := job.opening:
                job.branch.commit([opening], evolve(job.branch.state, opening.update.event))
        self._work([job for job in jobs if job.steps])
        return [self._result(job) for job in jobs]

    def _job(self, choices: dict[str, Any], name: str, named: bool, others: Sequence[_Job]) -> _Job:
        asked = choices | {"from": self.fork.version, "regenerate": self.regenerate}
        request = msgspec.json.encode(asked, order="sorted").decode()
        name, earlier = self._claim(name, request, named, {job.branch.head.branch for job in others})
        tip = self.rows[self.tips[name]] if earlier else self.fork
        head = Head(tip, name, 0, self.timeline.head.erasures)
        branch = Branch(self.store, head, state_at(self.store.log, tip), exists=earlier is not None)
        line = self._source(earlier) if earlier else self.line
        assert line
        source, done = line[-1].version, int(earlier.done) if earlier else self.fork.version
        settings, steps = steps_after(line, done, self.exchanges)
        steps = [step for step in steps if not self._has_made(step, done, branch.state)]
        if not steps:
            return _Job(branch, source, None, ())
        overrides = Overrides(self.executor, choices, self.regenerate, self.notify)
        settings, steps = overrides.apply(settings, steps)
        about = {"request": request, "source": str(source)} | _provenance(settings.seed, overrides.models)
        if earlier:
            _require_same_weights(name, earlier, about)
            _require_same_updaters(name, earlier, overrides.updaters)
            self.notify(f"Resuming '{name}' after turn {branch.state.turn}.")
            if (earlier.about["source"], branch.state.settings) == (about["source"], settings):
                return _Job(branch, source, None, steps)
        event = self._opening(branch.state, settings, about)
        return _Job(branch, source, Made(done, "replay", now(), turn.Update(event)), steps)

    def _has_made(self, step: Step, done: int, state: State) -> bool:
        """Whether `step` is a `retry`, made since, of a turn that the branch has already replayed."""
        return isinstance(step, Turn) and self.fork.version < step.first_try <= done and step.turn <= state.turn

    def _claim(self, wanted: str, request: str, named: bool, taken: set[str | None]) -> tuple[str, Earlier | None]:
        """The branch that holds this very replay, or else a name that no branch has."""
        for number in itertools.count(1):
            name = wanted if number == 1 else f"{wanted}.{number}"
            if name in taken:
                continue
            if name not in self.tips:
                break
            earlier = earlier_replay(self._line(self.tips[name])[self.fork.depth + 1 :], request)
            if earlier and self._source(earlier):
                return name, earlier
            if named:
                raise LangQuantError(
                    f"There is a branch named '{name}' already, and it holds something other than this replay.",
                    "Choose another `branch=`. To resume a replay, repeat it with the same options.",
                )
        return name, None

    def _source(self, earlier: Earlier) -> Sequence[EventRow] | None:
        """The history that `earlier` goes on with: the checkout's, or its own source if it is checked out itself."""
        line, source = self.line, earlier.about.get("source", "")
        if self.rows[earlier.opened] in line and source.isdecimal() and int(source) in self.rows:
            line = self._line(int(source))
        return line if any(str(row.version) == earlier.done for row in line) else None

    def _opening(self, state: State, settings: Settings, about: dict[str, str]) -> Event:
        event = edits.settle(state, settings, self.executor.counters[settings.counter])
        return msgspec.structs.replace(event, about=tuple(about.items()))

    def _work(self, jobs: Sequence[_Job]) -> None:
        if not jobs:
            return
        tally = Tally(self.executor.progress, "Replaying", sum(len(job.steps) for job in jobs))

        told = False

        def batch(job: _Job, shelf: Shelf) -> Batch:
            return Batch(job.branch.state, shelf, job.steps[job.done : job.done + BATCH_STEPS], self.regenerate)

        def commit(index: int, outcome: Outcome) -> Batch | None:
            nonlocal told
            if outcome.no_encoder and not told:
                told = True
                self.notify(words_alone(outcome.no_encoder))
            job = jobs[index]
            job.branch.commit(outcome.made, outcome.state)
            job.done += len(outcome.made)
            if isinstance(error := outcome.stopped, LangQuantError):
                kept = f"'{job.branch.head.branch}' keeps what is done, and the same command resumes it."
                raise type(error)(error.message, f"{error.hint} {kept}".strip()) from error
            if outcome.stopped:
                raise outcome.stopped
            tally.finish(index, len(outcome.made))
            return batch(job, outcome.shelf) if job.done < len(job.steps) else None

        first = [batch(job, Shelf(map(event_of, self.store.log.line(job.branch.head.row)))) for job in jobs]
        # Ctrl-C stops a step, or the wait for one. A step that has been counted as done is always committed.
        with interrupts.held():
            self.executor.run(run_batch, first, commit, tally.tick)

    def _result(self, job: _Job) -> Replayed:
        head = job.branch.head
        turns = failures = stand_ins = skipped = 0
        for event in map(event_of, self.store.log.line(head.row, head.row.depth - self.fork.depth)):
            turns += bool(event.exchange)
            failures += bool(event.failure)
            stand_ins += bool(event.stand_in)
            skipped += bool(event.refused and not event.exchange)
        return Replayed(
            branch=str(head.branch),
            version=head.row.version,
            source=job.source,
            turns=turns,
            new_turns=sum(isinstance(step, Turn) for step in job.steps),
            failures=failures,
            stand_ins=stand_ins,
            skipped=skipped,
        )

    def _line(self, version: int) -> list[EventRow]:
        line = [self.rows[version]]
        while (parent := line[-1].parent) is not None:
            if parent not in self.rows or parent >= line[-1].version:
                raise StoreError(f"Version {line[-1].version} has an impossible parent.", "Run `langquant verify`.")
            line.append(self.rows[parent])
        return line[::-1]


def _name(prefix: str | None, updater: str | None, budget: int | None) -> str:
    """Such as `rules-500`. A plug-in's colon cannot stand in a branch's name, nor can a number be one."""
    parts = (
        prefix,
        updater and re.sub(r"[^\w.-]", ".", updater)[-60:],
        None if prefix or updater else "replay",
        budget,
    )
    return "-".join(str(part) for part in parts if part)


def _provenance(seed: int | None, models: dict[str, ModelInfo]) -> dict[str, str]:
    made = manifest(seed, models)
    about = {"seed": "none" if seed is None else str(seed), **made.packages, "machine": made.machine}
    for name, info in models.items():
        about |= {f"digest of {name}": info.digest, f"server of {name}": info.server}
    return about


def _require_same_updaters(branch: str, earlier: Earlier, versions: dict[str, str]) -> None:
    for name, version in versions.items():
        if (before := earlier.updaters.get(name, version)) != version:
            raise LangQuantError(
                f"'{branch}' was begun with version {before} of `{name}`, and this is version {version}.",
                "Start again under another `branch=`.",
            )


def _require_same_weights(branch: str, earlier: Earlier, about: dict[str, str]) -> None:
    for key, digest in about.items():
        if key.startswith("digest of ") and earlier.about.get(key, digest) != digest:
            raise LangQuantError(
                f"The {key} has changed since '{branch}' was begun, so the rest would be another model's work.",
                "Start again under another `branch=`.",
            )
