"""Judges a proposal and makes the event. Whatever was proposed, the state that follows is valid and within budget."""

from langquant import budget
from langquant.draft import Draft
from langquant.events import Event, Expire, Retire
from langquant.proposal import Keep, Proposal
from langquant.state import Exchange, Item, Source, State
from langquant.tokens import Counter


def decide(state: State, exchange: Exchange, proposal: Proposal, counter: Counter, updater: str) -> Event:
    draft = Draft(state, state.turn + 1)
    for change in proposal.changes:
        if isinstance(change, Keep):
            source = Source(state.turn + 1, change.speaker, updater, change.spans)
            item = Item(0, change.field, change.text, (source,), change.value, term=change.term)
            if not draft.twin(item):
                draft.admit(item, [i for i in change.replaces if i in draft.items])
        elif change.id in draft.items:
            draft.apply(Retire(change.id))
    for item in state.items:
        if item.id in draft.items and item.expires is not None and item.expires <= state.turn + 1 and not item.pinned:
            draft.apply(Expire(item.id))
    budget.fit(draft, counter, batch=True)
    return draft.event(counter)
