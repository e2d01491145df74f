"""What a line of versions still has of the user's values and of the replies. Pure: no store and no model."""

import functools
from collections.abc import Mapping, Sequence

from msgspec import Struct

from langquant.english.words import content
from langquant.events import Event, Evict, Expire, Replace, Retire
from langquant.recall import Shelf
from langquant.state import Exchange
from langquant_replay.comparing.stated import Holders, Identity, Stated, stated
from langquant_replay.scoring.duplicates import Cover, lines

#: What something on the shelf counts for in the score, since a message may fail to recall it. On the work chats that
#: are for tuning, weights from 0.15 to 0.5 rank branches about equally well.
SHELF_WEIGHT = 0.25
#: A sentence with fewer content words is a courtesy, such as "Glad you like it!".
_FEWEST_WORDS = 3

_OUTCOMES = {Replace: "replaced", Retire: "retired", Evict: "evicted", Expire: "expired"}


class Fate(Struct, frozen=True):
    """What became of a value: "held", "never kept", or "replaced", "retired", "evicted" or "expired" in `turn`."""

    outcome: str
    turn: int | None = None
    #: Whether a value that the state lacks is on the shelf, and not as outdated.
    shelved: bool = False

    @property
    def lost(self) -> bool:
        return self.outcome != "held" and not self.shelved


class Kept(Struct, frozen=True):
    """How many of some lines or values are in the state, only on the shelf, and in neither."""

    held: int = 0
    shelved: int = 0
    lost: int = 0

    def __add__(self, other: "Kept") -> "Kept":
        return Kept(self.held + other.held, self.shelved + other.shelved, self.lost + other.lost)

    @property
    def total(self) -> int:
        return self.held + self.shelved + self.lost


class Memory:
    def __init__(self, events: Sequence[Event], said: Mapping[str, Exchange]) -> None:
        self.shelf = shelf = Shelf(events)
        self._texts = [shelf.item(row).full_text for row in range(len(shelf.ids))]
        self._places = [shelf.place(row) for row in range(len(shelf.ids))]
        self._ends: dict[int | None, tuple[int, str, int]] = {}
        for at, event in enumerate(events):
            for op in event.ops:
                if isinstance(op, Replace | Retire | Evict | Expire):
                    self._ends[shelf.row(op.id)] = at, _OUTCOMES[type(op)], event.turn
        #: The turn of each exchange that the transcript has.
        self.turns = {event.exchange: event.turn for event in events if event.exchange in said}
        self.stated: dict[Identity, Stated] = stated((turn, said[it].user) for it, turn in self.turns.items())
        holders = Holders(self._texts if self.stated else ())
        self.fates = {key: self._fate(holders.of(key, value.text)) for key, value in self.stated.items()}
        state, shelved = self._cover("state"), self._cover("shelved", "earlier")
        #: By exchange, for the replies that have any lines.
        self.replies = {it: _kept(own, state, shelved) for it in self.turns if (own := made(said[it].assistant))}

    @property
    def values(self) -> Kept:
        fates = self.fates.values()
        return Kept(
            sum(it.outcome == "held" for it in fates), sum(it.shelved for it in fates), sum(it.lost for it in fates)
        )

    @property
    def lines(self) -> Kept:
        return sum(self.replies.values(), Kept())

    def score(self, recalls: bool) -> float | None:
        """The share of the values and the lines together. The shelf is of no use to a branch that never `recalls`."""
        kept = self.values + self.lines
        return (kept.held + SHELF_WEIGHT * kept.shelved * recalls) / kept.total if kept.total else None

    def _cover(self, *places: str) -> Cover:
        return Cover([text for text, place in zip(self._texts, self._places, strict=True) if place in places])

    def _fate(self, rows: set[int]) -> Fate:
        places = {self._places[row] for row in rows}
        if not rows or "state" in places:
            return Fate("held" if rows else "never kept")
        _, outcome, turn = self._ends[max(rows, key=lambda row: (self._ends[row][0], row))]
        return Fate(outcome, turn, not places.isdisjoint(("shelved", "earlier")))


@functools.lru_cache(maxsize=16384)
def made(reply: str) -> tuple[str, ...]:
    """The lines of a reply, less its questions and courtesies. Cached, because branches share their replies."""
    return tuple(
        line.text
        for line in lines(reply)
        if len(content(line.text)) >= (_FEWEST_WORDS if line.kind == "sentence" else 1)
        and not (line.kind == "sentence" and line.text.endswith(("?", "？")))
    )


def _kept(own: Sequence[str], state: Cover, shelf: Cover) -> Kept:
    rest = [line for line in own if not state.holds_line(line)]
    shelved = sum(map(shelf.holds_line, rest))
    return Kept(len(own) - len(rest), shelved, len(rest) - shelved)
