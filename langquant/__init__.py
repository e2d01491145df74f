"""Hold a conversation's state outside the chat: bounded, readable, and versioned in DuckDB."""

import importlib
from typing import TYPE_CHECKING, Any

from langquant._version import __version__
from langquant.errors import LangQuantError
from langquant.proposal import Drop, Keep, Proposal, Tools, Updater
from langquant.state import Exchange, State

if TYPE_CHECKING:
    from langquant.core import ConversationState, LangQuantSession, apply_delta, extract_state_delta

__all__ = [
    "ConversationState",
    "Drop",
    "Exchange",
    "Keep",
    "LangQuantError",
    "LangQuantSession",
    "Proposal",
    "State",
    "Tools",
    "Updater",
    "__version__",
    "apply_delta",
    "extract_state_delta",
]


def __getattr__(name: str) -> Any:
    """The session is imported on first use: importing the engine loads no store, and commands start sooner."""
    if name in __all__:
        return getattr(importlib.import_module("langquant.core"), name)
    raise AttributeError(f"module 'langquant' has no attribute '{name}'")
