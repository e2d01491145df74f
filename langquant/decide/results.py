"""Puts what tools returned straight on the shelf. No updater is asked, so a tool's words can settle nothing."""

import itertools
import re

from langquant.decide.draft import Draft
from langquant.events import Evict
from langquant.state import Exchange, Item, Source

#: A piece has up to 600 characters, so that several fit in recall's room. It ends at a paragraph, a line or a word.
_PIECE = re.compile(r"\S(?:.{0,599}\Z|.{150,599}(?=\n\n)|.{150,599}(?=\n)|.{150,599}(?=\s)|.{599})", re.DOTALL)
#: About ten web pages. One dump of a database must not be most of what recall has to search.
MOST_PIECES = 200


def shelve(draft: Draft, exchange: Exchange) -> None:
    pieces = _PIECE.finditer(exchange.tool)
    for piece in itertools.islice(pieces, MOST_PIECES):
        text = piece[0].rstrip()
        source = Source(draft.ledger.turn, "tool", spans=((piece.start(), piece.start() + len(text)),))
        # A price or a forecast holds only for its day.
        item = draft.admit(Item(0, "facts", text, (source,), day=exchange.day))
        draft.apply(Evict(item.id, "a tool's words go straight to the shelf"))
    if next(pieces, None):
        draft.refuse(f"only the first {MOST_PIECES} pieces of the tools' results were shelved")
