"""Two sentences word by word. It needs no grammar, and so holds where the tagger goes wrong."""

import functools

from msgspec import Struct

from langquant.english import lexicon
from langquant.english.lexicon import lemma
from langquant.english.tagging import Token, tag
from langquant.updaters.rules.worth import is_telling

#: Words of this many letters are akin if one is in the other ("licensed", "relicensed"), or they begin alike.
_ROOT = 5
#: Words that tell of a change, or of how one came to know of it, and not of what changed.
_OF_CHANGE = (
    lexicon.CHANGE_VERBS
    | lexicon.LIGHT_VERBS
    | lexicon.lemmas("typo mistake wrong scratch turn recount recheck measure misread replacement use set final latest")
)
_WHERE = lexicon.lemmas("in on at under near into")
_SAME = {lemma("begin"): lemma("start"), lemma("finish"): lemma("end"), lemma("depart"): lemma("leave")}


class Word(Struct, frozen=True):
    """A word or a value, with what stands before and after it. Determiners are passed over."""

    key: str
    start: int
    end: int
    before: str
    after: str
    is_value: bool


@functools.lru_cache(maxsize=4096)
def words(text: str) -> tuple[Word, ...]:
    """Those of the words of `text` that say what it is about, and its values."""
    tokens = [token for token in tag(text) if token.word not in lexicon.DETERMINERS]
    keys = ["^", *map(_key, tokens), "$"]
    return tuple(
        Word(keys[n], token.start, _end(token), keys[n - 1], keys[n + 1], bool(token.value))
        for n, token in enumerate(tokens, 1)
        if token.value or (token.tag in ("noun", "verb") and _tells(keys[n]))
    )


def lacking(these: tuple[Word, ...], others: tuple[Word, ...]) -> list[Word]:
    """Those of `these` that have nothing akin among `others`."""
    keys = {part for word in others for part in word.key.split()}
    roots = [key for key in keys if len(key) >= _ROOT and key.isalpha()]
    return [word for word in these if not (keys.issuperset(word.key.split()) or _has_kin(word, roots))]


def in_one_place(first: Word, second: Word) -> int:
    """On how many sides the two have the same neighbour."""
    placed = first.before == second.before not in ("^", ",") or {first.before, second.before} <= _WHERE
    return placed + (first.after == second.after not in ("$", ","))


def _has_kin(word: Word, roots: list[str]) -> bool:
    key = word.key
    return not word.is_value and len(key) >= _ROOT and any(key in it or it in key or key[:6] == it[:6] for it in roots)


def _tells(key: str) -> bool:
    return key not in _OF_CHANGE and (is_telling(key) or key in lexicon.ORDER or key in lexicon.PERIODS)


def _key(token: Token) -> str:
    return token.value.key if token.value else _SAME.get(lemma(token.word), lemma(token.word))


def _end(token: Token) -> int:
    return token.value.end if token.value else token.start + len(token.word)
