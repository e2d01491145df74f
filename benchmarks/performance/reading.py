"""`log -n 20` and `show REV` on a very long session, as whole processes, against Python importing DuckDB.

The events are assembled from items that `rules` made, because running it on every turn would take minutes. Their
scaffold hashes are fillers of the right size: these two commands do not read them, but `verify` would refuse them.
"""

import collections
import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import duckdb
import stopwatch
import synthetic
from bench import Bench, played, require_full
from msgspec.structs import astuple, replace
from results import Result, slower

from langquant import scaffold
from langquant.decide import budget
from langquant.events import Add, Event, Evict, Ledger, Op, Stamp
from langquant.recall import Shelf
from langquant.session.codec import Entry, batch
from langquant.settings import default_recall
from langquant.state import State
from langquant_store.log import new_id
from langquant_store.records import SNAPSHOT_EVERY, Move, now

#: The turns of `rules` whose items are used over and over.
PATTERN_TURNS = 200


def compare(bench: Bench) -> list[Result]:
    sizes = bench.sizes
    store = long_store(bench, sizes.events, "rules", budget=sizes.store_budget)
    # The version just before a snapshot has the most events to fold.
    rev = str(sizes.events // 2 // SNAPSHOT_EVERY * SNAPSHOT_EVERY - 1)
    floor, log, show = [], [], []
    for _ in range(sizes.process_runs + 1):
        floor.append(stopwatch.python(store, "-c", "import duckdb"))
        log.append(stopwatch.langquant(store, "log", "-n", "20"))
        show.append(stopwatch.langquant(store, "show", rev))
    require_full(bench.counter.count(show[0].output), sizes.store_budget - default_recall(sizes.store_budget))
    if str(sizes.events) not in log[0].output:
        raise RuntimeError(f"`log` did not list version {sizes.events}.")
    # The first round only brings the files into the system's cache.
    limit, *ours = ([run.seconds for run in runs[1:]] for runs in (floor, log, show))
    return [
        slower(f"`{command}`, {sizes.events:,} events", seconds, '`python -c "import duckdb"`', limit)
        for command, seconds in zip(("log -n 20", f"show {rev}"), ours, strict=True)
    ]


def long_store(bench: Bench, count: int, updater: str, *, budget: int) -> Path:
    """The folder of a store whose one session has `count` turns."""
    folder = bench.folder()
    with contextlib.closing(bench.conversation(folder)) as conversation:
        conversation.choose(updater=updater, budget=budget, tokenizer=bench.tokenizer)
        conversation.begin()
        log, head = conversation.store.log, conversation.timeline.head
        entries = list(itertools.islice(_events(bench, conversation.state), count))
        head = log.append(head, batch(conversation.state, entries), "turn")
        # A chat moves its head at every turn and both commands read the moves, so each version gets its own.
        moves = (
            Move(head.seq + version, head.row.session, now(), "turn", head.branch, version - 1, version, True)
            for version in range(1, count + 1)
        )
    with duckdb.connect(folder / "state.duckdb") as connection, connection.appender("moves") as appender:
        appender.append_rows(map(astuple, moves))
    return folder


def _events(bench: Bench, state: State) -> Iterator[Entry]:
    """Each adds the items of one turn of the pattern, and evicts the oldest in a batch when the state overflows."""
    steps = itertools.islice(played(state, Shelf(), synthetic.exchanges(briefing=0), bench.counter), PATTERN_TURNS)
    pattern = [(event, [op.item for op in event.ops if isinstance(op, Add)]) for event, _ in steps]
    ledger, limit = Ledger(state), state.settings.budget - state.settings.recall_room
    tokens = scaffold.measure(state, bench.counter)
    cost = {it.id: bench.counter.count_line(scaffold.entry(it, "journal")) for _, items in pattern for it in items}
    held: collections.deque[tuple[int, int]] = collections.deque()
    for turn, (model, items) in enumerate(itertools.cycle(pattern), 1):
        ops: list[Op] = []
        for number, item in enumerate(items, ledger.next_id):
            ops.append(Add(replace(item, id=number, expires=None, sources=(replace(item.sources[0], turn=turn),))))
            held.append((number, cost[item.id]))
            tokens += cost[item.id]
        overflowed = tokens > limit
        while overflowed and tokens > limit * (1 - budget.WITH_RECALL.batch):
            number, freed = held.popleft()
            ops.append(Evict(number, "the budget was full, and this was worth the least for its size"))
            tokens -= freed
        ledger.turn = turn
        for op in ops:
            ledger.apply(op)
        stamp = Stamp(scaffold.fingerprint(str(turn)), tokens, scaffold.LAYOUT_VERSION)
        event: Event = replace(model, turn=turn, scaffold=stamp, ops=tuple(ops), exchange=new_id())
        yield Entry("chat", event)
