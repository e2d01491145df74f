"""Events, their operations, and `evolve`, which is pure and total: it never judges, counts tokens or reads a clock.

Tags and attribute names are the stored format. They never change meaning.
"""

from collections.abc import Iterable
from typing import assert_never

from msgspec import Struct
from msgspec.structs import replace

from langquant.state import Item, Settings, Standing, State


class _Op(Struct, frozen=True, omit_defaults=True, tag_field="op"):
    pass


class Add(_Op, frozen=True, tag="add"):
    item: Item


class Replace(_Op, frozen=True, tag="replace"):
    """Item `id` goes, and `item` joins the end of the state under an id of its own."""

    id: int
    item: Item


class Retire(_Op, frozen=True, tag="retire"):
    id: int
    reason: str = ""


class Evict(_Op, frozen=True, tag="evict"):
    id: int
    reason: str


class Expire(_Op, frozen=True, tag="expire"):
    id: int


class Pin(_Op, frozen=True, tag="pin"):
    id: int


class Unpin(_Op, frozen=True, tag="unpin"):
    id: int


class Set(_Op, frozen=True, tag="set"):
    settings: Settings


Op = Add | Replace | Retire | Evict | Expire | Pin | Unpin | Set

#: Reasons for `Retire` that have a meaning. After the first two, nothing that repeats the item is recalled either.
BY_HAND = "by hand"
WITHDRAWN = "withdrawn by the user"
SUPERSEDED = "superseded by item "


class Refusal(Struct, frozen=True, omit_defaults=True):
    """A proposed change that was dropped or altered. It never quotes the change: that text was not admitted."""

    reason: str
    id: int | None = None


class Stamp(Struct, frozen=True):
    """The scaffold that an event leads to, as `verify` will expect to find it."""

    hash: str
    tokens: int
    layout_version: int


class Event(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One step from a state to the next."""

    turn: int
    scaffold: Stamp
    ops: tuple[Op, ...] = ()
    refused: tuple[Refusal, ...] = ()
    #: The id of the exchange that this event took in; empty for edits and settings.
    exchange: str = ""
    #: The ids of the shelved items that the message was sent with, and of those that the updater was shown.
    recalled: tuple[int, ...] = ()
    related: tuple[int, ...] = ()
    updater: str = ""
    updater_version: str = ""
    #: The name and version of the reader that answered `decide`'s questions of language.
    reader: str = ""
    #: Why the update failed. The turn still counts.
    failure: str = ""
    #: Why `rules` stood in for the updater.
    stand_in: str = ""
    seconds: float = 0.0
    #: Facts about the run that made the event, such as a replay's model digest.
    about: tuple[tuple[str, str], ...] = ()


def evolve(state: State, event: Event) -> State:
    return fold(state, (event,))


def fold(state: State, events: Iterable[Event]) -> State:
    ledger = Ledger(state)
    for event in events:
        ledger.turn = event.turn
        for op in event.ops:
            ledger.apply(op)
    return ledger.state()


def standing_after(op: Replace | Retire | Evict | Expire, old: Item) -> Standing | None:
    """Where `op` leaves the item `old`: on the shelf, or with `None`, gone. The `shelf` view says the same in SQL."""
    if isinstance(op, Evict | Expire):
        return "shelved" if old.value > 0 or old.expires is None else None
    if isinstance(op, Retire) and not op.reason.startswith(SUPERSEDED):
        return None
    if isinstance(op, Replace) and op.item.full_text == old.full_text:
        return None  # It was accepted, pinned, restored or said again, and lives on under the new id.
    return "earlier" if old.field == "artifacts" else "outdated"


class Ledger:
    """A state opened for a run of operations, so that a long fold does not copy every item at every step."""

    def __init__(self, state: State) -> None:
        self.items = {item.id: item for item in state.items}
        self.turn = state.turn
        self.settings = state.settings
        self.next_id = state.next_id

    def apply(self, op: Op) -> None:
        """An operation on an item that is not there changes nothing."""
        match op:
            case Add(item=item):
                self._admit(item)
            case Replace(id=old, item=item):
                self.items.pop(old, None)
                self._admit(item)
            case Retire(id=old) | Evict(id=old) | Expire(id=old):
                self.items.pop(old, None)
            case Pin(id=target) | Unpin(id=target):
                if target in self.items:
                    self.items[target] = replace(self.items[target], pinned=isinstance(op, Pin))
            case Set(settings=settings):
                self.settings = settings
            case _:
                assert_never(op)

    def state(self) -> State:
        return State(items=tuple(self.items.values()), turn=self.turn, settings=self.settings, next_id=self.next_id)

    def _admit(self, item: Item) -> None:
        self.items[item.id] = item
        self.next_id = max(self.next_id, item.id + 1)
