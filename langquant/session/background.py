"""Makes a turn's update while the human reads, then has the server read the new scaffold ahead of the next message.

Exactly one event is committed for the exchange, by the thread or by `interrupt`. Whoever uses the conversation
calls `wait` first, so order and durability are those of an update made at once.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from langquant import turn
from langquant.errors import LangQuantError
from langquant.session.conversation import Conversation
from langquant.session.history import Version
from langquant.session.intake import Intake
from langquant.session.transcript import Pending


def warm_up(conversation: Conversation) -> threading.Thread:
    """Nobody needs to wait for this: a message that arrives meanwhile queues behind work that it needs anyway."""
    model = conversation.model
    request = turn.warm_request(conversation.state)

    def warm() -> None:
        # A server that fails here fails the next turn too, and is reported then.
        with suppress(LangQuantError):
            model.warm(request)

    thread = threading.Thread(target=warm, daemon=True)
    thread.start()
    return thread


class BackgroundUpdate:
    def __init__(
        self, conversation: Conversation, pending: Pending, report: Callable[[Version], None], *, warm: bool
    ) -> None:
        self._conversation, self._report, self._warm = conversation, report, warm
        self._intake = Intake(conversation, conversation.propose, pending, "chat")
        self._outcome: Future[None] = Future()
        threading.Thread(target=self._run, daemon=True).start()

    def done(self, within: float = 0.0) -> bool:
        with suppress(TimeoutError):
            self._outcome.exception(within)
        return self._outcome.done()

    def wait(self) -> None:
        """Return once the event is committed, and its items are indexed."""
        self._warm = False  # The next request is about to be sent anyway.
        self._outcome.result()

    def interrupt(self) -> None:
        """Commit the update as failed, unless its own event is committed already."""
        if version := self._intake.interrupt():
            self._report(version)
        else:
            self._outcome.result()

    def _run(self) -> None:
        try:
            version = self._intake.run()
            if not self._intake.interrupted:
                self._report(version)
                if self._warm:
                    warm_up(self._conversation)
                self._conversation.index()
            self._outcome.set_result(None)
        except BaseException as error:
            self._outcome.set_exception(error)
