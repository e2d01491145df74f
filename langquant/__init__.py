"""Hold a conversation's state outside the chat: bounded, readable, and versioned in DuckDB."""

import importlib
from typing import TYPE_CHECKING, Any

from langquant._version import __version__
from langquant.errors import LangQuantError

if TYPE_CHECKING:
    from langquant.core import ConversationState, LangQuantSession, apply_delta, extract_state_delta
    from langquant.proposal import Drop, Keep, Proposal, Tools, Updater
    from langquant.state import Exchange, State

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
    """Each name is imported on first use: the engine loads no store, and a command can catch Ctrl-C from its start."""
    if name in __all__:
        home = "state" if name in ("Exchange", "State") else "core"
        home = "proposal" if name in ("Drop", "Keep", "Proposal", "Tools", "Updater") else home
        return getattr(importlib.import_module(f"langquant.{home}"), name)
    raise AttributeError(f"module 'langquant' has no attribute '{name}'")
