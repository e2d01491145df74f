"""What the tests of replay and of the executor share. Workers import the work from here."""

import os
import time
from pathlib import Path

from langquant import LangQuantSession
from langquant.errors import LangQuantError, ModelError, StoreError
from langquant.events import evolve
from langquant.session.codec import event_of
from langquant.session.timeline import Timeline
from langquant.state import State
from langquant_store.store import Store
from support import Literal

NAME = "talk"
#: More than a budget of 200 holds, and then questions that need the shelf.
CRATES = (
    *(f"I keep {n + 100} jars of jam in Crate{n} at Farm{n}." for n in range(20)),
    *(f"What is in Crate{n} at Farm{n}?" for n in range(0, 20, 3)),
)


def session_in(store, **settings):
    return LangQuantSession(store=store, session=NAME, **{"updater": "rules"} | settings)


def history(store, rev):
    """The row, event and state of each version on the way to `rev`, in a `Store` or at its path."""
    opened = store if isinstance(store, Store) else Store(store, StoreError)
    state, found = State(), []
    with opened.log.reading():
        for row in opened.log.line(Timeline(opened.log, NAME, print).resolve(rev)):
            state = evolve(state, event := event_of(row))
            found.append((row, event, state))
    return found


def states(store, rev):
    return [state for _, _, state in history(store, rev)]


def steps(versions):
    """What each turn of a `history` recalled, showed its updater and changed."""
    return [(event.recalled, event.related, event.ops) for _, event, _ in versions if event.exchange]


def offline(*_):
    raise ModelError("The hub cannot be reached.", "Go online.")


def texts(store, rev):
    return [item.text for item in states(store, rev)[-1].items]


def where(bench, task):
    return task, os.getpid(), bench.equipment.endpoints.ollama_url


def count(bench, task):
    name, text = task
    return bench.counters[name].count(text)


def refuse(bench, task):
    raise LangQuantError("It cannot be done.", "Try less.")


def die(bench, task):
    os._exit(1)


class Stalling(Literal):
    """The first process to meet the message "stall" links $STALL_FILE to its id, and waits to be ended."""

    def propose(self, state, exchange, tools):
        mark = Path(os.environ.get("STALL_FILE", os.devnull))
        if exchange.user == "stall" and not mark.exists():
            try:
                mark.symlink_to(str(os.getpid()))
                time.sleep(120)
            except FileExistsError:
                pass
        return super().propose(state, exchange, tools)


STALLING = "replaying:Stalling"


def stalled(mark):
    """The id of the process that has stalled, once one has."""
    wait_until(mark.is_symlink)
    return int(str(mark.readlink()))


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError
