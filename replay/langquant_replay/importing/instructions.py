"""Puts a system prompt or a custom instruction into a state. What has no room is evicted on the record, never lost."""

import re

from msgspec.structs import replace

from langquant.decide import budget, edits
from langquant.decide.draft import Draft
from langquant.events import Evict
from langquant.state import Item, Source
from langquant.tokens import Counter
from langquant_replay.importing.chat import Instruction

#: Instructions are pinned. They may take this share of the room, which leaves the rest to the conversation, and
#: still holds them when a chat later counts with another tokenizer.
PINNED_SHARE = 1 / 3
#: No tokenizer gets more characters than this into a token of prose, so a longer text need not be counted.
_CHARACTERS_A_TOKEN = 16

#: The full stop after the number of a list item ends no sentence.
_SENTENCE = re.compile(r"(?:\d{1,3}\. )?\S.*?(?:[.!?](?=\s)|[。！？]|$)", re.MULTILINE)


def configure(draft: Draft, instruction: Instruction, counter: Counter) -> int:
    """Pin the text whole, or else as many of its first sentences as fit. Returns the characters left over."""
    text, field = instruction.text, instruction.field
    if field == "role" and any(item.field == "role" for item in draft.items.values()):
        field = "constraints"
    if _pinned(draft, field, text, counter):
        return 0
    for sentence in _SENTENCE.finditer(text):
        if not _pinned(draft, field, sentence[0].strip(), counter):
            rest = text[sentence.start() :]
            item = draft.admit(_item(draft, "constraints" if field == "role" else field, rest))
            draft.apply(Evict(item.id, "imported instructions may take only a third of the budget"))
            return len(rest)
        if field == "role":
            field = "constraints"
    return 0


def _pinned(draft: Draft, field: str, text: str, counter: Counter) -> bool:
    state = draft.state()
    bare = budget.reserved(replace(state, items=()), counter)
    most = bare + int((state.settings.budget - bare) * PINNED_SHARE)
    if len(text) > most * _CHARACTERS_A_TOKEN:
        return False
    item = replace(_item(draft, field, text), pinned=field != "role")
    twin = draft.twin(item)
    if twin and twin.pinned:
        return True
    if budget.reserved(replace(state, items=(*state.items, item)), counter) > most:
        return False
    draft.admit(item, [twin.id] if twin else [])
    return True


def _item(draft: Draft, field: str, text: str) -> Item:
    return Item(0, field, text, (Source(draft.ledger.turn, "hand"),), edits.HAND_VALUE)
