"""What length costs: the state file's growth, and the time of a durable turn in a short and in a long session.

DuckDB rewrites blocks at every checkpoint, so each turn's event is committed alone, as in a chat. Only the
transcript, whose size is not the subject, is written in batches.
"""

import contextlib
import itertools
import time
from collections.abc import Generator, Iterator
from typing import Any

import synthetic
from bench import Bench, forget, played, require_full
from msgspec.structs import replace
from results import Result, slower, times

from langquant import turn
from langquant.models.base import Ending, Endpoints, Model, ModelInfo, Request
from langquant.models.equipment import Equipment
from langquant.recall import Shelf
from langquant.session import transcript
from langquant.state import Settings, State
from langquant.statefile import document_of
from langquant_store.log import new_id
from langquant_store.records import CallRow, MessageRow, now

#: The two sessions take turns in runs of this length, so that a slow spell of the machine falls on both.
RUN = 20
TRANSCRIPT_BATCH = 1000


class Instant:
    """A chat model that gives `reply` at once: what is left of a turn is the engine."""

    reply = ""

    def counter(self) -> None:
        return None

    def close(self) -> None:
        pass

    def info(self) -> ModelInfo:
        return ModelInfo("instant", "", 16384)

    def wire(self, request: Request) -> tuple[str, dict[str, Any]]:
        return "", {}

    def stream(self, request: Request) -> Generator[str | Ending]:
        yield self.reply
        yield Ending()


class InstantEquipment(Equipment):
    def __init__(self, model: Instant) -> None:
        super().__init__(Endpoints())
        self._instant = model

    def chat_model(self, settings: Settings) -> Model:
        return self._instant


class Session:
    """The generated conversation in a store of its own."""

    def __init__(self, bench: Bench) -> None:
        self.folder, self._model, self._shelf = bench.folder(), Instant(), Shelf()
        self._exchanges = synthetic.exchanges(briefing=bench.sizes.short // 2)
        self.conversation = bench.conversation(self.folder, InstantEquipment(self._model))
        self.conversation.choose(updater="rules", budget=bench.sizes.store_budget, tokenizer=bench.tokenizer)
        self.conversation.connect()
        self.conversation.begin()
        self.tokens = self.operations = 0

    def grow(self, turns: int) -> Iterator[State]:
        """Go on to turn `turns`, and give the state after each."""
        conversation, timeline = self.conversation, self.conversation.timeline
        while left := min(turns - conversation.state.turn, TRANSCRIPT_BATCH):
            batch = list(itertools.islice(self._exchanges, left))
            messages: list[MessageRow] = []
            calls: list[CallRow] = []
            steps = played(conversation.state, self._shelf, iter(batch), conversation.counter)
            for exchange, (event, state) in zip(batch, steps, strict=True):
                pending, version = transcript.Pending(new_id(), exchange), timeline.head.row.version
                messages += transcript.exchange_rows(timeline.id, pending, version, now())
                call = turn.Call(event.scaffold.hash, None, Ending(), 0.0)
                calls.append(transcript.reply_row(timeline.id, pending.id, version, state.settings.model, call))
                timeline.commit("chat", replace(event, exchange=pending.id))
                self.tokens, self.operations = event.scaffold.tokens, self.operations + len(event.ops)
                yield state
            conversation.store.transcript.write(messages, calls)
        require_full(self.tokens, conversation.state.settings.budget)

    def timed_turn(self) -> float:
        """All that a turn does but the model: the request, the message and reply stored, the update committed."""
        exchange = next(self._exchanges)
        self._model.reply = exchange.assistant
        started = time.perf_counter()
        asked = self.conversation.prepare(exchange.user)
        pending = self.conversation.finish(asked, *turn.complete(self.conversation.model, asked.request))
        version = self.conversation.update(pending, "chat")
        seconds = time.perf_counter() - started
        if version.failure:
            raise RuntimeError(f"An update failed: {version.failure}")
        return seconds

    def state_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("state.duckdb*"))


def compare(bench: Bench) -> list[Result]:
    short, long = Session(bench), Session(bench)
    with contextlib.closing(short.conversation), contextlib.closing(long.conversation):
        growth = _growth(bench, long)
        return [_engine(bench, short, long), growth]


def _growth(bench: Bench, session: Session) -> Result:
    sizes, path = bench.sizes, str(bench.folder() / "checkpoints.sqlite")
    ours, theirs, operations = [], [], []
    for turns in (sizes.growth_from, sizes.long):
        for state in session.grow(turns):
            bench.peers.ask("checkpoint", path=path, state=document_of(state))
        ours.append(float(session.state_bytes()))
        theirs.append(float(bench.peers.ask("checkpoints_size", path=path)))
        operations.append(session.operations)
    count = sizes.long - sizes.growth_from
    grown, other = (ours[1] - ours[0]) / count, (theirs[1] - theirs[0]) / count
    return Result(
        work=f"Growth of the state file, turns {sizes.growth_from:,} to {sizes.long:,}, "
        f"{sizes.store_budget:,}-token state",
        ours=f"{grown:,.0f} bytes a turn",
        against=f"LangGraph's SqliteSaver: {other:,.0f} bytes a turn",
        outcome=f"{times(other / grown)} smaller" if grown > 0 else "too few turns to fill a block",
        note=f"A turn made {(operations[1] - operations[0]) / count:.1f} operations. The files ended at "
        f"{ours[1] / 1e6:,.1f} MB and {theirs[1] / 1e6:,.1f} MB.",
        samples={"ours, bytes": ours, "against, bytes": theirs},
    )


def _engine(bench: Bench, short: Session, long: Session) -> Result:
    sizes = bench.sizes
    forget()
    for _ in short.grow(sizes.short):
        pass
    # Fills the memos for the long session's items again, as its earlier turns had.
    long.timed_turn()
    early: list[float] = []
    late: list[float] = []
    for _ in range(sizes.engine_turns // RUN):
        early += [short.timed_turn() for _ in range(RUN)]
        late += [long.timed_turn() for _ in range(RUN)]
    work = f"One durable turn without the model, at {sizes.long:,} turns"
    return slower(work, late, f"at {sizes.short:,} turns", early)
