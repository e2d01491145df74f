"""Events and states to and from the bytes that the store holds."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import msgspec

from langquant.errors import StoreError
from langquant.events import Event, fold
from langquant.state import State
from langquant_store.log import EventLog
from langquant_store.records import EventRow, NewEvent, now

#: The origins of the events that are neither a turn nor an edit.
NOT_EDITS = ("create", "settings", "replay")

_EVENTS = msgspec.json.Decoder(Event)
_STATES = msgspec.json.Decoder(State)


class Entry(msgspec.Struct, frozen=True):
    """An event to be stored. Without a time, it gets the present one."""

    origin: str
    event: Event
    time: datetime | None = None


def batch(before: State, entries: Sequence[Entry]) -> list[NewEvent]:
    """The rows for `entries`, which follow the state `before`. A state is folded only where a snapshot is due."""
    folded = {0: before}

    def snapshot(count: int) -> bytes:
        start = max(known for known in folded if known <= count)
        folded[count] = fold(folded[start], (entry.event for entry in entries[start:count]))
        return msgspec.json.encode(folded[count])

    return [
        NewEvent(
            entry.event.turn,
            entry.time or now(),
            entry.origin,
            msgspec.json.encode(entry.event).decode(),
            functools.partial(snapshot, count),
        )
        for count, entry in enumerate(entries, 1)
    ]


def event_of(row: EventRow) -> Event:
    try:
        return _EVENTS.decode(row.payload)
    except msgspec.DecodeError as error:
        raise StoreError(f"Version {row.version} is damaged: {error}.", "Run `langquant verify`.") from None


def snapshot_state(snapshot: bytes) -> State:
    try:
        return _STATES.decode(snapshot)
    except msgspec.DecodeError as error:
        raise StoreError(f"A snapshot is damaged: {error}.", "Run `langquant verify`.") from None


def state_at(log: EventLog, row: EventRow) -> State:
    try:
        snapshot, tail = log.since_snapshot(row)
        start = snapshot_state(snapshot) if snapshot else State()
    except StoreError:
        # A snapshot is only a cache. If it is the events that are at fault, this fails too.
        start, tail = State(), log.line(row)
        if not tail or tail[0].parent is not None:
            raise
    return fold(start, map(event_of, tail))


def folded(snapshot: bytes | None, line: Sequence[EventRow]) -> State | None:
    """The state at the end of `line`, if that starts at the root or at the version of a sound `snapshot`."""
    if line and line[0].parent is None:
        return fold(State(), map(event_of, line))
    with suppress(StoreError):
        if snapshot and line and line[0].version == line[0].base:
            return fold(snapshot_state(snapshot), map(event_of, line[1:]))
    return None


def last_children(rows: Sequence[EventRow]) -> dict[int | None, int]:
    """For a walk over every branch in order of version: after which version each state is needed no more."""
    return {row.parent: row.version for row in rows}
