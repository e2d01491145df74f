"""The settings that a replay runs under: the original's at each step, with the replay's own choices laid over them."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from langquant.models.base import ModelInfo
from langquant.models.equipment import Equipment
from langquant.settings import chosen
from langquant.state import Settings
from langquant.updaters import load_updater
from langquant_replay.replaying.plan import Setting, Step, Turn
from langquant_replay.running.executor import Executor
from langquant_replay.running.manifest import meet_chat_model, meet_state_model


class Overrides:
    """It gives the executor every counter that the steps need, and meets every model that they will ask."""

    def __init__(
        self, executor: Executor, choices: dict[str, Any], regenerate: bool, notify: Callable[[str], None]
    ) -> None:
        self._executor, self._choices, self._regenerate, self._notify = executor, choices, regenerate, notify
        self._equipment = Equipment(executor.hosts[0])
        self._known: dict[tuple[Settings, bool], Settings] = {}
        self._missed: set[str] = set()
        self.models: dict[str, ModelInfo] = {}
        #: The version of each updater that will make a turn.
        self.updaters: dict[str, str] = {}

    def apply(self, first: Settings, steps: Sequence[Step]) -> tuple[Settings, list[Step]]:
        # Backwards, because settings that no turn is made under must need no model.
        backwards, used = [], False
        for step in reversed(steps):
            if isinstance(step, Setting):
                step, used = replace(step, settings=self._over(step.settings, used)), False
            used = used or isinstance(step, Turn)
            backwards.append(step)
        return self._over(first, used), backwards[::-1]

    def _over(self, original: Settings, used: bool) -> Settings:
        if (original, used) not in self._known:
            settings = self._counted(chosen(original, self._choices))
            if used:
                self.updaters[settings.updater] = str(load_updater(settings.updater).version)
                if self._regenerate:
                    settings, met = meet_chat_model(self._executor, settings)
                    self.models |= met
                self.models |= meet_state_model(self._executor, settings)
            self._known[original, used] = settings
        return self._known[original, used]

    def _counted(self, settings: Settings) -> Settings:
        counter = self._executor.counters.get(settings.counter) or self._equipment.counter(settings)
        self._executor.counters.setdefault(counter.name, counter)
        if counter.name != settings.counter and settings.counter not in self._missed:
            self._missed.add(settings.counter)
            self._notify(f"The tokenizer {settings.counter} is not on this machine; using {counter.name}.")
        return replace(settings, counter=counter.name)
