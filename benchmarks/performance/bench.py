"""What the rows share: their sizes, and the server, peers and tokenizer, each opened only if a row asks for it."""

import functools
import gc
import itertools
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import synthetic
from msgspec import Struct
from peers import Peers
from server import WINDOW, Server

from langquant import turn
from langquant.errors import StoreError
from langquant.events import Event, evolve
from langquant.judge.model import Judge
from langquant.models.base import Endpoints
from langquant.models.equipment import Equipment
from langquant.recall import Recall, Shelf
from langquant.session.conversation import Conversation
from langquant.settings import default_recall
from langquant.state import Exchange, Settings, State
from langquant.tokens import Counter, named_counter
from langquant.updaters import load_updater
from langquant_replay.scoring.fidelity import Case
from langquant_store.store import Store

#: Batched evictions keep a full state above this share of what its budget leaves beside the room for recall.
FULL_SHARE = 0.75


class Sizes(Struct, frozen=True, kw_only=True):
    #: The budget in the rows with a model, and the tokens of transcript behind their first measured turn.
    chat_budget: int
    transcript: int
    #: Measured turns: in most rows with a model, with a cold cache, and on the whole transcript once it is cached.
    turns: int
    cold_turns: int
    transcript_turns: int
    #: A slow condition takes no further turn after this many seconds, so it has a smaller n.
    allowance: float
    #: The seconds in which a human reads a reply and types the next message.
    pause: float
    #: Cuts the original's update short, for a run that takes no figures.
    original_tokens: int | None = None
    #: The most cases whose prefix share is taken.
    cases: int | None
    #: The budget in the rows on the store.
    store_budget: int
    #: Turns: of the short session, where growth is measured from, and of the long session.
    short: int
    growth_from: int
    long: int
    engine_turns: int
    events: int
    #: The least number of items on the long shelf.
    shelved: int
    vocabulary: int
    process_runs: int
    bulk: tuple[int, int]
    bulk_runs: int
    #: Turns of a client's history: the two that the proxy's own time is taken at, and the one with a real model.
    histories: tuple[int, int]
    long_chat: int


FULL = Sizes(
    chat_budget=2000,
    transcript=7000,
    turns=24,
    cold_turns=2,
    transcript_turns=8,
    allowance=80,
    pause=30,
    cases=None,
    store_budget=7000,
    short=100,
    growth_from=2000,
    long=10_000,
    engine_turns=100,
    events=100_000,
    shelved=100_000,
    vocabulary=248_000,
    process_runs=15,
    bulk=(1000, 10_000),
    bulk_runs=3,
    histories=(20, 2000),
    long_chat=200,
)
QUICK = Sizes(
    chat_budget=250,
    transcript=800,
    turns=3,
    cold_turns=1,
    transcript_turns=2,
    allowance=3,
    pause=10,
    original_tokens=8,
    cases=1,
    store_budget=1000,
    short=20,
    growth_from=40,
    long=150,
    engine_turns=20,
    events=1000,
    shelved=1000,
    vocabulary=1000,
    process_runs=2,
    bulk=(20, 200),
    bulk_runs=1,
    histories=(5, 50),
    long_chat=12,
)


@dataclass
class Bench:
    sizes: Sizes
    given_cases: list[Case] | None
    model: str
    host: str
    tokenizer: str
    scratch: Path
    #: The report's heading, which names each thing as it is opened.
    about: dict[str, str]

    @functools.cached_property
    def cases(self) -> list[Case]:
        generated = tuple(itertools.islice(synthetic.exchanges(briefing=0), 300))
        return self.given_cases or [Case("generated", 3000, generated, ())]

    @functools.cached_property
    def server(self) -> Server:
        server = Server(self.model, self.host)
        info = server.info
        self.about["Model"] = f"{self.model} ({info.digest[:12]}) on {info.server}, window {info.window:,}"
        return server

    @functools.cached_property
    def peers(self) -> Peers:
        peers = Peers()
        self.about["Peers"] = ", ".join(f"{name} {version}" for name, version in peers.ask("versions").items())
        return peers

    @functools.cached_property
    def counter(self) -> Counter:
        counter = named_counter(self.tokenizer)
        self.about["Tokenizer of the rows with no model"] = counter.name
        return counter

    def empty_state(self, budget: int) -> State:
        return State(
            settings=Settings(updater="rules", budget=budget, recall=default_recall(budget), counter=self.counter.name)
        )

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def conversation(self, folder: Path, equipment: Equipment | None = None) -> Conversation:
        """The one session of the store in `folder`, new or resumed."""
        equipment = equipment or Equipment(Endpoints(ollama_url=self.host))
        return Conversation(Store(folder, StoreError), "bench", equipment, lambda text: print(text, file=sys.stderr))

    def new_chat(self, folder: Path) -> Conversation:
        conversation = self.conversation(folder)
        conversation.choose(
            model=self.model, state_model=self.model, updater="learned", budget=self.sizes.chat_budget, num_ctx=WINDOW
        )
        conversation.connect()
        return conversation

    def close(self) -> None:
        for name in ("server", "peers"):
            if name in vars(self):
                getattr(self, name).close()


def played(
    state: State, shelf: Shelf, exchanges: Iterator[Exchange], counter: Counter
) -> Iterator[tuple[Event, State]]:
    """The event that `rules` makes of each exchange, and the state after it. `shelf` follows; nothing is stored."""
    rules, recall = load_updater("rules"), Recall(lambda: shelf, lambda _: None)
    for exchange in exchanges:
        tools, consulted = turn.ModelTools(counter, _no_model, None), recall.for_update(state, exchange, counter)
        event = turn.update(state, exchange, rules, counter, tools, consulted).event
        if event.failure:
            raise RuntimeError(f"The update of turn {event.turn} failed: {event.failure}")
        state = evolve(state, event)
        shelf.apply(event)
        yield event, state


def is_full(tokens: int, budget: int) -> bool:
    return tokens >= FULL_SHARE * (budget - default_recall(budget))


def require_full(tokens: int, budget: int) -> None:
    if not is_full(tokens, budget):
        raise RuntimeError(f"The state is not full: it holds {tokens} tokens at a budget of {budget}.")


def forget() -> None:
    """Empty the product's memos, so that no timed turn gains from an earlier run over the same text."""
    for found in gc.get_objects():
        if type(found) is functools._lru_cache_wrapper and found.__module__.startswith("langquant"):
            found.cache_clear()
        elif isinstance(found, Judge):
            found.recent.clear()


def _no_model() -> NoReturn:
    raise RuntimeError("`rules` asked for a model.")
