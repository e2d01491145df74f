"""Counts with a BPE tokenizer without compiling it, which takes seconds for a quarter of a million tokens.

The library still normalises and splits the text, with a vocabulary of single characters. The merges are then made
here, from a sorted table that needs no parsing. The counts are the library's; only a long text takes longer.
"""

import bisect
import functools
import heapq
import json
from array import array

from msgspec import Struct
from tokenizers import Tokenizer

#: Goes up when `table` would give another table for the same tokenizer.
VERSION = 1

#: Marks a character that does not start its word, which is how the library's splitting shows in its ids.
_WITHIN = "##"
#: A pair of numbers is held as one, the first in the upper half.
_HALF = 32


class Table(Struct, frozen=True):
    #: The tokenizer without its merges. Its ids are the characters, the same again within a word, and the added tokens.
    splitter: str
    characters: int
    marked: bool
    #: The pairs of tokens that merge, in order; and for each its rank and the token that it makes.
    pairs: bytes
    merges: bytes


def table(content: bytes) -> Table | None:
    """For the JSON that `Tokenizer.to_str` gives. None for a kind of tokenizer that only the library can run."""
    spec = json.loads(content)
    # The library leaves out of its JSON the options that an older file did not name.
    model, marked = {"byte_level": False, "byte_fallback": False} | spec["model"], bool(spec["pre_tokenizer"])
    unusual = ("dropout", "ignore_merges", "continuing_subword_prefix", "end_of_word_suffix")
    if model["type"] != "BPE" or any(map(model.get, unusual)) or (marked and not model["byte_level"]):
        return None
    added = set() if model["byte_level"] else {token["content"] for token in spec["added_tokens"]}
    fallback = {f"<0x{byte:02X}>" for byte in range(256)} if model["byte_fallback"] else set()
    characters = [it for it in model["vocab"] if (len(it) == 1 or it in fallback) and it not in added]
    number = {token: place for place, token in enumerate(dict.fromkeys([*characters, *model["vocab"]]))}
    merges = {
        number[left] << _HALF | number[right]: rank << _HALF | number[left + right]
        for rank, (left, right) in enumerate(model["merges"])
    }
    vocabulary = [*characters, *(_WITHIN + it for it in characters if marked)]
    spec["model"] |= {"vocab": {token: place for place, token in enumerate(vocabulary)}, "merges": []}
    spec["model"] |= {"continuing_subword_prefix": _WITHIN if marked else None, "unk_token": None}
    spec["added_tokens"] = [it | {"id": len(vocabulary) + place} for place, it in enumerate(spec["added_tokens"])]
    spec |= dict.fromkeys(("post_processor", "decoder", "padding", "truncation", "role_to_token"))
    pairs = sorted(merges)
    columns = (array("Q", column).tobytes() for column in (pairs, [merges[pair] for pair in pairs]))
    # Without a token for every byte, the library would drop or replace what it does not know.
    complete = len(characters) == 256 if model["byte_level"] else fallback and fallback <= number.keys()
    return Table(json.dumps(spec), len(characters), marked, *columns) if complete else None


class QuickCount:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._splitter = Tokenizer.from_str(table.splitter).compile()
        self._pairs, self._merges = (memoryview(column).cast("Q") for column in (table.pairs, table.merges))
        self._count_word = functools.lru_cache(maxsize=16384)(self._merged)

    def __call__(self, text: str) -> int:
        size, marked = self._table.characters, self._table.marked
        words: list[list[int]] = [[]]
        added = 0
        for number in self._splitter.encode(text, add_special_tokens=False).ids:
            if number >= size * (1 + marked):
                added += 1
                words.append([])
            elif marked and number < size:
                words.append([number])
            else:
                words[-1].append(number % size)
        return added + sum(self._count_word(*word) for word in words)

    def _merged(self, *word: int) -> int:
        """How many tokens are left when the best merge has been made, the leftmost first, until there is none."""
        tokens = dict(enumerate(word))
        after, before = list(range(1, len(word) + 1)), list(range(-1, len(word)))
        queue: list[tuple[int, int, int, int]] = []

        def offer(left: int) -> None:
            if left >= 0 and after[left] < len(word):
                pair = tokens[left] << _HALF | tokens[after[left]]
                row = bisect.bisect_left(self._pairs, pair)
                if row < len(self._pairs) and self._pairs[row] == pair:
                    heapq.heappush(queue, (self._merges[row], left, tokens[left], tokens[after[left]]))

        for place in range(len(word)):
            offer(place)
        while queue:
            merge, left, *pair = heapq.heappop(queue)
            if [tokens.get(left), tokens.get(right := after[left])] == pair:
                tokens[left] = merge % 2**_HALF
                del tokens[right]
                after[left], before[after[right]] = after[right], left
                offer(before[left])
                offer(left)
        return len(tokens)
