"""Asks the judge what a message does to an item, and weighs its answer with what the judge cannot see."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from langquant.english.grammar import read
from langquant.english.sentences import spans
from langquant.english.values import Value
from langquant.state import Item, Span
from langquant.updaters.learned.statements import Statement, speaker_of
from langquant.updaters.rules import compare, cues
from langquant.updaters.rules.assemble import referent
from langquant.updaters.rules.index import Index, says
from langquant.updaters.rules.supersede.strike import REACH, THEN
from langquant.updaters.rules.worth import is_telling

if TYPE_CHECKING:
    from langquant.judge.model import Answer, Judge

#: The judge is shown a statement with its neighbours, up to about this many characters.
SHOWN = 260
#: The judge sees two texts, and not how far apart they were said. This is added to its log odds of a change if the
#: item is old and shares no word with the message.
_FAR_OFF = -1.5
#: The more has been said, the less likely is any one item to be meant. This weighs the log of the number of turns.
_CROWD, _FEW_TURNS, _MANY_TURNS = 1.1, 6, 30
#: A message that says it corrects something means what was said last. This is added, and fades with each turn.
_CORRECTS, _FADING = 2.5, 0.8
#: And these: if the message has a new value of the outdated one's kind, and if it has values of other kinds only.
_RIVAL, _NO_RIVAL = 0.7, -1.5
#: A long message gives the judge many chances to err. This is added if it has no new value of the outdated one's kind.
_LONG = -3
#: Above these log odds, a rule is tested with each of so many new values. The result moves them by up to this much.
_ASKED_AGAIN, _MOST_VALUES, _SAME_RULE = -3, 3, 5
#: The probability at which a word is struck, and the share of the likeliest phrase's that any other needs.
_STRUCK, _ALSO_STRUCK = 0.4, 0.8


class Verdict(Struct, frozen=True):
    item: Item
    #: The place of the statement that the item is closest to, and of those that the judge was shown with it.
    at: int
    shown: range
    #: The probability of any change, and the likeliest kind of change.
    change: float
    kind: str
    #: The words of the item that are out of date. Without any, all of it is.
    outdated: tuple[Value, ...]


def ask(
    judge: "Judge", index: Index, message: str, said: list[Statement], listed: list[tuple[Item, int]]
) -> list[Verdict]:
    """For each item and the place of its statement. One speaker's words are never asked about another's items."""
    asked = {item.id: (item, n) for item, n in reversed(listed) if not _differ(said[n].speaker, speaker_of(item))}
    pairs, shown = [], []
    for item, n in asked.values():
        near = _near(said, n)
        start = said[near[0]].piece.start if near[0] or said[0].piece.start > SHOWN // 4 else 0
        text = message[start : said[near[-1]].piece.end + 1]
        who = referent(index, text)
        pairs.append((f"{who.text} {text}" if who and who.id != item.id else text, item.text))
        shown.append(near)
    answers = zip(asked.values(), shown, pairs, judge.changes(pairs), strict=True)
    return [
        Verdict(item, n, near, *_weighed(judge, index, item, text, *it, long=len(message) > SHOWN))
        for (item, n), near, (text, _), it in answers
    ]


def _differ(one: frozenset[str], other: frozenset[str]) -> bool:
    return bool(one and other) and one.isdisjoint(other)


def _near(said: list[Statement], at: int) -> range:
    first = last = at
    for _ in range(3):
        if first and said[last].piece.end - said[first - 1].piece.start <= SHOWN:
            first -= 1
        if last + 1 < len(said) and said[last + 1].piece.end - said[first].piece.start <= SHOWN:
            last += 1
    return range(first, last + 1)


def _weighed(
    judge: "Judge", index: Index, item: Item, text: str, answer: "Answer", words: dict[Span, float], *, long: bool
) -> tuple[float, str, tuple[Value, ...]]:
    old, new = read(item.text), read(text)
    kind = max(("replaces", "finishes", "withdraws"), key=answer.__getitem__)
    struck = _outdated(item.text, words) if kind == "replaces" else []
    odds = math.log(max(1 - answer["stands"], 1e-6) / max(answer["stands"], 1e-6))
    odds -= _CROWD * math.log(max(min(index.state.turn, _MANY_TURNS) / _FEW_TURNS, 1))
    if cues.corrects(text) and struck:
        odds += _CORRECTS * _FADING ** index.age(item)
    if index.age(item) >= REACH and compare.telling(old).isdisjoint(new.terms):
        odds += _FAR_OFF
    fresh = [value for value in new.values if not says(old, value)]
    # A rule's exact values are compared, whichever words the judge took for outdated.
    exact = [it for it in old.values if it.kind == "literal" and item.field == "constraints" and it not in struck]
    if rivalled := [it for it in (*struck, *exact) if any(are_alike(it, value) for value in fresh)]:
        # Each new value takes the place of one old one.
        odds, struck = odds + _RIVAL, rivalled[: sum(any(are_alike(it, own) for own in rivalled) for it in fresh)]
        if item.field == "constraints" and odds > _ASKED_AGAIN:
            odds += _SAME_RULE * _sameness(judge, item.text, struck[0], text, fresh)
    elif fresh and old.english and struck and all(it.kind != "word" for it in struck):
        odds += _NO_RIVAL
    if long and not rivalled:
        odds += _LONG
    return 1 / (1 + math.exp(-odds)), kind, tuple(struck)


def _sameness(judge: "Judge", rule: str, old: Value, message: str, fresh: list[Value]) -> float:
    """From -1 to 1: whether the message, with the old value in the place of a new one, would only say the rule again.

    Rules come in families that differ in one word, which the judge notices better when it is asked in this way.
    """
    was, odds = _sentence(rule, old), []
    for new in [it for it in fresh if are_alike(it, old)][:_MOST_VALUES]:
        now = _sentence(message, new)
        if len(read(was).words & read(now).words) > 1:
            again = now.replace(message[new.start : new.end], rule[old.start : old.end])
            odds.append(0 if compare.is_narrower(read(was), read(now)) else judge.supports(again, was))
    return 2 * max(odds, default=0.5) - 1


def _sentence(text: str, value: Value) -> str:
    said = next((text[a:b] for a, b in spans(text) if a <= value.start < b), text)
    return next((part for part in said.split(THEN) if text[value.start : value.end] in part), said)


def are_alike(one: Value, other: Value) -> bool:
    """A bare number may be a time or a day: "make it 7"."""
    kinds = {one.kind, other.kind}
    bare = any(it.kind == "amount" and not it.unit for it in (one, other))
    return len(kinds) == 1 or kinds == {"name", "literal"} or (bare and kinds <= {"amount", "time", "date"})


def _outdated(text: str, words: dict[Span, float]) -> list[Value]:
    """The likeliest first. A date, a sum or a name is struck whole or not at all."""

    def likelihood(value: Value) -> float:
        return max(it for (a, b), it in words.items() if a < value.end and b > value.start)

    least = min(_STRUCK, max(words.values(), default=0) * 0.7)
    struck = [span for span, it in words.items() if it >= least]
    values = [value for value in read(text).values if any(a < value.end and b > value.start for a, b in struck)]
    rest = [(a, b) for a, b in struck if not any(a < value.end and b > value.start for value in values)]
    found = sorted((*values, *(it for it in _phrases(text, rest) if it.key)), key=likelihood, reverse=True)
    return [it for it in found if likelihood(it) >= likelihood(found[0]) * _ALSO_STRUCK]


def _phrases(text: str, words: list[Span]) -> Iterator[Value]:
    runs: list[Span] = []
    for start, end in words:
        joins = runs and not text[runs[-1][1] : start].strip()
        runs.append((runs.pop()[0] if joins else start, end))
    for start, end in runs:
        phrase = text[start:end].rstrip(".,;:!?。，")
        if "→" not in phrase:
            yield Value("word", " ".join(sorted(filter(is_telling, read(phrase).words))), start, start + len(phrase))
