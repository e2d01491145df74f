"""The line editor. Its history is in memory only, so the store stays the one place that holds what was said."""

from collections.abc import Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

from langquant import LangQuantError
from langquant.session.conversation import Conversation
from langquant.text import printable
from langquant_cli.chat.slash import COMMANDS
from langquant_cli.out import one_line


class _Completer(Completer):
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        name, space, rest = document.text_before_cursor.partition(" ")
        state = self._conversation.state
        if not name.startswith("/"):
            return
        if name in ("/save", "/load") and space:
            yield from PathCompleter(expanduser=True).get_completions(Document(rest), complete_event)
            return
        if not space:
            typed, choices = name, {key: command.help for key, command in COMMANDS.items()}
        elif name in ("/drop", "/pin", "/unpin"):
            typed, choices = rest, {str(item.id): printable(one_line(item.full_text, 60)) for item in state.items}
        elif name == "/model":
            typed, choices = rest, dict.fromkeys(map(printable, self._models()), "")
        else:
            typed, choices = rest, dict.fromkeys(state.fields if name == "/add" else (), "")
        for choice, note in choices.items():
            if choice.startswith(typed):
                yield Completion(choice, -len(typed), display_meta=note)

    def _models(self) -> list[str]:
        used = {self._conversation.state.settings.model}
        with suppress(LangQuantError):
            used.update(self._conversation.store.transcript.models())
        return sorted(used)


class Prompt:
    def __init__(self, conversation: Conversation) -> None:
        keys = KeyBindings()

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        self._session: PromptSession[str] = PromptSession(
            [("ansicyan bold", "> ")],
            completer=_Completer(conversation),
            key_bindings=keys,
            prompt_continuation="  ",
            reserve_space_for_menu=5,
        )

    def read(self) -> str:
        """One message, however many lines were pasted. What is printed meanwhile appears above the prompt."""
        with patch_stdout(raw=True):
            return self._session.prompt()
