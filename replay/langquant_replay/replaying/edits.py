"""Makes a hand edit again on another branch, whose items have other ids and may be cut differently.

An edit finds its item, in the state or on the shelf, by source span or else by text. What it cannot find is recorded
as skipped. Text that the user wrote by hand is always taken in.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from langquant.decide import edits
from langquant.decide.draft import Draft
from langquant.errors import LangQuantError
from langquant.events import Add, Event, Op, Pin, Replace, Retire, Unpin
from langquant.recall import Shelf
from langquant.state import HEADER_FIELDS, Item, Settings, Source, State
from langquant.text import canonical
from langquant.tokens import Counter
from langquant_replay.replaying.plan import Edit

#: Two items quote the same words when they have more than this share of the shorter one's span in common.
SAME_SPAN = 0.5
#: These edits say what the state shall hold, whatever it held. The others are about one item that the user saw.
_DECLARING = ("add", "configure", "load")
_NOTHING = "this branch has nothing in the place of the original's item {}"


def edited(state: State, shelf: Shelf, edit: Edit, counters: Mapping[str, Counter], *, regenerated: bool) -> Event:
    """With `regenerated`, the replies differ from the original's, so that spans in them mean nothing."""
    counter, found = counters[state.settings.counter], _counterparts(edit, state, shelf, regenerated)
    try:
        if edit.origin == "restore" and edit.ops:  # An earlier replay may have skipped it.
            return _restored(state, shelf, edit, found, counter)
        live = {item.id for item in state.items}
        draft = Draft(state, edit.turn, [item for item in found.values() if item.id not in live])
        again = _Again(draft, edit, {old: item.id for old, item in found.items()})
        for op in edit.ops:
            again.apply(op)
        if edit.loaded is not None:
            edits.load(draft, edit.loaded)
        return edits.finish(draft, counter)
    except LangQuantError as error:
        return _skipped(state, counter, error)


def _restored(state: State, shelf: Shelf, edit: Edit, found: Mapping[int, Item], counter: Counter) -> Event:
    """The first operation names the past item, and the others those that gave way to it."""
    first = edit.ops[0]
    assert isinstance(first, Replace)
    if (item := found.get(first.id)) is None:
        raise LangQuantError(_NOTHING.format(first.id), "")
    shelved = {it.item.id for it in shelf.get(it.id for it in found.values()) if it.standing == "shelved"}
    rivals = [it for it in found.values() if it.id in shelved or it in state.items]
    rivals += (it for it in state.items if (it.root or it.id) == (item.root or item.id))
    event = edits.restore(state, replace(item, pinned=first.item.pinned), rivals, counter)
    return event or Draft(state, state.turn).event(counter)


def settled(state: State, settings: Settings, counters: Mapping[str, Counter]) -> Event:
    try:
        return edits.settle(state, settings, counters[settings.counter])
    except LangQuantError as error:
        return _skipped(state, counters[state.settings.counter], error)


def _skipped(state: State, counter: Counter, error: LangQuantError) -> Event:
    """In place of a change that cannot be made: an event that changes nothing and says so."""
    draft = Draft(state, state.turn)
    draft.refuse(f"skipped: {error.message}")
    return draft.event(counter)


class _Again:
    def __init__(self, draft: Draft, edit: Edit, ids: dict[int, int]) -> None:
        self.draft, self.edit = draft, edit
        #: From the original's ids to this branch's.
        self.ids = ids
        self.going = {ids.get(op.id) for op in edit.ops if isinstance(op, Replace | Retire)}

    def apply(self, op: Op) -> None:
        match op:
            case Add(item=item):
                self._write(item, None)
            case Replace(id=old, item=item) if item.sources[0].speaker == "hand":
                self._write(item, old)
            # Any other replacement is a short-lived item that was pinned.
            case Pin(id=old) | Replace(id=old):
                if (found := self._find(old)) is not None and found in self.draft.shelved:
                    self.draft.admit(replace(self.draft.items[found], pinned=True, waiting=None), [found])
                elif found is not None:
                    edits.pin(self.draft, found)
                elif self.edit.origin in _DECLARING and (target := self.edit.targets.get(old)):
                    hand = (Source(self.edit.turn, "hand"),)
                    self._write(
                        Item(old, target.field, target.text, hand, edits.HAND_VALUE, pinned=True, term=target.term),
                        None,
                    )
            case Unpin(id=old) if (found := self._find(old)) is not None and found not in self.draft.shelved:
                edits.unpin(self.draft, found)
            case Retire(id=old, reason=reason) if (found := self._find(old)) is not None:
                self.draft.apply(Retire(found, reason))

    def _write(self, item: Item, old: int | None) -> None:
        # A header or a term takes the place of its holder, whatever that says.
        has_holder = item.field in HEADER_FIELDS or item.term
        found = None if old is None or has_holder else self._find(old)
        twins = [
            twin
            for twin in self.draft.namesakes(item)
            if twin.field == item.field and twin.expires is None and twin.id not in {*self.going, *self.draft.shelved}
        ]
        replaces = [*([] if found is None else [found]), *(twin.id for twin in twins)]
        pinned = item.pinned or any(twin.pinned for twin in twins)
        self.ids[item.id] = self.draft.admit(replace(item, pinned=pinned), replaces).id

    def _find(self, old: int) -> int | None:
        if (found := self.ids.get(old)) in self.draft.items:
            return found
        if self.edit.origin not in _DECLARING:
            self.draft.refuse(f"skipped: {_NOTHING.format(old)}")
        return None


def _counterparts(edit: Edit, state: State, shelf: Shelf, regenerated: bool) -> dict[int, Item]:
    """This branch's item for each of the original's, in the edit's order. The best matches go first, each item once."""
    items = {item.id: item for item in state.items}
    if edit.origin not in _DECLARING:
        items = {item_id: shelf.item(row) for row, item_id in enumerate(shelf.ids)} | items
    pairs = []
    for old, target in edit.targets.items():
        for item in items.values():
            if (fit := _fit(target, item, regenerated)) is not None and (row := shelf.row(item.id)) is not None:
                place = shelf.place(row)
                if place != "gone" or edit.origin == "restore":
                    pairs.append((target == item, place in ("state", "shelved"), fit, place == "state", old, item.id))
    ids: dict[int, int] = {}
    taken = set()
    for *_, old, new in sorted(pairs, reverse=True):
        if old not in ids and new not in taken:
            ids[old] = new
            taken.add(new)
    return {old: items[ids[old]] for old in edit.targets if old in ids}


def _fit(target: Item, item: Item, regenerated: bool) -> tuple[float, bool, bool] | None:
    """How well `item` stands for `target`, as a key to sort by; None if it does not."""
    comparable = not (regenerated and target.sources[0].speaker == "assistant")
    overlap = _overlap(target.sources[0], item.sources[0]) if comparable else 0.0
    same_text = canonical(target.full_text) == canonical(item.full_text)
    return (overlap, same_text, target.field == item.field) if overlap or same_text else None


def _overlap(a: Source, b: Source) -> float:
    """The share of the two quotations that both have, or 0 if they do not quote the same words."""
    if (a.turn, a.speaker) != (b.turn, b.speaker):
        return 0.0
    common = sum(max(min(end, stop) - max(start, begin), 0) for start, end in a.spans for begin, stop in b.spans)
    sizes = [sum(end - start for start, end in source.spans) for source in (a, b)]
    return common / max(sizes) if common > SAME_SPAN * min(sizes) else 0.0
