"""The rows of a store. Each struct's attributes are its table's columns, in order. Times are UTC."""

import hashlib
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

#: Every this many steps from the root, a version has a snapshot. It bounds the events that a load folds.
SNAPSHOT_EVERY = 100


class EventRow(Struct, frozen=True):
    session: str
    version: int
    parent: int | None
    #: Steps from the root, and the nearest version on the way there that has a snapshot (or is the root).
    depth: int
    base: int
    turn: int
    time: datetime
    origin: str
    payload: str
    hash: str


class NewEvent(Struct, frozen=True):
    turn: int
    time: datetime
    origin: str
    payload: str
    #: Gives the state after the event. Called only where a snapshot is due.
    snapshot: Callable[[], bytes]


MoveKind = Literal["turn", "edit", "checkout", "undo", "branch"]


class Move(Struct, frozen=True):
    """A head going from `previous` to `version`. With `checkout`, the session's HEAD goes along."""

    seq: int
    session: str
    time: datetime
    kind: MoveKind
    branch: str | None
    previous: int | None
    version: int
    checkout: bool


class Head(Struct, frozen=True):
    """A place in a session: an event, and the branch that it is the head of, if any."""

    row: EventRow
    branch: str | None
    #: `EventLog.activity` when this place was taken.
    seq: int
    erasures: int


class NameRow(Struct, frozen=True):
    seq: int
    session: str
    time: datetime
    name: str


class SnapshotRow(Struct, frozen=True):
    session: str
    version: int
    #: As `packed` gives it.
    payload: bytes


class ErasureRow(Struct, frozen=True):
    """The files were written anew. Whoever read them before must read them again."""

    time: datetime
    kind: Literal["text", "session", "recovery"]
    versions: int
    messages: int


class SessionRow(Struct, frozen=True):
    id: str
    name: str
    used: datetime


#: A "partial" reply broke off and makes no turn. An "interrupted" one was stopped by the user, and makes one.
Status = Literal["whole", "partial", "interrupted", "erased"]


class MessageRow(Struct, frozen=True):
    session: str
    exchange: str
    #: The version that the exchange was made on.
    version: int
    time: datetime
    #: The speaker's own calendar day, which may differ from that of `time`; empty if unknown.
    day: str
    role: Literal["user", "tool", "assistant"]
    content: str
    status: Status


class CallRow(Struct, frozen=True):
    """A model call. `version` is the state that a reply was made from, or the event that an update made."""

    session: str
    exchange: str
    version: int
    purpose: Literal["reply", "update"]
    position: int
    model: str
    #: Empty once erased.
    request_hash: str
    prompt_version: str
    #: The state model's raw answer; none for a reply or a failed call.
    answer: str | None
    prompt_tokens: int | None
    answer_tokens: int | None
    seconds: float
    #: For a reply, the ids of the shelved items that it was sent with. None in format 1.
    recalled: list[int] | None = None


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def packed(snapshot: bytes) -> bytes:
    return zlib.compress(snapshot)


def unpacked(payload: bytes | None) -> bytes | None:
    """A snapshot is only a cache, so a damaged one is as good as none."""
    try:
        return zlib.decompress(payload) if payload else None
    except zlib.error:
        return None


def chained(session: str, version: int, parent: EventRow | None, event: NewEvent | EventRow) -> EventRow:
    """The row that holds `event` as `version` under `parent`. Its hash covers the parent's and the stored bytes."""
    depth = parent.depth + 1 if parent else 0
    base = parent.base if parent and depth % SNAPSHOT_EVERY else version
    time = event.time.isoformat(timespec="microseconds")
    covered = (parent.hash if parent else "", session, version, event.turn, time, event.origin, event.payload)
    digest = hashlib.sha256("\n".join(map(str, covered)).encode()).hexdigest()
    above = parent.version if parent else None
    return EventRow(session, version, above, depth, base, event.turn, event.time, event.origin, event.payload, digest)
