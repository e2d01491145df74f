"""Given, when, then: a conversation held through `decide` alone, and tools that answer from a script."""

import json

from langquant.decide import decide
from langquant.decide.draft import Draft
from langquant.english.reader import ENGLISH
from langquant.errors import ModelError
from langquant.events import evolve
from langquant.proposal import Keep, Proposal
from langquant.state import Exchange, Item, Settings, Source, State
from langquant.tokens import ESTIMATOR, estimate


class Chat:
    def __init__(self, **settings):
        self.state = State(settings=Settings(**settings))

    def turn(self, user, *changes, reply="Noted.", day=""):
        return self._commit(Exchange(user, reply, day), Proposal(changes), "test")

    def run(self, updater, user, tools, reply="Noted."):
        exchange = Exchange(user, reply)
        return self._commit(exchange, updater.propose(self.state, exchange, tools), updater.name)

    def says(self, field, text, **keep):
        """The user says `text`, and it is kept. Gives the new item's id."""
        self.turn(text, quote(field, text, **keep))
        return self.state.items[-1].id

    def by_hand(self, field, text, *, pinned=False):
        draft = Draft(self.state, self.state.turn)
        item = draft.admit(Item(0, field, text, (Source(self.state.turn, "hand"),), pinned=pinned))
        self.state = draft.state()
        return item.id

    def texts(self, *fields):
        return [item.text for item in self.state.items if not fields or item.field in fields]

    @property
    def settled(self):
        return self.texts("decisions", "constraints")

    @property
    def waiting(self):
        return [item.text for item in self.state.items if item.waiting]

    def _commit(self, exchange, proposal, name):
        event = decide(self.state, exchange, proposal, ESTIMATOR, name, ENGLISH)
        self.state = evolve(self.state, event)
        return event


def quote(field, text, within=None, **keep):
    """A Keep of `text` with its span in the message `within`, which is by default the text itself."""
    start = (within or text).index(text)
    return Keep(field, text, spans=((start, start + len(text)),), **keep)


class Script:
    """Tools whose model gives `answer`: a text, a value to encode, an error to raise, or a function of the prompt."""

    count = staticmethod(estimate)

    def __init__(self, answer):
        self.answer = answer
        self.requests = []

    def ask(self, system, prompt, *, schema=None, max_tokens=512):
        self.requests.append({"system": system, "prompt": prompt, "schema": schema, "max_tokens": max_tokens})
        answer = self.answer(prompt) if callable(self.answer) else self.answer
        if isinstance(answer, ModelError):
            raise answer
        return answer if isinstance(answer, str) else json.dumps(answer)
