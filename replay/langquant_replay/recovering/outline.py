"""Which versions a damaged session had, and how they hung together, as far as its remaining rows tell.

Up to the last event or move that is left, versions keep their numbers. Beyond it there is only the transcript, in which
each message names the version that it was made on. Edits have left no trace there, so the rest is numbered anew.
"""

import collections
from contextlib import suppress
from datetime import datetime

from msgspec import Struct

from langquant.errors import StoreError
from langquant.events import Event
from langquant.session import transcript
from langquant.session.codec import event_of
from langquant_store.contents import Contents
from langquant_store.records import EventRow, MessageRow, chained

#: A row whose version lies further than this beyond all that is left has a damaged number.
_LARGEST_GAP = 10_000


class Slot(Struct):
    version: int
    parent: int | None
    #: The exchange that it took in, if any.
    exchange: str = ""
    row: EventRow | None = None
    #: The row's event, if it can be read; and whether nothing speaks against the row's hash.
    event: Event | None = None
    trusted: bool = False


class Outline:
    def __init__(self, held: Contents) -> None:
        self._held = held
        self.exchanges = transcript.exchanges(held.transcript)
        self.asked: dict[str, MessageRow] = {row.exchange: row for row in held.transcript if row.role == "user"}
        #: For each exchange beyond the last event, the new number of the version that it was made on.
        self.made_on: dict[str, int] = {}
        #: The move that came with each version, or with the last of several.
        self._added = {move.version: move for move in held.moves if move.kind in ("turn", "edit")}
        rows = {row.version: row for row in reversed(held.events)}
        last = max(it for it in (0, *rows, *self._added) if it < len(held.events) + len(held.transcript) + _LARGEST_GAP)
        self.slots = [self._slot(version, rows) for version in range(last + 1)]
        self._fill_holes()
        self._add_tail()

    def _slot(self, version: int, rows: dict[int, EventRow]) -> Slot:
        row = rows.get(version)
        slot = Slot(version, row.parent if row and row.parent in range(version) else self._parent(version), row=row)
        if row:
            parent = rows.get(slot.parent) if version and slot.parent is not None else None
            slot.trusted = bool(version and not parent) or chained(row.session, version, parent, row) == row
            with suppress(StoreError):
                slot.event = event_of(row)
                slot.exchange = slot.event.exchange
        return slot

    def _parent(self, version: int) -> int | None:
        previous = self._added[version].previous if {version, version - 1} <= self._added.keys() else None
        return previous if previous in range(version) else version - 1 if version else None

    def _fill_holes(self) -> None:
        taken = {slot.exchange for slot in self.slots}
        free = collections.defaultdict[int, list[str]](list)
        for exchange in self.exchanges:
            free[self.asked[exchange].version] += [exchange] * (exchange not in taken)
        for slot in self.slots:
            move = self._added.get(slot.version)
            if slot.event or slot.parent is None or (move and (move.kind, move.previous) == ("edit", slot.parent)):
                continue
            # A turn that another writer overtook was made on an earlier version.
            places = range(slot.parent, -1, -1) if move and move.checkout else [slot.parent]
            slot.exchange = next((free[place].pop(0) for place in places if free.get(place)), "")

    def _add_tail(self) -> None:
        last, taken = len(self.slots) - 1, {slot.exchange for slot in self.slots}
        answered = {row.exchange: row.time for row in self._held.transcript if row.role == "assistant"}
        order = list(self.asked)
        start = max((at + 1 for at, exchange in enumerate(order) if exchange in taken), default=0)
        places: dict[int, int] = {}
        # For each turn so far: the old version that it was made on, its new version, and when its reply ended.
        turns: list[tuple[int, int, datetime]] = []
        for at, (exchange, message) in enumerate(self.asked.items()):
            old = message.version
            if 0 <= old <= last:
                if at < start:
                    continue
                places[old] = old
            # A version that was lost comes from the latest turn before it, or from edits after that.
            elif old not in places:
                places[old] = next((new for made_on, new, _ in reversed(turns) if made_on < old), last)
            parent = self.made_on[exchange] = places[old]
            if exchange in self.exchanges and exchange not in taken:
                if turns and turns[-1][0] == old and message.time < turns[-1][2]:  # Two writers at once, not an undo.
                    parent = turns[-1][1]
                turns.append((old, len(self.slots), answered[exchange]))
                self.slots.append(Slot(len(self.slots), parent, exchange))
