"""Which live items a new statement supersedes, where it says so or has their very words."""

import re
from collections.abc import Iterator

from langquant.english import acts
from langquant.english.acts import cues
from langquant.english.grammar import Reading, read
from langquant.proposal import Keep
from langquant.state import Item
from langquant.updaters.rules import compare
from langquant.updaters.rules.cues import is_wish
from langquant.updaters.rules.fields import is_style, style_sides
from langquant.updaters.rules.index import Index, is_users, says
from langquant.updaters.rules.supersede.strike import KEYED_FIELDS, REACH, Revision
from langquant.updaters.rules.worth import is_telling

_NOW = cues(r"now(?! on)|these days|nowadays|new|any ?more")
#: An addition, a case that is not so, or an opinion leaves what was said standing.
_LEAVES_ALONE = cues(r"""
    (?<!^)also|too(?=[.!,]|$)|as well(?! as)|in addition|another|^(?:my|our|the) other|^(?:should (?:i|we)|would it)
    (?:^|, |what )if|suppos(?:e|ing)|imagine|hypothetically|wish(?:es)?|used to|(?<!i )(?<!we )(?:thinks|believes)
""")
_DISMISSES = cues(r"""
    instead of|rather than|in place of|no longer|replace|(?:(?<=, )|^)not
    (?:switch|chang|mov|migrat)\w* (?:\w+ ){0,3}from
""")
_DISMISSED_UNTIL = re.compile(r"[,;]|\.(?!\w)| (?:to|with|for|as|because|since|and|but) |$")
_FLOOR, _CEILING = cues("at least|minimum|no (?:less|fewer) than"), cues("at most|maximum|no more than")
_FINISHED = cues(r"done|finished|completed?|fixed|resolved|solved|shipped|merged|sorted")


def revisions(index: Index, keep: Keep, *, corrects: bool) -> list[Revision]:
    """What the user's statement supersedes. `corrects` if the words around it call it a correction."""
    text = keep.text
    if is_style(text):
        sides = style_sides(text)
        styles = (it for it in index.state.items if it.field in ("style", "constraints") and is_style(it.text))
        return [Revision(item) for item in styles if style_sides(item.text) <= sides and item.text != text]
    wonders = keep.field in ("uncertainties", "open_threads") or not (acts.can_settle(text) or is_wish(text))
    if wonders or _LEAVES_ALONE.search(text):
        return []
    found = _named(index, text, keep.field, marked=corrects or bool(_NOW.search(text)))
    return [each for each in found if not _are_two_bounds(each.item.text, text)]


def _named(index: Index, text: str, field: str, *, marked: bool) -> Iterator[Revision]:
    """The items whose subject `text` names."""
    new, dismissed = read(text), _dismissed(text)
    for item, old in index.sharing(new.terms | {compare.LIVE} if compare.MOVE in new.terms else new.terms):
        if item.field in KEYED_FIELDS or item.waiting:
            continue
        rule = field == item.field == "constraints"
        if changed := compare.changed(old, new, marked=marked, rule=rule) or compare.relocates(old, new):
            yield Revision(item, changed)
        elif dismissed and _is_dismissed(old, new, dismissed, index.age(item)):
            yield Revision(item, tuple(value for value in old.values if value.key in dismissed))
        elif compare.reverses(old, new) or (marked and compare.rewords(old, new)) or _closes(text, field, item):
            yield Revision(item)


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


def _are_two_bounds(old: str, new: str) -> bool:
    return any(first.search(old) and second.search(new) for first, second in ((_FLOOR, _CEILING), (_CEILING, _FLOOR)))
