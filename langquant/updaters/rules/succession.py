"""The one earlier statement that a new one takes the place of, when the two are worded differently.

The more plainly the exchange says that something changed, the less the two need to have in common. Two items that
fit equally well both stay.
"""

import itertools
from collections.abc import Iterable, Iterator

from msgspec import Struct

from langquant.language import acts, lexicon
from langquant.language.grammar import Reading, read
from langquant.language.values import Value
from langquant.state import SETTLED_FIELDS, Item
from langquant.updaters.rules import frames, topics
from langquant.updaters.rules.memory import Entry, Memory, is_users, says
from langquant.updaters.rules.setting import Mark, Setting, is_choice, names_a_role
from langquant.updaters.rules.topics import Topic, topic
from langquant.updaters.rules.worth import is_rare

#: How many turns back an "it" can point.
_POINTS_BACK = 3
#: A longer sentence tells a story, and its words meet an earlier one's by chance.
_LONGEST = 200
#: Unless its value is a date, a time or an amount, a change leaves all but this many words of a statement alone.
_FEW = 2
_FIELDS = ("facts", "goal", "subgoals", *SETTLED_FIELDS)
#: A name may be of anything, so two names need more than two dates do to be taken for rivals.
_UNTYPED = ("name", "literal", "colour")
#: The fits of a statement that names nothing and has the item just before it, and of one that has only its kind.
_ADJACENT, _SOLE = 0.9, 0.1


class Predecessor(Struct, frozen=True):
    """`item` gives way. `outdated` are its values that changed, as far as they are of a known kind."""

    item: Item
    outdated: tuple[Value, ...]
    #: Only the order of these matters.
    fit: float


class _Pair(Struct, frozen=True):
    """An old value and a new one, each with what it is about."""

    item: Item
    before: Value
    after: Value
    was: Topic
    now: Topic
    mark: Mark


def predecessors(memory: Memory, text: str, setting: Setting) -> list[Predecessor]:
    new = read(text)
    if len(text) > _LONGEST or not new.english or setting.adds or setting.supposes or setting.wavers:
        return []
    found = [best for value in new.values for best in _best(memory, _by_value(memory, text, value, setting))]
    return found or _best(
        memory, _by_words(memory, text, setting) if setting.mark and len(text) <= _LONGEST // 2 else ()
    )


def leaves_standing(item: Item, outdated: tuple[Value, ...], text: str, setting: Setting) -> bool:
    """Whether `text` does not replace `item` after all, though it has its words or a rival for its value."""
    old, new = read(item.text), read(text)
    if setting.adds or setting.supposes or _identified_apart(old, new):
        return True
    if frames.is_event(old) and not setting.corrects:
        return True
    before = next(iter(outdated), None)
    after = next((v for v in new.values if before and frames.competes(before, v) and not says(old, v)), None)
    if not (before and after):
        return False
    was, now = topic(item.text, before.key), topic(topics.clause_of(text, after), after.key)
    strangers = bool(was.heads and now.heads) and not was.words & now.words
    elsewhere = before.kind in _UNTYPED and before.role != after.role and was.actions and not now.verbs
    return (
        strangers
        or bool(elsewhere)
        or topics.differ(was, now)
        or (topics.is_another(was, now) and not setting.corrects)
    )


def _best(memory: Memory, fitting: Iterable[Predecessor]) -> list[Predecessor]:
    ranked = sorted(fitting, key=lambda each: (-each.fit, -each.item.id))
    tied = any(each.fit == ranked[0].fit and each.item is not ranked[0].item for each in ranked)
    return [] if tied and memory.age(ranked[0].item) > 0 else ranked[:1]


def _open_to_change(item: Item, old: Reading) -> bool:
    own = item.field in _FIELDS and is_users(item) and item.expires is None
    # A second predicate ("lives in Porto and works nights") is a fact of its own.
    plain = len(item.text) <= _LONGEST and old.predicates <= max(len(old.slots), 1) and not acts.is_question(item.text)
    return own and plain and not (item.waiting or old.negated or frames.is_event(old))


def _tells_a_state(told: Reading, now: Topic) -> bool:
    return not told.negated and not (frames.is_event(told) and now.verbs.isdisjoint(lexicon.CHANGE_VERBS))


def _identified_apart(old: Reading, new: Reading) -> bool:
    """ "Locker 12" and "locker 13", "the Monday class" and "the Friday class"."""
    labels = [value for value in old.values if value.key in old.subject and not says(new, value)]
    return bool(old.slots) and any(
        label.kind == other.kind and not says(old, other) and (other.key in new.subject or other != new.values[-1])
        for label in labels
        for other in new.values
    )


def _by_value(memory: Memory, text: str, after: Value, setting: Setting) -> Iterator[Predecessor]:
    """The items with a value that `after` may be the new one for."""
    clause = topics.clause_of(text, after)
    told, now = read(clause), topic(clause, after.key)
    mark, hints = setting.mark_of(after), setting.words_near(after)
    if not _tells_a_state(told, now) and (told.negated or mark < Mark.SAID or after.role != "to"):
        return
    # In "we renamed the podcast, it is Mud Hour" the thing is named before the clause.
    wide = now if now.heads else topic(text[: after.end], after.key)

    def rivals(entries: Iterable[Entry]) -> Iterator[tuple[Item, Value]]:
        for item, old in entries:
            before = _rival(old, after, told, mark)
            stands = not before or says(old, after) or setting.upholds(before) or _identified_apart(old, read(text))
            if before and not stands and _open_to_change(item, old):
                yield item, before

    # Unless a change is marked, the item has to say all that the clause does.
    near = memory.sharing(wide.words | hints) if mark else memory.holding(now.words & told.terms)
    sole = _sole(memory, rivals(memory.entries()), after) if mark is Mark.SAID else {}
    for item, before in (dict(rivals((*memory.recent(_POINTS_BACK if mark else 0), *near))) | sole).items():
        was = _topic_of(memory, item, before.key)
        pair = _Pair(item, before, after, was, wide if topics.common(was, wide) else now, mark)
        strays = after.kind in _UNTYPED and len(was.words - pair.now.words - hints - was.verbs) > _FEW
        if strays or _apart(was, pair.now, mark):
            continue
        if after.key in told.subject or before.key in read(item.text).subject:
            fit = _fit_of_holder(pair, clause)
        else:
            fit = _fit(pair, hints) or _fit_unnamed(pair, memory.age(item), alone=item in sole)
        if fit:
            yield Predecessor(item, (before,), fit)


def _sole(memory: Memory, rivals: Iterator[tuple[Item, Value]], after: Value) -> dict[Item, Value]:
    """The only rival there is, unless a value of its kind was mentioned a moment ago: that is likelier to be meant."""
    found = dict(itertools.islice(rivals, 2))
    lately = {item for item, old in memory.recent(_POINTS_BACK) if any(v.kind == after.kind for v in old.values)}
    return found if len(lately.union(found)) == 1 else {}


def _rival(old: Reading, after: Value, told: Reading, mark: Mark) -> Value | None:
    """The one value of `old` that plays the part of `after`."""
    alike = [value for value in old.values if _competes(value, after, mark) and not says(told, value)]
    slots = [value for value in alike if value.key not in old.subject] or alike
    exact = [value for value in slots if (value.unit, value.role) == (after.unit, after.role)] or slots
    return exact[0] if len(exact) == 1 else None


def _competes(before: Value, after: Value, mark: Mark) -> bool:
    if (before.role == "from") != (after.role == "from") and (before.role and after.role):
        return False
    if before.kind == after.kind == "amount" and before.unit != after.unit:
        # A correction may leave the unit out, or count "people" where it were "guests".
        counts = before.unit.isalpha() and len(before.unit) > 3 and after.unit == lexicon.lemma("people")
        return bool(mark) and (not after.unit or not before.unit or counts)
    if {before.kind, after.kind} <= {"name", "literal"}:
        return not any(value.kind == "literal" and value.unit for value in (before, after))
    return before.kind == after.kind and after.role != "from" != before.role


def _topic_of(memory: Memory, item: Item, without: str) -> Topic:
    """A bare "make it 8 pm" is about what the other items of its turn name."""
    own, turn = topic(item.text, without), item.sources[-1].turn
    if own.heads:
        return own
    beside = (it for it, _ in memory.entries() if it.sources[-1].turn == turn and it.sources[0].turn < turn)
    return next((topic(it.text, without) for it in beside), own)


def _apart(was: Topic, now: Topic, mark: Mark) -> bool:
    return topics.differ(was, now) or topics.is_another(was, now) or (mark < Mark.SAID and topics.piles_up(was, now))


def _fit(pair: _Pair, hints: frozenset[str]) -> float:
    """How well two statements fit that name one thing; 0 if they do not. `hints` are the reply's words for it."""
    was, now, before, after = pair.was, pair.now, pair.before, pair.after
    shared, foreign = topics.common(was, now), now.heads - was.words
    if not pair.mark:
        same = not now.words - was.words and was.heads <= now.words
        exclusive = before.kind not in _UNTYPED or (
            before.role == after.role and was.actions <= lexicon.EXCLUSIVE_VERBS
        )
        return len(shared) + 1 if shared and same and exclusive else 0
    counted = before.kind == "amount" and before.unit.isalpha() and is_rare(before.unit)
    counted = counted and (before.unit == after.unit or before.unit in hints)
    if shared:
        return len(shared) + 1 + counted - len(foreign) / 10
    if not foreign and (now.actions & was.words or now.sides & was.sides or hints & was.heads or counted):
        return 1 + len(hints & was.words) / 10
    return 1 if hints & was.heads and before.kind not in _UNTYPED and not now.subject - was.words - hints else 0


def _fit_of_holder(pair: _Pair, clause: str) -> float:
    """Where a value is the subject, it is replaced only as the holder of a role: "Ana has taken over as my tutor"."""
    was, now = pair.was, pair.now
    same = was.heads and was.heads <= now.words and now.heads <= was.words
    return len(was.heads) + 1 if same and (pair.mark is Mark.SAID or (pair.mark and names_a_role(clause))) else 0


def _fit_unnamed(pair: _Pair, age: int, *, alone: bool) -> float:
    """How well they fit if one of them names no thing: "it's 19 May now", or "we're aiming for 3 May"."""
    said, untyped = pair.mark is Mark.SAID, pair.after.kind in _UNTYPED
    alone = alone and pair.item.sources[0].speaker == "user"
    if pair.now.heads:
        moved = pair.after.role == "to" and not (pair.was.heads or pair.was.actions - lexicon.VERBS or untyped)
        return _SOLE if said and alone and moved else 0
    if pair.mark and (age == 0 or (said and age < _POINTS_BACK and not untyped)):
        return _ADJACENT / (1 + age)
    if untyped:
        return _SOLE if said and alone and pair.item.field == "decisions" else 0
    return _SOLE if said and alone else 0


def _by_words(memory: Memory, text: str, setting: Setting) -> Iterator[Predecessor]:
    """The items that name the same thing, where what changes is an ordinary word: oak for slate."""
    hints, said = setting.words_near(None), setting.substitutes
    for _, clause in topics.clauses_of(text):
        told, now = read(clause), topic(clause)
        for item, old in memory.sharing(now.words | hints) if _tells_a_state(told, now) else ():
            was = topic(item.text)
            lost, gained = was.words - now.words - hints - was.verbs, now.words - was.words - now.verbs
            if not (0 < len(lost) <= _FEW and 0 < len(gained) <= _FEW and _open_to_change(item, old)):
                continue
            typed = any(value.kind not in _UNTYPED or value.unit for value, _ in (*old.slots, *told.slots))
            typed = typed or any(not _competes(a, b, setting.mark) for a, _ in old.slots for b, _ in told.slots)
            if typed or _apart(was, now, setting.mark) or _identified_apart(old, told):
                continue
            named = topics.common(was, now) or (hints & was.heads if memory.age(item) == 0 else frozenset())
            chosen = item.field in ("decisions", "goal") or is_choice(item.text)
            described = bool(was.subject) and was.actions == now.actions and not old.slots
            same_act = bool(was.actions & now.words) and was.subject == now.subject and was.person == now.person
            if (said and named and (chosen or described)) or (same_act and (said or (named and described))):
                outdated = tuple(value for value, _ in old.slots if not says(told, value))
                yield Predecessor(item, outdated, len(named) + same_act)
