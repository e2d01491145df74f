"""The original's plain, mutable state, and its two functions that work without a session."""

import dataclasses
import logging
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from langquant import scaffold, statefile, turn
from langquant.decide import budget, edits
from langquant.decide.draft import Draft
from langquant.errors import ModelError
from langquant.events import Retire, Unpin
from langquant.models import open_model
from langquant.models.base import Endpoints
from langquant.models.equipment import UPDATER_WINDOW
from langquant.state import DEFAULT_BUDGET, DEFAULT_STATE_MODEL, HEADER_FIELDS, Exchange, Settings, State
from langquant.text import storable
from langquant.tokens import ESTIMATOR
from langquant.updaters.generate.delta import apply_to_document


@dataclass
class ConversationState:
    role: str = ""
    style: str = ""
    goal: str = ""
    subgoals: list[str] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)
    artifacts: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    open_threads: list[str] = field(default_factory=list)
    uncertainties: list[str] = field(default_factory=list)
    vocabulary: dict[str, str] = field(default_factory=dict)
    turn: int = 0

    def to_scaffold(self, approx_token_budget: int = DEFAULT_BUDGET) -> str:
        """The `sections` layout, within the budget by the estimate. What does not fit is left out whole."""
        draft = _drafted(self, approx_token_budget)
        for item in list(draft.items.values()):
            draft.apply(Unpin(item.id))
        for item in [item for item in draft.items.values() if item.field in HEADER_FIELDS]:
            if budget.reserved(draft.state(), ESTIMATOR) > approx_token_budget:
                draft.apply(Retire(item.id))
        budget.fit(draft, ESTIMATOR, batch=False)
        state = draft.state()
        return scaffold.render(state) if scaffold.measure(state, ESTIMATOR) <= approx_token_budget else ""


def extract_state_delta(
    state: ConversationState,
    user_message: str,
    assistant_response: str,
    model: str = DEFAULT_STATE_MODEL,
    ollama_url: str = Endpoints().ollama_url,
) -> dict[str, Any]:
    """The delta that `model` proposes for an exchange. On failure it is empty, and the cause is logged."""
    from langquant.updaters.generate import Generate

    exchange = Exchange(storable(user_message), storable(assistant_response))
    try:
        with closing(open_model(model, Endpoints(ollama_url=ollama_url), window=UPDATER_WINDOW)) as opened:
            tools = turn.ModelTools(ESTIMATOR, lambda: opened, None)
            return Generate().delta(_drafted(state, DEFAULT_BUDGET).state(), exchange, tools)
    except ModelError as error:
        logging.getLogger("langquant").warning("No delta was extracted. %s", error)
        return {}


def apply_delta(state: ConversationState, delta: dict[str, Any]) -> None:
    """Apply `delta` in place, and add 1 to the turn."""
    changed = plain_document(state)
    apply_to_document(changed, delta)
    fill(state, changed)


def plain_document(state: ConversationState) -> statefile.Document:
    values = {key.name: getattr(state, key.name) for key in dataclasses.fields(ConversationState)}
    return statefile.checked(values, "The state")


def fill(state: ConversationState, values: statefile.Document) -> None:
    """Lists and the vocabulary are refilled in place, so that whoever holds one keeps seeing the state."""
    for key, value in values.items():
        held = getattr(state, key)
        if isinstance(held, list):
            held[:] = value
        elif isinstance(held, dict):
            held.clear()
            held.update(value)
        else:
            setattr(state, key, list(value) if isinstance(value, list) else value)


def _drafted(state: ConversationState, tokens: int) -> Draft:
    draft = Draft(State(settings=Settings(budget=tokens, layout="sections")), 0)
    edits.assign(draft, plain_document(state))
    return draft
