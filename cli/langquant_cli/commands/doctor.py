"""Checks what a chat would need, and changes nothing."""

import os
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

import typer
from msgspec import Struct

from langquant.errors import LangQuantError
from langquant.state import ESTIMATE, Settings
from langquant_cli import opening, out
from langquant_cli.options import Choices, Json, Place, Servers

if TYPE_CHECKING:
    from langquant.models.base import Model
    from langquant.models.equipment import Equipment


class Check(Struct):
    name: str
    ok: bool
    detail: str
    hint: str = ""


def doctor(place: Place, choices: Choices, servers: Servers, as_json: Json = False) -> None:
    """Check the store, the server, the models and the tokenizer, for the last session's settings or those given."""
    from langquant.models.equipment import Equipment
    from langquant.settings import chosen
    from langquant.updaters import load_updater, needs_model

    checks = [_check("store", lambda: _store(place))]
    stored = checks[0].ok and (place.session or opening.store_at(place).log.sessions())
    settings = chosen(opening.timeline_at(place).state.settings if stored else None, choices.given())
    with out.progress() as progress, closing(Equipment(servers.endpoints, progress)) as equipment:
        checks.append(_check("chat model", lambda: _model(settings.model, equipment.chat_model(settings))))
        if checks[-1].ok:
            checks.append(_check("tokenizer", lambda: _tokenizer(equipment, settings)))
        checks.append(
            _check("updater", lambda: f"{settings.updater}, version {load_updater(settings.updater).version}")
        )
        if needs_model(settings.updater):
            checks.append(_check("state model", lambda: _model(settings.state_model, equipment.state_model(settings))))
    if as_json:
        out.json(checks)
    else:
        for check in checks:
            out.say(("ok    ", "green") if check.ok else ("FAIL  ", "red"), f"{check.name:<12} {check.detail}")
            if check.hint:
                out.say((f"{'':19}{check.hint}", "cyan"))
    if not all(check.ok for check in checks):
        raise typer.Exit(1)


def _check(name: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(name, True, probe())
    except LangQuantError as error:
        return Check(name, False, error.message, error.hint)


def _store(place: Place) -> str:
    store = opening.store_at(place)
    folder = store.path or place.path
    sessions = store.log.sessions()
    store.transcript.exchange("")
    if not os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK):
        raise LangQuantError(f"{folder} is read-only.", "Make it writable, or choose another folder with --store.")
    return f"{folder}, {out.counted(len(sessions), 'session')}"


def _model(name: str, model: "Model") -> str:
    info = model.info()
    return f"{name} on {info.server}, window {info.window:,}"


def _tokenizer(equipment: "Equipment", settings: Settings) -> str:
    fitted = equipment.fitted(settings)
    counter = "a cautious estimate; --tokenizer makes it exact" if fitted.counter == ESTIMATE else fitted.counter
    lowered = f" (lowered from {settings.budget:,} to fit the window)" if fitted.budget < settings.budget else ""
    return f"{counter}; budget {fitted.budget:,}{lowered}"
