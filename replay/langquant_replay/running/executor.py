"""Runs work in this process, in local processes or on a Dask cluster, against one model host or several.

Work is a module-level function of a `Bench` and a plain value, and returns a plain value. It is given no store, so
it can be run anywhere, and run again if its worker dies. Every worker counts tokens with the caller's own counters.
"""

import collections
import functools
import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeVar

from langquant.downloads import Progress
from langquant.errors import LangQuantError
from langquant.models.base import Endpoints
from langquant.models.equipment import Equipment
from langquant.tokens import ESTIMATOR, Counter
from langquant_store import interrupts

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
R = TypeVar("R")

#: Seconds to wait for a scheduler to answer, and then for its first worker.
CLUSTER_PATIENCE = 20


@dataclass(frozen=True)
class Bench:
    """What work may use: the models of one host, and the caller's counters by name."""

    equipment: Equipment
    counters: Mapping[str, Counter]
    #: Work calls it after each step. It reaches the caller only where the work runs in the caller's process.
    tick: Callable[[], None] = lambda: None


class Tally:
    """Reports a run's progress step by step where ticks arrive, and task by task where they do not."""

    def __init__(self, progress: Progress, what: str, total: int) -> None:
        self._report: Callable[[int], None] = lambda done: progress(what, done, total)
        self._ticks: collections.Counter[int] = collections.Counter()
        self._done = 0
        self._report(0)

    def tick(self, index: int) -> None:
        self._ticks[index] += 1
        self._done += 1
        self._report(self._done)

    def finish(self, index: int, steps: int) -> None:
        self._done += steps - self._ticks.pop(index, 0)
        self._report(self._done)


class Executor:
    """`jobs` tasks at a time, and at least one for each host; with a `scheduler`, one for each thread it has."""

    def __init__(
        self, hosts: Sequence[Endpoints] = (), jobs: int = 1, scheduler: str = "", progress: Progress | None = None
    ) -> None:
        if jobs < 1:
            raise LangQuantError(f"There cannot be {jobs} jobs.", "Give 1 or more.")
        self.hosts = tuple(dict.fromkeys(hosts)) or (Endpoints(),)
        self.progress: Progress = progress or (lambda what, done, total: None)
        #: The counters that work will ask its bench for.
        self.counters = {ESTIMATOR.name: ESTIMATOR}
        self._width = max(jobs, len(self.hosts))
        self._scheduler = scheduler
        self._equipment = Equipment(self.hosts[0], progress)
        self._stack = ExitStack()
        self._stack.callback(self._equipment.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self,
        work: Callable[[Bench, T], R],
        tasks: Sequence[T],
        then: Callable[[int, R], T | None],
        tick: Callable[[int], None] = lambda index: None,
    ) -> None:
        """Call `then(index, result)` in the caller as each task ends. A task that it returns goes on in that place.

        Such a chain keeps its host, and so that server's cache. The first error ends the run.
        """
        if self._width > 1 or self._scheduler:
            self._run_on_workers(work, tasks, then)
            return
        for index, first in enumerate(tasks):
            bench = Bench(self._equipment, self.counters, functools.partial(tick, index))
            task: T | None = first
            while task is not None:
                task = then(index, work(bench, task))

    def map(self, work: Callable[[Bench, T], R], tasks: Sequence[T]) -> list[R]:
        results: dict[int, R] = {}
        self.run(work, tasks, results.__setitem__)
        return [results[index] for index in range(len(tasks))]

    def on_each_host(self, work: Callable[[Bench, T], R], task: T) -> list[R]:
        return self.map(work, [task] * len(self.hosts))

    def _run_on_workers(
        self, work: Callable[[Bench, T], R], tasks: Sequence[T], then: Callable[[int, R], T | None]
    ) -> None:
        with interrupts.allowed():
            pool, waiting = self._pool, collections.deque(enumerate(tasks))
        running: dict[futures.Future[R | _Unequipped], tuple[int, T, Endpoints]] = {}

        def start(index: int, task: T, host: Endpoints, *, equip: bool = False) -> None:
            # A tokenizer takes megabytes, so it travels only to a worker that says it lacks it.
            counters = dict(self.counters) if equip else dict.fromkeys(self.counters)
            with interrupts.not_inherited():
                running[pool.submit(functools.partial(_on_worker, work, task, host, counters))] = index, task, host

        for host in itertools.islice(itertools.cycle(self.hosts), min(self._width, len(tasks))):
            start(*waiting.popleft(), host)
        while running:
            with interrupts.allowed():
                done = futures.wait(running, return_when=futures.FIRST_COMPLETED).done
            for future in done:
                index, task, host = running.pop(future)
                result = _result(future)
                if isinstance(result, _Unequipped):
                    start(index, task, host, equip=True)
                elif (following := then(index, result)) is not None:
                    start(index, following, host)
                elif waiting:
                    start(*waiting.popleft(), host)

    @functools.cached_property
    def _pool(self) -> futures.Executor:
        if not self._scheduler:
            return self._stack.enter_context(_processes(self._width))
        client = self._stack.enter_context(_client(self._scheduler))
        self._width = max(self._width, sum(client.nthreads().values()))
        pool: futures.Executor = client.get_executor(pure=False)
        return pool


@contextmanager
def _processes(count: int) -> Iterator[futures.Executor]:
    import multiprocessing

    # Spawned, because a fork would inherit the caller's threads and its hold on the store.
    context = multiprocessing.get_context("spawn")
    theirs, ours = context.Pipe(duplex=False)
    with theirs, futures.ProcessPoolExecutor(count, context, _follow_caller, (theirs,)) as pool, ours:
        yield pool


def _follow_caller(lifeline: "Connection") -> None:
    """A local worker leaves Ctrl-C to the caller, and ends when the caller lets go of `lifeline` or dies."""

    def watch() -> None:
        try:
            lifeline.poll(None)
        finally:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        hint = 'In a clone of LangQuant, run: pip install ".[cluster]"'
        raise LangQuantError("`scheduler=` needs Dask.", hint) from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=CLUSTER_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        hint = "Start one with `dask scheduler`, and give its address as tcp://HOST:PORT."
        raise LangQuantError(f"Cannot reach a Dask scheduler at {address}: {error}.", hint) from None
    try:
        try:
            client.wait_for_workers(1, timeout=CLUSTER_PATIENCE)
        except TimeoutError:
            hint = f"Start one with `dask worker {address}`."
            raise LangQuantError(f"The scheduler at {address} has no workers.", hint) from None
        yield client
    finally:
        client.close()


def _result(future: "futures.Future[R]") -> R:
    try:
        return future.result()
    except Exception as error:
        lost = isinstance(error, futures.BrokenExecutor | futures.CancelledError)
        if lost or type(error).__module__.startswith("distributed."):
            hint = "Check the workers and their memory, and run the command again."
            raise LangQuantError(f"The workers were lost ({type(error).__name__}).", hint) from error
        raise


class _Unequipped:
    """A worker's answer when it lacks a counter."""


class _Kept(threading.local):
    """What a worker's thread keeps between tasks."""

    def __init__(self) -> None:
        self.equipment: dict[Endpoints, Equipment] = {}
        self.counters = {ESTIMATOR.name: ESTIMATOR}


_KEPT = _Kept()


def _on_worker(
    work: Callable[[Bench, T], R], task: T, host: Endpoints, counters: Mapping[str, Counter | None]
) -> R | _Unequipped:
    _KEPT.counters.update({name: counter for name, counter in counters.items() if counter})
    if not counters.keys() <= _KEPT.counters.keys():
        return _Unequipped()
    return work(Bench(_KEPT.equipment.setdefault(host, Equipment(host)), _KEPT.counters), task)
