"""The `select` updater: `rules` proposes, and the state model corrects it with numbers and field names alone.

The model cannot write or alter a word, and what it passes over is not dropped, only worth less. If its answer is
missing or unusable, the proposal is that of `rules`.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from langquant.english import acts
from langquant.english.words import content
from langquant.errors import ModelError
from langquant.proposal import Drop, Keep, Proposal, Tools
from langquant.state import GUARDED_FIELDS, Exchange, Item, State
from langquant.text import canonical
from langquant.updaters.rules import Rules, candidates, rivals
from langquant.updaters.rules.extract.offers import latest_options
from langquant.updaters.select.ballot import Ballot, Votes

#: The most lines, notes and offers on one ballot. Reading the prompt is most of a call's time on a CPU.
MAX_LINES = 16
MAX_NOTES = 6
MAX_OFFERS = 6
#: A piece that `rules` leaves out and values at no more than this is small talk, and not worth the model's time.
SMALL_TALK = 0.1
#: The least that a line is worth if the model keeps it, and what is left of its value if the model passes it over.
CHOSEN_VALUE = 2.0
PASSED_OVER = 0.25


class Select:
    name = "select"
    version = f"1+rules.{Rules.version}"

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal:
        base = Rules().propose(state, exchange, tools)
        ballots = []
        votes = Votes({}, {}, [])
        try:
            for ballot in _ballots(state, _lines(state, exchange, base), _offers(state, exchange, base)):
                ballots.append(ballot)
                if not ballot.fits():
                    raise ModelError("The window is too small for the state model's prompt.")
                cast = ballot.ask(tools)
                votes = Votes(votes.lines | cast.lines, votes.offers | cast.offers, votes.outdated + cast.outdated)
        except ModelError as error:
            return replace(base, stand_in=error.message)
        return Proposal(tuple(_corrected(state, base, ballots, votes)))


def _lines(state: State, exchange: Exchange, base: Proposal) -> list[Keep]:
    """The pieces of the exchange that say something new, each as `rules` filed it or would have."""
    proposed = [keep for keep in base.changes if isinstance(keep, Keep)]
    spare = [found.keep for found in candidates(state, exchange) if not found.kept and found.keep.value > SMALL_TALK]
    seen = {canonical(item.text) for item in state.items if item.expires is None}
    # Options and offers must stay as they are for the next message to take up. The model is asked about them then.
    seen |= {canonical(keep.text) for keep in proposed if (keep.speaker, keep.field) == ("assistant", "open_threads")}
    lines = []
    for keep in (*proposed, *spare):
        if _is_line(keep) and canonical(keep.text) not in seen:
            seen.add(canonical(keep.text))
            lines.append(keep)
    return sorted(lines, key=lambda keep: (keep.speaker != "user", keep.spans))


def _is_line(keep: Keep) -> bool:
    """Whether it is a new piece of the exchange that says something."""
    return keep.accepts is None and keep.amends is None and not keep.term and bool(keep.value and content(keep.text))


def _ballots(state: State, lines: list[Keep], offers: tuple[Item, ...]) -> Iterator[Ballot]:
    """Every line on one ballot or another, with the items that it might affect."""
    while lines or offers:
        count = min(len(lines), MAX_LINES)
        while True:
            shown = lines[:count]
            ballot = Ballot(state, _notes(state, shown, min(MAX_NOTES, 3 * count)), offers, tuple(shown))
            if count <= 1 or ballot.fits():
                break
            count //= 2
        yield ballot
        lines, offers = lines[count:], ()


def _offers(state: State, exchange: Exchange, base: Proposal) -> tuple[Item, ...]:
    """What the last reply offered, if the user accepts something and `rules` cannot tell what."""
    if not acts.accepts(exchange.user) or any(isinstance(it, Keep) and it.accepts for it in base.changes):
        return ()
    last = [
        item for item in state.items if (item.sources[-1].speaker, item.sources[-1].turn) == ("assistant", state.turn)
    ]
    options = [replace(option.item, text=option.text) for option in latest_options(last)]
    offered = (item for item in last if item.field == "open_threads" or item.expires is not None)
    return tuple(options or (item for item in offered if not item.term))[:MAX_OFFERS]


def _notes(state: State, lines: list[Keep], limit: int) -> tuple[Item, ...]:
    """What `rules` would replace, then each line's likeliest rival, then each line's next, and so on."""
    items = {item.id: item for item in state.items if not (item.pinned or item.waiting or item.expires)}
    ranked = [(-1, old) for keep in lines for old in keep.replaces]
    ranked += [(place, item.id) for keep in lines for place, item in enumerate(rivals(state, keep))]
    ids = dict.fromkeys(old for _, old in sorted(ranked, key=lambda pair: pair[0]) if old in items)
    return tuple(items[old] for old in sorted(list(ids)[:limit]))


def _corrected(state: State, base: Proposal, ballots: list[Ballot], votes: Votes) -> Iterator[Keep | Drop]:
    judged = {keep for ballot in ballots for keep in ballot.lines}
    # `decide` wants the user's word for a guarded item, so the model neither saves one nor hands it to a line.
    free = {item.id for ballot in ballots for item in ballot.notes if item.field not in GUARDED_FIELDS}
    spared = free.difference(votes.outdated)
    orphans = dict.fromkeys(votes.outdated)
    for change in dict.fromkeys((*base.changes, *votes.lines)):
        if isinstance(change, Drop) or change not in judged:
            yield change
            continue
        replaces = [old for old in change.replaces if old not in spared]
        if field := votes.lines.get(change):
            replaces += [item.id for item in rivals(state, change) if item.id in orphans and item.id in free]
            keep = replace(change, field=field, value=max(change.value, CHOSEN_VALUE), lifetime=None)
        elif change.field in GUARDED_FIELDS or change.lifetime is not None:
            keep = change
        else:
            keep = replace(change, value=change.value * PASSED_OVER)
        for old in replaces:
            orphans.pop(old, None)
        yield replace(keep, replaces=tuple(dict.fromkeys(replaces)))
    yield from map(Drop, orphans)
    for offer, field in votes.offers.items():
        yield Keep(field, offer.text, value=max(offer.value, CHOSEN_VALUE), accepts=offer.id)
