"""Reads a line of versions as the steps of a replay: plain values, each with at most one exchange."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from langquant.errors import LangQuantError
from langquant.events import Add, Event, Evict, Ledger, Op, Replace, Set
from langquant.session.codec import NOT_EDITS, event_of
from langquant.state import Exchange, Item, Settings, State
from langquant.statefile import Document, document_of
from langquant_store.records import EventRow


class _Step(Struct, frozen=True):
    #: The version that this step does again, with its turn and time.
    version: int
    turn: int
    time: datetime


class Turn(_Step, frozen=True):
    exchange_id: str
    exchange: Exchange
    #: The version that first tried this exchange: an earlier one if this is a `retry`.
    first_try: int


class Setting(_Step, frozen=True):
    settings: Settings


class Edit(_Step, frozen=True):
    """A change by hand, without the evictions that it caused. `targets` are the items that its operations name."""

    origin: str
    ops: tuple[Op, ...]
    targets: dict[int, Item]
    #: For `load`, the state that the file gave.
    loaded: Document | None


Step = Turn | Setting | Edit


def steps_after(
    line: Sequence[EventRow], done: int, exchanges: Mapping[str, Exchange]
) -> tuple[Settings, Sequence[Step]]:
    """The settings of `line` at its version `done`, and the steps from there to its end.

    A turn that `retry` made again is one step, in the place of its last try and with the time of its first.
    """
    reader, settings = StepReader(), Settings()
    steps: dict[str | int, Step] = {}
    tries: dict[str, EventRow] = {}
    for row in line:
        event = event_of(row)
        first, by_hand = tries.setdefault(event.exchange, row), reader.read(row, event)
        if row.version <= done:
            settings = reader.ledger.settings
        elif event.exchange:
            steps.pop(event.exchange, None)
            said = _said(exchanges, event.exchange, row.turn)
            steps[event.exchange] = Turn(row.version, row.turn, first.time, event.exchange, said, first.version)
        else:
            steps[row.version] = by_hand
    return settings, list(steps.values())


class StepReader:
    """Takes the events of a line in order, from its root."""

    def __init__(self) -> None:
        self.ledger = Ledger(State())
        self._born: dict[int, Item] = {}

    def read(self, row: EventRow, event: Event) -> Setting | Edit:
        """The step that `event` is, unless it is a turn."""
        ledger, place = self.ledger, (row.version, row.turn, row.time)
        ops = tuple(op for op in event.ops if not isinstance(op, Evict))
        named = (op.id for op in ops if not isinstance(op, Add | Set))
        targets = {old: ledger.items.get(old, self._born[old]) for old in named if old in self._born}
        self._born |= {op.item.id: op.item for op in ops if isinstance(op, Add | Replace)}
        for op in ops:
            ledger.apply(op)
        loaded = document_of(ledger.state()) | {"turn": row.turn} if row.origin == "load" else None
        for eviction in event.ops:
            if isinstance(eviction, Evict):
                ledger.apply(eviction)
        if row.origin in NOT_EDITS:
            return Setting(*place, ledger.settings)
        return Edit(*place, row.origin, ops, targets, loaded)


def _said(exchanges: Mapping[str, Exchange], exchange_id: str, turn: int) -> Exchange:
    if exchange_id not in exchanges:
        raise LangQuantError(
            f"The transcript does not hold turn {turn}, so it cannot be replayed.",
            "A replay needs transcript.duckdb beside state.duckdb. `start=` starts at a later version.",
        )
    return exchanges[exchange_id]
