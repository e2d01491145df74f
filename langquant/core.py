"""The names that programs written for the original LangQuant import from here."""

from langquant.compat import ConversationState, apply_delta, extract_state_delta
from langquant.session.api import LangQuantSession

__all__ = ["ConversationState", "LangQuantSession", "apply_delta", "extract_state_delta"]
