"""The default updater. It cuts and quotes as `rules` does, and asks the judge what the user's words mean."""

from msgspec.structs import replace

from langquant import judge
from langquant.errors import ModelError
from langquant.proposal import Proposal, Tools
from langquant.state import Exchange, State
from langquant.updaters.learned import answers, changes, statements
from langquant.updaters.rules import Rules
from langquant.updaters.rules.assemble import Findings, assemble
from langquant.updaters.rules.index import Index


class Learned:
    name = "learned"
    version = f"3+judge.{judge.VERSION}+rules.{Rules.version}"

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal:
        try:
            asked = judge.load()
        except ModelError as error:
            return replace(Rules().propose(state, exchange, tools), stand_in=str(error))
        index = Index(state)
        said = statements.read(asked, index, exchange.user)
        found = Findings([it.candidate for it in said], answers.answered(asked, index, exchange.user), {}, [], [], [])
        changes.add(asked, index, exchange.user, said, found)
        found.finished.extend(changes.finished(asked, index, exchange.assistant))
        kept, drops = assemble(index, exchange, found)
        return Proposal((*(it.keep for it in kept if it.kept), *drops))
