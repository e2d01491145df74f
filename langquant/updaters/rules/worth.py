"""What a sentence is worth to a later turn: how much it says that could not be guessed and is not known already."""

import functools

from langquant.english import lexicon
from langquant.english.grammar import Reading
from langquant.english.values import Value

#: Values are what is asked for later, and what a model cannot make up. A literal has to be exact.
_VALUE = {"literal": 1.5, "name": 0.8, "date": 1.0, "time": 1.0, "amount": 0.6, "colour": 0.3}
#: A sum of money is asked for as often as a date is, and takes as many tokens.
_MONEY, _CURRENCIES = 1.2, tuple("$€£¥")
_RARE_WORD = 0.3
_COMMON_WORD = 0.12
_VAGUE_WORD = 0.03
#: What is left of a word's worth when the state has it already, in another sentence.
_KNOWN = 0.4
#: Past this, more words are more of the same: a long sentence must not outbid several short ones.
_WORDS_CEILING, _CEILING = 1.2, 3.5
#: A sentence worth less says nothing: "Sounds great", "That is all for now".
FLOOR = 0.11


def worth(reading: Reading, known: frozenset[str] = frozenset()) -> float:
    """About 1 for an ordinary fact. `known` are the terms that the state holds."""
    total = min(sum(_word(word) * (_KNOWN if word in known else 1) for word in sorted(reading.words)), _WORDS_CEILING)
    total += sum(
        _value(value) * (_KNOWN if value.kind == "name" and value.key in known else 1) for value in reading.values
    )
    return min(total, _CEILING)


def is_telling(word: str) -> bool:
    return _word(word) > _VAGUE_WORD


def is_rare(word: str) -> bool:
    return _word(word) == _RARE_WORD


@functools.lru_cache(maxsize=32768)
def _word(word: str) -> float:
    if word in lexicon.SENTIMENT:
        return 0
    if word in lexicon.VAGUE or (word.endswith("ly") and word not in lexicon.PERIODS):
        return _VAGUE_WORD
    return _COMMON_WORD if word in lexicon.COMMON or word in lexicon.VERBS else _RARE_WORD


def _value(value: Value) -> float:
    """A name of several words costs more tokens than another value, and is no less needed."""
    if value.kind == "amount" and value.unit[:1] in _CURRENCIES:
        return _MONEY
    return _VALUE[value.kind] + _RARE_WORD * min(value.key.count(" "), 4)
