"""Meets the models that a run needs before it starts, and records what it takes to repeat the run."""

import os
import platform
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from langquant._version import __version__
from langquant.errors import LangQuantError, ModelError
from langquant.models.base import ModelInfo
from langquant.state import Settings
from langquant.tokens import Counter
from langquant.updaters import BUILTIN, needs_model
from langquant_replay.running.controls import CONTROLS
from langquant_replay.running.executor import Bench, Executor

#: The packages whose version can change a state or a count.
_PACKAGES = ("msgspec", "rapidfuzz", "tokenizers")


class Manifest(Struct, frozen=True, kw_only=True):
    seed: int | None
    models: dict[str, ModelInfo]
    packages: dict[str, str]
    #: The caller's machine. It has no host name, because results are shared.
    machine: str


def manifest(seed: int | None, models: Mapping[str, ModelInfo]) -> Manifest:
    from importlib.metadata import version

    packages = {"langquant": __version__, "python": platform.python_version()}
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs"
    packages |= {name: version(name) for name in _PACKAGES}
    return Manifest(seed=seed, models=dict(models), packages=packages, machine=machine)


def meet_state_model(executor: Executor, settings: Settings) -> dict[str, ModelInfo]:
    """The state model by its name, or nothing if the condition does without one."""
    if settings.updater in CONTROLS or not needs_model(settings.updater):
        return {}
    try:
        return {settings.state_model: _agreed(settings.state_model, executor.on_each_host(_state_model, settings))}
    except ModelError as error:
        if settings.updater not in BUILTIN:
            # A plug-in may never ask. If it does, the run stops then.
            return {}
        hint = f"{error.hint} Or choose another with `state_model=`, or do without: `updater='rules'`."
        raise ModelError(f"`{settings.updater}` needs a state model. {error.message}", hint.strip()) from error


def meet_chat_model(executor: Executor, settings: Settings) -> tuple[Settings, dict[str, ModelInfo]]:
    """`settings` with the chat model's window and tokenizer, as a chat has them, and the model by its name."""
    met = executor.on_each_host(_chat_model, settings)
    info = _agreed(settings.model, [info for _, _, info in met])
    fitted, counter, _ = met[0]
    if fitted.budget < settings.budget:
        raise LangQuantError(
            f"The window of {settings.model}, {fitted.window} tokens, cannot hold a budget of {settings.budget} "
            "beside a message and its reply.",
            f"Give a `budget=` of at most {fitted.budget}.",
        )
    executor.counters.setdefault(counter.name, counter)
    return replace(fitted, counter=counter.name), {settings.model: info}


def _state_model(bench: Bench, settings: Settings) -> ModelInfo:
    return bench.equipment.state_model(settings).info()


def _chat_model(bench: Bench, settings: Settings) -> tuple[Settings, Counter, ModelInfo]:
    fitted = bench.equipment.fitted(settings)
    counter = bench.counters.get(fitted.counter) or bench.equipment.counter(fitted)
    return fitted, counter, bench.equipment.chat_model(settings).info()


def _agreed(name: str, infos: list[ModelInfo]) -> ModelInfo:
    if len({info.digest for info in infos}) > 1:
        raise LangQuantError(f"The hosts have different weights for {name}.", "Pull it again on each of them.")
    return replace(infos[0], server=", ".join(dict.fromkeys(info.server for info in infos)))
