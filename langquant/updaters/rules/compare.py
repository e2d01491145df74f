"""Whether two sentences speak of one thing, so that the later one takes the place of the earlier.

A stale item is followed by its correction, while an item replaced in error is lost to the model. So in doubt the
answer is no. `marked` says that the later sentence calls itself a change: "actually", "instead", "now".
"""

from langquant.english import lexicon
from langquant.english.grammar import Frame, Reading
from langquant.english.values import Value
from langquant.updaters.rules.index import says
from langquant.updaters.rules.worth import is_rare, is_telling

_DECIDING = lexicon.lemmas("decide agree choose pick settle opt")
_MOVING = lexicon.lemmas("move set schedule reschedule postpone push")
LIVE, MOVE = lexicon.lemma("live"), lexicon.lemma("move")
#: Two sentences with one of these for a subject may be about two people.
_THIRD_PERSONS = ("he", "she", "they", "it")


def changed(old: Reading, new: Reading, *, marked: bool = False, rule: bool = False) -> tuple[Value, ...]:
    """The values of `old` for which `new` gives another in the same frame; `rule` if both are constraints."""
    if not (old.english and new.english):
        return _changed_number(old, new)
    # Most pairs end here, so a full state is cheap to search.
    if not (marked or rule) and old.slot_heads.isdisjoint(new.slot_heads):
        return ()
    if (
        not (old.slots and new.slots)
        or old.negated
        or new.negated
        or not _same_subject(old, new, strict=not (rule or marked))
    ):
        return ()
    if not marked and (is_event(old) or is_event(new)):
        return ()
    lost = [(value, frame) for value, frame in old.slots if not says(new, value)]
    added = [(value, frame) for value, frame in new.slots if not says(old, value)]
    # Two differences tell of two things: "I fly to Lyon on Monday", "I fly to Oslo on Friday".
    if not (marked or rule) and min(len(lost), len(added)) > 1:
        return ()
    speaks_of_self = old.person == new.person == "i"
    pairs = (
        before
        for before, was in lost
        for after, now in added
        if competes(before, after) and _same_things(was, now, loosely=marked)
        if _same_verbs(was, now, marked=marked, rule=rule)
        if not _piles_up(was, now) or (marked and not rule)
        if new.subject or now.verbs or marked or rule or after.kind == "amount"
        if now.heads or new.subject or (speaks_of_self and _same_state(was, now, marked=marked))
    )
    return tuple(dict.fromkeys(pairs))


def competes(before: Value, after: Value) -> bool:
    """Whether the two could be values of one thing."""
    if before.kind != after.kind:
        return {before.kind, after.kind} == {"name", "literal"} and not (before.unit or after.unit)
    if {before.role, after.role} == {"from", "to"}:
        return False
    return before.unit == after.unit or before.kind == "date"


def relocates(old: Reading, new: Reading) -> tuple[Value, ...]:
    """The place of "I live in Leeds", if `new` is "I moved to Ghent"."""
    if (old.person, old.subject) != (new.person, new.subject) or old.person in _THIRD_PERSONS or new.negated:
        return ()
    moved = any(value.role == "to" and frame.verbs == {MOVE} and not frame.heads for value, frame in new.slots)
    homes = (value for value, frame in old.slots if value.role == "in" and LIVE in frame.verbs and not says(new, value))
    return tuple(homes) if moved and not old.past else ()


def reverses(old: Reading, new: Reading) -> bool:
    """The same words with the other sign: "Do not use Redis", "You can use Redis now"."""
    if old.negated == new.negated or old.person in _THIRD_PERSONS or old.past != new.past:
        return False
    before, after = telling(old), telling(new)
    return before == after and (
        len(before) > 1 or (any(map(is_rare, before)) and bool(old.frame.verbs & new.frame.verbs))
    )


def rewords(old: Reading, new: Reading) -> bool:
    """The same subject and verb with another ending, where neither ending is a value of a known kind."""
    if old.slots or new.slots or old.predicates > 1 or old.negated or new.negated or old.words <= new.words:
        return False
    before, after = old.frame.verbs - lexicon.LIGHT_VERBS, new.frame.verbs - lexicon.LIGHT_VERBS
    if (before | after) & lexicon.CUMULATIVE_VERBS or is_event(old):
        return False
    if old.subject or new.subject:
        return old.subject == new.subject and before == after
    shared = old.words & new.words
    lays_down = old.imperative or not old.frame.verbs.isdisjoint(_DECIDING) or bool(before and before == after)
    return lays_down and len(shared) * 2 >= len(old.words) > 0 and len(shared) + 2 >= len(new.words)


def is_narrower(old: Reading, new: Reading) -> bool:
    """Whether one gives a value to a thing, and the other to a part of it: "tables", "table captions"."""
    pairs = [(was, now) for _, was in old.slots for _, now in new.slots]
    return bool(pairs) and all(
        a.heads.isdisjoint(b.heads) and bool(a.heads & b.qualifiers or b.heads & a.qualifiers) for a, b in pairs
    )


def contradicts(old: Reading, new: Reading) -> bool:
    return bool(changed(old, new)) or reverses(old, new)


def is_event(reading: Reading) -> bool:
    """What happened stays true. A decision is told in the past tense too, but it can be changed."""
    return reading.past and reading.frame.verbs.isdisjoint(_DECIDING)


def telling(reading: Reading) -> frozenset[str]:
    return frozenset(filter(is_telling, reading.terms))


def _same_state(was: Frame, now: Frame, *, marked: bool) -> bool:
    both = was.verbs & now.verbs
    return bool(both & lexicon.PERSONAL_STATES or (marked and both - lexicon.LIGHT_VERBS))


def _piles_up(was: Frame, now: Frame) -> bool:
    """To add one thing and to add or use another leaves both."""
    adding = [not lexicon.CUMULATIVE_VERBS.isdisjoint(frame.verbs) for frame in (was, now)]
    return all(adding) or (any(adding) and "use" in was.verbs | now.verbs)


def _same_subject(old: Reading, new: Reading, *, strict: bool) -> bool:
    if strict and (old.person != new.person or new.person in _THIRD_PERSONS):
        return False
    differing = old.subject ^ new.subject
    return not differing or (
        lexicon.OWNERS.isdisjoint(differing) and all(v.key not in differing for v in old.values + new.values)
    )


def _same_things(was: Frame, now: Frame, *, loosely: bool) -> bool:
    if was.heads != now.heads and not (loosely and _nested(was.heads, now.heads)):
        return False
    if was.qualifiers - now.qualifiers and now.qualifiers - was.qualifiers:
        return False
    return loosely or was.qualifiers == now.qualifiers


def _nested(first: frozenset[str], second: frozenset[str]) -> bool:
    return bool(first and second) and (first <= second or second <= first)


def _same_verbs(was: Frame, now: Frame, *, marked: bool, rule: bool) -> bool:
    before, after = was.verbs - lexicon.LIGHT_VERBS, now.verbs - lexicon.LIGHT_VERBS
    if marked and (not before or not after or after & _MOVING):
        return True
    if not before and not after:
        return (was.verbs | now.verbs) <= lexicon.EXCLUSIVE_VERBS
    return bool(before & after if marked or rule else before & after & lexicon.EXCLUSIVE_VERBS)


def _changed_number(old: Reading, new: Reading) -> tuple[Value, ...]:
    """Without the language's grammar, only this is safe: the same words, and then another number."""
    if not (old.templates and old.templates[0] in new.templates):
        return ()
    before, after = old.values[-1], new.values[-1]
    return (before,) if competes(before, after) and not before.same(after) else ()
