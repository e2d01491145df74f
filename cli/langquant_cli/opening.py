"""Opens the store, the session and the models that a command's flags name."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import typer

from langquant import LangQuantError
from langquant.session.archive import Archive, Timeline
from langquant_cli import out
from langquant_cli.options import Choices, Place, Servers

if TYPE_CHECKING:
    from langquant.models.equipment import Equipment
    from langquant.session.conversation import Conversation


def archive_at(place: Place) -> Archive:
    return Archive(place.path, out.notice)


def timeline_at(place: Place) -> Timeline:
    """An existing session, to read or to move in. This loads none of the engine."""
    return archive_at(place).timeline(place.session)


@contextmanager
def conversation_at(place: Place, servers: Servers | None = None, *, resume: bool = True) -> Iterator["Conversation"]:
    """With `resume`, the session must exist; otherwise it is started if it does not, or if none is named."""
    with out.progress() as progress:
        equipment = (servers or Servers()).equipment(progress)
        with closing(archive_at(place).conversation(place.session, equipment, resume=resume)) as conversation:
            yield conversation


def choose(conversation: "Conversation", choices: Choices) -> None:
    """Apply the flags. A stored session takes another chat model only once it is reached, so a typo does not stick."""
    given, model = choices.given(), conversation.state.settings.model
    if conversation.timeline.started and given.get("model", model) != model:
        _load_chosen(conversation, given)
        conversation.try_model(**given)
    conversation.choose(**given)


def switch(conversation: "Conversation", model: str) -> None:
    _load_chosen(conversation, {"model": model})
    with _loading(conversation.equipment):
        conversation.switch(model)
    reach(conversation, chat_model=False)


def reach(conversation: "Conversation", *, chat_model: bool = True) -> None:
    """Load the session's models, and offer to pull one that Ollama lacks. Only the chat model is indispensable."""
    equipment, settings = conversation.equipment, conversation.state.settings
    if chat_model:
        with _loading(equipment):
            equipment.load(conversation.model, settings.model, _may_pull)
    with _loading(equipment):
        equipment.judge(settings)
    if conversation.needs_state_model:
        try:
            with _loading(equipment):
                equipment.load(equipment.state_model(settings), settings.state_model, _may_pull)
        except LangQuantError as error:
            if sys.stdin.isatty():
                out.notice(f"{error} Or choose another with --state-model, or do without: --updater learned.")


def _load_chosen(conversation: "Conversation", given: dict[str, Any]) -> None:
    from langquant.settings import chosen

    settings, equipment = chosen(conversation.state.settings, given), conversation.equipment
    with _loading(equipment):
        equipment.load(equipment.chat_model(settings), settings.model, _may_pull)


def _may_pull(name: str) -> bool:
    return sys.stdin.isatty() and typer.confirm(f"Ollama does not have {name}. Pull it now?", default=True, err=True)


@contextmanager
def _loading(equipment: "Equipment") -> Iterator[None]:
    """Takes the progress bars off the screen afterwards."""
    try:
        yield
    finally:
        if isinstance(equipment.progress, out.Progress):
            equipment.progress.stop()
