"""Finds an updater by name. Nothing is imported until it is asked for."""

import pkgutil
import sys
from typing import cast

from langquant.errors import LangQuantError
from langquant.proposal import Updater

__all__ = ["BUILTIN", "load_updater", "needs_model"]

ENTRY_POINT_GROUP = "langquant.updaters"

_BUILTIN = {
    "rules": "rules:Rules",
    "learned": "learned:Learned",
    "select": "select:Select",
    "generate": "generate:Generate",
    "generate-contrastive": "generate:GenerateContrastive",
    "summary": "summary:Summary",
    "none": "none:Nothing",
}
BUILTIN = tuple(_BUILTIN)


def needs_model(name: str) -> bool:
    """Whether the updater may call the state model, as any plug-in may."""
    return name not in ("rules", "learned", "none")


def load_updater(name: str) -> Updater:
    """A built-in updater, an installed entry point, or the instance or class at `module:attribute`."""
    target = _target(name)
    # The name may come from somebody else's store. These modules hold no updater, and some act when imported.
    package, *modules = target.partition(":")[0].split(".")
    if package in sys.stdlib_module_names or "__main__" in modules:
        raise LangQuantError(
            f"{name!r} is not an updater.", "Name a module of your own, and a class or instance in it."
        )
    try:
        found = pkgutil.resolve_name(target)
        updater = found() if isinstance(found, type) and callable(getattr(found, "propose", None)) else found
    except Exception as error:  # Importing a plug-in runs its code, which may raise anything.
        raise LangQuantError(
            f"The updater {name!r} could not be loaded: {type(error).__name__}: {error}.",
            "Check that its module is installed or on PYTHONPATH, and that a class takes no arguments.",
        ) from error
    lacking = [f"a text `{key}`" for key in ("name", "version") if not isinstance(getattr(updater, key, None), str)]
    if not callable(getattr(updater, "propose", None)):
        lacking.append("a method `propose(state, exchange, tools)`")
    if lacking:
        raise LangQuantError(f"{name!r} is not an updater.", f"Give it {' and '.join(lacking)}.")
    return cast(Updater, updater)


def _target(name: str) -> str:
    if name in _BUILTIN:
        return f"{__name__}.{_BUILTIN[name]}"
    if name == "window":
        raise LangQuantError(
            "`window` is not an updater: it shows a model the transcript, so it exists only as a control in `eval`.",
            f"Choose one of {', '.join(BUILTIN)}.",
        )
    if ":" in name:
        return name
    from importlib.metadata import entry_points

    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in installed:
        raise LangQuantError(
            f"There is no updater named {name!r}.",
            f"Choose one of {', '.join([*BUILTIN, *sorted(installed)])}, or give your own as module:attribute.",
        )
    return installed[name]
