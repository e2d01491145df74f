"""Which items a text is about, best first. The constants were set on LoCoMo and on the work chats for tuning."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from langquant.english import acts, lexicon
from langquant.models.encoder import Encoder
from langquant.recall.index import Index, Scores
from langquant.recall.indexing import indexed
from langquant.recall.shelf import EARLIER, GONE, OUTDATED, SHELVED, STATE, Shelf
from langquant.recall.terms import terms
from langquant.state import Exchange

#: What the words are worth beside the cosine, if an item has all that the text has.
WORDS = 0.45
#: A text counts as having at least this many rare words, so that one common word is no full match, and at most this
#: many, so that a long message can match an item at all.
_LEAST_WEIGHT, _MOST_WEIGHT = 1.5, 4.0
#: An answer seldom repeats its question, so an item gains a share of the best score around it: of the message that it
#: answers, of any other neighbour, and of its own message or reply.
_ANSWER, _NEXT, _BESIDE = 0.7, 0.35, 0.6
#: The score that an item needs, with the encoder and without. One of them must reach it by itself.
_FLOORS = {True: 0.3, False: 0.05}
#: `search` shows weaker matches than recall would send.
_LEAST_LIKE = 0.25
#: A message that only chats recalls an item if it stands out by this much from the item in this place.
_STANDS_OUT, _CROWD = {True: 0.2, False: 0.12}, 12
#: It also needs this share of the best score, in the state or on the shelf.
_OF_THE_BEST = 0.3
#: A longer message is searched for by its two ends, where the request stands around whatever was pasted.
_ENDS = 600
#: No room for recalled items holds more than this many of ordinary size. Mere news needs only a few.
_MOST, _MOST_FOR_A_CHAT = 120, 3
#: For each text that it is shown the neighbours of, the updater sees this many items that share this weight of words.
_TOUCHED, _TOUCHING = 5, 0.5
_MOST_FORGOTTEN = 500
#: Of a reply, this many characters are compared with the shelf.
_COMPARED = 8000

_SMALL_TALK = lexicon.SENTIMENT | terms("hi hello hey bye sure continue go")


def needed(shelf: Shelf, message: str, encoder: Encoder | None) -> Iterator[int]:
    """The ids of the shelved items that `message` may need."""
    text = _sought(message)
    index, places = indexed(shelf, encoder), _places(shelf)
    own = _scores(index, text, places, encoder)
    floor = _FLOORS[encoder is not None]
    if chats := acts.only_chats(text):
        crowd = float(np.partition(own, -_CROWD)[-_CROWD]) if len(own) > _CROWD else 0.0
        floor = max(floor, crowd) + _STANDS_OUT[encoder is not None]
    scores, past = own if chats else _with_context(index, own), acts.asks_about_the_past(text)
    # An earlier version may be known only by the request that it answered: "go back to the bars".
    if not terms(text) - _SMALL_TALK or ((scores if past else own) * (places > STATE)).max() < floor:
        return iter(())
    floor = max(floor * chats, _OF_THE_BEST * float(scores.max()))
    wanted = (scores >= floor) & (places > STATE) & ((places != OUTDATED) | past)
    if not past:
        current = float((own * ((places == STATE) | (places == SHELVED))).max())
        # An earlier version is wanted only for something that no current item has.
        wanted &= (places != EARLIER) | (own > current)
    return (shelf.ids[row] for row in _best(scores, wanted, _MOST_FOR_A_CHAT if chats else _MOST))


def relevance(shelf: Shelf, message: str, encoder: Encoder | None) -> Scores:
    """Each row's score as `needed` weighs it, before any threshold."""
    index = indexed(shelf, encoder)
    return _with_context(index, _scores(index, _sought(message), _places(shelf), encoder))


def touched(shelf: Shelf, exchange: Exchange, *, forgets: bool) -> Iterator[int]:
    """The ids of the shelved items that the exchange may outdate, by the words that they share.

    These are the items nearest the message, and the assistant's that are nearest the reply, as its earlier versions
    would be. If the message corrects the user's nearest item, the assistant's that repeat that one go too.
    """
    index, places = indexed(shelf, None), _places(shelf)
    held, shelved = places != GONE, places == SHELVED
    scores, _ = index.by_words(exchange.user[:_COMPARED], held)
    # What is to be forgotten may be said in many items, and then its words are not rare.
    least, most = (_TOUCHING / 10, _MOST_FORGOTTEN) if forgets else (_TOUCHING, _TOUCHED)
    rows = _best(scores, shelved & (scores >= least), most)
    nearest = _best(scores, (shelved | (places == STATE)) & index.by_user & (scores >= least), most if forgets else 1)
    for text in (exchange.assistant[:_COMPARED], "\n".join(shelf.item(row).text for row in nearest)):
        scores, _ = index.by_words(text, held)
        rows += _best(scores, shelved & ~index.by_user & (scores >= least), most)
    return (shelf.ids[row] for row in rows)


def closest(shelf: Shelf, text: str, encoder: Encoder | None, limit: int) -> list[tuple[int, float]]:
    """The rows and scores of the items that are most like `text`."""
    places = _places(shelf)
    scores = _scores(indexed(shelf, encoder), text, places, encoder)
    floor = _LEAST_LIKE if encoder else 0
    rows = (row for row in _best(scores, scores > floor, len(scores)) if shelf.place(row) != "gone")
    return [(row, round(float(scores[row]), 3)) for row in itertools.islice(rows, limit)]


def _sought(message: str) -> str:
    return message if len(message) <= 2 * _ENDS else f"{message[:_ENDS]}\n{message[-_ENDS:]}"


def _places(shelf: Shelf) -> NDArray[np.uint8]:
    return np.frombuffer(bytes(shelf.places), np.uint8)


def _scores(index: Index, text: str, places: NDArray[np.uint8], encoder: Encoder | None) -> Scores:
    held = places != GONE
    by_words, weight = index.by_words(text, held)
    scores = by_words * np.float32(WORDS / min(max(weight, _LEAST_WEIGHT), _MOST_WEIGHT))
    if encoder:
        scores += np.maximum(index.by_meaning(text, encoder), 0)
    return np.where(held, scores, np.float32(0))


def _with_context(index: Index, scores: Scores) -> Scores:
    """Messages and replies are numbered as they alternate. Each item gains from those that stand around its own."""
    # The turns are nearly in order, which a stable sort is quick at.
    order = np.argsort(index.turns, kind="stable")
    turns, said = index.turns.take(order), np.empty_like(order)
    said[order] = np.cumsum(np.append(True, turns[1:] != turns[:-1])) * 2 - 1
    said += ~index.by_user
    best = np.zeros(int(said.max()) + 2, np.float32)
    np.maximum.at(best, said, scores)
    before, beside, after = best[:-2], best[1:-1], best[2:]
    answer = np.maximum(_ANSWER * before, _NEXT * after)
    answer[::2] = (_NEXT * np.maximum(before, after))[::2]  # These are the user's.
    return np.asarray(scores + np.maximum(answer, _BESIDE * beside).take(said - 1), np.float32)


def _best(scores: Scores, among: NDArray[np.bool_], limit: int) -> list[int]:
    """Of equal scores, the later item comes first."""
    rows = np.flatnonzero(among)[::-1]
    if len(rows) > limit > 0:
        rows = rows[scores[rows] >= np.partition(scores[rows], -limit)[-limit]]
    return [int(row) for row in rows[np.argsort(-scores[rows], kind="stable")[:limit]]]
