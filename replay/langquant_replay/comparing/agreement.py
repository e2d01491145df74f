"""What the user's hand edits say the state should hold, and whether an updater got there without them.

A branch is judged on what its updater wrote, as it stood after the turn and before that turn's edits were applied.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from langquant.events import Add, Event, Ledger, Pin, Replace, Retire
from langquant.state import Exchange, Item, State
from langquant.text import canonical
from langquant_replay.scoring.duplicates import Cover
from langquant_store.records import EventRow

#: The versions from the root to a head.
Line = Sequence[tuple[EventRow, Event]]
#: A place in the conversation, the same on every replay of it: the turn, and its message or else its exchange's id.
Moment = tuple[int, str]

#: `configure` and `load` bring in what nobody said, and `unpin` asks for no item to come or go.
_VERDICTS = ("add", "drop", "pin", "edit")


class Wish(Struct, frozen=True):
    """The user wanted `text` in the state (`add`, `pin`, or `replace` in place of `old`), or out of it (`drop`)."""

    action: str
    text: str
    old: str = ""


def wishes(lines: Sequence[Line], said: Mapping[str, Exchange]) -> dict[Moment, list[Wish]]:
    """The edits of all `lines` that the user made. Those that a replay made again say which version they are `of`."""
    found: dict[Moment, list[Wish]] = {}
    seen = set()
    for line in lines:
        ledger, moment = Ledger(State()), None
        for row, event in line:
            if event.exchange:
                moment = _moment(event, said)
            elif moment and row.origin in _VERDICTS and row.version not in seen and "of" not in dict(event.about):
                seen.add(row.version)
                found.setdefault(moment, []).extend(_wishes(row.origin, event, ledger.items))
            for op in event.ops:
                ledger.apply(op)
    return {moment: list(dict.fromkeys(made)) for moment, made in sorted(found.items())}


def judged(line: Line, wished: Mapping[Moment, list[Wish]], said: Mapping[str, Exchange]) -> dict[Moment, list[bool]]:
    """For each wish made at a moment that `line` passes, whether its updater had already met it."""
    ledger, verdicts = Ledger(State()), {}
    for _, event in line:
        for op in event.ops:
            ledger.apply(op)
        if event.exchange and (moment := _moment(event, said)) in wished:
            texts = [item.full_text for item in ledger.items.values() if not _by_hand(item)]
            cover, copies = Cover(texts), set(map(canonical, texts))
            verdicts[moment] = [
                cover.holds(wish.text) != (wish.action == "drop") and canonical(wish.old) not in copies
                for wish in wished[moment]
            ]
    return verdicts


def _wishes(origin: str, event: Event, items: Mapping[int, Item]) -> Iterator[Wish]:
    """An edit of what was itself written by hand says nothing about the updater."""
    for op in event.ops:
        if isinstance(op, Add):
            yield Wish("add", op.item.full_text)
        elif isinstance(op, Replace | Retire | Pin) and (old := items.get(op.id)) and not _by_hand(old):
            if isinstance(op, Retire):
                yield Wish("drop", old.full_text)
            elif isinstance(op, Pin) or canonical(op.item.full_text) == canonical(old.full_text):
                yield Wish("add" if origin == "add" else "pin", old.full_text)
            else:
                yield Wish("replace", op.item.full_text, old.full_text)


def _moment(event: Event, said: Mapping[str, Exchange]) -> Moment:
    return event.turn, said[event.exchange].user if event.exchange in said else event.exchange


def _by_hand(item: Item) -> bool:
    return item.sources[0].speaker == "hand"
