"""Scores every item of a shelf against a text, by words and by meaning.

The scores depend on the items alone, not on the order or the batches in which they were indexed. So an index that
is rebuilt gives the same answers.
"""

import itertools
import math
import zlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from langquant.models.encoder import SCALE, Encoder, Vectors
from langquant.recall.terms import terms
from langquant.state import Item

Scores = NDArray[np.float32]

#: Raise it when a text would get other terms, so that cached indexes are made again.
VERSION = 1
#: BM25's constants. Each term counts once in an item.
_K1, _B = 1.2, 0.5
#: Rarity is judged as if there were this many more items. Among a handful, every word would seem common.
_PRIOR_ITEMS = 30
#: Vectors are scored in blocks of this many, which fit in the processor's cache.
_BLOCK = 256

_COLUMNS = msgspec.msgpack.Decoder(tuple[bytes, bytes, bytes, bytes])
_TYPES: tuple[Any, ...] = (np.uint32, np.int32, np.int64, np.bool_)
_ROW = 2**32 - 1


class Index:
    def __init__(self) -> None:
        #: An inverted index in one sorted array: each number is a term's hash, and in its low half an item's row.
        self.postings = np.zeros(0, np.uint64)
        #: For each item: how many terms it has, its turn and its speaker.
        self.sizes = np.zeros(0, np.int32)
        self.turns = np.zeros(0, np.int64)
        self.by_user = np.zeros(0, np.bool_)
        #: The vectors of the first items, made by the encoder of this name.
        self.blocks: list[Vectors] = []
        self.encoder = ""

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def encoded(self) -> int:
        return sum(map(len, self.blocks))

    def add(self, parts: Sequence[bytes]) -> None:
        """Each part is what `words_of` gave for some of the next items."""
        if not parts:
            return
        columns = zip(zip(*map(_COLUMNS.decode, parts), strict=True), _TYPES, strict=True)
        hashes, sizes, turns, by_user = (np.frombuffer(b"".join(column), kind) for column, kind in columns)
        rows = np.repeat(np.arange(len(self), len(self) + len(sizes), dtype=np.uint64), sizes)
        new = np.sort(hashes.astype(np.uint64) << 32 | rows)
        self.postings = np.insert(self.postings, np.searchsorted(self.postings, new), new) if len(self) else new
        self.sizes, self.turns = np.append(self.sizes, sizes), np.append(self.turns, turns)
        self.by_user = np.append(self.by_user, by_user)

    def add_vectors(self, vectors: Vectors) -> None:
        if self.blocks and len(self.blocks[-1]) + len(vectors) <= _BLOCK:
            vectors = np.concatenate((self.blocks.pop(), vectors))
        self.blocks += (vectors[at : at + _BLOCK] for at in range(0, len(vectors), _BLOCK))

    def by_words(self, text: str, counted: NDArray[np.bool_]) -> tuple[Scores, float]:
        """BM25 among the `counted` items, and the weight of all of `text`. A word that one item alone has weighs 1."""
        sought = _hashes(text).astype(np.uint64) << 32
        starts, ends = np.searchsorted(self.postings, sought), np.searchsorted(self.postings, sought | _ROW, "right")
        found = np.concatenate([self.postings[:0], *(self.postings[a:b] for a, b in zip(starts, ends, strict=True))])
        rows, total = (found & _ROW).view(np.int64), int(np.count_nonzero(counted)) + _PRIOR_ITEMS
        live, bounds = counted.take(rows), itertools.pairwise((0, *np.cumsum(ends - starts)))
        holders = np.array([np.count_nonzero(live[a:b]) for a, b in bounds], np.int64)
        weights = np.log(total / np.maximum(holders, 1)) / math.log(total)
        mean = max(int((self.sizes * counted).sum()) / max(total - _PRIOR_ITEMS, 1), 1)
        by_size = 1 + _K1 * (1 - _B + _B * (np.arange(self.sizes.max(initial=0) + 1) / mean))
        parts = np.repeat(weights * (_K1 + 1), ends - starts) / by_size.take(self.sizes.take(rows))
        scores = np.bincount(rows, parts, len(self))
        return scores.astype(np.float32) * counted, float(weights.sum())

    def by_meaning(self, text: str, encoder: Encoder) -> Scores:
        """Cosines. The sums are whole numbers under 2**24, so they are exact in any order."""
        sought = encoder.encode([text])[0].astype(np.float32)
        sums: Scores = np.concatenate([block.astype(np.float32) @ sought for block in self.blocks])
        return sums / np.float32(SCALE**2)


def words_of(items: Sequence[Item]) -> bytes:
    """The part of an index that holds `items`, but for their vectors."""
    hashes = [_hashes(item.full_text) for item in items]
    columns = (
        np.concatenate(hashes),
        np.array([len(each) for each in hashes], np.int32),
        np.array([item.sources[0].turn for item in items], np.int64),
        np.array([item.sources[0].speaker in ("user", "hand") for item in items], np.bool_),
    )
    return msgspec.msgpack.encode([column.tobytes() for column in columns])


def _hashes(text: str) -> NDArray[np.uint32]:
    return np.array(sorted({zlib.crc32(term.encode(errors="replace")) for term in terms(text)}), np.uint32)
