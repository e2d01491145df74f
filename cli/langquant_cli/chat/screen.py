"""Draws a reply as it streams. Finished blocks are printed for good, and only the last one is redrawn.

One thread does all the drawing, so frames cannot cross and Ctrl-C cannot cut one short. Between frames the cursor
rests at the top of what will be redrawn. A frame erases from there down, and so never reaches what is above.
"""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.spinner import Spinner
from rich.text import Text

from langquant_cli import streams
from langquant_cli.chat.markdown import blocks, laid_out

_FRAME_SECONDS = 1 / 12

#: From the second column, because tmux takes an erase from the corner of the screen as a wish to scroll it away.
_ERASE = "\r \x1b[J\r"
_HIDE_CURSOR, _SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
#: A terminal may take an emoji to be wider than Rich does. Unwrapped, a line is one row all the same.
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class Frames:
    """What to write to the terminal as a text grows."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._redraws = console.is_interactive
        self._spinner = Spinner("dots", style="dim")
        self._seen = self._printed = 0
        self._begun = False

    def next(self, text: str) -> str:
        if len(text) == self._seen and text.strip():
            return ""
        self._seen = len(text)
        # Only whole lines end a block: the last one may yet turn into an item of the list above it.
        finished = "".join(blocks(text[self._printed : text.rfind("\n") + 1])[:-1])
        frame = self._for_good(finished)
        if not self._redraws:
            return frame
        tail = self._lines(text[self._printed :])[-max(1, self._rows() - 2) :]
        drawn = self._ansi(tail or [self._spinner.render(time.monotonic())])
        back = "\x1b[A" * drawn.count("\n")
        return f"{_HIDE_CURSOR}{_ERASE}{frame}{_NO_WRAP}{drawn}{_WRAP}{back}"

    def last(self, text: str) -> str:
        frame = self._for_good(text[self._printed :])
        return f"{_ERASE}{frame}{_SHOW_CURSOR}" if self._redraws else frame

    def _for_good(self, text: str) -> str:
        lines = self._lines(text)
        self._printed += len(text)
        self._begun |= bool(lines)
        return self._ansi(lines)

    def _lines(self, text: str) -> list[Text]:
        return laid_out(text, self._console)[0 if self._begun else 1 :]

    def _ansi(self, lines: Iterable[object]) -> str:
        with self._console.capture() as captured:
            for line in lines:
                self._console.print(line, soft_wrap=True)
        return captured.get()

    def _rows(self) -> int:
        """Rich goes by $LINES, which may be of another window."""
        with suppress(OSError):
            return os.get_terminal_size(self._console.file.fileno()).lines or self._console.height
        return self._console.height


def show_markdown(pieces: Iterable[str]) -> None:
    text, ended, wake = "", False, threading.Event()

    def draw() -> None:
        frames = Frames(Console())
        try:
            while not ended:
                streams.write(sys.stdout, frames.next(text))
                if wake.wait(_FRAME_SECONDS):
                    wake.clear()
        finally:
            streams.write(sys.stdout, frames.last(text))

    with _unechoed(), ThreadPoolExecutor(1) as thread:
        try:
            drawing = thread.submit(draw)
            for piece in pieces:
                first, text = not text, text + piece
                if first:
                    wake.set()
                if drawing.done():
                    break
        finally:
            ended = True
            wake.set()
    drawing.result()


@contextmanager
def _unechoed() -> Iterator[None]:
    """Keys that are typed meanwhile would move the cursor. They wait, unseen, for the next prompt."""
    if sys.platform == "win32" or not _in_foreground():
        yield
        return
    import termios
    import tty

    usual = termios.tcgetattr(sys.stdout)
    try:
        tty.setcbreak(sys.stdout, termios.TCSANOW)
        yield
    finally:
        if _in_foreground():
            termios.tcsetattr(sys.stdout, termios.TCSANOW, usual)


def _in_foreground() -> bool:
    """A job in the background would be stopped for changing the terminal, and one that was hung up on has none."""
    with suppress(OSError):
        return sys.platform != "win32" and os.tcgetpgrp(sys.stdout.fileno()) == os.getpgrp()
    return False
