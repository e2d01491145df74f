"""Which live items a new statement supersedes.

A stale item is followed by its correction, while an item replaced in error is lost to the model. So in doubt both
stay, and an item is never given up for one of its values while it is the only one to hold another.
"""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from langquant.language import acts, lexicon
from langquant.language.grammar import Frame, Reading, read
from langquant.language.values import Value
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Item
from langquant.updaters.rules.filing import cues, is_style, style_sides
from langquant.updaters.rules.memory import Memory, is_users, says
from langquant.updaters.rules.worth import is_telling

#: How many turns back a correction that names no subject ("make it 5 pm") can reach.
REACH = 7

_CORRECTS = cues(r"""
    ^\W*(?:no|nope|wait|oops|sorry)(?! problem| worries| thank)|instead|rather|actually|correction|second thoughts?
    i meant?|make (?:it|that|this)|(?:chang|switch|reschedul|postpon|modif|updat)(?:e|ed|es|ing|y)?|my mistake
    (?:mov|push)(?:e|ed)? (?:\w+ ){0,3}to|scratch that|(?:how|what) about|what if|different|after all
""")
_ASKS_FOR_OTHERS = cues(r"""
    (?:any|some|what|which|are|few|see|find|me) others?|another|(?:anything|something|what|who|where) else|again
    other \w+s|more (?:options|choices|ideas)|alternatives?|try
""")
_NOW = cues(r"now|these days|nowadays|new|any ?more")
_DISMISSES = cues(r"instead of|rather than|in place of|no longer|replace|, not|(?:switch|chang|mov|migrat)\w* (?:\w+ ){0,3}from")
_DISMISSED_UNTIL = re.compile(r"[,;]|\.(?!\w)| (?:to|with|for|as|because|since|and|but) |$")
_FINISHED = cues(r"done|finished|completed?|fixed|resolved|solved|shipped|merged|sorted")


class Revision(Struct, frozen=True):
    """`item` is out of date. Of its values, `outdated` are the ones that changed."""

    item: Item
    outdated: tuple[Value, ...] = ()


def corrects(text: str) -> bool:
    return bool(_CORRECTS.search(text))


def asks_for_others(text: str) -> bool:
    return bool(_ASKS_FOR_OTHERS.search(text))


def revisions(memory: Memory, text: str, field: str, *, cued: bool) -> list[Revision]:
    """What the user's statement `text` supersedes; `cued` if its message says that something is being corrected."""
    new = read(text)
    if is_style(text):
        sides = style_sides(text)
        styles = (item for item, _ in memory.lasting if item.field in ("style", "constraints") and is_style(item.text))
        return [Revision(item) for item in styles if style_sides(item.text) <= sides and item.text != text]
    dismissed = _dismissed(text)
    marked = corrects(text) or bool(_NOW.search(text))
    found = []
    for item, old in memory.sharing(new.terms):
        if item.field in (*HEADER_FIELDS, "artifacts", "vocabulary") or item.expires is not None or item.waiting:
            continue
        rule = field == item.field == "constraints"
        if changed := _changed(old, new, marked=marked or cued, rule=rule):
            found.append(Revision(item, changed))
        elif dismissed and _is_dismissed(old, new, dismissed, memory.age(item)):
            found.append(Revision(item, tuple(value for value in old.values if value.key in dismissed)))
        elif _is_reversed(old, new) or (marked and _is_restated(old, new)) or _is_closed(item, old, text, field):
            found.append(Revision(item, old.values))
    if cued and not new.past:
        settled = {value.kind for revision in found for value in revision.outdated}
        found.extend(_elliptical(memory, new, [v for v, _ in new.slots if v.kind not in settled and v.key not in dismissed]))
    return found


def contradicts(old: Reading, new: Reading) -> bool:
    """Whether `new` gives another value for what `old` is about, or says the opposite."""
    return bool(_changed(old, new, marked=False, rule=False)) or _is_reversed(old, new)


def echoes(memory: Memory, revision: Revision) -> Iterator[Revision]:
    """The later items that only repeat a value that has just changed."""
    since = memory.age(revision.item)
    for item, reading in memory.recent(min(since, REACH) + 1):
        if item is not revision.item and item.field not in (*HEADER_FIELDS, "artifacts") and not item.waiting:
            repeated = tuple(value for value in reading.values if any(map(value.same, revision.outdated)))
            if repeated and (item.sources[0].speaker == "assistant" or not reading.subject):
                yield Revision(item, repeated)


def orphans(revision: Revision, others: Iterable[Reading]) -> list[Value]:
    """The values of the item that did not change, and that none of `others` says."""
    old = read(revision.item.text)
    left = [value for value, _ in old.slots if not any(map(value.same, revision.outdated))]
    # In "Lyon, France" the second name is a part of the first.
    left = [value for value in left if not any(0 < value.start - gone.end <= 2 for gone in revision.outdated)]
    for reading in others:
        left = [value for value in left if not says(reading, value)]
    return left


def _changed(old: Reading, new: Reading, *, marked: bool, rule: bool) -> tuple[Value, ...]:
    """The values of `old` for which `new` gives another in the same frame."""
    if old.negated or new.negated or (not marked and (old.past or new.past) and not _decides(old)):
        return ()
    if not (old.english and new.english):
        return _changed_number(old, new)
    named = {value.key for value in (*old.values, *new.values)}
    if old.subject & named != new.subject & named or (old.subject ^ new.subject) & {"his", "her", "their"}:
        return ()
    if not rule and not marked and (old.person != new.person or new.person in ("he", "she", "they", "it")):
        return ()
    changed = [
        before
        for before, was in old.slots
        for after, now in new.slots
        if _competes(before, after) and not says(new, before) and not says(old, after)
        if _same_frame(was, now, marked=marked, rule=rule, shaped=after.kind == "literal" and bool(after.unit))
        if now.heads or new.subject or (was.verbs & now.verbs & lexicon.EXCLUSIVE_VERBS and new.person == old.person == "i")
    ]
    # Two differences tell of two things: "Ben's flight is on Monday", "Ana's flight is on Friday".
    differing = [value for value, _ in old.slots if not says(new, value)]
    added = [value for value, _ in new.slots if not says(old, value)]
    return tuple(dict.fromkeys(changed)) if marked or min(len(differing), len(added)) == 1 else ()


def _decides(reading: Reading) -> bool:
    return not reading.frame.verbs.isdisjoint(map(lexicon.lemma, ("decide", "agree", "choose")))


def _changed_number(old: Reading, new: Reading) -> tuple[Value, ...]:
    """Without the language's grammar, only this is safe: the same words around another number, which is not first."""
    if old.words != new.words and len({word for word in old.words ^ new.words if not word[0].isdigit()}) > 0:
        return ()
    if len(old.values) != len(new.values) or not old.values:
        return ()
    *same, (before, after) = zip(old.values, new.values, strict=True)
    counts = before.kind != "name" and before.start > 0 and _competes(before, after) and not before.same(after)
    return (before,) if counts and all(first.same(second) for first, second in same) else ()


def _competes(before: Value, after: Value) -> bool:
    """Whether the two could be values of one thing."""
    if before.kind != after.kind:
        return {before.kind, after.kind} == {"name", "literal"} and not (before.unit or after.unit)
    if {before.role, after.role} == {"from", "to"}:
        return False
    return before.unit == after.unit or before.kind == "date"


def _same_frame(was: Frame, now: Frame, *, marked: bool, rule: bool, shaped: bool) -> bool:
    if was.heads != now.heads and not (marked and was.heads and now.heads and (was.heads <= now.heads or now.heads <= was.heads)):
        return False
    if was.qualifiers - now.qualifiers and now.qualifiers - was.qualifiers:
        return False
    if was.qualifiers != now.qualifiers and not (marked or shaped):
        return False
    if (was.verbs | now.verbs) & lexicon.CUMULATIVE_VERBS and not (marked and not rule):
        acting = was.verbs & now.verbs & lexicon.CUMULATIVE_VERBS
        if acting or not shaped:
            return False
    before, after = was.verbs - lexicon.LIGHT_VERBS, now.verbs - lexicon.LIGHT_VERBS
    if shaped or (marked and not (before and after)):
        return True
    if not before and not after:
        return was.verbs == now.verbs and was.verbs <= lexicon.EXCLUSIVE_VERBS
    shared = before & after
    moves = marked and not after.isdisjoint(map(lexicon.lemma, ("move", "set", "schedule")))
    return moves or bool(shared if marked or rule else shared & lexicon.EXCLUSIVE_VERBS)


def _dismissed(text: str) -> frozenset[str]:
    """The terms that `text` names as what goes: "instead of tabs", "from Redis to ..."."""
    terms: set[str] = set()
    for cue in _DISMISSES.finditer(text):
        until = _DISMISSED_UNTIL.search(text, cue.end() + 1)
        part = read(f"the {text[cue.end() : until.start() if until else None].strip()}")
        terms |= {value.key for value in part.values} or set(filter(is_telling, part.words))
    return frozenset(terms)


def _is_dismissed(old: Reading, new: Reading, dismissed: frozenset[str], age: int) -> bool:
    if old.negated or not dismissed <= old.terms or _differ_in_subject(old, new):
        return False
    rest = {term for term in old.terms - dismissed if is_telling(term)}
    wanted = {value.key for value in new.values} - dismissed
    if wanted and wanted <= old.terms:
        return False
    return len(rest & new.terms) * 2 >= len(rest) or (age < REACH and len(rest) <= 3 and not old.past)


def _differ_in_subject(old: Reading, new: Reading) -> bool:
    return bool(old.subject and new.subject) and not (old.subject <= new.terms or new.subject <= old.terms)


def _is_reversed(old: Reading, new: Reading) -> bool:
    """ "Do not use Redis" and "You can use Redis now"."""
    if old.negated == new.negated or old.person in ("he", "she", "they") or old.past != new.past:
        return False
    before, after = ({term for term in reading.terms if is_telling(term)} for reading in (old, new))
    return before == after and (len(before) > 1 or old.frame.verbs == new.frame.verbs) and bool(before)


def _is_restated(old: Reading, new: Reading) -> bool:
    """The same subject and verb with another ending, where neither ending is a value of a known kind."""
    if old.slots or new.slots or old.predicates > 1 or old.negated or new.negated:
        return False
    before, after = old.frame.verbs - lexicon.LIGHT_VERBS, new.frame.verbs - lexicon.LIGHT_VERBS
    if before != after or before & lexicon.CUMULATIVE_VERBS or old.words <= new.words:
        return False
    if old.subject or new.subject:
        return old.subject == new.subject
    return bool(before) and len(old.words & new.words) * 2 >= len(old.words) and (_decides(old) or not old.past)


def _is_closed(item: Item, old: Reading, text: str, field: str) -> bool:
    """A task that is reported done, or a question that is now decided."""
    if item.field not in ("subgoals", "open_threads", "uncertainties") or not is_users(item):
        return False
    new = read(text)
    closes = bool(_FINISHED.search(text)) if item.field == "subgoals" else field in SETTLED_FIELDS
    about = old.frame.heads | {value.key for value in old.values}
    return closes and not new.negated and not acts.is_question(text) and len(about & new.terms) * 2 > len(about) - (item.field != "subgoals") > -1 and bool(about & new.terms)


def _elliptical(memory: Memory, new: Reading, values: list[Value]) -> Iterator[Revision]:
    """A correction that leaves out what it corrects is about the last value of its kind that the user gave."""
    if new.negated and not new.slots:
        return
    for after in values:
        earlier = (
            (item, old, before)
            for item, old in memory.recent(REACH)
            if is_users(item) and item.field not in (*HEADER_FIELDS, "artifacts") and item.expires is None
            if not (old.negated and item.field == "constraints") and not item.waiting and _may_concern(old, new)
            for before in sorted((value for value, _ in old.slots), key=lambda value: value.role != after.role)
            if _competes(before, after) and _same_part(before, after)
        )
        own = sorted(earlier, key=lambda found: found[0].sources[0].speaker == "assistant")
        if own and not any(says(old, after) for _, old, _ in own[:1]) and not says(new, own[0][2]):
            yield Revision(own[0][0], (own[0][2],))


def _same_part(before: Value, after: Value) -> bool:
    """A place is not corrected by a name that is none, nor an origin by a destination."""
    return before.kind != "name" or (bool(before.role) == bool(after.role) and (before.role == "from") == (after.role == "from")) or not after.role and before.role != "from"


def _may_concern(old: Reading, new: Reading) -> bool:
    """Whether nothing shows that the two are about different things."""
    if new.subject and new.frame.heads & new.subject:
        return new.subject <= old.terms
    if old.subject and new.frame.heads:
        return bool(old.subject & new.terms)
    return not old.past or _decides(old)
