"""Finds by English patterns what the user's message states, answers, supersedes and asks to have forgotten."""

from langquant.english import acts
from langquant.english.grammar import Reading, read
from langquant.english.sentences import Piece
from langquant.proposal import Drop, Keep, Proposal, Tools
from langquant.state import Exchange, Item, State
from langquant.updaters.rules import acceptance, compare, cues
from langquant.updaters.rules.assemble import Findings, assemble, within_capacity
from langquant.updaters.rules.extract import message
from langquant.updaters.rules.index import Candidate, Index, says
from langquant.updaters.rules.supersede import find, strike
from langquant.updaters.rules.worth import is_telling

#: A cue such as "No," or "Actually," colours the statements that begin within this many characters of it.
_CUE_REACH = 120


class Rules:
    name = "rules"
    version = "3"

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal:
        found, drops = _consider(Index(state), exchange)
        return Proposal((*(candidate.keep for candidate in found if candidate.kept), *drops))


def candidates(state: State, exchange: Exchange) -> list[Candidate]:
    """Every `Keep` that the exchange offers: what the user accepts, then the message's pieces, then the reply's."""
    return _consider(Index(state), exchange)[0]


def rivals(state: State, keep: Keep, limit: int = 5) -> list[Item]:
    """The live items that `keep` might supersede: the rules' own choice, then by shared words and kinds of value."""
    index, new = Index(state), read(keep.text)
    terms, kinds = frozenset(filter(is_telling, new.terms)), {value.kind for value in new.values}
    chosen = {*keep.replaces, keep.amends, *(it.item.id for it in find.revisions(index, keep, corrects=True))}

    def closeness(item: Item, old: Reading) -> float:
        shared = len(terms & old.terms) / (len(terms | old.terms) or 1)
        alike = index.age(item) < strike.REACH and any(v.kind in kinds and not says(new, v) for v in old.values)
        return (item.id in chosen) + shared + alike / (4 + index.age(item))

    scored = [(closeness(item, old), item) for item, old in index.entries() if not (item.pinned or item.expires)]
    return [item for score, item in sorted(scored, key=lambda pair: -pair[0])[:limit] if score]


def _consider(index: Index, exchange: Exchange) -> tuple[list[Candidate], list[Drop]]:
    text = exchange.user
    stated = within_capacity(index, message.candidates(index, text, message.statements(text)))
    found = Findings(stated, acceptance.answers(index, text), {}, [], [], [])
    for n, keep in enumerate(each.keep for each in stated):
        if keep.field in ("artifacts", "vocabulary"):
            continue
        if gone := acceptance.withdrawn(index, Piece(*keep.spans[0], keep.text)):
            found.forgotten.extend(gone)
            stated[n] = Candidate(keep, False)
        elif acts.asks_to_forget(keep.text):
            found.withheld.extend(acceptance.withhold(stated, n))
        elif stated[n].kept and keep.lifetime is None:
            corrects = cues.corrects(_around(text, stated, n))
            if corrects and n and compare.contradicts(read(stated[n - 1].keep.text), read(keep.text)):
                stated[n - 1] = Candidate(stated[n - 1].keep, False)
            if revisions := find.revisions(index, keep, corrects=corrects):
                found.revised[n] = revisions
    return assemble(index, exchange, found)


def _around(text: str, stated: list[Candidate], at: int) -> str:
    """A statement with the words around it, as far as the next statements that have values of their own."""
    start, end = stated[at].keep.spans[0]
    before = (found.keep for found in reversed(stated[max(at - 3, 0) : at]))
    opens = next((keep.spans[0][1] for keep in before if not _is_slight(keep)), 0)
    after = stated[at + 1].keep if at + 1 < len(stated) else None
    return text[max(opens, start - _CUE_REACH) : after.spans[0][1] if after and _is_slight(after) else end]


def _is_slight(keep: Keep) -> bool:
    return len(keep.text) <= _CUE_REACH // 2 and not read(keep.text).values
