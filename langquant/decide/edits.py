"""Changes made by hand, as drafts of events. Unlike an updater's, they may touch pinned and settled items."""

import difflib
from collections.abc import Sequence

from msgspec.structs import replace
from rapidfuzz import fuzz, process

from langquant.decide import budget, restored
from langquant.decide.draft import Draft
from langquant.errors import LangQuantError
from langquant.events import BY_HAND, SUPERSEDED, Event, Pin, Replace, Retire, Set, Unpin
from langquant.scaffold import entry
from langquant.state import HEADER_FIELDS, Item, Settings, Source, State
from langquant.statefile import Document, document_of, empty
from langquant.text import canonical, storable
from langquant.tokens import Counter

#: What somebody took the trouble to write down should outlast what an updater picked up.
HAND_VALUE = 4.0
#: A new text this much like one that goes, in per cent, is recorded as its replacement.
_ALIKE = 60


def finish(draft: Draft, counter: Counter) -> Event:
    """The event, with the evictions that the edit causes. Refuses an edit that leaves the pins no room."""
    budget.require_room(draft.state(), counter)
    restored.fit(draft, counter, batch=False)
    return draft.event(counter)


def settle(state: State, settings: Settings, counter: Counter) -> Event:
    """The event that gives `state` these settings, counted from now on by `counter`."""
    draft = Draft(state, state.turn)
    draft.apply(Set(replace(settings, counter=counter.name)))
    return finish(draft, counter)


def add(draft: Draft, field: str, text: str, counter: Counter, *, by: str = "") -> None:
    """What is written `by` an agent is never pinned."""
    item = _written(draft, field, text, counter, by)
    twin = draft.twin(item)
    if twin is None or twin.expires is not None:
        draft.admit(item, [twin.id] if twin else [])
    elif item.pinned:
        pin(draft, twin.id)


def rewrite(draft: Draft, item_id: int, text: str, counter: Counter, *, by: str = "") -> None:
    """Put `text` in the place of an item of the state or the shelf. It keeps its field and its pin."""
    old = draft.items[item_id] if item_id in draft.shelved else _live(draft, item_id)
    item = _written(draft, old.field, text, counter, by)
    if item.full_text != old.full_text:
        replaced = [old, twin] if (twin := draft.twin(item)) else [old]
        draft.admit(replace(item, pinned=any(it.pinned for it in replaced)), [it.id for it in replaced])


def _written(draft: Draft, field: str, text: str, counter: Counter, by: str) -> Item:
    state = draft.state()
    if field not in state.fields:
        meant = difflib.get_close_matches(field, state.fields, 1)
        hint = f"Did you mean '{meant[0]}'?" if meant else f"The fields are {', '.join(state.fields)}."
        raise LangQuantError(f"There is no field '{field}'.", hint)
    term = ""
    if field == "vocabulary":
        term, _, text = (part.strip() for part in text.partition(":"))
        if not (term and text):
            raise LangQuantError("A vocabulary item needs a term and its meaning.", 'Write it as "term: meaning".')
    if not text.strip():
        raise LangQuantError("The text is empty.", "To remove an item, use `drop`.")
    item = _by_hand(draft, field, text, term)
    if by:
        item = replace(item, sources=(Source(draft.ledger.turn, "hand", by),), pinned=False)
    room = state.settings.budget - budget.reserved(state, counter)
    cost = counter.count(entry(item, state.settings.layout))
    if cost > room and field not in HEADER_FIELDS:
        raise LangQuantError(
            f"The item needs {cost} tokens, and the budget of {state.settings.budget} has room for {room}.",
            "Shorten it, or raise `approx_token_budget=`.",
        )
    return item


def drop(draft: Draft, item_id: int) -> None:
    draft.apply(Retire((item_id if item_id in draft.shelved else _live(draft, item_id).id), BY_HAND))


def restore(state: State, item: Item, rivals: Sequence[Item], counter: Counter) -> Event | None:
    """The event that puts a lasting copy of a past item in the place of `rivals`; None if the state has one already."""
    draft = Draft(state, state.turn)
    twin = draft.twin(item)
    if twin and twin.expires is None:
        return None
    others = {it.id: it for it in (*rivals, twin, draft.holder(item)) if it and it.id != item.id}.values()
    pinned = item.pinned or any(it.pinned for it in others)
    copy = replace(item, id=state.next_id, root=item.root or item.id, pinned=pinned, expires=None, waiting=None)
    draft.apply(Replace(item.id, replace(copy, value=restored.VALUE)))
    for other in others:
        # One that says the same is not outdated by the copy.
        reason = "restored as item " if other.full_text == item.full_text else SUPERSEDED
        draft.apply(Retire(other.id, f"{reason}{copy.id}"))
    after, settings = draft.state(), state.settings
    needed = budget.reserved(replace(after, items=(*after.items[:-1], replace(copy, pinned=True))), counter)
    room = settings.budget - (0 if pinned or item.field in HEADER_FIELDS else settings.recall_room)
    if needed > room:
        raise LangQuantError(
            f"With item {item.id}, the header and the pins, the state needs {needed} tokens, and it has {room}.",
            "Raise `approx_token_budget=`, lower `recall=`, or unpin something.",
        )
    restored.fit(draft, counter, batch=False, newest=copy.id)
    return draft.event(counter)


def pin(draft: Draft, item_id: int) -> None:
    item = _live(draft, item_id)
    if item.expires is not None:
        # Pinning is asking to keep it, so a lasting item takes the short-lived one's place.
        draft.admit(replace(item, pinned=True, expires=None), [item.id])
    elif not item.pinned:
        draft.apply(Pin(item.id))


def unpin(draft: Draft, item_id: int) -> None:
    if _live(draft, item_id).pinned:
        draft.apply(Unpin(item_id))


def configure(draft: Draft, header: dict[str, str], constraints: Sequence[str]) -> None:
    """Empty values change nothing. Constraints, if any are given, replace all there are, and are pinned."""
    assign(draft, {field: text for field, text in header.items() if text.strip()})
    if constraints:
        assign(draft, {"constraints": list(constraints)})
        for item in [item for item in draft.items.values() if item.field == "constraints"]:
            pin(draft, item.id)


def load(draft: Draft, document: Document) -> None:
    """Make the state the one in `document`. Offers from the last reply belong to the state that goes."""
    for item in [item for item in draft.items.values() if item.expires is not None]:
        draft.apply(Retire(item.id, BY_HAND))
    assign(draft, document)


def merge(draft: Draft, before: Document, after: Document) -> None:
    """Make the changes that turn `before` into `after`, and only those: the state may have moved on since `before`."""
    held = document_of(draft.state(), tuple(before.keys() - empty().keys()))
    merged: Document = {}
    for key, old in before.items():
        if (new := after[key]) == old:
            continue
        if isinstance(old, list):
            known, gone = set(old), set(old) - set(new)
            new = [text for text in held[key] if text not in gone] + [text for text in new if text not in known]
        elif isinstance(old, dict):
            kept = {term: meaning for term, meaning in held[key].items() if term in new or term not in old}
            new = kept | {term: meaning for term, meaning in new.items() if old.get(term) != meaning}
        merged[key] = new
    assign(draft, merged)


def assign(draft: Draft, document: Document) -> None:
    """Give each field in `document` its items. One that is held already keeps its id, source and pin."""
    draft.ledger.turn = document.get("turn", draft.ledger.turn)
    for field, value in document.items():
        if field == "vocabulary":
            _assign_field(draft, field, list(value.items()))
        elif field != "turn":
            _assign_field(draft, field, [("", text) for text in ([value] if field in HEADER_FIELDS else value)])


def _assign_field(draft: Draft, field: str, entries: list[tuple[str, str]]) -> None:
    held = {(it.term, it.text): it for it in draft.items.values() if it.field == field and it.expires is None}
    wanted: dict[tuple[str, str], tuple[str, str]] = {}
    for term, text in entries:
        if (term or text).strip():
            wanted.setdefault((storable(term), canonical(text)), (storable(term), storable(text)))
    kept = set(wanted.values())
    going = [item for key, item in held.items() if key not in kept]
    for term, text in wanted.values():
        if (term, text) not in held:
            item = _by_hand(draft, field, text, term)
            old = _predecessor(item, going)
            if old:
                going.remove(old)
                item = replace(item, pinned=item.pinned or old.pinned)
            draft.admit(item, [old.id] if old else [])
    for item in going:
        if item.id in draft.items:
            draft.apply(Retire(item.id, BY_HAND))


def _predecessor(item: Item, going: list[Item]) -> Item | None:
    if item.field in HEADER_FIELDS or item.term:
        return next((old for old in going if old.term == item.term), None)
    best = process.extractOne(item.text, [old.text for old in going], scorer=fuzz.ratio, score_cutoff=_ALIKE)
    return going[best[2]] if best else None


def _by_hand(draft: Draft, field: str, text: str, term: str = "") -> Item:
    source = Source(draft.ledger.turn, "hand")
    return Item(0, field, storable(text), (source,), HAND_VALUE, pinned=field == "constraints", term=storable(term))


def _live(draft: Draft, item_id: int) -> Item:
    if item_id in draft.shelved:
        raise LangQuantError(
            f"Item {item_id} is on the shelf, and only an item in the state can have a pin.",
            f"Restore it first, with `restore({item_id})`. That gives it a new id.",
        )
    if item_id not in draft.items:
        raise LangQuantError(f"The state has no item {item_id}.", "`langquant blame` lists the items with their ids.")
    return draft.items[item_id]
