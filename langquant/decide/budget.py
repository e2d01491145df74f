"""Holds the budget by evicting whole items to the shelf. Pins and the header are never evicted.

Items stand in line for the room that is left, and each takes its place if it fits. So one that is too large is
passed over, and costs the others nothing.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from langquant.decide.draft import Draft
from langquant.errors import LangQuantError
from langquant.events import Evict
from langquant.scaffold import entry, measure
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Item, State
from langquant.tokens import Counter


class Policy(Struct, frozen=True):
    #: The share of the room that a turn which overflows frees beyond its need. An eviction breaks the server's prefix
    #: cache, so one batch is much cheaper than one item a turn.
    batch: float
    #: The share of the room that the last exchange may hold, since the next message can refer to any part of it.
    last: float
    #: The share of the room that the assistant's items may hold ahead of any of the user's, however much it rambles.
    assistant: float
    #: Every item counts as this many tokens longer. A scrap is cheap to recall, and a large item is not.
    padding: int


#: With recall, what is evicted can come back, so the state gives more of its room to the work at hand.
WITHOUT_RECALL, WITH_RECALL = Policy(0.1, 0.35, 0.4, 0), Policy(0.15, 0.7, 0.6, 15)
#: The share of recall's room that a long last exchange may take. The next message may need the shelf as well.
LENT = 0.7
#: With recall, there is no batch if the last exchange or an item is over this share of one: the next would fill it.
WORTH_A_BATCH = 0.75
#: With recall, a batch is chosen from the scaffold's end, among this many times their size of the least valuable
#: items. The items of the last few turns are spared that, because "that list" cannot be searched for.
CHOICE, RECENT_TURNS = 2.5, 2
#: The share of the room that the user's best other items hold ahead of decisions and constraints, so that a flood
#: of those cannot keep every new fact out.
UNSETTLED_SHARE = 0.2
#: An item is worth more in the turn of its birth and the next, when the talk is most likely to need it.
FRESH_TURNS, FRESH_WORTH = 2, 1.5
#: The age in turns at which an item is worth half, so that a full state still takes in what is new.
HALF_WORTH_AGE = 1000
#: The same for what the assistant made, and for what it only said. Talk moves on from both much sooner.
HALF_WORTH_AGE_MADE, HALF_WORTH_AGE_SAID = 40, 10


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
    """Evict until the scaffold leaves recall its room; with `batch`, further, to leave room for the next turns."""
    state = draft.state()
    settings = state.settings
    limit = settings.budget - settings.recall_room
    if measure(state, counter) <= limit:
        return
    cost = {item.id: _cost(item, state, counter) for item in state.items if _evictable(item)}
    fixed = measure(replace(state, items=tuple(it for it in state.items if it.id not in cost)), counter)
    last = [item for item in state.items if item.id in cost and not _age(item, state)]
    share = int(max(limit - fixed, 0) * _policy(state).last)
    # Pins, and a last exchange that is over its share, take their room from recall.
    borrowed = max(sum(cost[item.id] for item in last) - share, 0)
    borrowed = min(borrowed, int((settings.budget - max(limit, fixed)) * LENT))
    limit = max(limit, min(fixed, settings.budget)) + max(borrowed, 0)
    if measure(state, counter) <= limit:
        return
    room = limit - fixed
    at_hand = _taken(_end_first(last), cost, share + borrowed)
    line, safe = _line(state, cost, room, at_hand)
    victims = _passed_over(line, cost, room)
    if batch and any(_age(item, state) > 0 for item in victims):
        spare = min(int(limit * _policy(state).batch), room // 4)
        step = max(sum(cost[item.id] for item in last), *cost.values())
        if not settings.recall_room or step < spare * WORTH_A_BATCH:
            victims = _batch(line, victims, cost, room - spare, {item.id for item in at_hand})
            if settings.recall_room:
                older = [item for item in line[safe:] if _age(item, state) >= RECENT_TURNS]
                victims = _near_the_end(older, victims, cost)
    for item in reversed(victims):
        draft.apply(Evict(item.id, _reason(item, cost[item.id], room)))
    # Headings, and counters whose lines do not add up, make the sum of the costs inexact.
    for item in reversed(line):
        if item.id in draft.items:
            if measure(draft.state(), counter) <= limit:
                return
            draft.apply(Evict(item.id, _reason(item, cost[item.id], room)))


def _policy(state: State) -> Policy:
    return WITH_RECALL if state.settings.recall_room else WITHOUT_RECALL


def _end_first(last: list[Item]) -> list[Item]:
    """If the last exchange does not fit, the question and the end of the reply matter most."""
    return sorted(last, key=lambda it: (it.sources[-1].speaker == "assistant" or it.field == "artifacts", -it.id))


def _near_the_end(spare: list[Item], victims: list[Item], cost: dict[int, int]) -> list[Item]:
    """As many tokens as `victims` have, from the worst of `spare`, and the latest of those.

    The server reads the scaffold again from the first item that goes.
    """
    spared = {item.id for item in spare}
    forced = [item for item in victims if item.id not in spared]
    excess = sum(cost[item.id] for item in victims if item.id in spared)
    pool = _until(reversed(spare), cost, int(excess * CHOICE))
    chosen = _until(sorted(pool, key=lambda item: -item.id), cost, excess)
    overshoot = sum(cost[item.id] for item in chosen) - excess
    return [*forced, *_passed_over([it for it in pool[::-1] if it in chosen], cost, overshoot)]


def _until(line: Iterable[Item], cost: dict[int, int], tokens: int) -> list[Item]:
    """The first items of `line` that together have at least `tokens`."""
    taken = []
    for item in line:
        if tokens <= 0:
            break
        taken.append(item)
        tokens -= cost[item.id]
    return taken


def _line(state: State, cost: dict[int, int], room: int, last: list[Item]) -> tuple[list[Item], int]:
    """The evictable items, the one with the best claim to stay first; and how many are ahead by right, not by worth."""
    policy = _policy(state)
    ranks = {field.name: field.rank for field in state.settings.fields}

    def claim(item: Item) -> tuple[int, float, int]:
        age = _age(item, state)
        worth = item.value * (FRESH_WORTH if age < FRESH_TURNS else 1) / (1 + age / _half_worth_age(item))
        return ranks.get(item.field, 1), worth / (cost[item.id] + policy.padding), item.id

    ranked = sorted((item for item in state.items if item.id in cost), key=claim, reverse=True)
    settled = [item for item in ranked if item.field in SETTLED_FIELDS]
    others = [item for item in ranked if item.field not in SETTLED_FIELDS]
    users = [item for item in others if item.sources[-1].speaker != "assistant"]
    assistants = [item for item in others if item.sources[-1].speaker == "assistant" and item not in last]
    surplus = {item.id for item in _passed_over(assistants, cost, int(room * policy.assistant))}
    groups = (
        _taken(users, cost, int(room * UNSETTLED_SHARE)),
        _taken(last, cost, int(room * WITHOUT_RECALL.last)) if state.settings.recall_room else (),
        settled,
        last,
    )
    ahead = {item.id: item for group in groups for item in group}
    rest = sorted(others, key=lambda item: (-ranks.get(item.field, 1), item.id in surplus))
    return [*ahead.values(), *(item for item in rest if item.id not in ahead)], len(ahead)


def _half_worth_age(item: Item) -> int:
    if item.sources[-1].speaker != "assistant":
        return HALF_WORTH_AGE
    return HALF_WORTH_AGE_MADE if item.field == "artifacts" else HALF_WORTH_AGE_SAID


def _batch(line: list[Item], victims: list[Item], cost: dict[int, int], room: int, last: set[int]) -> list[Item]:
    """`victims`, and as many more as leave the rest within `room`. Only a flood of settled items costs more of them."""
    gone = {item.id for item in victims}
    flooded = any(item.field in SETTLED_FIELDS and cost[item.id] <= room for item in victims)
    excess = sum(cost[item.id] for item in line if item.id not in gone) - room
    for item in reversed(line):
        if excess <= 0 or (item.id not in gone and item.field in SETTLED_FIELDS and not flooded):
            break
        if item.id not in gone and item.id not in last:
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
