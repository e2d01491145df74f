"""Opens the models, the counter and the encoder that a session's settings name, and sizes their windows."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from langquant import judge
from langquant.downloads import Progress
from langquant.errors import LangQuantError, MissingModelError, ModelError
from langquant.models import is_ollama, open_model
from langquant.models.base import Endpoints as Endpoints
from langquant.models.base import Model
from langquant.state import ESTIMATE, Settings, default_recall
from langquant.tokens import ESTIMATOR, Counter, load_counter, named_counter

if TYPE_CHECKING:
    from langquant.decide.reader import Reader
    from langquant.judge.model import Judge
    from langquant.models.encoder import Encoder

#: A window is sized to hold this many tokens of message and reply beside a full scaffold.
ROOM_WANTED = 6144
#: The budget is lowered rather than leave them less than this, or than half of a small window.
ROOM_NEEDED = 2048
#: The built-in updaters keep each prompt and its answer within this window: the smallest that Ollama gives by default.
UPDATER_WINDOW = 4096
#: The updaters whose proposals the judge reads.
JUDGED = ("learned", "select", "generate", "generate-contrastive")
_AHEAD = 16
#: The clients of a server may name any number of models. After this many, each is opened anew.
_MOST_MODELS = 100

T = TypeVar("T")


def window_wanted(settings: Settings) -> int:
    return settings.num_ctx or in_steps(settings.budget + ROOM_WANTED)


def in_steps(window: int) -> int:
    """Rounded up to 4,096, because a server reloads its model whenever the window changes."""
    return -(-window // 4096) * 4096


def largest_budget(window: int) -> int:
    return window - min(ROOM_NEEDED, window // 2)


class Equipment:
    """The models and counters of a process, each opened once."""

    def __init__(self, endpoints: Endpoints, progress: Progress | None = None) -> None:
        self.endpoints = endpoints
        self.progress = progress
        #: By model, a window beyond what settings ask for. It only grows, because each change reloads the model.
        self._widened: dict[str, int] = {}
        self._models: dict[tuple[str, int], Model] = {}
        self._counters: dict[str, Counter] = {}
        self._own_counters: dict[Model, Counter] = {}
        #: Why recall goes by words alone, though the updater asks for meaning too.
        self.no_encoder: ModelError | None = None

    def chat_model(self, settings: Settings) -> Model:
        return self._open(settings.model, window_wanted(settings))

    def widened(self, settings: Settings, window: int = 0) -> Model:
        """The chat model, from now on with at least this `window`."""
        window = max(window_wanted(settings), in_steps(window), self._widened.get(settings.model, 0))
        self._widened[settings.model] = window
        return self._open(settings.model, window)

    def state_model(self, settings: Settings) -> Model:
        """One model in both roles keeps one window, or the server would reload it twice a turn."""
        if settings.state_model == settings.model:
            return self.widened(settings) if settings.model in self._widened else self.chat_model(settings)
        return self._open(settings.state_model, UPDATER_WINDOW)

    def counter(self, settings: Settings) -> Counter:
        """The counter that `settings` name, or the estimate if this machine does not have it. Asks no server."""
        if settings.counter not in self._counters:
            found = load_counter(settings.counter)
            if found is None and settings.tokenizer:
                with suppress(LangQuantError):
                    found = named_counter(settings.tokenizer)
            self._counters[settings.counter] = found or ESTIMATOR
        return self._counters[settings.counter]

    def encoder(self, settings: Settings) -> "Encoder | None":
        """What recall searches by meaning with. `rules` and `none` promise no download, and so have nothing."""
        return None if settings.updater in ("rules", "none") else self._encoder

    def judge(self, settings: Settings) -> "Judge | None":
        """The judge, if the updater has a use for it and its weights can be had. A download shows its progress."""
        if settings.updater not in JUDGED:
            return None
        if settings.updater == "learned":
            self.encoder(settings)
        try:
            return judge.load(self.progress)
        except ModelError:
            return None

    def reader(self, settings: Settings) -> "Reader":
        """What `decide` reads an exchange with."""
        from langquant.english.reader import ENGLISH
        from langquant.judge.reader import JudgeReader

        return JudgeReader(found) if (found := self.judge(settings)) else ENGLISH

    def read_ahead(self, settings: Settings, turns: Sequence[T], message: Callable[[T], str]) -> Iterator[T]:
        """Gives `turns` one by one, and has the judge read their messages beforehand, in batches."""
        for at in range(0, len(turns), _AHEAD):
            if settings.updater == "learned" and (found := self.judge(settings)):
                found.read_ahead([message(it) for it in turns[at : at + _AHEAD]])
            yield from turns[at : at + _AHEAD]

    @functools.cached_property
    def _encoder(self) -> "Encoder | None":
        from langquant.models.encoder import MiniLM

        try:
            return MiniLM(self.progress)
        except ModelError as error:
            self.no_encoder = error
            return None

    def fitted(self, settings: Settings) -> Settings:
        """`settings` after meeting the chat model: with its tokenizer, its window and a budget that fits it."""
        model = self.chat_model(settings)
        window = model.info().window
        if not settings.tokenizer or settings.counter == ESTIMATE:
            if not (counter := self._own_counters.get(model)):
                counter = self._own_counters[model] = model.counter() or ESTIMATOR
            self._counters[counter.name] = counter
            settings = replace(settings, counter=counter.name)
        budget = min(settings.budget, largest_budget(window))
        recall = default_recall(budget) if settings.recall == default_recall(settings.budget) else settings.recall
        return replace(settings, window=window, budget=budget, recall=recall)

    def load(self, model: Model, name: str, may_pull: Callable[[str], bool]) -> None:
        """Reach `model`. If Ollama lacks it, it is pulled first, provided that `may_pull` says yes to its name."""
        try:
            model.info()
        except MissingModelError:
            if not (is_ollama(name) and may_pull(name)):
                raise
            from langquant.models.ollama import pull

            pull(name, self.endpoints, self.progress)
            model.info()

    def close(self) -> None:
        for model in self._models.values():
            model.close()
        self._models.clear()

    def _open(self, spec: str, window: int) -> Model:
        if not (model := self._models.get((spec, window))):
            if len(self._models) >= _MOST_MODELS:
                self._models, self._own_counters = {}, {}
            model = self._models[spec, window] = open_model(spec, self.endpoints, window=window, progress=self.progress)
        return model
