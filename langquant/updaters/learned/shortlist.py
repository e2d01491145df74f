"""The few items that a message may change. The judge is too slow to be asked about all of them."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from langquant.english.words import content, share
from langquant.errors import ModelError
from langquant.models import encoder
from langquant.state import Item
from langquant.updaters.rules.index import Index, is_users

#: What shared words are worth beside the cosine, and what the newest item gains. Each older one gains less.
_WORDS, _NEWEST, _FADING = 0.4, 0.3, 0.75
#: Below this, an item has nothing to do with the message.
_LEAST = 0.25
#: So many items are listed for one statement, and one more for each further statement, up to the second number.
_FEW, _MOST = 5, 9
#: Older items than so many of the user's are compared only if they share a word with the message.
_COMPARED = 200


def closest(index: Index, said: list[str]) -> list[tuple[Item, int]]:
    """Items of the user, the closest first, each with the place in `said` of the statement that it is closest to."""
    every = frozenset().union(*map(content, said))
    own = (item for item, _ in index.entries() if may_change(item))
    items = [item for n, item in enumerate(own) if n < _COMPARED or every & content(item.text)]
    if not (items and said):
        return []
    scores = likeness([item.text for item in items], said)
    best = scores.max(axis=1) + _NEWEST * _FADING ** np.arange(len(items))
    listed = np.argsort(-best, kind="stable")[: min(_FEW + len(said) - 1, _MOST)]
    return [(items[n], int(scores[n].argmax())) for n in listed if best[n] >= _LEAST]


def may_change(item: Item) -> bool:
    return (
        is_users(item) and item.value > 0 and not item.waiting and item.field not in ("role", "artifacts", "vocabulary")
    )


def likeness(texts: list[str], others: list[str]) -> NDArray[np.float32]:
    """A row for each of `texts`, and a column for each of `others`."""
    words = np.array([[share(content(text), content(other)) for other in others] for text in texts], np.float32)
    rows, columns = (np.array([_vector(encoder.MiniLM, it) for it in each]) for each in (texts, others))
    return np.asarray(rows @ columns.T + _WORDS * words, np.float32)


@functools.lru_cache(maxsize=8192)
def _vector(kind: Callable[[], encoder.Encoder], text: str) -> NDArray[np.float32]:
    found = _encoder(kind)
    return found.encode([text])[0].astype(np.float32) / encoder.SCALE if found else np.zeros(1, np.float32)


@functools.cache
def _encoder(kind: Callable[[], encoder.Encoder]) -> encoder.Encoder | None:
    """Without it, words and age make the list. Recall tells the user that it is missing."""
    try:
        return kind()
    except ModelError:
        return None
