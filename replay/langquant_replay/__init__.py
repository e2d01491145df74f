"""Import, replay, recovery, scoring and comparison of conversations."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langquant_replay.comparing.run import compare
    from langquant_replay.evaluating.run import evaluate
    from langquant_replay.importing.run import import_chat
    from langquant_replay.recovering.run import recover
    from langquant_replay.replaying.run import replay

__all__ = ["compare", "evaluate", "import_chat", "recover", "replay"]

_MODULES = {
    "compare": "comparing",
    "evaluate": "evaluating",
    "import_chat": "importing",
    "recover": "recovering",
    "replay": "replaying",
}


def __getattr__(name: str) -> Any:
    """Each is imported on first use, so that a worker process loads only what it runs."""
    if name in _MODULES:
        return pkgutil.resolve_name(f"{__name__}.{_MODULES[name]}.run:{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
