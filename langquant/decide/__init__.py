"""From a state, an exchange and a proposal, or from an edit by hand, to the event that follows."""

from langquant.decide.decider import decide

__all__ = ["decide"]
