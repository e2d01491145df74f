"""The shelf: what has left the state and may come back. Like the state, it is a fold over one branch's events."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

import msgspec

from langquant.events import BY_HAND, WITHDRAWN, Add, Event, Evict, Expire, Replace, Retire, standing_after
from langquant.state import Item, Shelved, Standing

if TYPE_CHECKING:
    from langquant.recall.index import Index

Place = Standing | Literal["state", "gone"]
#: Each place by its code in `Shelf.places`.
PLACES: tuple[Place, ...] = ("gone", "state", "shelved", "earlier", "outdated")
GONE, STATE, SHELVED, EARLIER, OUTDATED = range(len(PLACES))

_ITEMS = msgspec.json.Decoder(Item)


class Cache(Protocol):
    """Bytes by key. It may lose any of them, but never gives a wrong value."""

    def reader(self) -> AbstractContextManager[Callable[[str], bytes | None]]: ...

    def write(self, entries: Mapping[str, bytes]) -> None: ...


class Mark(NamedTuple):
    """A shelf before some events: its numbers of rows and of drops, and the place of each row that they may move."""

    rows: int
    dropped: int
    places: dict[int, int]


class Shelf:
    """Every item that the branch has held, in order of birth, and where each is now. `apply` changes it in place.

    An item's position in that order is its `row`, here and in the index.
    """

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.ids: list[int] = []
        #: An item that was loaded from a cache stays encoded until it is wanted.
        self.items: list[Item | msgspec.Raw] = []
        self.places = bytearray()
        #: The rows of the items that the user took away, each with the number of rows that there were then.
        self.dropped: list[tuple[int, int]] = []
        #: Runs of rows from the first on that no later event adds to, each with a name that stands for its items.
        self.sealed: list[tuple[str, range]] = []
        #: Where the index of those runs, and the vector of each text, are kept between processes.
        self.cache: Cache | None = None
        #: Made at the first search, and brought up to date at each later one.
        self.index: Index | None = None
        for event in events:
            self.apply(event)

    def __getstate__(self) -> dict[str, object]:
        """Encoded items travel between processes several times as fast, and few of them are ever wanted again."""
        items = [it if isinstance(it, msgspec.Raw) else msgspec.Raw(msgspec.json.encode(it)) for it in self.items]
        return vars(self) | {"items": items}

    def __len__(self) -> int:
        """The number of items on the shelf."""
        return len(self.places) - self.places.count(GONE) - self.places.count(STATE)

    def apply(self, event: Event) -> None:
        for op in event.ops:
            if isinstance(op, Replace | Retire | Evict | Expire) and (row := self.row(op.id)) is not None:
                self.places[row] = PLACES.index(standing_after(op, self.item(row)) or "gone")
                if isinstance(op, Retire) and op.reason in (BY_HAND, WITHDRAWN):
                    self.dropped.append((row, len(self.ids)))
            if isinstance(op, Add | Replace):
                self.ids.append(op.item.id)
                self.items.append(op.item)
                self.places.append(STATE)

    def mark(self, events: Iterable[Event]) -> Mark:
        """Take it before `events` are applied."""
        rows = (
            self.row(op.id) for event in events for op in event.ops if isinstance(op, Replace | Retire | Evict | Expire)
        )
        return Mark(len(self.ids), len(self.dropped), {row: self.places[row] for row in rows if row is not None})

    def rewind(self, mark: Mark) -> None:
        """Take back the events that `mark` was taken for."""
        del self.ids[mark.rows :], self.items[mark.rows :], self.places[mark.rows :], self.dropped[mark.dropped :]
        for row, place in mark.places.items():
            self.places[row] = place
        self.index = None

    def row(self, item_id: int) -> int | None:
        row = bisect.bisect_left(self.ids, item_id)
        return row if row < len(self.ids) and self.ids[row] == item_id else None

    def item(self, row: int) -> Item:
        if not isinstance(item := self.items[row], Item):
            item = self.items[row] = _ITEMS.decode(item)
        return item

    def place(self, row: int) -> Place:
        return (
            "gone" if self.dropped and self.places[row] > STATE and self._is_barred(row) else PLACES[self.places[row]]
        )

    def get(self, ids: Iterable[int]) -> tuple[Shelved, ...]:
        """Those of `ids` that are on the shelf."""
        return tuple(self._shelved(row for item_id in ids if (row := self.row(item_id)) is not None))

    def __iter__(self) -> Iterator[Shelved]:
        return self._shelved(range(len(self.ids)))

    def _shelved(self, rows: Iterable[int]) -> Iterator[Shelved]:
        for row in rows:
            place = self.place(row)
            if place != "state" and place != "gone":
                yield Shelved(self.item(row), place)

    def barred_by(self, dropped: int, rows: int) -> list[int]:
        """The rows of the shelf that an entry of `dropped` takes with it."""
        gone = self.item(dropped)
        return [row for row in range(rows) if self.places[row] > STATE and _bars(gone, self.item(row))]

    def _is_barred(self, row: int) -> bool:
        item = self.item(row)
        return any(_bars(self.item(dropped), item) for dropped, rows in self.dropped if row < rows)


def _bars(gone: Item, item: Item) -> bool:
    """Whether `item` is an earlier version of one that the user took away afterwards, or quotes it."""
    return ((gone.root or gone.id) == (item.root or item.id) and item.id < gone.id) or gone.text in item.text
