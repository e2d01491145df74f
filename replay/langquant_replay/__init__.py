"""Import, replay, scoring and comparison of conversations."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langquant_replay.comparison import compare
    from langquant_replay.evaluation import evaluate
    from langquant_replay.importing import import_chat
    from langquant_replay.replaying import replay

__all__ = ["compare", "evaluate", "import_chat", "replay"]

_MODULES = {"compare": "comparison", "evaluate": "evaluation", "import_chat": "importing", "replay": "replaying"}


def __getattr__(name: str) -> Any:
    """Each is imported on first use, so that a worker process loads only what it runs."""
    if name in _MODULES:
        return pkgutil.resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
