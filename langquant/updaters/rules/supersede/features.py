"""The signs for and against a new statement's taking the place of an item. `score` weighs them."""

import re
from collections.abc import Iterator

from msgspec import Struct

from langquant.english import lexicon
from langquant.english.grammar import Reading, read
from langquant.english.tagging import is_finite, tag
from langquant.english.values import Value
from langquant.state import SETTLED_FIELDS, Item
from langquant.updaters.rules import compare
from langquant.updaters.rules.index import says
from langquant.updaters.rules.supersede import alignment, topics
from langquant.updaters.rules.supersede.context import HINTS, OUTRIGHT, Context
from langquant.updaters.rules.supersede.topics import Topic, topic

#: The kind of a value that is an ordinary word or two: oak, weekly, bar chart.
WORD = "word"
#: A name may be of anything, so two names are less likely to be rivals than two dates are.
_UNTYPED = ("name", "literal", WORD)
_POINTS_BACK = re.compile(r"\b(?:it|that|they|them|he|she|him|her)\b", re.IGNORECASE)
_CHOICE = re.compile(r"let['’]?s |(?:i|we)\b(?! (?:love|like|think|feel|hope|know|can)\b)", re.IGNORECASE)
_ROLE = re.compile(r" (?:is|will be) (?:my|our|the) ")
_SCOPE = re.compile(r"(?:for|in|at) ((?:the|my|our) [^,]{1,30}),", re.IGNORECASE)
_LEAD = re.compile(r"(\w+)\W+(?:(?:the|an?|my|our) )?$")
#: A statement of more words tells a story, and meets an earlier one by chance.
_SHORT, _LONG = 7, 15
#: So many of an item's ordinary words are tried as the one that changed.
_LOOSE = 3
#: The sign that every pair has.
ALWAYS = "any pair"
#: How the statement is tied to the item, from the firmest tie to none.
LINKS = ("same things", "a thing shared", "thing named nearby", "reply: names the thing", "same verb", "names nothing")


class Pair(Struct, frozen=True):
    """The value `before` of `item` may have changed: to `after`, or without one, to some words of the statement."""

    item: Item
    before: Value
    after: Value | None


def pairs(item: Item, context: Context, *, by_words: bool) -> list[Pair]:
    """The values of `item` that have a rival in the statement; `by_words`, also those that mere words may replace."""
    old, new = read(item.text), read(context.statement)
    found = [
        Pair(item, before, after)
        for after in new.values
        if not says(old, after) and (before := _rival(item, old, after, new, context))
    ]
    if not by_words or any(it.after and it.after.kind not in _UNTYPED for it in found) or new.terms <= old.terms:
        return found
    loose = (value for value in _loose(item, context)[:_LOOSE] if all(value != it.before for it in found))
    return found + [Pair(item, before, None) for before in loose]


def identified_apart(old: Reading, new: Reading) -> bool:
    """As "locker 12" and "locker 13" are, and "the Monday class" and "the Friday class"."""
    labels = [value for value in old.values if value.key in old.subject and not says(new, value)]
    return bool(old.slots) and any(
        label.kind == other.kind and not says(old, other) and (other.key in new.subject or other != new.values[-1])
        for label in labels
        for other in new.values
    )


def signs(pair: Pair, context: Context, age: int) -> set[str]:
    item, before, after = pair.item, pair.before, pair.after
    clause = topics.clause_of(context.statement, after) if after else context.statement
    was, now = topic(item.text, before.key), topic(clause, after.key if after else "")
    about = was.words.difference(before.key.split())
    found = {
        *context.signs,
        *context.signs_of(before, after),
        *_of_values(pair, context),
        *topics.contrasts(was, now),
    }
    found.update(_of_topics(was, now, about, context), _of_sentences(pair, clause, context))
    found.update(_of_words(pair, clause, context))
    mark = "outright" if "assigns" in found or found & OUTRIGHT else "hinted" if found & HINTS else "unmarked"
    near = "last turn" if age == 0 else "lately" if age < 4 else "long ago"
    link = next((name for name in LINKS if name in found), "nothing shared")
    kind = "words" if not after else "names" if after.kind in _UNTYPED else "figures"
    if mark == "outright" and age == 0 and after and found >= {"names nothing", "is short"}:
        found.add("bare correction")
    if mark == "outright" and after and link in LINKS[:2]:
        found.add("named correction")
    pairs = ((kind, "tied" if link in LINKS[:-1] else f"untied, {near}"), (kind, mark))
    return found | {ALWAYS, mark, near, link, kind} | {f"{first}, {second}" for first, second in pairs}


def _of_values(pair: Pair, context: Context) -> Iterator[str]:
    item, before, after = pair.item, pair.before, pair.after
    old, new = read(item.text), read(context.statement)
    if context.dismisses(_said(item, before)):
        yield "dismisses the old"
    elif says(read(context.around), before):
        yield "repeats the old"
    if before.key in old.subject:
        yield "holds a role" if _ROLE.match(item.text, before.end) else "old value is the subject"
    if identified_apart(old, new):
        yield "identified apart"
    if not after:
        yield f"from a {'word' if before.kind == WORD else 'name'}"
        if (new.terms - old.terms - lexicon.SENTIMENT - lexicon.VERBS) & context.reply_terms:
            yield "reply: repeats new words"
        if any(value.kind not in _UNTYPED for value in new.values):
            yield "new figure of another kind"
        if any(value.kind in _UNTYPED and not says(old, value) for value, _ in new.slots):
            yield "new name"
        return
    yield f"kind: {after.kind}"
    if after.key in new.subject:
        yield "new value is the subject"
    if before.unit and after.kind != "date":
        yield "same unit" if before.unit == after.unit else "other unit" if after.unit else "unit left out"
    if before.kind == "amount" and abs(len(before.key) - len(after.key)) > 1:
        yield "other magnitude"
    if before.kind != "amount" and _shape(_said(item, before)) == _shape(context.statement[after.start : after.end]):
        yield "same shape"
    if _lead(item.text, before) == _lead(context.statement, after) != "":
        yield "same word before"
    if (before.role == "from") != (after.role == "from") and before.role and after.role:
        yield "other end"
    if sum(not says(old, value) for value in new.values) > 1:
        yield "several new values"


def _of_words(pair: Pair, clause: str, context: Context) -> Iterator[str]:
    before, after = pair.before, pair.after
    every, told = alignment.words(pair.item.text), alignment.words(clause)
    changed = [word for word in every if before.start <= word.start < before.end]
    rest = tuple(word for word in every if word not in changed)
    lost, gained = alignment.lacking(rest, alignment.words(context.around)), alignment.lacking(told, every)
    heirs = [word for word in gained if not after or word.key == after.key]
    places = [(sum(alignment.in_one_place(old, heir) for old in changed), -n, heir) for n, heir in enumerate(heirs)]
    sides, _, heir = max(places, default=(0, 0, None))
    gained = [word for word in gained if word is not heir and word.key not in lexicon.SIDES]
    yield from ("in the same place", "between the same words")[:sides]
    if not heir:
        yield "nothing in its place"
    elif not after and heir.key in context.reply_terms:
        yield "reply: repeats the new"
    if any(alignment.in_one_place(old, new) for old in lost for new in gained):
        yield "a second difference"
    if any(
        new.after == old.key or (new.before in ("for", "on") and new.before != before.role)
        for old in rest
        for new in gained
    ):
        yield "narrows"
    if any(word.start < before.start and word.after in {it.key for it in rest if it not in lost} for word in lost):
        yield "drops a qualifier"
    yield f"words shared: {min(len(rest) - len(lost), 3)}"
    yield f"words lost: {min(len(lost), 3)}"
    yield f"words gained: {min(len(gained), 4)}"
    if not after and before.kind == WORD and _lead(pair.item.text, before) in ("is", "are", "be", "use", "as"):
        yield "old value is a complement"
    if not after and _lead(pair.item.text, before) in ("for", "of"):
        yield "old value is a purpose"


def _of_topics(was: Topic, now: Topic, about: frozenset[str], context: Context) -> Iterator[str]:
    heads = was.heads & about
    if shared := topics.common(was, now) & about:
        yield "same things" if heads <= now.words and now.heads <= was.words else "a thing shared"
        if len(shared) > 1:
            yield "several words shared"
    elif heads & read(context.around).terms:
        yield "thing named nearby"
    if heads & context.reply_terms:
        yield "reply: names the thing"
    if was.actions & now.words or now.actions & was.words or topics.act_alike(was, now):
        yield "same verb"
    if (was.verbs & now.verbs) - was.actions:
        yield "same light verb"
    if was.sides & now.sides:
        yield "same side"
    if was.subject and was.subject == now.subject:
        yield "same subject"
    if was.person == now.person != "":
        yield "same person"
    if read(context.around).subject - was.words - lexicon.SIDES and not now.subject:
        yield "opens with another subject"
    if not now.heads:
        yield "names nothing"
    if not heads:
        yield "item names nothing"
    if foreign := now.heads - was.words:
        yield "one new thing" if len(foreign) == 1 else "several new things"
    if foreign & context.reply_terms and not shared:
        yield "reply: names a new thing"
    if len(about - now.words - was.verbs) > 2:
        yield "item says much more"
    if was.actions & lexicon.EXCLUSIVE_VERBS:
        yield "one at a time"


def _of_sentences(pair: Pair, clause: str, context: Context) -> Iterator[str]:
    item, old, told = pair.item, read(pair.item.text), read(clause)
    scope = _SCOPE.match(context.statement)
    length = context.statement.count(" ") + 1
    tests = {
        "item is settled": item.field in SETTLED_FIELDS,
        "item is an order": old.imperative,
        "item lays down": item.field != "facts" or old.imperative or bool(old.subject or _CHOICE.match(item.text)),
        "for another": bool(scope and alignment.lacking(alignment.words(scope[1]), alignment.words(item.text))),
        "item is an event": compare.is_event(old) and item.field not in SETTLED_FIELDS,
        "item is long": item.text.count(" ") >= _LONG,
        "item has no verb": not old.has_verb,
        "tells an event": compare.is_event(told),
        "denies": told.negated,
        "gives an order": told.imperative,
        "has no verb": not told.has_verb,
        "points back": bool(_POINTS_BACK.search(context.around)),
        "is about it": told.person in ("it", "he", "she", "they"),
        "is about you": told.person == "you",
        "is short": length <= _SHORT,
        "is long": length >= _LONG,
    }
    return (name for name, holds in tests.items() if holds)


def _rival(item: Item, old: Reading, after: Value, new: Reading, context: Context) -> Value | None:
    """The one value of `old` that plays the part of `after`."""
    alike = [value for value in old.values if _competes(value, after)]
    alike = [value for value in alike if not says(new, value) or context.dismisses(_said(item, value))]
    slots = [value for value in alike if value.key not in old.subject] or alike
    exact = [value for value in slots if (value.unit, value.role) == (after.unit, after.role)] or slots
    return exact[0] if len(exact) == 1 else None


def _competes(before: Value, after: Value) -> bool:
    if {before.kind, after.kind} <= {"name", "literal"}:
        return not any(value.kind == "literal" and value.unit for value in (before, after))
    return before.kind == after.kind


def _loose(item: Item, context: Context) -> list[Value]:
    """The words and names after the item's first verb that the statement dismisses, or else does not repeat."""
    old = read(item.text)
    verb = next((token.start for token in tag(item.text) if is_finite(token)), -1)
    figures = [value for value in old.values if value.kind not in (*_UNTYPED, "colour")]
    # The word right after a figure is its unit.
    taken = {at for value in figures for at in (value.start, value.end + 1)}
    late = tuple(word for word in alignment.words(item.text) if word.start > verb and word.start not in taken)
    gone = [word for word in late if context.dismisses(item.text[word.start : word.end])]
    runs: list[Value] = []
    for word in gone or alignment.lacking(late, alignment.words(context.statement)):
        if word.is_value:
            runs.extend(value for value in old.values if value.start == word.start)
        elif runs and runs[-1].kind == WORD and runs[-1].end + 1 == word.start:
            runs[-1] = Value(WORD, f"{runs[-1].key} {word.key}", runs[-1].start, word.end)
        elif word.key not in lexicon.VERBS:
            runs.append(Value(WORD, word.key, word.start, word.end))
    return runs


def _said(item: Item, value: Value) -> str:
    return item.text[value.start : value.end]


def _shape(said: str) -> str:
    return re.sub(r"[a-z]+", "a", re.sub(r"[A-Z]+", "A", re.sub(r"\d+", "0", said)))


def _lead(text: str, value: Value) -> str:
    found = _LEAD.search(text[max(value.start - 30, 0) : value.start].lower())
    return found[1] if found else ""
