"""An event in the making. Every operation passes through `evolve`'s own ledger, so the two cannot disagree."""

import functools
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from langquant.events import SUPERSEDED, Add, Event, Ledger, Op, Refusal, Replace, Retire
from langquant.scaffold import stamp
from langquant.state import HEADER_FIELDS, Item, State, with_items
from langquant.text import canonical
from langquant.tokens import Counter


class Draft:
    """`shelved` are items from the shelf. Operations may name them, but they are no part of the state that results."""

    def __init__(self, state: State, turn: int, shelved: Sequence[Item] = ()) -> None:
        self.ledger = Ledger(with_items(state, shelved))
        self.shelved = frozenset(item.id for item in shelved)
        self.ledger.turn = turn
        self.ops: list[Op] = []
        self.refused: list[Refusal] = []

    @property
    def items(self) -> dict[int, Item]:
        return self.ledger.items

    def state(self) -> State:
        state = self.ledger.state()
        if not self.shelved:
            return state
        return replace(state, items=tuple(item for item in state.items if item.id not in self.shelved))

    def event(self, counter: Counter) -> Event:
        scaffold = stamp(self.state(), counter)
        return Event(turn=self.ledger.turn, scaffold=scaffold, ops=tuple(self.ops), refused=tuple(self.refused))

    def apply(self, op: Op) -> None:
        if isinstance(op, Add | Replace):
            self._by_text.setdefault(identity(op.item), []).append(op.item.id)
        self.ledger.apply(op)
        self.ops.append(op)

    def refuse(self, reason: str, item_id: int | None = None) -> None:
        self.refused.append(Refusal(reason, item_id))

    def twin(self, item: Item) -> Item | None:
        """The live item of the same field that says the same, but for case, spacing and a closing full stop."""
        return next((it for it in self.namesakes(item) if it.field == item.field), None)

    def namesakes(self, item: Item) -> list[Item]:
        """The live items of any field that say the same."""
        return [self.items[it] for it in self._by_text.get(identity(item), ()) if it in self.items]

    @functools.cached_property
    def _by_text(self) -> dict[str, list[int]]:
        """The ids of the items that were live at any point of the draft."""
        found: dict[str, list[int]] = {}
        for item in self.items.values():
            found.setdefault(identity(item), []).append(item.id)
        return found

    def holder(self, item: Item) -> Item | None:
        """The live item whose place `item` takes by its nature: the same header field, or the same term."""
        if item.field not in HEADER_FIELDS and not item.term:
            return None
        return next((it for it in self.items.values() if (it.field, it.term) == (item.field, item.term)), None)

    def admit(self, item: Item, replaces: Iterable[int] = ()) -> Item:
        """Give `item` the next id and add it, in place of the live items `replaces` and of its holder."""
        holder = self.holder(item)
        old = [self.items[i] for i in dict.fromkeys([*([holder.id] if holder else []), *replaces])]
        item = replace(item, id=self.ledger.next_id, root=(old[0].root or old[0].id) if old else None)
        self.apply(Replace(old[0].id, item) if old else Add(item))
        for other in old[1:]:
            self.apply(Retire(other.id, f"{SUPERSEDED}{item.id}"))
        return item


@functools.lru_cache(maxsize=8192)
def identity(item: Item) -> str:
    """What two items that say the same have in common. In code, case and spacing may be the whole difference."""
    return item.text.strip() if item.field == "artifacts" else canonical(item.full_text)
