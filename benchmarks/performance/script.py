"""The stretch of conversation that every row with a model measures, and how long a condition may go on."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from bench import Bench, forget, require_full
from server import Messages

from langquant import scaffold
from langquant.errors import LangQuantError
from langquant.session.conversation import Conversation
from langquant.state import Exchange

T = TypeVar("T")

#: The role markers that a ChatML template puts around the two messages of an exchange.
_MARKER_TOKENS = 11


class Script:
    """The first case that is long enough. The measured turns begin where its transcript reaches the wanted size."""

    def __init__(self, bench: Bench) -> None:
        self._bench, sizes = bench, bench.sizes
        for case in bench.cases:
            totals = itertools.accumulate(map(self.tokens, case.turns))
            start = sum(total <= sizes.transcript for total in totals)
            if 2 <= start <= len(case.turns) - sizes.turns:
                self.past, self.measured = case.turns[:start], case.turns[start : start + sizes.turns]
                bench.about["Timed conversation"] = f"{case.id}, from turn {start + 1}"
                return
        raise LangQuantError(
            f"No case has {sizes.turns} turns after its first {sizes.transcript} tokens.", "Give longer cases."
        )

    def tokens(self, exchange: Exchange) -> int:
        count = self._bench.server.counter.count
        return count(exchange.user) + count(exchange.assistant) + _MARKER_TOKENS

    def lead_in(self, folder: Path, exchanges: Sequence[Exchange]) -> Conversation:
        """A chat on disk that has taken in `exchanges`, and whose state is full."""
        forget()
        conversation = self._bench.new_chat(folder)
        for exchange in exchanges:
            conversation.observe(exchange.user, exchange.assistant)
        require_full(scaffold.measure(conversation.state, conversation.counter), self._bench.sizes.chat_budget)
        conversation.index()
        if error := conversation.equipment.no_encoder:
            raise error
        return conversation


def chat_messages(exchanges: Iterable[Exchange]) -> Messages:
    return [{"role": role, "content": it.said_by(role)} for it in exchanges for role in ("user", "assistant")]


def allowed(turns: Iterable[T], seconds: float) -> Iterator[T]:
    """`turns`, until the work on them has taken `seconds`."""
    deadline = time.perf_counter() + seconds
    for turn in turns:
        yield turn
        if time.perf_counter() > deadline:
            return
