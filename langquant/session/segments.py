"""Loads a shelf without folding every event. This module never reads the transcript.

What the events up to a snapshot version, since the one before, do to a shelf is a segment. It is cached under that
version's chain hash, which covers every event on the way there, so it is right on whichever branch asks for it.
"""

from collections.abc import Callable

import msgspec

from langquant.recall.shelf import Shelf
from langquant.session.codec import event_of
from langquant_store.cache import Cache
from langquant_store.log import EventLog
from langquant_store.records import EventRow, Head

#: Raise it when the same events would give another shelf, or a segment other bytes.
VERSION = 1


class _Segment(msgspec.Struct):
    name: str
    #: The name of the segment before; empty for the first.
    previous: str
    #: Of the items that were born in it. The items stay encoded until they are wanted.
    ids: list[int]
    items: list[msgspec.Raw]
    places: bytes
    #: The new places of older rows.
    moved: dict[int, int]
    dropped: list[tuple[int, int]]


_SEGMENTS = msgspec.json.Decoder(_Segment)
_Read = Callable[[str], bytes | None]


def shelf_at(log: EventLog, head: Head) -> Shelf:
    """The shelf at `head`. The segments that the cache lacks are made and saved."""
    shelf = Shelf()
    shelf.cache = cache = Cache(log, head.erasures)
    made: dict[str, bytes] = {}
    rows: list[EventRow] = []
    with log.reading():
        with cache.reader() as read:
            chain, stretches = _sources(log, head.row, read)
        for segment in chain:
            _extend(shelf, segment)
        while stretches:
            for row in stretches.pop():
                rows.append(row)
                if row.depth and row.base == row.version:
                    made[_name(row)], rows = msgspec.json.encode(_sealed(shelf, rows)), []
        # Even with nothing to save: a new file takes its stamp from the log, which is attached now.
        cache.write(made)
    for row in rows:
        shelf.apply(event_of(row))
    return shelf


def _sources(log: EventLog, row: EventRow, read: _Read) -> tuple[list[_Segment], list[list[EventRow]]]:
    """The cached segments on the way to `row`, and the stretches of events after them, the last stretch first."""
    stretches: list[list[EventRow]] = []
    broken: set[str] = set()
    for stretch in log.stretches(row):
        if chain := _chain(_name(stretch[0]), read, broken):
            return chain, [*stretches, stretch[1:]]
        stretches.append(stretch)
    return [], stretches


def _name(row: EventRow) -> str:
    """The hash alone is not enough: an erasure gives all versions that were tampered with the same."""
    return f"shelf {VERSION} {row.session} {row.version} {row.hash}"


def _chain(name: str, read: _Read, broken: set[str]) -> list[_Segment]:
    """The segments from the first to `name`, or none if any is missing. `broken` notes those that lead to a gap."""
    chain: list[_Segment] = []
    while name:
        if name in broken or not (data := read(name)):
            broken.update(segment.name for segment in chain)
            return []
        chain.append(_SEGMENTS.decode(data))
        name = chain[-1].previous
    return chain[::-1]


def _extend(shelf: Shelf, segment: _Segment) -> None:
    shelf.sealed.append((segment.name, range(len(shelf.ids), len(shelf.ids) + len(segment.ids))))
    shelf.ids += segment.ids
    shelf.items += segment.items
    shelf.places += segment.places
    shelf.dropped += segment.dropped
    for row, place in segment.moved.items():
        shelf.places[row] = place


def _sealed(shelf: Shelf, rows: list[EventRow]) -> _Segment:
    """Apply `rows`, and give the segment that does the same."""
    events = [event_of(row) for row in rows]
    mark, name, previous = shelf.mark(events), _name(rows[-1]), shelf.sealed[-1][0] if shelf.sealed else ""
    for event in events:
        shelf.apply(event)
    shelf.sealed.append((name, range(mark.rows, len(shelf.ids))))
    items = [msgspec.Raw(msgspec.json.encode(item)) for item in shelf.items[mark.rows :]]
    moved = {row: shelf.places[row] for row in mark.places}
    places = bytes(shelf.places[mark.rows :])
    return _Segment(name, previous, shelf.ids[mark.rows :], items, places, moved, shelf.dropped[mark.dropped :])
