"""Joins the parts: the user's answers and statements, what they supersede, and what the reply adds."""

from msgspec.structs import replace

from langquant.english import acts
from langquant.english.grammar import Reading, read
from langquant.english.sentences import Piece
from langquant.english.words import content
from langquant.proposal import Drop, Keep, Proposal, Tools
from langquant.state import GUARDED_FIELDS, HEADER_FIELDS, SETTLED_FIELDS, Exchange, Item, State
from langquant.updaters.rules import acceptance, compare
from langquant.updaters.rules.cues import Cue, cue_of, is_aside
from langquant.updaters.rules.extract import message, reply
from langquant.updaters.rules.index import Candidate, Index, says
from langquant.updaters.rules.supersede import find, partial
from langquant.updaters.rules.supersede.context import Context
from langquant.updaters.rules.supersede.find import Revision
from langquant.updaters.rules.worth import is_telling

#: A cue such as "No," or "Actually," colours the statements that begin within this many characters of it.
_CUE_REACH = 120
#: What a label and a line break add to an item, in characters.
_LABEL = 10
#: A sentence that picks an option is an item of its own only if it has more terms than this.
_BARE_CHOICE = 3
#: What the user takes the trouble to correct matters, and the words of correction must not price it out.
_CORRECTED = 1.3
#: Of one message or reply, no more pieces than this are kept. `decide` reads twice as many changes.
_MOST_PIECES = 900
#: A question lasts if it has more content words than this that its answer lacks. It keeps this share of its worth.
_SUBJECT, _ASKED = 2, 0.5
#: The fields in which a part of an item takes the place of the whole.
_NARROWED = ("facts", "goal")


class Rules:
    name = "rules"
    version = "2"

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
    chosen = {
        *keep.replaces,
        *(found.item.id for found in find.revisions(index, keep.text, keep.field, Cue.PLAIN)),
    }

    def closeness(item: Item, old: Reading) -> float:
        shared = len(terms & old.terms) / (len(terms | old.terms) or 1)
        alike = index.age(item) < find.REACH and any(v.kind in kinds and not says(new, v) for v in old.values)
        return (item.id in chosen) + shared + alike / (4 + index.age(item))

    scored = [(closeness(item, old), item) for item, old in index.entries() if not (item.pinned or item.expires)]
    return [item for score, item in sorted(scored, key=lambda pair: -pair[0])[:limit] if score]


def _consider(index: Index, exchange: Exchange) -> tuple[list[Candidate], list[Drop]]:
    answered = acceptance.answers(index, exchange.user)
    accepted = [change for change in answered if isinstance(change, Keep)]
    drops = [change for change in answered if isinstance(change, Drop)]
    choices = [keep.spans[0] for keep in accepted] if drops else []
    stated = _within_capacity(index, message.candidates(index, exchange.user))
    for n, keep in enumerate(candidate.keep for candidate in stated):
        start, end = keep.spans[0]
        gone = acceptance.withdrawn(index, Piece(start, end, keep.text)) if keep.field != "artifacts" else []
        drops.extend(gone)
        if gone or (any(a <= start < b for a, b in choices) and len(read(keep.text).terms) <= _BARE_CHOICE):
            stated[n] = Candidate(keep, False)
    lasting = [n for n, candidate in enumerate(stated) if candidate.kept and candidate.keep.lifetime is None]
    told = [read(keep.text) for keep in (*accepted, *(stated[n].keep for n in lasting))]
    replied = _within_capacity(index, reply.candidates(index, exchange, told))
    for n in lasting:
        keep = stated[n].keep
        if keep.field in ("artifacts", "vocabulary"):
            continue
        around = _around(exchange.user, stated, n)
        cue = cue_of(index, keep.text, around)
        context: Context | None = Context(keep.text, around, exchange.assistant)
        if cue is Cue.PLAIN and n and stated[n - 1].kept:
            before, after = read(stated[n - 1].keep.text), read(keep.text)
            if compare.contradicts(before, after):
                stated[n - 1] = Candidate(stated[n - 1].keep, False)
            elif not after.frame.heads and any(compare.competes(a, b) for a in before.values for b in after.values):
                # It corrects the sentence before it, and so nothing in the state.
                cue, context = Cue.NONE, None
        if found := find.revisions(index, keep.text, keep.field, cue, context):
            keep, parts = _superseding(index, keep, found, told, replied)
            stated[n] = Candidate(keep, True)
            accepted.extend(part for part in parts if part.replaces or not acts.refuses(exchange.assistant))
    if not any(drop.spans for drop in drops):
        stated = _with_question(index, stated, replied, exchange.user)
    else:
        replied = _without_echoes(index, replied, drops)
    return [*(Candidate(keep, True) for keep in accepted), *stated, *replied], drops


def _without_echoes(index: Index, replied: list[Candidate], drops: list[Drop]) -> list[Candidate]:
    """ "I have forgotten that your number is 555-0142" must not keep what the user has just taken back."""
    ids = {drop.id for drop in drops if drop.spans}
    values = [value for item, old in index.entries() if item.id in ids for value in old.values]
    return [Candidate(it.keep, it.kept and not any(says(read(it.keep.text), v) for v in values)) for it in replied]


def _within_capacity(index: Index, found: list[Candidate]) -> list[Candidate]:
    """What the whole budget could not hold goes straight to the shelf, so that a huge message stays cheap."""
    room = index.capacity

    def claim(n: int) -> tuple[bool, bool, float, int]:
        keep = found[n].keep
        return keep.lifetime != 0, keep.field in GUARDED_FIELDS, round(keep.value / (len(keep.text) + _LABEL), 3), n

    for place, n in enumerate(sorted((n for n, each in enumerate(found) if each.kept), key=claim, reverse=True)):
        keep = found[n].keep
        room -= len(keep.text) + _LABEL
        if room < 0 and place:
            found[n] = Candidate(replace(keep, lifetime=0), place < _MOST_PIECES)
    return found


def _with_question(index: Index, stated: list[Candidate], replied: list[Candidate], message: str) -> list[Candidate]:
    """A reply needs what it answers, even a bare "why?". The question lasts if the answer does not say its subject."""
    answer = [each.keep for each in replied if each.kept]
    if answer and not any(each.kept for each in stated):
        return [Candidate(replace(it.keep, field="facts", value=0, lifetime=1), True) for it in stated[-_BARE_CHOICE:]]
    # Without recall, the room that a question took would cost an item for good.
    lasting = (keep for keep in answer if keep.lifetime is None and index.state.settings.recall_room)
    said = frozenset().union(*(content(keep.text) for keep in lasting))

    def revised(each: Candidate) -> Candidate:
        keep = each.keep
        if is_aside(message) and keep.field == "facts" and len(stated) == 1:
            return Candidate(replace(keep, lifetime=1), each.kept)
        if said and each.kept and keep.lifetime == 1 and len(content(keep.text) - said) > _SUBJECT:
            return Candidate(replace(keep, lifetime=None, value=round(keep.value * _ASKED, 2)), True)
        return each

    return list(map(revised, stated))


def _around(text: str, stated: list[Candidate], at: int) -> str:
    """A statement with the words around it, as far as the next statements that have values of their own."""
    start, end = stated[at].keep.spans[0]
    before = (found.keep for found in reversed(stated[max(at - 3, 0) : at]))
    opens = next((keep.spans[0][1] for keep in before if not _is_slight(keep)), 0)
    after = stated[at + 1].keep if at + 1 < len(stated) else None
    return text[max(opens, start - _CUE_REACH) : after.spans[0][1] if after and _is_slight(after) else end]


def _is_slight(keep: Keep) -> bool:
    return len(keep.text) <= _CUE_REACH // 2 and not read(keep.text).values


def _superseding(
    index: Index, keep: Keep, found: list[Revision], told: list[Reading], replied: list[Candidate]
) -> tuple[Keep, list[Keep]]:
    """`keep` in place of the items `found`, and what is left of those that it corrects only in part."""
    stale = {each.item for each in found}
    staying = [old for item, old in index.recent(find.REACH) if item.expires is None and item not in stale]
    gone, parts = [], []
    for each in found:
        old, part = each.item, partial.salvage(index, each, [*told, *staying], replied)
        if rest := partial.still_true(each):
            value = round(old.value * len(rest) / len(old.text), 3)
            parts.append(Keep(old.field, rest, "assistant", (), value, amends=old.id))
            continue
        if part:
            # A settled item gives way to `keep` alone, which the reply may yet refuse.
            field, replaces = (old.field, (old.id,)) if old.field in _NARROWED else ("facts", ())
            parts.append(Keep(field, part, "user", keep.spans, old.value, replaces, accepts=old.id))
        if part == "" or (part and old.field not in _NARROWED):
            gone.append(old)
    own = [item for item in gone if item.sources[0].speaker != "assistant"]
    settled = next((item.field for item in own if item.field in (*SETTLED_FIELDS, "goal")), "")
    field = settled if settled and keep.field not in (*HEADER_FIELDS, *SETTLED_FIELDS) else keep.field
    corrects = any(each.outdated for each in found if each.item in own)
    value = max([round(keep.value * (_CORRECTED if corrects else 1), 2), *(item.value for item in own)])
    return replace(keep, field=field, value=value, replaces=tuple(item.id for item in gone)), parts
