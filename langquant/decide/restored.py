"""Keeps restored items in a full state. Unlike pinned ones, an updater may still correct or revise them."""

from langquant.decide import budget
from langquant.decide.draft import Draft
from langquant.decide.screen import MAX_VALUE
from langquant.events import Pin, Unpin
from langquant.scaffold import entry
from langquant.tokens import Counter

#: The value that marks an item as restored. No updater can give so high a value.
VALUE = 2 * MAX_VALUE
#: The share of the state's free room in which restored items are safe, so that they cannot crowd out the talk.
SHARE = 0.5


def fit(draft: Draft, counter: Counter, *, batch: bool, newest: int | None = None) -> None:
    """`budget.fit`, which spares the last restored items. The item `newest` is spared whatever its size."""
    spared = []
    if restored := [it for it in draft.state().items if it.value >= VALUE and not it.pinned]:
        settings = draft.ledger.settings
        room = (settings.budget - settings.recall_room - budget.reserved(draft.state(), counter)) * SHARE
        for item in reversed(restored):
            if (cost := counter.count_line(entry(item, settings.layout))) <= room or item.id == newest:
                spared.append(item.id)
                room -= cost
    # They count as pinned while room is made. No operation records that.
    for item_id in spared:
        draft.ledger.apply(Pin(item_id))
    budget.fit(draft, counter, batch=batch)
    for item_id in spared:
        draft.ledger.apply(Unpin(item_id))
