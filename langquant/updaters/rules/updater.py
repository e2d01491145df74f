"""Turns an exchange into candidates, and the candidates into a proposal."""

import re

from msgspec import Struct

from langquant.language import spans
from langquant.proposal import Keep, Proposal, Tools
from langquant.state import Exchange, Item, Speaker, State


class Candidate(Struct, frozen=True):
    """A piece of the exchange as the rules would file it, and whether they would keep it."""

    keep: Keep
    kept: bool


class Rules:
    name = "rules"
    version = "1"

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal:
        return Proposal(tuple(found.keep for found in candidates(state, exchange) if found.kept))


def candidates(state: State, exchange: Exchange) -> list[Candidate]:
    found = []
    speakers: tuple[Speaker, ...] = ("user", "assistant")
    for speaker in speakers:
        for piece in spans.split(exchange.said_by(speaker)):
            field = "artifacts" if piece.kind == "code" else "facts"
            kept = piece.kind == "code" or (speaker == "user" and len(piece.text) > 8 and "?" not in piece.text)
            found.append(Candidate(Keep(field, piece.text, speaker, (piece.span,)), kept))
    return found


def rivals(state: State, keep: Keep, limit: int = 5) -> list[Item]:
    words = set(re.findall(r"\w{4,}", keep.text.lower()))
    shared = [(len(words.intersection(re.findall(r"\w{4,}", item.text.lower()))), item) for item in state.items]
    return [item for count, item in sorted(shared, key=lambda pair: -pair[0])[:limit] if count]
