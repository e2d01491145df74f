"""What a statement is about, whichever way it is worded, and what shows that two are about different things.

`frames` compares sentences of one build. Here "The hearing is on 6 May" meets "they adjourned the hearing to 9 June".
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from langquant.english import lexicon
from langquant.english.grammar import read
from langquant.english.lexicon import lemma
from langquant.english.tagging import Token, tag
from langquant.english.values import Value
from langquant.updaters.rules.worth import is_telling

#: Verbs that only tie a value to a thing, and so say nothing of which side of the thing it is.
_ARRANGING = lexicon.LIGHT_VERBS | lexicon.lemmas(
    """use set book reserve schedule plan list fix lock settle pick hold aim expect pencil arrange opt stick serve run
    host"""
)
#: Whoever does one of these to a thing is not what the sentence is about.
_AGENTIVE = lexicon.CHANGE_VERBS | lexicon.lemmas("put set say tell want give ask agree confirm make take limit quote")
#: The verbs of one group tell of the same side of a thing or a life. To move house says nothing of one's job.
_ALIKE = (
    lexicon.lemmas("live move relocate base settle"),
    lexicon.lemmas("work join quit hire employ promote"),
    lexicon.lemmas("start begin open"),
    lexicon.lemmas("end finish close"),
    lexicon.lemmas("leave depart"),
    lexicon.lemmas("call name rename"),
)
#: Of these, a change is told only with a verb of the same group.
_PERSONAL = _ALIKE[0] | _ALIKE[1]
#: Sides that may stand for any other, or for each other.
_ANY_SIDE = lexicon.ATTRIBUTES | lexicon.lemmas("total amount figure time day cost extension due")
_WHEN = lexicon.lemmas("yesterday tonight night morning afternoon evening weekend daily weekly monthly")
#: "£40 an hour" does not bring in an hour.
_RATES = lexicon.lemmas("minute hour head")
_BREAK = re.compile(r"[,;:] | [-–—] |[.!?] | (?:so|because|since|but|which|and(?= (?:it|we|i|I|now|the|she|he)\b)) ")


class Phrase(Struct, frozen=True):
    """A run of nouns. Its `head` is the thing, and is empty where it names only a side of one: "the price"."""

    head: str
    qualifiers: frozenset[str]
    #: "A meeting" is one more, where "the meeting" is the known one.
    indefinite: bool


class Topic(Struct, frozen=True):
    phrases: tuple[Phrase, ...]
    heads: frozenset[str]
    #: The heads, their qualifiers, the verbs and the names: all by which another statement could refer to it.
    words: frozenset[str]
    verbs: frozenset[str]
    #: Which sides of its things it names: the price, the width.
    sides: frozenset[str]
    #: The subject, unless it only brings the change about: its nouns and names, or else its pronoun.
    subject: frozenset[str]
    person: str
    #: Whose things it names: the "sister" of "my sister's car". `theirs` if that is only said by "his" or "their".
    owners: frozenset[str]
    theirs: bool

    @property
    def actions(self) -> frozenset[str]:
        """The verbs that say which side of a thing is meant: when it "arrives", or when it is "collected"."""
        return self.verbs - _ARRANGING - lexicon.CHANGE_VERBS


def clauses_of(text: str) -> list[tuple[int, str]]:
    """The clauses of a sentence with their starts. "For the scones," belongs to the clause after it."""
    found, start = [], 0
    for joint in _BREAK.finditer(text):
        clause = text[start : joint.start()]
        if not (joint[0] == ", " and clause.lower().startswith(("for ", "in ", "at ")) and not read(clause).has_verb):
            found.append((start, clause))
            start = joint.end()
    return [*found, (start, text[start:])]


def clause_of(text: str, value: Value) -> str:
    return next(clause for start, clause in reversed(clauses_of(text)) if start <= value.start)


@functools.lru_cache(maxsize=4096)
def topic(text: str, without: str = "") -> Topic:
    """The topic of `text`, apart from its value with the key `without`."""
    reading, tokens = read(text), tag(text)
    units = {value.unit for value in reading.values if value.kind == "amount" and value.key == without}
    verbs = frozenset(lemma(token.word) for token in tokens if _acts(token))
    phrases, run, before = [], list[str](), ""
    for token in (*tokens, Token("", 0, "pause")):
        if token.value and token.value.kind in ("name", "literal") and token.value.key != without:
            run.append(token.value.key)
        elif token.tag == "noun" and not _acts(token):
            run.append(lemma(token.word))
        elif token.word != "its":
            phrases += [_phrase(run, before, units)] if run else []
            run, before = [], token.word
    by_another = _has_agent(tokens)
    phrases = [phrase for phrase in phrases if not (by_another and phrase.head in reading.subject)]
    heads = frozenset(phrase.head for phrase in phrases) - {""}
    words = frozenset(filter(is_telling, heads.union(*(phrase.qualifiers for phrase in phrases))))
    return Topic(
        tuple(phrases),
        heads,
        words | verbs - _ARRANGING,
        verbs,
        reading.words & lexicon.SIDES - _ANY_SIDE - units,
        frozenset() if by_another else reading.subject & (words | lexicon.OWNERS),
        "" if by_another else reading.person,
        frozenset(_term(token) for token, following in itertools.pairwise(tokens) if following.word == "its"),
        any(token.word in lexicon.OWNERS for token in tokens),
    )


def common(old: Topic, new: Topic) -> frozenset[str]:
    """What both name as a thing. "Kitchen budget" and "kitchen tiles" have nothing in common."""
    shared = old.words & new.words
    return shared if shared & (new.heads | (old.heads & new.verbs)) else frozenset()


def contrasts(old: Topic, new: Topic) -> Iterator[str]:
    """What shows that the two speak of two things, people or sides of a thing, however many words they share."""
    alike = [(before, after) for before in old.phrases for after in new.phrases if before.head == after.head != ""]
    if any(a.qualifiers - b.qualifiers and b.qualifiers - a.qualifiers - {"new"} for a, b in alike):
        yield "other qualifier"
    elif any(b.qualifiers - a.qualifiers - {"new"} for a, b in alike):
        yield "narrower"
    # "A meeting" is one more, and so after "a rabbit" is "a new rabbit".
    if any(after.indefinite and (before.indefinite or "new" not in after.qualifiers) for before, after in alike):
        yield "another one"
    if old.sides and new.sides and not old.sides & new.sides:
        yield "other side"
    if (old.subject ^ new.subject) & lexicon.OWNERS or (new.owners - old.words) or new.theirs > old.theirs:
        yield "other owner"
    if new.subject - old.words and (old.subject or old.person == "i") and (old.heads or old.actions or new.actions):
        yield "other subject"
    if old.subject and new.person == "i" and not old.subject & new.words and old.verbs & new.actions:
        yield "other subject"
    if _act_apart(old, new):
        yield "other part of life" if old.actions & _PERSONAL and new.verbs & _PERSONAL else "other verb"
    if old.heads and new.heads and not old.words & new.words:
        yield "strangers"
    # To like or to invite adds to a number of things. To join a firm does not.
    if (old.verbs | new.verbs) & lexicon.CUMULATIVE_VERBS and not old.actions & _PERSONAL:
        yield "piles up"


def act_alike(old: Topic, new: Topic) -> bool:
    return any(group & old.verbs and group & new.verbs for group in _ALIKE)


def _act_apart(old: Topic, new: Topic) -> bool:
    if old.actions & new.words or new.actions & old.words or act_alike(old, new):
        return False
    if old.actions & _PERSONAL:
        return bool(new.verbs - _ARRANGING)
    return bool(old.actions and new.actions and not (new.verbs & lexicon.CHANGE_VERBS))


def _acts(token: Token) -> bool:
    """The tagger takes a verb that it does not know for a noun, unless its place gives it away."""
    looks = token.word.endswith("ed") and not token.word.endswith("eed") and len(token.word) > 4
    return token.tag == "verb" or (token.tag == "noun" and (looks or lemma(token.word) in lexicon.CHANGE_VERBS))


def _term(token: Token) -> str:
    return token.value.key if token.value else lemma(token.word)


def _phrase(run: list[str], determiner: str, units: set[str]) -> Phrase:
    named = [word for word in run if word not in lexicon.SIDES and word not in units and word not in _WHEN]
    head = next((word for word in reversed(named) if is_telling(word)), "")
    return Phrase(
        head, frozenset(named) - {head} - lexicon.SENTIMENT, determiner in ("a", "an", "another") and head not in _RATES
    )


def _has_agent(tokens: Sequence[Token]) -> bool:
    """Whether someone changes or reports something: "my doctor raised the dose", but not "my son switched to Oak"."""
    return any(
        token.tag in ("verb", "noun") and lemma(token.word) in _AGENTIVE
        for token, following in itertools.pairwise(tokens[1:])
        if following.tag == "noun" or following.word in lexicon.DETERMINERS | lexicon.PRONOUNS
    )
