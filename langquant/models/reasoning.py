"""Gathers a streamed answer so that a model's reasoning reaches the caller neither as text nor as log-probabilities."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from langquant.models.base import TokenChoice
from langquant.text import storable

_OPEN, _CLOSE = "<think>", "</think>"


class Logprob(Struct, frozen=True):
    """A generated token as Ollama and OpenAI-style servers both report it."""

    token: str = ""
    #: JSON has no minus infinity, so llama.cpp sends null for a token that cannot occur.
    logprob: float | None = 0.0
    top_logprobs: "list[Logprob] | None" = None

    @property
    def scored(self) -> tuple[str, float]:
        return storable(self.token), float("-inf") if self.logprob is None else self.logprob


class Answer:
    """Drops a `<think>` block that opens the answer, however its tags are split. A later one is ordinary text."""

    def __init__(self) -> None:
        self.logprobs: list[TokenChoice] = []
        self._phase: Literal["start", "thinking", "gap", "answer"] = "start"
        self._held = ""
        self.reasoned = False

    def add(self, text: str | None, logprobs: Sequence[Logprob] | None = None) -> Iterator[str]:
        """Take one chunk, and give what is then known to be part of the answer."""
        self.logprobs += (
            TokenChoice(*entry.scored, tuple(other.scored for other in entry.top_logprobs or ()))
            for entry in logprobs or ()
        )
        self._held += storable(text or "")
        if self._phase == "start":
            if self._held.lstrip().startswith(_OPEN):
                self._phase, self.reasoned = "thinking", True
            elif not _OPEN.startswith(self._held.lstrip()):
                self._phase = "answer"
        if self._phase == "thinking":
            _, closed, rest = self._held.partition(_CLOSE)
            self._phase, self._held = ("gap", rest) if closed else ("thinking", self._held[-len(_CLOSE) :])
            self.logprobs.clear()
        if self._phase == "gap":
            self._held = self._held.lstrip()
            if self._held:
                self._phase = "answer"
            else:
                self.logprobs.clear()
        if self._phase == "answer":
            yield from self.finish()

    def skip_reasoning(self) -> None:
        """The server marked a chunk as reasoning, so the tokens up to it were not the answer's."""
        self.reasoned = True
        if self._phase != "answer":
            self.logprobs.clear()

    def finish(self) -> Iterator[str]:
        """Give what was held back because it could have become an opening tag."""
        held, self._held = self._held, ""
        if held and self._phase != "thinking":
            yield held
