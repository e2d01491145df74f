"""What is taken from the shelf for a message, for an updater and for a search. It changes nothing.

A session without recall never loads its shelf, and one whose shelf is empty never loads the index or the encoder.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from langquant import scaffold
from langquant.recall.shelf import Place, Shelf
from langquant.state import Exchange, Item, Settings, Shelved, State
from langquant.tokens import Counter

if TYPE_CHECKING:
    from langquant.models.encoder import Encoder

#: A request to forget is looked for in this many characters of a message.
_OPENING = 2000


class Consulted(Struct, frozen=True):
    """The shelf's part in one update: the ids that the message was sent with, and the items that the updater sees."""

    recalled: tuple[int, ...] = ()
    related: tuple[Item, ...] = ()


class Recall:
    """`shelf` gives the shelf that belongs to the state in each call."""

    def __init__(self, shelf: Callable[[], Shelf], encoder: Callable[[Settings], "Encoder | None"]) -> None:
        self._shelf, self._encoder = shelf, encoder

    def for_message(self, state: State, message: str, counter: Counter) -> tuple[Shelved, ...]:
        """The items that `message` needs, in the order in which they were said. With them, the budget still holds."""
        settings = state.settings
        if not settings.recall_room or not (shelf := self._shelf()):
            return ()
        from langquant.decide.draft import identity
        from langquant.recall import rank

        room = min(settings.recall_room, settings.budget - scaffold.measure(state, counter))
        room -= counter.count_line(scaffold.recalled_heading(settings.layout))
        taken, said = [], {identity(item) for item in state.items}
        for shelved in shelf.get(rank.needed(shelf, message, self._encoder(settings))):
            cost = counter.count_line(scaffold.recalled_entry(shelved, settings.layout))
            if cost <= room and (text := identity(shelved.item)) not in said:
                taken.append(shelved)
                said.add(text)
                room -= cost
        while (
            not counter.additive and taken and counter.count(scaffold.render(state, _as_said(taken))) > settings.budget
        ):
            taken.pop()
        return _as_said(taken)

    def for_update(
        self, state: State, exchange: Exchange, counter: Counter, recalled: tuple[int, ...] | None = None
    ) -> Consulted:
        """`recalled` are the ids that the message was sent with. For an exchange made elsewhere, they are found now.

        The updater also sees what the exchange may have outdated, even if there was no room to send it. A request to
        forget reaches the shelf even without recall, which may be turned on later; but `generate` then stays pure.
        """
        from langquant.english import acts  # Reading commands load this module, and need no English.

        settings, forgets = state.settings, acts.forgets(exchange.user[:_OPENING])
        wanted = settings.recall_room or (forgets and not settings.updater.startswith("generate"))
        if not wanted or not (shelf := self._shelf()):
            return Consulted(recalled or ())
        from langquant.recall import rank

        if recalled is None:
            recalled = tuple(it.item.id for it in self.for_message(state, exchange.user, counter))
        at_stake = (old for item in state.items if item.waiting for old in item.waiting.replaces)
        found = shelf.get(sorted({*recalled, *at_stake, *rank.touched(shelf, exchange, forgets=forgets)}))
        items = (it.item for it in found if it.standing == "shelved" and not it.item.waiting)
        # An updater has nothing to do with a tool's words but to forget them.
        return Consulted(recalled, tuple(item for item in items if forgets or item.sources[0].speaker != "tool"))

    def search(self, state: State, text: str, limit: int) -> list[tuple[Item, Place, float]]:
        """The closest items in the state and on the shelf, the closest first, each with its place and score."""
        if not (shelf := self._shelf()).ids:
            return []
        from langquant.recall import rank

        live = {item.id: item for item in state.items}
        rows = rank.closest(shelf, text, self._encoder(state.settings), limit)
        return [(live.get(shelf.ids[row]) or shelf.item(row), shelf.place(row), score) for row, score in rows]

    def prepare(self, state: State) -> None:
        """Index what is new, so that the next message need not wait for that."""
        if state.settings.recall_room and (shelf := self._shelf()):
            from langquant.recall import indexing

            indexing.indexed(shelf, self._encoder(state.settings))


def _as_said(taken: list[Shelved]) -> tuple[Shelved, ...]:
    return tuple(sorted(taken, key=lambda it: it.item.id))
