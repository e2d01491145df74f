"""Turns what the user asked for into a session's settings, and opens the models and the counter that they name."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from langquant import turn
from langquant.errors import LangQuantError
from langquant.models import is_embedded, is_ollama, open_model
from langquant.models.base import Endpoints, Model, Progress
from langquant.state import DEFAULT_STATE_MODEL, ESTIMATE, Settings
from langquant.tokens import ESTIMATOR, Counter, load_counter, named_counter
from langquant.updaters import load_updater

#: What `--embedded` stands for: a starter that needs no server.
EMBEDDED = {"model": "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct", "updater": "rules", "budget": 1500}

_LIMITS = {"budget": (1, 10**7), "num_ctx": (0, 10**7), "temperature": (0, 2), "seed": (0, 2**31 - 1)}


def chosen(current: Settings | None, choices: dict[str, Any]) -> Settings:
    """`current`, or the defaults for a new session, with every choice that is not `None`."""
    choices = {name: value for name, value in choices.items() if value is not None}
    base = current or Settings()
    for name in ("model", "state_model"):
        spec = choices.get(name)
        if spec == "":
            raise LangQuantError(f"The {name}'s name is empty.", "Give one such as qwen3.5:9b, or leave it out.")
        if isinstance(spec, str) and is_embedded(spec) and not spec.startswith("hf:"):
            # The session will be resumed from other folders.
            choices[name] = str(Path(os.path.expanduser(spec)).absolute())
    for name, (least, most) in _LIMITS.items():
        value = choices.get(name)
        if isinstance(value, int | float) and (math.isnan(value) or not least <= value <= most):
            raise LangQuantError(f"The {name} cannot be {value}.", f"Give a number from {least} to {most}.")
    try:
        settings = msgspec.convert(msgspec.to_builtins(replace(base, **choices)), Settings)
        msgspec.json.encode(settings)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        raise LangQuantError(
            f"A setting is wrong: {error}.",
            "Counts are whole numbers, names are text, and a layout is journal or sections.",
        ) from None
    if "state_model" not in choices and settings.model != base.model:
        # Somebody who names another kind of server has no Ollama to run the default state model on.
        follows = base.state_model == (DEFAULT_STATE_MODEL if is_ollama(base.model) else base.model)
        if follows:
            state_model = DEFAULT_STATE_MODEL if is_ollama(settings.model) else settings.model
            settings = replace(settings, state_model=state_model)
    if current is None and "updater" not in choices and is_embedded(settings.model):
        settings = replace(settings, updater="rules")
    if "updater" in choices:
        load_updater(settings.updater)
    if choices.get("tokenizer"):
        settings = replace(settings, counter=named_counter(settings.tokenizer).name)
    return settings


class Equipment:
    """The models and counters of a process, each opened once."""

    def __init__(self, endpoints: Endpoints, progress: Progress | None = None) -> None:
        self.endpoints = endpoints
        self.progress = progress
        self._models: dict[tuple[str, int], Model] = {}
        self._counters: dict[str, Counter] = {}
        self._own_counters: dict[Model, Counter] = {}

    def chat_model(self, settings: Settings) -> Model:
        return self._open(settings.model, turn.window_wanted(settings))

    def state_model(self, settings: Settings) -> Model:
        """One model in both roles keeps one window, or the server would reload it twice a turn."""
        if settings.state_model == settings.model:
            return self.chat_model(settings)
        return self._open(settings.state_model, turn.UPDATER_WINDOW)

    def counter(self, settings: Settings) -> Counter:
        """The counter that `settings` name, or the estimate if this machine does not have it. Asks no server."""
        if settings.counter not in self._counters:
            found = load_counter(settings.counter)
            if found is None and settings.tokenizer:
                with suppress(LangQuantError):
                    found = named_counter(settings.tokenizer)
            self._counters[settings.counter] = found or ESTIMATOR
        return self._counters[settings.counter]

    def fitted(self, settings: Settings) -> Settings:
        """`settings` after meeting the chat model: with its tokenizer, its window and a budget that fits it."""
        model = self.chat_model(settings)
        window = model.info().window
        if not settings.tokenizer or settings.counter == ESTIMATE:
            if model not in self._own_counters:
                self._own_counters[model] = model.counter() or ESTIMATOR
            counter = self._own_counters[model]
            self._counters[counter.name] = counter
            settings = replace(settings, counter=counter.name)
        return replace(settings, window=window, budget=min(settings.budget, turn.largest_budget(window)))

    def close(self) -> None:
        for model in self._models.values():
            model.close()
        self._models.clear()

    def _open(self, spec: str, window: int) -> Model:
        if (spec, window) not in self._models:
            self._models[spec, window] = open_model(spec, self.endpoints, window=window, progress=self.progress)
        return self._models[spec, window]
