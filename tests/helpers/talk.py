"""Plays a conversation through `rules`, `decide` and `evolve`."""

from langquant.decide import decide
from langquant.english.reader import ENGLISH
from langquant.events import evolve
from langquant.scaffold import render
from langquant.state import SETTLED_FIELDS, Exchange, Settings, State
from langquant.tokens import ESTIMATOR
from langquant.updaters.rules import Rules


def step(state, exchange):
    return evolve(
        state, decide(state, exchange, Rules().propose(state, exchange, ESTIMATOR), ESTIMATOR, "rules", ENGLISH)
    )


def talk(*turns, budget=1000):
    """A turn is a message, to which the reply is "Noted.", or a message and its reply."""
    state = State(settings=Settings(budget=budget, updater="rules"))
    for turn in turns:
        user, assistant = (turn, "Noted.") if isinstance(turn, str) else turn
        state = step(state, Exchange(user, assistant, "2030-01-15"))
    return state


def notes(*turns, budget=1000):
    return render(talk(*turns, budget=budget))


def lasting(state):
    return [item.full_text for item in state.items if item.expires is None]


def settled(state):
    return "\n".join(item.text for item in state.items if item.field in SETTLED_FIELDS)
