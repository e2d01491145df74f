"""What a message replaces, finishes, withdraws or asks to have forgotten, as the judge sees it."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from langquant.english import acts, sentences
from langquant.english.grammar import read
from langquant.english.values import Value
from langquant.english.words import content
from langquant.proposal import Drop
from langquant.state import GUARDED_FIELDS, Item
from langquant.updaters.learned import shortlist
from langquant.updaters.learned.statements import PASSING, SURE, Statement
from langquant.updaters.learned.verdicts import SHOWN, Verdict, are_alike, ask
from langquant.updaters.rules import acceptance, cues
from langquant.updaters.rules.assemble import Findings
from langquant.updaters.rules.index import Candidate, Index, says
from langquant.updaters.rules.supersede import find
from langquant.updaters.rules.supersede.strike import THEN, Revision

if TYPE_CHECKING:
    from langquant.judge.model import Judge

#: The probability of a change at which an item is changed, and at which it is if `rules` finds the same.
_CHANGED, _AGREED = 0.8, 0.2
#: From here on, an item is changed even if another is likelier to be meant.
_CERTAIN = 0.999
#: From here up to `_CHANGED`, the item is left whole, and the statement is joined to it.
_UNSURE = 0.4
#: What is forgotten is never recalled, so without a cue word the judge must be this sure of the request.
_FORGETS = 0.9
#: A fact is not removed whole if it has more words than this that the message lacks.
_MOST_UNTOUCHED = 5
#: Of a longer message, so many statements are read for changes: half from each end.
_MOST_STATEMENTS = 24
#: So many more items are asked about because they repeat a value that has just changed.
_MOST_REPEATS = 4


def add(judge: "Judge", index: Index, message: str, said: list[Statement], found: Findings) -> None:
    """Completes `found`, whose `stated` are the candidates of `said`."""
    places = [n for n, each in enumerate(said) if _may_change_something(each)]
    if len(places) > _MOST_STATEMENTS:
        places = places[: _MOST_STATEMENTS // 2] + places[-_MOST_STATEMENTS // 2 :]
    cued = {it.item.id: (it, n) for n in places for it in _cued(index, message, said[n])}
    listed = [(item, places[n]) for item, n in shortlist.closest(index, [said[n].piece.text for n in places])]
    listed += [(it.item, n) for it, n in itertools.islice(cued.values(), _MOST_REPEATS)]
    verdicts = ask(judge, index, message, said, listed)
    verdicts += ask(judge, index, message, said, _repeats(index, verdicts))
    for n in places:
        if _forgets(said[n]) or acceptance.withdrawn(index, said[n].piece):
            verdicts = _forget(index, said, n, verdicts, found)
    for verdict in sorted(verdicts, key=lambda it: -it.change):
        item, agreed = verdict.item, verdict.item.id in cued
        sure = verdict.change >= (_AGREED if agreed else _CHANGED) and (agreed or not _says_more(verdict, message))
        if not sure and not _is_doubted(verdict):
            continue
        by_cue = agreed and verdict.change < _CHANGED
        revision, n = cued[item.id] if by_cue else _revision(judge, verdict, said, places)
        likelier = [it for at in verdict.shown for it in found.revised.get(at, ())]
        nearby = " ".join(said[at].piece.text for at in verdict.shown)
        outbid = (verdict.change < _CERTAIN and _is_outbid(revision, likelier, nearby)) if sure else bool(likelier)
        if _may_revise(said[n], verdict) and not outbid:
            found.revised.setdefault(n, []).append(revision if sure else Revision(item, doubted=True))
    for revision, n in cued.values():
        if not shortlist.may_change(revision.item) and not said[n].is_("one-off"):
            found.revised.setdefault(n, []).append(revision)


def finished(judge: "Judge", index: Index, reply: str) -> list[Drop]:
    """The user's tasks that the reply reports done. Nothing else of the user's goes on the assistant's word."""
    report = " ".join(it.text for it in sentences.split(reply[:SHOWN]) if it.kind != "code" and read(it.text).past)
    tasks = (item for item, _ in index.entries() if item.field == "subgoals" and not item.pinned)
    named = [item for item in tasks if len(content(item.text) & content(report)) > 1][:_MOST_REPEATS]
    answers = judge.changes([(report, item.text) for item in named])
    return [Drop(item.id) for item, (it, _) in zip(named, answers, strict=True) if it["finishes"] >= SURE]


def _may_change_something(said: Statement) -> bool:
    return bool(said.kind) and not (said.is_("not-own", 0.8) or said.is_("small-talk", 0.95))


def _forgets(said: Statement) -> bool:
    return said.is_("forget", _AGREED if acts.asks_to_forget(said.piece.text) else _FORGETS)


def _cued(index: Index, message: str, said: Statement) -> list[Revision]:
    before = message[max(said.piece.start - SHOWN // 4, 0) : said.piece.end]
    return find.revisions(index, said.candidate.keep, corrects=cues.corrects(before))


def _repeats(index: Index, verdicts: list[Verdict]) -> list[tuple[Item, int]]:
    """The user's other items that have a value which the message has just changed."""
    asked = {it.item.id for it in verdicts}
    gone = [(value, it.at) for it in verdicts if it.change >= _CHANGED for value in it.outdated]
    others = ((item, old) for item, old in index.entries() if item.id not in asked and shortlist.may_change(item))
    return [(item, n) for item, old in (others if gone else ()) for value, n in gone if says(old, value)][
        :_MOST_REPEATS
    ]


def _revision(judge: "Judge", verdict: Verdict, said: list[Statement], places: list[int]) -> tuple[Revision, int]:
    """With the statement that takes the item's place. Of several, the judge is shown each alone."""
    outdated, old = verdict.outdated, read(verdict.item.text)
    near = [n for n in verdict.shown if n in places]
    alone = judge.changes([(said[n].piece.text, verdict.item.text) for n in near if len(near) > 1])
    change = {n: 1 - answer["stands"] for n, (answer, _) in zip(near, alone, strict=False)}

    def claim(n: int) -> float:
        new = read(said[n].piece.text)
        rival = any(are_alike(it, own) and not says(old, it) for it in new.values for own in outdated)
        return change.get(n, 0) + rival / 2 - (not said[n].candidate.kept) - (new.terms <= old.terms) / 2

    return Revision(verdict.item, outdated), max(near, key=claim)


def _says_more(verdict: Verdict, message: str) -> bool:
    """Whether a fact that would go whole has much that the message does not touch, as a list that loses one entry."""
    whole = verdict.item.field == "facts" and not verdict.outdated
    return whole and len(content(verdict.item.text) - content(message)) > _MOST_UNTOUCHED


def _is_doubted(verdict: Verdict) -> bool:
    item = verdict.item
    plain = not item.pinned and item.expires is None and THEN not in item.text
    return plain and verdict.change >= (_UNSURE if verdict.outdated else _CHANGED)


def _is_outbid(revision: Revision, likelier: list[Revision], said: str) -> bool:
    """One new value takes the place of one old value, though several items may have one of its kind."""
    old = read(revision.item.text)

    def alike(values: Iterable[Value]) -> list[Value]:
        return [it for it in values if any(are_alike(it, own) for own in _main(revision.outdated))]

    rivals = [it for it in likelier if alike(_main(it.outdated)) and not any(says(old, v) for v in _main(it.outdated))]
    return len(rivals) >= max(1, len(alike(read(said).values)))


def _main(values: tuple[Value, ...]) -> list[Value]:
    """Plain words count only where nothing more exact is struck."""
    return [it for it in values if it.kind != "word"] or list(values)


def _may_revise(said: Statement, verdict: Verdict) -> bool:
    """A rule outlasts a request that is for one reply, and what is settled is not finished like a task."""
    if verdict.item.field in ("constraints", "style") and said.is_("one-off", PASSING):
        return False
    if verdict.kind == "replaces" and not said.candidate.kept:
        return False
    return not (verdict.item.field in GUARDED_FIELDS and verdict.kind == "finishes")


def _forget(index: Index, said: list[Statement], at: int, verdicts: list[Verdict], found: Findings) -> list[Verdict]:
    """Adds what statement `at` asks to have forgotten, and gives back the verdicts on other things."""
    piece, asks = said[at].piece, _forgets(said[at])
    meant = [it for it in verdicts if asks and it.at == at and it.change >= _UNSURE]
    drops = acceptance.withdrawn(index, piece) or acceptance.forgotten(index, [it.item for it in meant], piece.span)
    if not drops and asks and (close := _about(index, piece.text)):
        drops = acceptance.forgotten(index, close, piece.span)
    found.forgotten.extend(drops)
    found.stated[at] = Candidate(said[at].candidate.keep, False)
    if not drops and (asks or acts.asks_to_forget(piece.text)):
        found.withheld.extend(acceptance.withhold(found.stated, at))
    gone = {drop.id for drop in drops}
    return [it for it in verdicts if it.item.id not in gone and it.at != at]


def _about(index: Index, request: str) -> list[Item]:
    """The item that a request to forget is plainly about, though the judge saw no change in it."""
    own = [item for item, _ in index.entries() if shortlist.may_change(item) and content(item.text) & content(request)]
    likeness = shortlist.likeness([item.text for item in own], [request])[:, 0] if own else ()
    return [item for item, score in zip(own, likeness, strict=True) if score >= max(0.45, max(likeness))]
