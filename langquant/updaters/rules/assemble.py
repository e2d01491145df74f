"""Makes one proposal of what the user's message was found to do, and of what the reply adds."""

from msgspec import Struct
from msgspec.structs import replace

from langquant.english import clauses, sentences
from langquant.english.grammar import read
from langquant.english.words import content
from langquant.proposal import Drop, Keep
from langquant.state import GUARDED_FIELDS, HEADER_FIELDS, SETTLED_FIELDS, Exchange, Item
from langquant.updaters.rules.cues import is_aside
from langquant.updaters.rules.extract import reply
from langquant.updaters.rules.index import Candidate, Index, is_users, says
from langquant.updaters.rules.supersede import strike
from langquant.updaters.rules.supersede.strike import Revision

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


class Findings(Struct, frozen=True):
    """What a message does. `rules` finds it by patterns, and `learned` asks the judge."""

    stated: list[Candidate]
    #: What it accepts, picks and turns down of the assistant's offers.
    answered: list[Keep | Drop]
    #: By the place in `stated`, what a statement supersedes.
    revised: dict[int, list[Revision]]
    #: What it asks to have forgotten.
    forgotten: list[Drop]
    #: What it says and asks not to have remembered.
    withheld: list[str]
    #: The tasks that the reply did. They go, unless a statement takes their place.
    finished: list[Drop]


def assemble(index: Index, exchange: Exchange, found: Findings) -> tuple[list[Candidate], list[Drop]]:
    accepted = [change for change in found.answered if isinstance(change, Keep)]
    drops = [change for change in found.answered if isinstance(change, Drop)]
    choices = [keep.spans[0] for keep in accepted] if drops else []
    stated = list(found.stated)
    for n, keep in enumerate(each.keep for each in stated):
        if any(a <= keep.spans[0][0] < b for a, b in choices) and len(read(keep.text).terms) <= _BARE_CHOICE:
            stated[n] = Candidate(keep, n in found.revised)
    told = [read(it.text) for it in (*accepted, *(it.keep for it in stated if it.kept and it.keep.lifetime is None))]
    replied = within_capacity(index, reply.candidates(index, exchange, told))
    taken: set[int] = set()
    for n, revisions in found.revised.items():
        keep, parts = _superseding(index, stated[n].keep, revisions, taken)
        stated[n] = Candidate(keep, True)
        accepted += parts
    if found.forgotten or found.withheld:
        replied = _without_echoes(index, replied, found)
    else:
        stated = _with_question(index, _with_referent(index, stated, taken), replied, exchange.user)
    taken |= {each.keep.amends for each in stated if each.keep.amends}
    drops += (*found.forgotten, *(drop for drop in found.finished if drop.id not in taken))
    return [*(Candidate(keep, True) for keep in accepted), *stated, *replied], drops


def referent(index: Index, text: str) -> Item | None:
    """If `text` opens with "he" or the like, the user's last statement, which says who that is."""
    own = (item for item, _ in index.recent(1) if item.sources[0].speaker == "user" and item.expires is None)
    last = next(own, None) if clauses.points_to_somebody(text) else None
    return last if last and last.field == "facts" and len(last.text + text) <= sentences.MAX_PROSE else None


def _with_referent(index: Index, stated: list[Candidate], taken: set[int]) -> list[Candidate]:
    keep = stated[0].keep if stated and stated[0].kept else None
    if not keep or keep.field != "facts" or keep.lifetime is not None or keep.replaces or keep.amends:
        return stated
    if not (old := referent(index, keep.text)) or old.pinned or old.id in taken:
        return stated
    both = replace(keep, text=f"{old.text} {keep.text}", value=old.value + keep.value, amends=old.id)
    return [Candidate(both, True), *stated[1:]]


def _superseding(index: Index, keep: Keep, found: list[Revision], taken: set[int]) -> tuple[Keep, list[Keep]]:
    """`keep` in place of the items `found`, and joined to what still holds of the first. The others' rests stand alone.

    `taken` are the items that an earlier statement of the message has changed. It gains those of this one.
    """
    found = [each for each in found if each.item.id not in taken]
    echoes = [echo for each in found if not each.doubted for echo in strike.echoes(index, each, read(keep.text))]
    gone, parts = [], []
    for each in (*found, *echoes):
        if (old := each.item).id in taken:
            continue
        taken.add(old.id)
        if is_users(old) and not old.pinned and (rest := strike.remnant(each, keep.text)):
            parts.append(Keep(old.field, rest, "user", keep.spans, old.value, amends=old.id))
        elif not is_users(old) and (rest := strike.still_true(each)):
            value = round(old.value * len(rest) / len(old.text), 3)
            parts.append(Keep(old.field, rest, "assistant", (), value, amends=old.id))
        else:
            gone.append(old.id)
    own = [each for each in found if each.item.sources[0].speaker != "assistant"]
    settled = next((it.item.field for it in own if it.item.field in (*SETTLED_FIELDS, "goal")), "")
    field = settled if settled and keep.field not in (*HEADER_FIELDS, *SETTLED_FIELDS) else keep.field
    corrects = any(each.outdated for each in own)
    value = max([round(keep.value * (_CORRECTED if corrects else 1), 2), *(each.item.value for each in own)])
    keep = replace(keep, field=field, value=value, replaces=tuple(gone), lifetime=None)
    # Corrections are not chained: a long item would seem to be about everything.
    if parts and (first := parts[0]).speaker == "user" and strike.THEN not in first.text:
        text, value = f"{first.text}{strike.THEN}{keep.text}", round(value + first.value / 2, 2)
        field = first.field if first.field in GUARDED_FIELDS or field == "facts" or found[0].doubted else field
        return replace(keep, field=field, text=text, value=value, amends=first.amends), parts[1:]
    return keep, parts


def _without_echoes(index: Index, replied: list[Candidate], found: Findings) -> list[Candidate]:
    """ "I have forgotten that your number is 555-0142" must not keep what the user has just taken back."""
    ids = {drop.id for drop in found.forgotten}
    texts = (*found.withheld, *(item.text for item in index.state.items if item.id in ids))
    values = [value for text in texts for value in read(text).values]
    return [Candidate(it.keep, it.kept and not any(says(read(it.keep.text), v) for v in values)) for it in replied]


def within_capacity(index: Index, found: list[Candidate]) -> list[Candidate]:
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
