"""The updater that remembers nothing: the floor against which the others are measured."""

from langquant.proposal import Proposal, Tools
from langquant.state import Exchange, State


class Nothing:
    name = "none"
    version = "1"

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal:
        return Proposal()
