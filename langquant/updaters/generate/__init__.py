"""The `generate` updaters, and the deltas that their model writes."""

from langquant.updaters.generate.updater import Generate, GenerateContrastive

__all__ = ["Generate", "GenerateContrastive"]
