"""Holds the budget by evicting whole items. Pins and the header are never evicted.

Items stand in line for the room that is left, and each takes its place if it fits. So one that is too large is
passed over, and costs the others nothing.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from langquant.decide.draft import Draft
from langquant.errors import LangQuantError
from langquant.events import Evict
from langquant.scaffold import entry, measure
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Item, State
from langquant.tokens import Counter

#: A turn that overflows evicts down to this share of the budget. An eviction breaks the server's prefix cache, so
#: one batch is much cheaper than one item a turn.
LOW_WATER = 0.9
#: The share of the budget that short-lived items may hold together.
SHORT_LIVED_SHARE = 0.25
#: The share of the room that the user's best other items hold ahead of decisions and constraints, so that a flood
#: of those cannot keep every new fact out.
UNSETTLED_SHARE = 0.2
#: The share of the room that the assistant's items may hold ahead of any of the user's, however much it rambles.
ASSISTANT_SHARE = 0.4
#: An item is worth more in the turn of its birth and the next, when the talk is most likely to need it.
FRESH_TURNS, FRESH_WORTH = 2, 1.5
#: The age in turns at which an item is worth half, so that a full state still takes in what is new.
HALF_WORTH_AGE = 1000


def reserved(state: State, counter: Counter) -> int:
    """The tokens that no eviction can free, with room for the turn number to grow."""
    kept = tuple([item for item in state.items if item.pinned or item.field in HEADER_FIELDS])
    return measure(replace(state, items=kept, turn=max(state.turn, 999_999)), counter)


def require_room(state: State, counter: Counter) -> None:
    needed, budget = reserved(state, counter), state.settings.budget
    if needed > budget:
        raise LangQuantError(
            f"The header and the pinned items need {needed} tokens, but the budget is {budget}.",
            f"Use a budget of at least {needed}, or shorten or unpin something.",
        )


def fit(draft: Draft, counter: Counter, *, batch: bool) -> None:
    """Evict until the scaffold is within the budget; with `batch`, further, to leave room for the next turns."""
    _bound_short_lived(draft, counter)
    state = draft.state()
    budget = state.settings.budget
    if measure(state, counter) <= budget:
        return
    cost = {item.id: _cost(item, state, counter) for item in state.items if _evictable(item)}
    room = budget - measure(replace(state, items=tuple(it for it in state.items if it.id not in cost)), counter)
    line = _line(state, cost, room)
    victims = _passed_over(line, cost, room)
    if batch and any(_age(item, state) > 0 for item in victims):
        victims = _batch(line, victims, cost, room - min(int(budget * (1 - LOW_WATER)), room // 4))
    for item in reversed(victims):
        draft.apply(Evict(item.id, _reason(item, cost[item.id], room)))
    # Headings, and counters whose lines do not add up, make the sum of the costs inexact.
    for item in reversed(line):
        if item.id in draft.items:
            if measure(draft.state(), counter) <= budget:
                return
            draft.apply(Evict(item.id, _reason(item, cost[item.id], room)))


def _bound_short_lived(draft: Draft, counter: Counter) -> None:
    state = draft.state()
    passing = [item for item in state.items if item.expires is not None and _evictable(item)]
    passing.sort(key=lambda item: (_age(item, state), -item.value))
    cost = {item.id: _cost(item, state, counter) for item in passing}
    share = int(state.settings.budget * SHORT_LIVED_SHARE)
    for item in _passed_over(passing, cost, share):
        draft.apply(Evict(item.id, f"short-lived items may hold only {share} tokens together"))


def _line(state: State, cost: dict[int, int], room: int) -> list[Item]:
    """The evictable items, the one with the best claim to stay first."""
    ranks = {field.name: field.rank for field in state.settings.fields}

    def claim(item: Item) -> tuple[int, float, int]:
        age = _age(item, state)
        worth = item.value * (FRESH_WORTH if age < FRESH_TURNS else 1) / (1 + age / HALF_WORTH_AGE)
        return ranks.get(item.field, 1), worth / cost[item.id], item.id

    ranked = sorted((item for item in state.items if item.id in cost), key=claim, reverse=True)
    settled = [item for item in ranked if item.field in SETTLED_FIELDS]
    others = [item for item in ranked if item.field not in SETTLED_FIELDS]
    # What the next message may well refer to: "the second one", "make it shorter".
    at_hand = [it for it in others if it.expires is not None or (it.field == "artifacts" and not _age(it, state))]
    at_hand = _taken(at_hand, cost, int(state.settings.budget * SHORT_LIVED_SHARE))
    users = [item for item in others if item.sources[-1].speaker != "assistant"]
    assistants = [item for item in others if item.sources[-1].speaker == "assistant"]
    surplus = {item.id for item in _passed_over(assistants, cost, int(room * ASSISTANT_SHARE))}
    groups = (
        _taken(users, cost, int(room * UNSETTLED_SHARE)),
        settled,
        at_hand,
        sorted(others, key=lambda item: (-ranks.get(item.field, 1), item.id in surplus)),
    )
    return list({item.id: item for group in groups for item in group}.values())


def _batch(line: list[Item], victims: list[Item], cost: dict[int, int], room: int) -> list[Item]:
    """`victims`, and as many more as leave the rest within `room`. Only a flood of settled items costs more of them."""
    gone = {item.id for item in victims}
    flooded = any(item.field in SETTLED_FIELDS and cost[item.id] <= room for item in victims)
    excess = sum(cost[item.id] for item in line if item.id not in gone) - room
    for item in reversed(line):
        if excess <= 0 or (item.id not in gone and item.field in SETTLED_FIELDS and not flooded):
            break
        if item.id not in gone:
            gone.add(item.id)
            excess -= cost[item.id]
    return [item for item in line if item.id in gone]


def _taken(line: Iterable[Item], cost: dict[int, int], room: int) -> list[Item]:
    taken = []
    for item in line:
        if cost[item.id] <= room:
            taken.append(item)
            room -= cost[item.id]
    return taken


def _passed_over(line: list[Item], cost: dict[int, int], room: int) -> list[Item]:
    taken = {item.id for item in _taken(line, cost, room)}
    return [item for item in line if item.id not in taken]


def _reason(item: Item, cost: int, room: int) -> str:
    if cost > room:
        return f"too large: it takes {cost} tokens, and the budget has room for {max(room, 0)}"
    if item.field in SETTLED_FIELDS:
        return "decisions and constraints filled the budget, and this one was worth the least for its size"
    return "the budget was full, and this was worth the least for its size"


def _cost(item: Item, state: State, counter: Counter) -> int:
    return max(counter.count_line(entry(item, state.settings.layout)), 1)


def _age(item: Item, state: State) -> int:
    return max(state.turn - item.sources[-1].turn, 0)


def _evictable(item: Item) -> bool:
    return not item.pinned and item.field not in HEADER_FIELDS
