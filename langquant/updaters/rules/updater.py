"""Joins the parts: the user's answers and statements, what they supersede, and what the reply adds."""

from msgspec.structs import replace

from langquant.budget import SHORT_LIVED_SHARE
from langquant.language.grammar import Reading, read
from langquant.language.spans import Piece
from langquant.language.values import Value
from langquant.proposal import Drop, Keep, Proposal, Tools
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Exchange, Item, State
from langquant.updaters.rules import answers, frames, message, reply, revision
from langquant.updaters.rules.memory import Candidate, Memory, is_users, says
from langquant.updaters.rules.revision import Revision
from langquant.updaters.rules.signals import Cue, cue_of
from langquant.updaters.rules.worth import is_telling

#: A cue such as "No," or "Actually," colours the statements that begin within this many characters of it.
_CUE_REACH = 120
#: What a label and a line break add to an item, in characters.
_LABEL = 10
#: A sentence that picks an option is an item of its own only if it has more terms than this.
_BARE_CHOICE = 3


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
    chosen = {
        *keep.replaces,
        *(found.item.id for found in revision.revisions(memory, keep.text, keep.field, Cue.PLAIN)),
    }

    def closeness(item: Item, old: Reading) -> float:
        shared = len(terms & old.terms) / (len(terms | old.terms) or 1)
        alike = memory.age(item) < revision.REACH and any(v.kind in kinds and not says(new, v) for v in old.values)
        return (item.id in chosen) + shared + alike / (4 + memory.age(item))

    scored = [(closeness(item, old), item) for item, old in memory.entries() if not (item.pinned or item.expires)]
    return [item for score, item in sorted(scored, key=lambda pair: -pair[0])[:limit] if score]


def _consider(memory: Memory, exchange: Exchange) -> tuple[list[Candidate], list[Drop]]:
    answered = answers.answers(memory, exchange.user)
    accepted = [change for change in answered if isinstance(change, Keep)]
    drops = [change for change in answered if isinstance(change, Drop)]
    choices = [keep.spans[0] for keep in accepted] if drops else []
    stated = _within_capacity(memory, message.candidates(memory, exchange.user))
    for n, keep in enumerate(candidate.keep for candidate in stated):
        start, end = keep.spans[0]
        gone = answers.withdrawn(memory, Piece(start, end, keep.text)) if keep.field != "artifacts" else []
        drops.extend(gone)
        if gone or (any(a <= start < b for a, b in choices) and len(read(keep.text).terms) <= _BARE_CHOICE):
            stated[n] = Candidate(keep, False)
    lasting = [n for n, candidate in enumerate(stated) if candidate.kept and not candidate.keep.lifetime]
    told = [read(keep.text) for keep in (*accepted, *(stated[n].keep for n in lasting))]
    replied = _within_capacity(memory, reply.candidates(memory, exchange, told))
    for n in lasting:
        keep = stated[n].keep
        if keep.field in ("artifacts", "vocabulary"):
            continue
        cue = cue_of(memory, keep.text, _context(exchange.user, stated, n))
        if cue is Cue.PLAIN and n and stated[n - 1].kept:
            before, after = read(stated[n - 1].keep.text), read(keep.text)
            if frames.contradicts(before, after):
                stated[n - 1] = Candidate(stated[n - 1].keep, False)
            elif not after.frame.heads and any(frames.competes(a, b) for a in before.values for b in after.values):
                # It corrects the sentence before it, and so nothing in the state.
                cue = Cue.NONE
        keep, remainders = _superseding(memory, keep, cue, told, replied)
        stated[n] = Candidate(keep, True)
        accepted.extend(remainders)
    return [*(Candidate(keep, True) for keep in accepted), *stated, *replied], drops


def _within_capacity(memory: Memory, found: list[Candidate]) -> list[Candidate]:
    """Of more than the whole budget could hold, only the best is proposed, so that a huge message stays cheap."""
    lasting, passing = memory.capacity, int(memory.capacity * SHORT_LIVED_SHARE)

    def claim(n: int) -> tuple[bool, float]:
        keep = found[n].keep
        # The options of a list are all worth the same, and so stay in their order.
        size = 1 if keep.lifetime else len(keep.text) + _LABEL
        return keep.field in (*HEADER_FIELDS, *SETTLED_FIELDS), keep.value / size

    for n in sorted((n for n, candidate in enumerate(found) if candidate.kept), key=claim, reverse=True):
        keep = found[n].keep
        passing -= len(keep.text) + _LABEL if keep.lifetime else 0
        lasting -= 0 if keep.lifetime else len(keep.text) + _LABEL
        if (passing if keep.lifetime else lasting) < 0:
            found[n] = Candidate(keep, False)
    return found


def _context(text: str, stated: list[Candidate], at: int) -> str:
    """A statement with the words around it, as far as the next statements that have values of their own."""
    start, end = stated[at].keep.spans[0]
    before = (found.keep for found in reversed(stated[max(at - 3, 0) : at]))
    opens = next((keep.spans[0][1] for keep in before if not _is_slight(keep)), 0)
    after = stated[at + 1].keep if at + 1 < len(stated) else None
    return text[max(opens, start - _CUE_REACH) : after.spans[0][1] if after and _is_slight(after) else end]


def _is_slight(keep: Keep) -> bool:
    return len(keep.text) <= _CUE_REACH // 2 and not read(keep.text).values


def _superseding(
    memory: Memory, keep: Keep, cue: Cue, told: list[Reading], replied: list[Candidate]
) -> tuple[Keep, list[Keep]]:
    """`keep` with the items that it replaces, and what is left of the facts that it corrects only in part."""
    found = revision.revisions(memory, keep.text, keep.field, cue)
    if not found:
        return keep, []
    stale = {each.item for each in found}
    staying = [old for item, old in memory.recent(revision.REACH) if item.expires is None and item not in stale]
    gone, remainders = [], []
    for each in found:
        left = revision.orphans(memory, each, (*told, *staying)) if is_users(each.item) and each.outdated else []
        if (not left and not _unnames(each, (*told, *staying))) or (
            each.item.field != "constraints" and _carry(replied, each, left)
        ):
            gone.append(each.item)
        elif text := revision.remainder(each, left):
            old = each.item
            remainders.append(Keep("facts", text, "user", keep.spans, old.value, (old.id,), accepts=old.id))
    own = [item for item in gone if item.sources[0].speaker != "assistant"]
    settled = next((item.field for item in own if item.field in SETTLED_FIELDS), "")
    field = settled if settled and keep.field not in (*HEADER_FIELDS, *SETTLED_FIELDS) else keep.field
    value = max([keep.value, *(item.value for item in own)])
    return replace(keep, field=field, value=value, replaces=tuple(item.id for item in gone)), remainders


def _unnames(changed: Revision, others: tuple[Reading, ...]) -> bool:
    """Whether without the item nothing would say what a bare "make it Friday" is about."""
    old = read(changed.item.text)
    subject = old.subject & old.frame.heads if changed.item.sources[0].speaker != "assistant" else frozenset()
    return bool(subject) and all(subject.isdisjoint(reading.terms) for reading in others)


def _carry(replied: list[Candidate], changed: Revision, left: list[Value]) -> bool:
    """If the reply repeats what else the item says (the values `left`, or its subject), make those sentences last."""
    readings = [read(candidate.keep.text) for candidate in replied]
    current = [n for n, reading in enumerate(readings) if not any(says(reading, old) for old in changed.outdated)]
    carriers = [next((n for n in current if says(readings[n], value)), None) for value in left]
    if not left:
        subject = read(changed.item.text).subject
        carriers = [next((n for n in current if subject <= readings[n].terms), None)]
    if None in carriers:
        return False
    for n in filter(carriers.__contains__, current):
        replied[n] = Candidate(replace(replied[n].keep, lifetime=None, value=changed.item.value), True)
    return True
