"""A reply on its way: the request for it, and its stream, which is stored however it ends."""

from collections.abc import Generator
from contextlib import closing
from typing import Protocol

from msgspec import Struct

from langquant.errors import ModelError, StoreError
from langquant.models.base import Ending, Model, Request
from langquant.session.transcript import Pending
from langquant.state import Exchange
from langquant_store import interrupts
from langquant_store.records import Head, MessageRow


class Asked(Struct, frozen=True):
    """A message that is stored, and the request for its reply."""

    message: MessageRow
    #: Where the request was made.
    head: Head
    request: Request
    #: The ids of the shelved items in the request.
    recalled: tuple[int, ...]
    #: By `time.perf_counter`.
    started: float

    def answered(self, reply: str) -> Pending:
        exchange = Exchange(self.message.content, reply, self.message.day)
        return Pending(self.message.exchange, exchange, self.recalled, self.head.erasures)


class _Conversation(Protocol):
    @property
    def model(self) -> Model: ...

    def finish(self, asked: Asked, text: str, ending: Ending) -> Pending: ...

    def cut_short(self, asked: Asked, text: str) -> Pending: ...

    def abandon(self, asked: Asked, text: str, *, broke: bool) -> None: ...


class Reply:
    """The stream and its finish, for a caller that only shows text.

    If it is `stoppable`, Ctrl-C after some of the text leaves an exchange to take in. The interrupt is still raised.
    """

    def __init__(self, conversation: _Conversation, asked: Asked, *, stoppable: bool = False) -> None:
        self._conversation, self._asked, self._stoppable = conversation, asked, stoppable
        #: Set once there is an exchange to take in, and it is stored.
        self.pending: Pending | None = None
        self._streaming: Model | None = None
        self._hung_up = False

    def hang_up(self) -> None:
        """For another thread: makes a reply that is under way fail, and count as one that the caller gave up."""
        if model := self._streaming:
            self._hung_up = True
            model.route()[0].close()

    def pieces(self) -> Generator[str]:
        """The last character comes only once the reply is stored. Closing this early stores what has come."""
        conversation, text, shown = self._conversation, "", 0
        try:
            self._streaming = model = conversation.model
            with closing(model.stream(self._asked.request)) as stream:
                while not isinstance(piece := next(stream), Ending):
                    text += piece
                    if (safe := len(text.rstrip()) - 1) > shown:
                        yield text[shown:safe]
                        shown = safe
            self._streaming = None
            if not text.strip():
                cause = "spent its whole reply on reasoning" if piece.reasoned else "gave an empty reply"
                raise ModelError(f"The model {cause}.", "Try again, reword the message, or choose another model.")
            with interrupts.held():
                self.pending = conversation.finish(self._asked, text, piece)
        except BaseException as error:
            self._streaming = None
            if self.pending or isinstance(error, StoreError):
                raise
            with interrupts.held():
                if self._stoppable and isinstance(error, KeyboardInterrupt) and text.strip():
                    self.pending = conversation.cut_short(self._asked, text)
                else:
                    conversation.abandon(self._asked, text, broke=isinstance(error, ModelError) and not self._hung_up)
            raise
        if text[shown:]:
            yield text[shown:]
