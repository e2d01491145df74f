"""Which live items a new statement supersedes."""

import re
from collections.abc import Iterator

from msgspec import Struct

from langquant.english import acts, lexicon
from langquant.english.acts import cues
from langquant.english.grammar import Reading, read
from langquant.english.values import Value
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Item
from langquant.updaters.rules import compare
from langquant.updaters.rules.cues import Cue, is_wish
from langquant.updaters.rules.fields import is_style, style_sides
from langquant.updaters.rules.index import Index, is_users, says
from langquant.updaters.rules.supersede import score
from langquant.updaters.rules.supersede.context import Context
from langquant.updaters.rules.worth import is_rare, is_telling

#: How many turns back a correction that names no subject ("make it 5 pm") can reach.
REACH = 7
#: Such a correction is short. A longer sentence has a subject of its own.
_ELLIPTICAL = 120
#: Fields whose items are replaced by what they are, not by what they say.
_KEYED_FIELDS = (*HEADER_FIELDS, "artifacts", "vocabulary")

_NOW = cues(r"now(?! on)|these days|nowadays|new|any ?more")
_MUSES = cues(r"what if|should (?:i|we)|would it")
_DISMISSES = cues(r"""
    instead of|rather than|in place of|no longer|replace|(?:(?<=, )|^)not
    (?:switch|chang|mov|migrat)\w* (?:\w+ ){0,3}from
""")
_DISMISSED_UNTIL = re.compile(r"[,;]|\.(?!\w)| (?:to|with|for|as|because|since|and|but) |$")
_FLOOR, _CEILING = cues("at least|minimum|no (?:less|fewer) than"), cues("at most|maximum|no more than")
_FINISHED = cues(r"done|finished|completed?|fixed|resolved|solved|shipped|merged|sorted")


class Revision(Struct, frozen=True):
    """`item` is out of date. Of its values, `outdated` are the ones that changed."""

    item: Item
    outdated: tuple[Value, ...] = ()
    #: Nothing in it changed, but the new statement says all of it, and more.
    restated: bool = False


def revisions(index: Index, text: str, field: str, cue: Cue, context: Context | None = None) -> list[Revision]:
    """What the user's statement `text` supersedes, each item once."""
    if is_style(text):
        sides = style_sides(text)
        styles = (it for it in index.state.items if it.field in ("style", "constraints") and is_style(it.text))
        return [Revision(item) for item in styles if style_sides(item.text) <= sides and item.text != text]
    if not acts.can_settle(text) and cue is not Cue.OTHER and not is_wish(text):
        return []
    new, dismissed = read(text), _dismissed(text)
    found = list(_explicit(index, text, field, dismissed, marked=cue is Cue.PLAIN or bool(_NOW.search(text))))
    if cue and not new.past and len(text) <= _ELLIPTICAL:
        placed = {value.kind for each in found if each.item.sources[0].speaker == "user" for value in each.outdated}
        loose = [value for value, _ in new.slots if value.kind not in placed and value.key not in dismissed]
        guessed = (each for value in loose if (each := _elliptical(index, new, value, cue)))
        found += [each for each in guessed if not context or _is_tentative(each.item)]
    if context:
        found = [each for each in found if not _stands(each, field, context)]
        if not any(is_users(each.item) and not each.restated for each in found):
            found += [Revision(each.item, (each.before,)) for each in score.predecessors(index, context)]
    found = [each for each in found if not _are_two_bounds(each.item.text, text)]
    if field in ("uncertainties", "open_threads") or _MUSES.match(text):
        # To wonder about a change is not to make it, unless all that changes is what to look for.
        found = [each for each in found if field == "facts" and _is_tentative(each.item)]
    echoes = [echo for each in found if not each.restated for echo in _echoes(index, each, new)]
    outdated: dict[Item, tuple[Value, ...]] = {}
    for each in (*found, *echoes):
        outdated[each.item] = tuple(dict.fromkeys((*outdated.get(each.item, ()), *each.outdated)))
    return [Revision(item, values) for item, values in outdated.items()]


def summed_up(index: Index, summary: list[Item]) -> list[Item]:
    """The recent items of which the offers that the user accepts repeat or overrule every value."""
    readings = [read(item.text) for item in summary]
    values = [value for reading in readings for value in reading.values]
    terms = frozenset().union(*(reading.terms for reading in readings))
    found = []
    for item, old in index.recent(2 * REACH):
        plain = item.sources[0].speaker == "assistant" or is_wished(item, old)
        if item in summary or item.expires is not None or item.field in _KEYED_FIELDS or not plain or not old.values:
            continue
        left = [value for value in old.values if not any(says(reading, value) for reading in readings)]
        rest = [word for word in old.words - terms if is_rare(word)]
        if len(rest) > 1 or old.negated or item.waiting:
            continue
        related = len(left) < len(old.values) or (index.age(item) < REACH and not (old.frame.heads - terms and rest))
        if related and all(any(overrules(after, value, old) for after in values) for value in left):
            found.append(item)
    return found


def overrules(after: Value, before: Value, old: Reading) -> bool:
    if says(old, after) or not compare.competes(before, after):
        return False
    if before.kind in ("date", "time", "amount"):
        return before.role != "to" or after.role == "to"
    return before.role == after.role != ""


def _explicit(index: Index, text: str, field: str, dismissed: frozenset[str], *, marked: bool) -> Iterator[Revision]:
    """The items whose subject `text` names."""
    new = read(text)
    for item, old in index.sharing(new.terms | {compare.LIVE} if compare.MOVE in new.terms else new.terms):
        if item.field in _KEYED_FIELDS or item.waiting:
            continue
        rule = field == item.field == "constraints"
        if changed := compare.changed(old, new, marked=marked, rule=rule) or compare.relocates(old, new):
            # A second predicate ("lives in Porto and works nights") is a fact of its own.
            if old.predicates <= max(new.predicates, len(old.slots)):
                yield Revision(item, changed)
        elif dismissed and _is_dismissed(old, new, dismissed, index.age(item)):
            yield Revision(item, tuple(value for value in old.values if value.key in dismissed))
        elif compare.reverses(old, new) or (marked and compare.rewords(old, new)) or _closes(text, field, item):
            yield Revision(item, ())
        elif item.field == "facts" and compare.restates(old, new) and item.sources[0].speaker == "user":
            yield Revision(item, (), restated=True)


def _echoes(index: Index, revision: Revision, told: Reading) -> Iterator[Revision]:
    """The recent items that only repeat a value that has just changed."""
    for item, reading in index.recent(REACH if revision.outdated else 0):
        if item.field not in _KEYED_FIELDS and not item.waiting:
            repeated = tuple(value for value in reading.values if any(map(value.same, revision.outdated)))
            if repeated and (item.sources[0].speaker == "assistant" or is_wished(item, reading)):
                yield Revision(item, repeated)
    # What the assistant made of the old value goes with it, however long ago that was.
    old = read(revision.item.text)
    subject = frozenset(filter(is_telling, old.words | old.subject))
    lost = frozenset() if revision.outdated else frozenset(filter(is_rare, old.words - old.subject - told.terms))
    for item, reading in index.sharing(lost.union(value.key for value in revision.outdated)):
        answered = item.sources[0].turn == revision.item.sources[-1].turn
        repeated = tuple(value for value in reading.values if any(map(value.same, revision.outdated)))
        # In a later reply, the same figure or name may be of something else, unless the subject comes with it.
        of_it = repeated and not subject.isdisjoint(reading.terms)
        if (answered or of_it) and not is_users(item) and item.field not in _KEYED_FIELDS:
            yield Revision(item, repeated)
    # A literal is exact enough that a remark on it is out of date with it, however long ago it was made.
    literals = [value for value in revision.outdated if value.kind == "literal"]
    for item, reading in index.sharing(frozenset(value.key for value in literals)):
        if item.field == "facts" and item.id > revision.item.id and not reading.negated:
            yield Revision(item, tuple(value for value in reading.values if any(map(value.same, literals))))


def _dismissed(text: str) -> frozenset[str]:
    """The terms that `text` names as what goes: "instead of tabs", "from Redis to ..."."""
    terms: set[str] = set()
    for cue in _DISMISSES.finditer(text):
        until = _DISMISSED_UNTIL.search(text, cue.end() + 1)
        part = read(f"the {text[cue.end() : until.start() if until else None].strip()}")
        terms |= {value.key for value in part.values} or set(filter(is_telling, part.words))
    return frozenset(terms)


def _is_dismissed(old: Reading, new: Reading, dismissed: frozenset[str], age: int) -> bool:
    if old.negated or compare.is_event(old) or not dismissed <= old.terms:
        return False
    if old.subject and new.subject and not (old.subject <= new.terms or new.subject <= old.terms):
        return False
    if compare.telling(new) <= old.terms and not new.negated:
        return False
    rest = compare.telling(old) - dismissed
    named = [value for value in old.values if value.key in dismissed]
    if any(compare.competes(a, b) and not says(old, b) for a in named for b in new.values if a.kind != "name" or rest):
        return bool(rest & new.terms) or age < REACH
    return bool(rest or old.values) and (len(rest & new.terms) * 2 >= len(rest) or (age < REACH and len(rest) <= 2))


def _closes(text: str, field: str, item: Item) -> bool:
    """Whether `text` reports the task `item` done, or decides the question `item`."""
    if item.field not in ("subgoals", "open_threads", "uncertainties") or not is_users(item):
        return False
    old, new = read(item.text), read(text)
    about = old.frame.heads.union(value.key for value in old.values)
    if new.negated or not about & new.terms or acts.is_question(text):
        return False
    if item.field == "subgoals":
        return bool(_FINISHED.search(text)) and len(about & new.terms) * 2 > len(about)
    return field == "decisions" and len(about & new.terms) * 2 >= len(about)


def _elliptical(index: Index, new: Reading, after: Value, cue: Cue) -> Revision | None:
    """A correction that leaves out what it corrects is about the last value of its kind that the user gave."""
    if new.negated and cue is not Cue.PLAIN:
        return None
    own = [(item, old) for item, old in index.recent(REACH) if is_users(item) and item.expires is None]
    for item, old in sorted(own, key=lambda entry: entry[0].sources[0].speaker == "assistant"):
        if item.field in _KEYED_FIELDS or item.waiting or old.negated:
            continue
        if says(old, after):
            return None
        rivals = [value for value, _ in old.slots if compare.competes(value, after) and not says(new, value)]
        rivals = [value for value in rivals if _same_part(value, after, old, new, cue)]
        if rivals and (cue is Cue.PLAIN or is_wished(item, old)) and _may_concern(index, item, new, cue):
            return Revision(item, (min(rivals, key=lambda value: value.role != after.role),))
        if rivals and not new.frame.heads and item.sources[0].speaker == "user":
            return None
    return None


def _stands(revision: Revision, field: str, context: Context) -> bool:
    """A wish is changed in passing, and a rule by its like, whatever else is said around them."""
    item = revision.item
    if _is_tentative(item):
        return context.adds and is_users(item) and not revision.restated
    if item.field == field == "constraints" or item.field not in ("facts", *SETTLED_FIELDS):
        return False
    return item.sources[0].speaker == "user" and score.leaves_standing(item, revision.outdated, context)


def _are_two_bounds(old: str, new: str) -> bool:
    return any(first.search(old) and second.search(new) for first, second in ((_FLOOR, _CEILING), (_CEILING, _FLOOR)))


def _is_tentative(item: Item) -> bool:
    return item.field not in SETTLED_FIELDS and (not is_users(item) or is_wished(item, read(item.text)))


def is_wished(item: Item, reading: Reading) -> bool:
    return (
        item.field == "facts"
        and item.sources[0].speaker == "user"
        and not reading.past
        and (is_wish(item.text) or not reading.has_verb)
    )


def _same_part(before: Value, after: Value, old: Reading, new: Reading, cue: Cue) -> bool:
    """Whether two values of one kind play one part. Names do only if both are places, or both follow one verb."""
    verbs = new.frame.verbs - lexicon.LIGHT_VERBS
    if cue is Cue.ANSWER:
        alike = old.frame.verbs == new.frame.verbs and old.frame.heads == new.frame.heads
        return before.role == after.role and (alike or before.role in ("from", "to")) and bool(before.role or verbs)
    if before.kind not in ("name", "literal"):
        return (before.role == "to") == (after.role == "to") or cue is Cue.PLAIN
    bare = cue >= Cue.OTHER and not verbs and not new.frame.heads
    if before.role and after.role:
        return before.role == after.role or (bare and after.role != "from" != before.role)
    if cue is Cue.PLAIN:
        return bare or bool(verbs & old.frame.verbs)
    return bare or (bool(verbs & old.frame.verbs - lexicon.CUMULATIVE_VERBS) and before.role == after.role)


def _may_concern(index: Index, item: Item, new: Reading, cue: Cue) -> bool:
    """Whether nothing shows that the two are about different things."""
    old, things = read(item.text), new.frame.heads
    if new.subject & things:
        return new.subject <= old.terms
    if compare.is_event(old) and index.age(item) > 0:
        return False
    if not things or things & old.terms:
        return True
    if old.subject or (item.field in SETTLED_FIELDS and item.sources[0].speaker != "assistant"):
        return False
    if cue >= Cue.OTHER and (is_wished(item, old) or not old.frame.heads):
        return True
    lately = [reading for _, reading in index.recent(REACH)]
    return all(any(thing in reading.terms for reading in lately) for thing in things)
