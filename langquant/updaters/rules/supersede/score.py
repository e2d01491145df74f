"""The one earlier statement that a new one takes the place of, when the two are worded differently.

Each sign has a weight, and their sum is the log-odds of a change. Two items that fit about equally well both stay.
"""

import itertools
from collections.abc import Iterator

from langquant.english import acts
from langquant.english.grammar import Reading, read
from langquant.english.values import Value
from langquant.state import SETTLED_FIELDS, Item
from langquant.updaters.rules import compare
from langquant.updaters.rules.index import Index, is_users, says
from langquant.updaters.rules.supersede import features, topics
from langquant.updaters.rules.supersede.context import HINTS, OUTRIGHT, Context
from langquant.updaters.rules.supersede.features import Pair
from langquant.updaters.rules.supersede.topics import topic
from langquant.updaters.rules.supersede.weights import WEIGHTS
from langquant.updaters.rules.worth import is_telling

#: The log-odds that a change needs. Look-alikes are far commoner among the fitted cases than in a chat.
_NEEDED = -0.3
#: By this much the best item has to beat the next.
_MARGIN = 0.3
#: How many turns back an "it" can point.
_POINTS_BACK = 4
#: So many items of each sort are looked at, which bounds the cost of a turn.
_RECENT, _SHARING, _ALIKE = 5, 3, 2
#: A longer sentence tells a story, and its words meet an earlier one's by chance.
_LONGEST = 200
#: Signs of two different things: plain ones, and ones that yield to the old value's being named as what goes.
_APART = frozenset({"other qualifier", "other owner", "other side", "other end", "other part of life", "for another"})
_TWO_THINGS = frozenset({"another one", "identified apart", "again", "is about you"})
_LEAVES_ROOM = frozenset({"one more", "wavers", "looks back"})
_TIES = frozenset(features.LINKS[:-1])
_RAMBLING = frozenset({"is long", "item is long", "words lost: 3", "words gained: 4"})
_PLACED = frozenset({"in the same place", "reply: repeats the new", "chooses", "gives an order", "has no verb"})
_SWAPPED_NOW = frozenset({"hinted", "in the same place", "words lost: 0", "words gained: 0"})
_FIELDS = ("facts", "goal", "subgoals", *SETTLED_FIELDS)


def predecessors(index: Index, context: Context) -> list[Pair]:
    """For each new value the item whose value it replaces, if any; or else the one that its words replace."""
    possible = (option for option in options(index, context) if _is_possible(option[1]))
    scored = [(sum(WEIGHTS.get(sign, 0) for sign in sorted(signs)), it) for it, signs in possible]
    scored.sort(key=lambda pair: (-pair[0], -pair[1].item.id))
    found: list[Pair] = []
    for odds, best in itertools.takewhile(lambda pair: pair[0] >= _NEEDED, scored):
        taken = any(it.item is best.item or None in (it.after, best.after) or it.after == best.after for it in found)
        close = (it for other, it in scored if other > odds - _MARGIN and it.after == best.after)
        if not taken and all(it.item is best.item for it in close):
            found.append(best)
    return found


def options(index: Index, context: Context) -> Iterator[tuple[Pair, set[str]]]:
    """Each value in the state that the statement might change, with the signs."""
    text, new = context.statement, read(context.statement)
    asks = acts.is_question(text) and not acts.is_request(text)
    if len(text) > _LONGEST or not new.english or asks or context.leaves_alone:
        return
    marked = bool(context.signs & (OUTRIGHT | HINTS))
    near = _candidates(index, context, marked=marked)
    plain = bool(context.signs & (OUTRIGHT | {"reply: so be it"}))
    found = [
        it
        for item in near
        for it in features.pairs(
            item, context, by_words=plain or (marked and len(new.words - read(item.text).words) <= 1)
        )
    ]
    for n, it in enumerate(found):
        age = index.age(it.item)
        if it.after or age < _POINTS_BACK or read(it.item.text).terms & new.terms:
            signs = features.signs(it, context, age)
            if it.after:
                others = [m for m, other in enumerate(found) if other.after == it.after and m != n]
                signs.add(
                    "only one of its kind" if not others else "a later rival" if others[0] < n else "an earlier rival"
                )
            yield it, signs


def leaves_standing(item: Item, outdated: tuple[Value, ...], context: Context) -> bool:
    """Whether the statement does not replace `item` after all, though it has its words or a rival for its value."""
    text = context.statement
    old, new = read(item.text), read(text)
    if context.leaves_alone or features.identified_apart(old, new) or (compare.is_event(old) and not context.corrects):
        return True
    before = next(iter(outdated), None)
    after = next((v for v in new.values if before and compare.competes(before, v) and not says(old, v)), None)
    if not (before and after):
        return False
    contrasts = set(topics.contrasts(topic(item.text, before.key), topic(topics.clause_of(text, after), after.key)))
    return bool(contrasts - {"piles up", "narrower", "another one" if context.corrects else ""})


def _is_possible(signs: set[str]) -> bool:
    """What no weight may overrule. The weights are fitted on short, plain cases, and know nothing of other prose."""
    dismissed = "dismisses the old" in signs
    tied = dismissed or bool(signs & _TIES)
    if signs & _APART or (signs & _TWO_THINGS and not dismissed) or (signs & _LEAVES_ROOM and "outright" not in signs):
        return False
    if signs >= {"other subject", "a second difference"}:
        return False
    if "item is an event" in signs and not signs & {"owns a slip", "actually", "has checked"}:
        return False
    if "unmarked" in signs and signs & {"piles up", "a second difference"}:
        return False
    if "figures" in signs:
        return tied or not signs >= {"long ago", "unmarked"}
    if signs & _RAMBLING:
        return False
    echoed = "reply: repeats the new" in signs
    if "names" in signs:
        return (tied or "long ago" not in signs) and ("unmarked" not in signs or echoed or "same things" in signs)
    # An ordinary word can be the rival of any other, so here everything has to be plain.
    marked = "outright" in signs or (echoed and "reply: so be it" in signs) or signs >= _SWAPPED_NOW
    placed = dismissed or (signs & _PLACED and not signs & {"nothing in its place", "denies"})
    return marked and bool(placed) and "item lays down" in signs and (tied or echoed or "last turn" in signs)


def _candidates(index: Index, context: Context, *, marked: bool) -> list[Item]:
    """The recent items, those that share most words, and if a change is marked, the last with a value of its kind."""
    new = read(context.statement)
    terms = frozenset(filter(is_telling, read(context.around).terms | context.reply_terms if marked else new.words))
    sharing = sorted(index.sharing(terms), key=lambda entry: -len(entry[1].terms & terms))
    if not marked:
        # Unless a change is marked, an older item has to say nearly all that the statement does.
        sharing = [(item, old) for item, old in sharing[:_SHARING] if len(terms - old.terms) <= 1]
    kinds = {value.kind for value in new.values if marked} - {"name"}
    alike = (entry for entry in index.entries() if any(value.kind in kinds for value in entry[1].values))
    recent = index.recent(_POINTS_BACK if marked or len(terms) <= 2 else 1)
    found = {
        item.id: item
        for entries, most in ((recent, _RECENT), (sharing, _SHARING), (alike, _ALIKE * bool(kinds)))
        for item, _ in itertools.islice((entry for entry in entries if _open_to_change(*entry)), most)
    }
    return [
        found[key] for key in sorted(found, reverse=True) if marked or not _differ_twice(read(found[key].text), new)
    ]


def _differ_twice(old: Reading, new: Reading) -> bool:
    """As "I fly to Lyon on Monday" and "I fly to Oslo on Friday" do, which tell of two things."""
    before, after = ({value.key for value in reading.values} for reading in (old, new))
    return min(len(before - after), len(after - before)) > 1


def _open_to_change(item: Item, old: Reading) -> bool:
    if item.field not in _FIELDS or not is_users(item) or item.expires is not None or item.waiting or old.negated:
        return False
    # A second predicate ("lives in Porto and works nights") is a fact of its own.
    return len(item.text) <= _LONGEST and old.predicates <= max(len(old.slots), 1) and not item.text.endswith("?")
