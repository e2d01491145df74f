"""The chat's loop. An error ends a line, never the chat.

In a terminal, the state is updated while the human reads; every line, and leaving, first waits for that.
"""

import functools
import shlex
import sys
from collections.abc import Callable

from langquant import LangQuantError
from langquant.session.background import BackgroundUpdate, warm_up
from langquant.session.conversation import Conversation, Pending
from langquant.session.history import Version
from langquant.session.regenerate import Regeneration
from langquant_cli import display, opening, out, streams
from langquant_cli.chat import slash
from langquant_cli.chat.reply import answer

#: An update that is done this soon has its line printed before the next prompt, not above it.
_QUICK_SECONDS = 0.15


class Chat:
    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.interactive = sys.stdin.isatty() and sys.stdout.isatty()
        self._update: BackgroundUpdate | None = None
        #: The last step of a regeneration waits here until its exchange is in the state, which may take a /retry.
        self._finish: Callable[[], bool] | None = None
        self._reached = False
        self._clean = True
        self._explained: set[str] = set()

    def run(self) -> bool:
        """False if a piped line failed, which a script must be able to tell."""
        read = self._greet() if self.interactive else _read_piped
        try:
            while True:
                self._guarded(lambda: self._handle(read()))
        except EOFError:
            self._guarded(self._wait)
        if self.interactive and self.conversation.timeline.started:
            name = shlex.quote(str(self.conversation.timeline.name))
            out.remark((f"Saved. Go on with `langquant -c`, or later with -s {name}.", "dim"))
        return self._clean or self.interactive

    def _greet(self) -> Callable[[], str]:
        from langquant_cli.chat.prompt import Prompt

        self._guarded(self._reach)
        timeline, settings = self.conversation.timeline, self.conversation.state.settings
        where = f"{timeline.name}, turn {timeline.state.turn}" if timeline.started else "new session"
        about = f" · {where} · {settings.model} · {settings.updater} · /help"
        out.remark(("LangQuant", "bold"), (about, "dim"))
        return Prompt(self.conversation).read

    def _reach(self) -> None:
        opening.reach(self.conversation)
        self.conversation.connect()
        self._reached = True
        warm_up(self.conversation)

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except LangQuantError as error:
            self._clean = False
            out.error(error)
        except KeyboardInterrupt:
            if not self.interactive:
                raise

    def _handle(self, line: str) -> None:
        if not streams.utf8(line).strip():
            return
        try:
            self._wait()
        except KeyboardInterrupt:
            out.notice("Your last line was not sent. Arrow-up brings it back.")
            raise
        if not slash.is_command(line):
            message = line[1:] if line.startswith("//") and "\n" not in line else line
            self._take_in(*answer(self.conversation, message, reached=self._reached))
        elif again := slash.run(self.conversation, line):
            self._regenerate(again)
        else:
            self._finish_regenerating()

    def _regenerate(self, again: Regeneration) -> None:
        if not self._reached:
            opening.reach(self.conversation)
        with again.before_the_turn():
            pending, stopped = answer(self.conversation, again.message, reached=True, sync=False, seed=again.seed)
        if again.kept_at:
            branch, seed = self.conversation.timeline.head.branch, f", with seed {again.seed}" * bool(again.seed)
            out.remark((f"Now on '{branch}'{seed}. /checkout {again.kept_at} goes back to the old reply.", "dim"))
        if pending.exchange.assistant == again.old_reply and not self.conversation.state.settings.temperature:
            out.notice("At temperature 0 the reply is the same. Try another /model, or resume with --temperature 0.7.")
        self._finish = functools.partial(again.finish, pending.id)
        self._take_in(pending, stopped)

    def _take_in(self, pending: Pending, stopped: bool) -> None:
        self._reached = True
        self._update = BackgroundUpdate(self.conversation, pending, self._report, warm=self.interactive)
        if not self.interactive or self._update.done(_QUICK_SECONDS):
            self._wait()
        if stopped:
            raise KeyboardInterrupt

    def _report(self, version: Version) -> None:
        display.turn_line(version, "/retry", self._explained)
        self._explained.add(version.stand_in)
        self._finish_regenerating()

    def _finish_regenerating(self) -> None:
        if self._finish and self._finish():
            self._finish = None

    def _wait(self) -> None:
        if update := self._update:
            try:
                if self.interactive and not update.done():
                    out.remark(("Updating the state…", "dim"))
                update.wait()
            except KeyboardInterrupt:
                update.interrupt()
                raise
            finally:
                self._update = None


def _read_piped() -> str:
    line = sys.stdin.readline() if streams.is_read() else ""
    if not line:
        raise EOFError
    return line.removesuffix("\n")
