"""A terminal in memory, for tests of what is left on the screen."""

import io

import pyte


class Terminal(io.TextIOBase):
    """Stands in for standard output, or is written what a pseudo-terminal gave."""

    encoding = "utf-8"

    def __init__(self, columns=80, rows=24):
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self._stream = pyte.Stream(self.screen)

    def isatty(self):
        return True

    def write(self, text):
        self._stream.feed(text.replace("\n", "\r\n"))
        return len(text)

    @property
    def lines(self):
        """Those with anything on them, the ones that have scrolled away too."""
        screen = self.screen
        rows = (*screen.history.top, *(screen.buffer[y] for y in range(screen.lines)))
        return [line for row in rows if (line := "".join(row[x].data for x in range(screen.columns)).rstrip())]
