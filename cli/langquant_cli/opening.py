"""Opens the store, the session and the models that a command's flags name."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

import typer

from langquant.errors import LangQuantError, MissingModelError, StoreError
from langquant.session.timeline import Timeline, find_session
from langquant_cli import out
from langquant_cli.options import Choices, Place, Servers
from langquant_store.records import SessionRow
from langquant_store.store import Store

if TYPE_CHECKING:
    from langquant.models.base import Model
    from langquant.session.conversation import Conversation


def store_at(place: Place) -> Store:
    return Store(place.path, StoreError)


def timeline_at(place: Place) -> Timeline:
    """An existing session, to read or to move in. This loads none of the engine."""
    log = store_at(place).log
    return Timeline(log, find_session(log, place.session).name, out.notice)


def scope(store: Store, place: Place) -> SessionRow | None:
    """For the commands that cover the whole store unless a session is named."""
    found = find_session(store.log, place.session)
    return found if place.session is not None else None


@contextmanager
def conversation_at(place: Place, servers: Servers | None = None, *, resume: bool = True) -> Iterator["Conversation"]:
    """With `resume`, the session must exist; otherwise it is started if it does not, or if none is named."""
    from langquant.models.equipment import Equipment
    from langquant.session.conversation import Conversation

    store = store_at(place)
    with out.progress() as progress, ExitStack() as stack:
        equipment = Equipment((servers or Servers()).endpoints, progress)
        with store.log.reading():
            name = find_session(store.log, place.session).name if resume else place.session
            conversation = stack.enter_context(closing(Conversation(store, name, equipment, out.notice)))
            _ = conversation.state  # Loaded now, while the file is attached.
        yield conversation


def choose(conversation: "Conversation", choices: Choices) -> None:
    """Apply the flags. A stored session takes another chat model only once it is reached, so a typo does not stick."""
    from langquant.settings import chosen

    given, settings = choices.given(), conversation.state.settings
    if conversation.timeline.started and given.get("model", settings.model) != settings.model:
        settings = chosen(settings, given)
        _reach(conversation, conversation.equipment.chat_model(settings), settings.model)
    conversation.choose(**given)


def reach(conversation: "Conversation", *, chat_model: bool = True) -> None:
    """Load the session's models, and offer to pull one that Ollama lacks. Only the chat model is indispensable."""
    from langquant.updaters import needs_model

    equipment, settings = conversation.equipment, conversation.state.settings
    if chat_model:
        _reach(conversation, equipment.chat_model(settings), settings.model)
    if needs_model(settings.updater):
        try:
            _reach(conversation, equipment.state_model(settings), settings.state_model)
        except LangQuantError as error:
            if sys.stdin.isatty():
                out.notice(f"{error} Or choose another with --state-model, or do without: --updater rules.")


def _reach(conversation: "Conversation", model: "Model", name: str) -> None:
    from langquant.models import is_ollama

    equipment = conversation.equipment
    try:
        model.info()
    except MissingModelError:
        question = f"Ollama does not have {name}. Pull it now?"
        if not (is_ollama(name) and sys.stdin.isatty() and typer.confirm(question, default=True, err=True)):
            raise
        from langquant.models.ollama import pull

        with out.progress() as progress:
            pull(name, equipment.endpoints, progress)
        model.info()
    finally:
        if isinstance(equipment.progress, out.Progress):
            equipment.progress.stop()
