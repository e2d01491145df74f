"""Finds what a session's items have from the erased text, though they may hold only a part of it.

An item is read in pieces. A piece that is copied from a message, or from the item that it replaces, loses what it
loses there. A piece in somebody's own words loses the words that can only have come from the erased text.
"""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from langquant.events import Add, Event, Replace, Retire
from langquant.session.erase.sought import Marked, Sought
from langquant.state import Item
from langquant_store.records import MessageRow

#: An amended item is made of whole lines. A corrected one has "…" for struck words, and "→" before the new ones.
_PIECE = re.compile(r"[^\s…→](?:[^\n…→]*[^\s…→])?")

#: By id, the full texts of the items on the way to a version that lose something.
Line = Mapping[int, Marked]


def marked_messages(sought: Sought, rows: Iterable[MessageRow]) -> list[Marked]:
    """A reply to the text also loses the words that it repeats from it."""
    asked = collections.defaultdict[str, list[Marked]](list)
    found = []
    for row in rows:
        found.append(said := sought.marked(row.content))
        if row.role != "assistant":
            asked[row.exchange].append(said)
        elif any(it.marks for it in asked[row.exchange]):
            found[-1] = Marked(said.text, said.marks | sought.echoes(said.text, asked[row.exchange]))
    return found


class Descent:
    """Takes one session's events, each after its parent."""

    def __init__(self, sought: Sought, messages: Iterable[tuple[MessageRow, Marked]]) -> None:
        self._sought = sought
        self._exchanges = collections.defaultdict[str, list[tuple[str, Marked]]](list)
        for row, said in messages:
            self._exchanges[row.exchange].append((row.role, said))
        #: Sources and ids do not name their branch, so these two hold what any branch has under that turn or id.
        self._turns = collections.defaultdict[int, list[tuple[str, Marked]]](list)
        self._texts = collections.defaultdict[int, set[str]](set)

    def follow(self, event: Event, line: Line) -> Line:
        """`line` with the event's own items, as far as they lose something."""
        self._turns[event.turn] += self._exchanges.pop(event.exchange, ())
        ops = [op for op in event.ops if isinstance(op, Add | Replace)]
        # The text may run from one item into the next, or from a term into its meaning.
        together, at = self._sought.marked(" ".join(op.item.full_text for op in ops)), 0
        # An updater may write a change as a removal and an addition.
        removed = [op.id for op in event.ops if isinstance(op, Replace | Retire) and event.exchange]
        born: dict[int, Marked] = {}
        for op in ops:
            item, text = op.item, op.item.full_text
            ids = dict.fromkeys([op.id, *removed] if isinstance(op, Replace) else removed)
            parents = [it for old in ids for it in self._versions(old, born.get(old) or line.get(old))]
            if item.sources[0].turn < event.turn:  # An offer that is accepted in part stays beside the acceptance.
                parents += (it for it in line.values() if item.text in it.text)
            marks = together.part(at, at + len(text)) | self._inherited(item, event, parents, list(born.values()))
            if marks:
                born[item.id] = Marked(text, marks)
            self._texts[item.id].add(text)
            at += len(text) + 1
        return {**line, **born} if born else line

    def _versions(self, item_id: int, marked: Marked | None) -> list[Marked]:
        return [marked] if marked else [Marked(text) for text in self._texts.get(item_id, ())]

    def _inherited(self, item: Item, event: Event, parents: list[Marked], siblings: list[Marked]) -> set[int]:
        text = item.full_text
        if same := next((it for it in parents if it.text == text and it.marks), None):
            return set(same.marks)
        marks, rest = self._quoted(item)
        turns = dict.fromkeys(source.turn for source in item.sources if source.speaker != "hand")
        messages = [said for turn in turns for _, said in self._turns.get(turn, ())]
        # Without the transcript, the items of an exchange are all that is known of it.
        said = messages or (siblings if event.exchange and item.sources[0].speaker != "user" else [])
        own = _own_words(item, event.turn)
        for piece in _PIECE.finditer(rest):
            origins = said if piece.start() >= own else [*parents, *said]
            marks |= {piece.start() + at for at in self._in_piece(piece[0], origins)}
        return marks

    def _quoted(self, item: Item) -> tuple[set[int], str]:
        """The marks of the parts that the item's spans account for, and its text with those parts blanked."""
        marks, rest = set[int](), item.full_text
        for number, source in enumerate(item.sources):
            # Unless they follow an arrow, a later source's words only accept the item.
            earliest = (rest.find("→") + 1 or len(rest)) if number else len(item.term)
            for said in (said for role, said in self._turns.get(source.turn, ()) if role == source.speaker):
                for start, end in source.spans:
                    quote = said.text[start:end]
                    at = rest.rfind(quote, earliest) if number else rest.find(quote, earliest)
                    if at >= 0 and len(quote) == end - start:
                        marks |= said.part(start, end, at)
                        rest = rest[:at] + "\n" * len(quote) + rest[at + len(quote) :]
        return marks, rest

    def _in_piece(self, piece: str, origins: Sequence[Marked]) -> set[int]:
        whole, suspect = self._sought.contains(piece), any(origin.marks for origin in origins)
        if not (whole or suspect) or not any(map(str.isalnum, piece)):
            return set()
        for origin in sorted(origins, key=lambda it: not it.marks):
            if starts := [found.start() for found in re.finditer(re.escape(piece), origin.text)]:
                return {at for start in starts for at in origin.part(start, start + len(piece))}
        return set(range(len(piece))) if whole else self._sought.echoes(piece, origins)


def masked_item(item: Item, marked: Marked) -> Item:
    start = len(marked.text) - len(item.text)
    term, text = (
        Marked(marked.text[a:b], marked.part(a, b)) for a, b in ((0, len(item.term)), (start, len(marked.text)))
    )
    return replace(item, term=term.masked(), text=text.masked())


def _own_words(item: Item, turn: int) -> int:
    """Where the item starts to quote its own turn, and so owes nothing to earlier items."""
    first, last, text = item.sources[0], item.sources[-1], item.full_text
    if first.spans and first.turn == turn:
        return 0
    return text.rindex("→") if last.spans and last.turn == turn and "→" in text else len(text)
