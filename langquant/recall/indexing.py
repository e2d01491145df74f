"""Brings a shelf's index up to date, from its cache as far as that goes. The cache never changes what is indexed."""

import functools
import hashlib
import itertools
import sys
from collections.abc import Callable, Iterator

import numpy as np

from langquant.models.encoder import Encoder
from langquant.recall.index import VERSION, Index, words_of
from langquant.recall.shelf import Shelf

#: Vectors are saved after every this many, so that Ctrl-C loses little of a long session's first indexing.
_BATCH = 4096


def indexed(shelf: Shelf, encoder: Encoder | None) -> Index:
    """The shelf's index, with every item in it."""
    index = shelf.index = shelf.index or Index()
    runs = _runs(shelf, len(index))
    index.add(_parts(shelf, runs, f"words {VERSION} {sys.byteorder}", functools.partial(_words, shelf)))
    if encoder:
        if index.encoder != encoder.name:
            index.encoder, index.blocks = encoder.name, []
        runs = _runs(shelf, index.encoded)
        parts = _parts(shelf, runs, f"vectors {encoder.name}", functools.partial(_vectors, shelf, encoder))
        for (_, rows), part in zip(runs, parts, strict=True):
            index.add_vectors(np.frombuffer(part, np.int8).reshape(len(rows), -1))
    return index


def _runs(shelf: Shelf, start: int) -> list[tuple[str, range]]:
    """The rows from `start` on: the sealed runs under their names, and the rest under none."""
    runs = []
    for name, rows in shelf.sealed:
        if rows.start == start and rows:
            runs.append((name, rows))
            start = rows.stop
    return [*runs, ("", range(start, len(shelf.ids)))] if start < len(shelf.ids) else runs


def _parts(
    shelf: Shelf, runs: list[tuple[str, range]], kind: str, make: Callable[[list[range]], Iterator[bytes]]
) -> list[bytes]:
    """The part of the index for each run. `make` is given all the runs that the cache lacks."""
    found = _read(shelf, {name: f"{kind} {name}" for name, _ in runs if name})
    missing = {name: rows for name, rows in runs if name not in found}
    made = dict(zip(missing, make(list(missing.values())), strict=True))
    if shelf.cache and (sealed := {f"{kind} {name}": part for name, part in made.items() if name}):
        shelf.cache.write(sealed)
    return [found.get(name) or made[name] for name, _ in runs]


def _words(shelf: Shelf, runs: list[range]) -> Iterator[bytes]:
    return (words_of([shelf.item(row) for row in rows]) for rows in runs)


def _vectors(shelf: Shelf, encoder: Encoder, runs: list[range]) -> Iterator[bytes]:
    """A text is encoded once, whichever branch or session it is in."""
    texts = (shelf.item(row).full_text for rows in runs for row in rows)
    keys = {text: hashlib.sha256(f"{encoder.name}\n{text}".encode()).hexdigest()[:32] for text in texts}
    vectors = _read(shelf, keys)
    missing = (text for text in keys if text not in vectors)
    while batch := list(itertools.islice(missing, _BATCH)):
        vectors |= {text: vector.tobytes() for text, vector in zip(batch, encoder.encode(batch), strict=True)}
        if shelf.cache:
            shelf.cache.write({keys[text]: vectors[text] for text in batch})
    return (b"".join(vectors[shelf.item(row).full_text] for row in rows) for rows in runs)


def _read(shelf: Shelf, keys: dict[str, str]) -> dict[str, bytes]:
    """For each name whose key the cache has, the value."""
    if not (keys and shelf.cache):
        return {}
    with shelf.cache.reader() as read:
        return {name: value for name, key in keys.items() if (value := read(key))}
