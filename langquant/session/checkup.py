"""Checks what a chat would need, and changes nothing."""

import os
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from langquant import judge
from langquant.errors import LangQuantError
from langquant.models.base import Model
from langquant.models.equipment import JUDGED, Equipment
from langquant.settings import chosen
from langquant.state import ESTIMATE, Settings
from langquant.updaters import load_updater, needs_model
from langquant_store.store import Store


class Check(Struct):
    name: str
    ok: bool
    detail: str
    hint: str = ""


def of_store(store: Store) -> Check:
    return _check("store", lambda: _store(store))


def of_models(stored: Settings | None, choices: dict[str, Any], equipment: Equipment) -> list[Check]:
    settings = chosen(stored, choices)
    checks = [_check("chat model", lambda: _model(settings.model, equipment.chat_model(settings)))]
    if checks[-1].ok:
        checks.append(_check("tokenizer", lambda: _tokenizer(equipment, settings)))
    checks.append(_check("updater", lambda: f"{settings.updater}, version {load_updater(settings.updater).version}"))
    if settings.updater in JUDGED:
        checks.append(_check("judge", judge.status))
    if needs_model(settings.updater):
        checks.append(_check("state model", lambda: _model(settings.state_model, equipment.state_model(settings))))
    return checks


def _check(name: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(name, True, probe())
    except LangQuantError as error:
        return Check(name, False, error.message, error.hint)


def _store(store: Store) -> str:
    store.check()
    count, path = len(store.log.sessions()), store.path
    if path and not os.access(next(it for it in (path, *path.parents) if it.exists()), os.W_OK):
        raise LangQuantError(f"{path} is read-only.", "Make it writable, or choose another folder with `store=`.")
    return f"{path or 'in memory'}, {count:,} session{'s' * (count != 1)}"


def _model(name: str, model: Model) -> str:
    info = model.info()
    cold = "" if model.warms() else "; no warm-up between turns, which would save this server nothing"
    return f"{name} on {info.server}, window {info.window:,}{cold}"


def _tokenizer(equipment: Equipment, settings: Settings) -> str:
    fitted = equipment.fitted(settings)
    counter = "a cautious estimate; `tokenizer=` makes it exact" if fitted.counter == ESTIMATE else fitted.counter
    lowered = f" (lowered from {settings.budget:,} to fit the window)" if fitted.budget < settings.budget else ""
    return f"{counter}; budget {fitted.budget:,}{lowered}"
