"""Joins the parts: the user's answers and statements, what they supersede, and what the reply adds."""

from msgspec.structs import replace

from langquant.language import acts
from langquant.language.grammar import Reading, read
from langquant.language.spans import Piece
from langquant.proposal import Drop, Keep, Proposal, Tools
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Exchange, Item, State
from langquant.updaters.rules import answers, message, reply, revision
from langquant.updaters.rules.memory import Candidate, Memory, is_users, says
from langquant.updaters.rules.revision import Revision
from langquant.updaters.rules.worth import is_telling

#: A cue such as "No," or "Actually," colours the statements that begin within this many characters of it.
_CUE_REACH = 120


class Rules:
    name = "rules"
    version = "1"

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal:
        found, drops = _consider(Memory(state), exchange)
        return Proposal((*(candidate.keep for candidate in found if candidate.kept), *drops))


def candidates(state: State, exchange: Exchange) -> list[Candidate]:
    """Every `Keep` that the exchange offers: what the user accepts, then the message's pieces, then the reply's."""
    return _consider(Memory(state), exchange)[0]


def rivals(state: State, keep: Keep, limit: int = 5) -> list[Item]:
    """The live items that `keep` might supersede: the rules' own choice, then by shared words and kinds of value."""
    memory, new = Memory(state), read(keep.text)
    terms, kinds = frozenset(filter(is_telling, new.terms)), {value.kind for value in new.values}
    chosen = {*keep.replaces, *(found.item.id for found in revision.revisions(memory, keep.text, keep.field, cued=True))}

    def closeness(item: Item, old: Reading) -> float:
        shared = len(terms & old.terms) / (len(terms | old.terms) or 1)
        alike = memory.age(item) < revision.REACH and any(v.kind in kinds and not says(new, v) for v in old.values)
        return (item.id in chosen) + shared + alike / (4 + memory.age(item))

    scored = [(closeness(item, old), item) for item, old in memory.lasting if not item.pinned]
    return [item for score, item in sorted(scored, key=lambda pair: -pair[0])[:limit] if score]


def _consider(memory: Memory, exchange: Exchange) -> tuple[list[Candidate], list[Drop]]:
    answered = answers.answers(memory, exchange.user)
    accepted = [change for change in answered if isinstance(change, Keep)]
    drops = [change for change in answered if isinstance(change, Drop)]
    choosing = [keep.spans[0] for keep in accepted if keep.field != "facts"] if drops else []
    stated = _within_capacity(memory, message.candidates(memory, exchange.user))
    for n, candidate in enumerate(stated):
        keep = candidate.keep
        start, end = keep.spans[0]
        gone = answers.withdrawn(memory, Piece(start, end, keep.text)) if keep.field != "artifacts" else []
        drops.extend(gone)
        if gone or (any(a <= start < b for a, b in choosing) and len(read(keep.text).terms) <= 3):
            stated[n] = Candidate(keep, False)
    told = [read(keep.text) for keep in (*accepted, *(c.keep for c in stated if c.kept and not c.keep.lifetime))]
    replied = _within_capacity(memory, reply.candidates(memory, exchange, told))
    for n, candidate in enumerate(stated):
        if candidate.kept and not candidate.keep.lifetime and candidate.keep.field not in ("artifacts", "vocabulary"):
            stated[n] = Candidate(_superseding(memory, exchange, candidate.keep, told, replied), True)
    _correct_within(stated, exchange.user)
    return [*(Candidate(keep, True) for keep in accepted), *stated, *replied], drops


def _within_capacity(memory: Memory, found: list[Candidate]) -> list[Candidate]:
    """Of more than the whole budget could hold, only the best is proposed, so that a huge message stays cheap."""
    room = memory.capacity

    def claim(n: int) -> tuple[bool, float]:
        keep = found[n].keep
        return keep.field in (*HEADER_FIELDS, *SETTLED_FIELDS), keep.value / (len(keep.text) + 10)

    for n in sorted((n for n, candidate in enumerate(found) if candidate.kept), key=claim, reverse=True):
        room -= len(found[n].keep.text) + 10
        if room < 0:
            found[n] = Candidate(found[n].keep, False)
    return found


def _is_cued(text: str, keep: Keep) -> bool:
    start, end = keep.spans[0]
    lead = text[max(start - _CUE_REACH, 0) : end + _CUE_REACH // 3]
    return revision.corrects(lead) or revision.asks_for_others(lead)


def _superseding(memory: Memory, exchange: Exchange, keep: Keep, told: list[Reading], replied: list[Candidate]) -> Keep:
    """`keep` with the items that it replaces. A sentence of the reply that holds their other values is made to last."""
    found = revision.revisions(memory, keep.text, keep.field, cued=_is_cued(exchange.user, keep))
    found += [echo for each in found for echo in revision.echoes(memory, each)]
    by_item: dict[Item, Revision] = {}
    for each in found:
        outdated = by_item[each.item].outdated if each.item in by_item else ()
        by_item[each.item] = Revision(each.item, (*outdated, *each.outdated))
    if not by_item:
        return keep
    new = read(keep.text)
    others = [*told, *(old for item, old in memory.recent(revision.REACH) if item.expires is None and item not in by_item)]
    gone = []
    for item, each in by_item.items():
        if any(says(read(item.text), value) for value, _ in new.slots if value.kind == "literal"):
            continue
        left = revision.orphans(each, others) if is_users(item) and each.outdated else []
        if not left or _carry(replied, each, left):
            gone.append(item)
    field = next((item.field for item in gone if item.field in SETTLED_FIELDS and len(item.sources) == 1), keep.field)
    field = field if keep.field == "facts" and acts.can_settle(keep.text) else keep.field
    value = max([keep.value, *(item.value for item in gone if len(item.sources) == 1 and is_users(item))])
    return replace(keep, field=field, value=value, replaces=tuple(item.id for item in gone))


def _carry(replied: list[Candidate], changed: Revision, left: list) -> bool:
    """Make the sentence of the reply last that repeats the values `left` and not the outdated ones, if one does."""
    for n, candidate in enumerate(replied):
        reading = read(candidate.keep.text)
        if all(says(reading, value) for value in left) and not any(says(reading, v) for v in changed.outdated):
            replied[n] = Candidate(replace(candidate.keep, lifetime=None, value=changed.item.value * 1.5), True)
            return True
    return False


def _correct_within(stated: list[Candidate], text: str) -> None:
    """A statement that the next one corrects ("It is on 3 May. Sorry, it is on 4 May.") is not kept."""
    for n in range(1, len(stated)):
        first, second = stated[n - 1].keep, stated[n].keep
        if stated[n].kept and revision.corrects(text[first.spans[0][1] : second.spans[0][1]]):
            if revision.contradicts(read(first.text), read(second.text)):
                stated[n - 1] = Candidate(first, False)
