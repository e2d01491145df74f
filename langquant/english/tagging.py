"""Cuts a sentence into words and values, and tells verbs from nouns by `lexicon` and by position."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from langquant.english import lexicon, values
from langquant.english.lexicon import lemma
from langquant.english.values import Value

Tag = Literal["function", "verb", "noun", "value", "pause"]

_TOKEN = re.compile(
    r"[^\W_]+?(?=n['’]t\b)|n['’]t\b|['’][a-z]{1,2}\b|[^\W_]+(?:-[^\W_]+)*|[,;:()—–]|[.!](?= )|(?<= )-(?= )"
)
# "Heyyy", "sooo".
_DRAWN_OUT = re.compile(r"(?<=[a-z])([a-z])\1{2,}$")
_CLITICS = {"n't": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}
# Words after which a new clause, and so a new verb, may come.
_OPENERS = lexicon.CONJUNCTIONS | {"that", "which", "who", "to"}
_GOVERNED = lexicon.PREPOSITIONS | lexicon.OBJECT_OPENERS


class Token(Struct):
    word: str
    start: int
    tag: Tag
    value: Value | None = None


@functools.lru_cache(maxsize=256)
def tag(text: str) -> Sequence[Token]:
    tokens = list(_tokens(text, values.find(text)))
    for token, after in itertools.pairwise(tokens):
        verbal = after.word in lexicon.PREPOSITIONS or after.word.endswith("ed") or after.word in ("been", "got", "put")
        if token.word == "its" and verbal:
            token.word = "is"
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        # "The away game" is not the home game, and "the flight back leaves" later than the flight out.
        opens = before.word in ("the", "my", "our") and after.tag == "noun"
        closes = before.tag == "noun" and (
            after.word == "is" or (after.word[-1:] == "s" and _is_known_verb(after.word))
        )
        if token.word in ("away", "back", "out") and (opens or closes or (before.word, token.word) == ("the", "back")):
            token.tag = "noun"
    previous: Token | None = None
    has_verb = False
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.tag == "noun" and _is_verb(token.word, previous, following, has_verb):
            token.tag = "verb"
        opens = token.tag == "pause" or token.word in _OPENERS
        has_verb = not opens and (has_verb or is_finite(token) or (token.tag == "verb" and _opens(previous)))
        previous = token
    return tokens


def _is_known_verb(word: str) -> bool:
    return lemma(word) in lexicon.VERBS


def _opens(token: Token | None) -> bool:
    return token is None or token.word in _OPENERS


def _tokens(text: str, found: list[Value]) -> Iterator[Token]:
    at, last = 0, ""
    for value in (*found, None):
        for match in _TOKEN.finditer(text, at, value.start if value else len(text)):
            word = _DRAWN_OUT.sub(r"\1", match[0].lower().replace("’", "'"))
            if word == "'s":
                word = "us" if last == "let" else "is" if last in lexicon.FUNCTION_WORDS else "its"
            before, word = last, _CLITICS.get(word, word)
            last = word
            kind: Tag = "function" if word in lexicon.FUNCTION_WORDS or word[0] == "'" else "noun"
            if word == "like" and before in ("i", "we", "they", "not", "really"):
                kind = "noun"
            yield Token(word, match.start(), kind if word[-1].isalnum() else "pause")
        if value:
            yield Token("", value.start, "value", value)
            at, last = value.end, ""


def _is_verb(word: str, previous: Token | None, following: Token | None, has_verb: bool) -> bool:
    known = _is_known_verb(word)
    before = previous.word if previous else ""
    after = following.word if following else ""
    if previous is None and after in lexicon.OBJECT_OPENERS and not word.endswith(("ly", "ing")):
        return True
    if before in lexicon.DETERMINERS and before not in ("that", "this"):
        return False
    if before in lexicon.PREPOSITIONS and before != "to":
        return known and word.endswith("ing")
    if before == "now" and not has_verb and word.endswith("s") and after not in lexicon.AUXILIARIES:
        return True
    if previous and previous.tag == "verb":
        return known and (word.endswith("ing") or (lemma(before) == "get" and word.endswith("ed")))
    if previous and previous.tag in ("noun", "value"):
        if (
            known
            and (word.endswith("ing") or before.endswith("s") or not has_verb)
            and (after in lexicon.PREPOSITIONS or not after)
        ):
            return lemma(word) not in lexicon.ATTRIBUTES and after != "of" and following is not None
        if has_verb or after in lexicon.AUXILIARIES or after == "of":
            return False
        if (
            following
            and following.tag == "noun"
            and lemma(after) in lexicon.VERBS
            and not after.endswith(("ing", "ed"))
        ):
            return False
        governs = following is not None and (following.tag == "value" or after in _GOVERNED)
        return lemma(word) not in lexicon.ATTRIBUTES and (known or word.endswith("ed") or (governs and word[-1] == "s"))
    if before in ("i", "we", "he", "she", "they", "must", "should", "will", "never", "always", "please", "us"):
        return not word.endswith("ly")
    if before in ("am", "is", "are", "was", "were", "be", "been", "have", "has"):
        return word.endswith(("ing", "ed")) or word in lexicon.PAST_FORMS or word in ("put", "set", "cut")
    return known and (after not in lexicon.AUXILIARIES or before == "you")


def is_finite(token: Token) -> bool:
    return token.word in lexicon.AUXILIARIES or (token.tag == "verb" and not token.word.endswith("ing"))
