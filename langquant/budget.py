"""Holds the budget by evicting whole items. Pins and the header are never evicted."""

from msgspec.structs import replace

from langquant.draft import Draft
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


def reserved(state: State, counter: Counter) -> int:
    """The tokens that no eviction can free, with room for the turn number to grow."""
    kept = tuple(item for item in state.items if not _evictable(item))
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
    state = draft.state()
    budget, layout = state.settings.budget, state.settings.layout
    tokens = measure(state, counter)
    if tokens <= budget:
        return
    target = int(budget * LOW_WATER) if batch else budget

    def cost(item: Item) -> int:
        return counter.count_line(entry(item, layout))

    for item in sorted(
        filter(_evictable, state.items), key=lambda it: (it.field in SETTLED_FIELDS, it.value / cost(it))
    ):
        if tokens <= target and measure(draft.state(), counter) <= budget:
            return
        draft.apply(Evict(item.id, "over budget"))
        tokens -= cost(item)


def _evictable(item: Item) -> bool:
    return not item.pinned and item.field not in HEADER_FIELDS
