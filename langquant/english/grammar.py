"""A shallow reading of one sentence: who it is about, what it says of them, and with which values.

A reading depends on the text alone, so it is cached.
"""

import functools
import re

from msgspec import Struct

from langquant.english import lexicon, words
from langquant.english.lexicon import lemma
from langquant.english.tagging import Token, is_finite, tag
from langquant.english.values import Value

#: Only the opening of a longer text is parsed: it is a document, whose grammar does not matter.
_PARSED = 1000


_PAST = re.compile("(?<!e)ed$")
_CALLS = re.compile(
    r"(?:, |\b(?:[Hh]ey|[Hh]i|[Hh]ello|[Tt]hanks|[Bb]ye|[Cc]ongrats|[Ww]ow|[Ww]oohoo|[Cc]ool|[Yy]ay) )$"
)

_PREFACE = re.compile(r"^[^\W\d]{1,14}(?: [^\W\d]{1,14})?[:,：，、]")

_SUBJECTS = {"i": "i", "we": "i", "you": "you", "he": "he", "she": "she", "they": "they", "it": "it"}
# After a value, these open a reason or an aside, which is no part of what the value is for.
_ASIDES = frozenset({"so", "because", "since", "which", "as", "and", "but", "instead", "rather", "unless"})
# Unlike "is", "of" and "will", these are no words of the neighbouring languages.
_ONLY_ENGLISH = frozenset({"the", "our", "with", "this", "that", "you", "should", "has", "have"})
_NOT_A_SUBJECT = lexicon.SENTIMENT | lexicon.VAGUE


class Frame(Struct, frozen=True):
    """What a value is the value of: the things named around it, their qualifiers, and the verbs."""

    heads: frozenset[str]
    qualifiers: frozenset[str]
    verbs: frozenset[str]


class Reading(Struct, frozen=True):
    values: tuple[Value, ...]
    #: The stems of the words outside the values that are neither function words nor light verbs.
    words: frozenset[str]
    #: `words`, with the keys of the values.
    terms: frozenset[str]
    #: The words of its names and literals, by which one of them can be a part of another.
    name_words: frozenset[str]
    #: The subject, if it is a pronoun; "i" stands for "we" too.
    person: str
    #: The subject otherwise: its nouns and the keys of its values.
    subject: frozenset[str]
    #: The values outside the subject, each with its frame.
    slots: tuple[tuple[Value, Frame], ...]
    #: The heads of each of those frames.
    slot_heads: frozenset[frozenset[str]]
    frame: Frame
    #: How many clauses have a verb that says something.
    predicates: int
    has_verb: bool
    imperative: bool
    negated: bool
    past: bool
    english: bool
    #: Of a sentence in another language that ends in a number, but for its unit: the words around that number. If
    #: it opens with a word or two before a colon or comma, they come a second time without those.
    templates: tuple[str, ...]


@functools.lru_cache(maxsize=8192)
def read(text: str) -> Reading:
    head = text[:_PARSED]
    every = [token.value for token in tag(head) if token.value]
    found = [value for value in every if not _is_address(head, value, every)]
    tokens = [token for token in tag(head) if token.value is None or token.value in found]
    said = {lemma(t.word) for t in tokens if t.tag in ("noun", "verb") and t.word.isascii()} - lexicon.LIGHT_VERBS
    if len(text) > _PARSED or not text.isascii():
        said |= {word for word in words.content(text) if len(text) > _PARSED or _is_foreign(word)}
    verb = next((n for n, token in enumerate(tokens) if is_finite(token)), None)
    lead = _last_segment(tokens[:verb]) if verb is not None else []
    person = next((_SUBJECTS[token.word] for token in lead if token.word in _SUBJECTS), "")
    subject = [] if person else [t for t in lead if t.tag in ("noun", "value") or t.word in lexicon.OWNERS]
    first = tokens[verb].word if verb is not None else ""
    english = _is_english(tokens)
    slots = tuple((t.value, _frame_of(tokens, n)) for n, t in enumerate(tokens) if t.value and t not in subject)
    return Reading(
        values=tuple(found),
        words=frozenset(said),
        terms=frozenset(said.union(value.key for value in found)),
        name_words=frozenset(word for it in found if it.kind in ("name", "literal") for word in it.key.split()),
        person=person,
        subject=frozenset(token.value.key if token.value else lemma(token.word) for token in subject),
        slots=slots,
        slot_heads=frozenset(frame.heads for _, frame in slots),
        frame=_frame(tokens),
        predicates=_predicates(tokens),
        has_verb=verb is not None,
        imperative=not person and not subject and _is_bare(first) and not _points(lead),
        negated=any(token.word in lexicon.NEGATIONS or token.word == "avoid" for token in _unprefaced(tokens)),
        past=first in ("was", "were", "had", "did") or first in lexicon.PAST_FORMS or bool(_PAST.search(first)),
        english=english,
        templates=() if english or not found else _templates(head, found[-1]),
    )


def _is_address(text: str, value: Value, found: list[Value]) -> bool:
    """Whether a name only calls the listener: "Thanks, Ana!". In "Lyon, France" and in a list it does not."""
    gaps = (gap for other in found for gap in (value.start - other.end, other.start - value.end))
    if value.kind != "name" or not value.key.isalpha() or any(0 < gap <= len(", and ") for gap in gaps):
        return False
    before, after = text[: value.start], text[value.end :]
    if not before:
        return after.startswith(("!", ", I", ", you", ", when", ", we", ", it", ", that", ", now"))
    return bool(_CALLS.search(before[-12:])) and after[:1] in ("", ".", "!", "?", ",")


def _templates(text: str, last: Value) -> tuple[str, ...]:
    before, rest = text[: last.start], text[last.end :]
    is_unit = sum(len(word) > 2 for word in rest.split()) <= 1 and len(rest) <= (16 if " " in rest else 4)
    if last.kind == "name" or not before or not is_unit:
        return ()
    openings = dict.fromkeys((before, _PREFACE.sub("", before)))
    return tuple(" ".join(words.words(f"{opening} 0 {rest}")) for opening in openings if opening.strip())


def _is_foreign(word: str) -> bool:
    return not word.isascii() and not word[0].isdigit()


def _is_bare(verb: str) -> bool:
    if verb in lexicon.AUXILIARIES:
        return verb in ("do", "be")
    return bool(verb) and verb not in lexicon.PAST_FORMS and not re.search("(?<!e)ed$|(?<![su])s$", verb)


def _points(lead: list[Token]) -> bool:
    return any(token.word in ("that", "this", "there", "these", "those", "what", "how") for token in lead)


def _is_english(tokens: list[Token]) -> bool:
    said = [token.word for token in tokens if token.word[-1:].isalpha() and token.word not in ("i", "a")]
    if not _ONLY_ENGLISH.isdisjoint(said):
        return True
    known = sum(len(word) > 1 and lexicon.is_known(word) for word in said)
    return known * 3 >= len(said) or (len(said) < 3 + known and all(map(str.isascii, said)))


def _unprefaced(tokens: list[Token]) -> list[Token]:
    """Without an opening "No,", which answers the other speaker and negates nothing."""
    answers = (
        len(tokens) > 1
        and tokens[0].word == "no"
        and (tokens[1].tag != "noun" or tokens[1].word in ("worries", "problem"))
    )
    return tokens[1:] if answers else tokens


def _predicates(tokens: list[Token]) -> int:
    """The verbs that are joined by "and" or "but", up to where a reason follows the first value."""
    count, counted, valued = 0, False, False
    for token in tokens:
        if valued and token.word in ("so", "because", "which", "as", "to"):
            break
        valued = valued or token.tag == "value"
        if is_finite(token) and not counted:
            count, counted = count + 1, True
        counted = counted and token.word not in ("and", "but", ";") and not (valued and token.word == ".")
    return count


def _last_segment(tokens: list[Token]) -> list[Token]:
    pauses = [n for n, token in enumerate(tokens) if token.tag == "pause"]
    return tokens[pauses[-1] + 1 :] if pauses else tokens


def _frame_of(tokens: list[Token], at: int) -> Frame:
    """The frame of the value `tokens[at]`: its own clause, or where that names nothing, all that leads up to it."""
    end = at + 1
    while end < len(tokens) and tokens[end].tag != "pause" and tokens[end].word not in _ASIDES:
        if tokens[end].word == "to" and end + 1 < len(tokens) and tokens[end + 1].tag == "verb":
            break
        end += 1
    start = at - len(_last_segment(tokens[:at]))
    first = next(n for n in range(start, at + 1) if tokens[n].value)
    # In "start logs with A and reports with B", each value has its own half.
    start = max((n for n in range(first, at) if tokens[n].word == "and"), default=start)
    own = _frame(tokens[start:end])
    return own if own.heads else _frame(tokens[:end])


def _frame(tokens: list[Token]) -> Frame:
    heads: list[str] = []
    qualifiers: set[str] = set()
    run: list[str] = []
    for token in (*tokens, None):
        if token and token.tag == "noun":
            run.append(lemma(token.word))
        elif run:
            telling = [word for word in run if word not in _NOT_A_SUBJECT and word not in lexicon.ATTRIBUTES]
            heads.extend(telling[-1:])
            qualifiers.update(word for word in run if telling[-1:] != [word] and word not in lexicon.ATTRIBUTES)
            run = []
    verbs = {lemma(token.word) for token in tokens if token.tag == "verb"}
    return Frame(frozenset(heads), frozenset(qualifiers - lexicon.SENTIMENT), frozenset(verbs))
