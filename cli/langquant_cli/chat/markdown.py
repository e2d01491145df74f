"""Draws Markdown as it streams. Finished blocks are printed for good, and only the last one is redrawn."""

from collections.abc import Iterable

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment
from rich.spinner import Spinner

from langquant.text import printable

# Without HTML, because Rich leaves out the tags that it finds, and `<div>` in a reply is text to be read.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


class _Text(Markdown):
    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False, code_theme="ansi_dark")
        self.parsed = _PARSER.parse(printable(text))
        for token in self.parsed:
            for child in token.children or ():
                if child.type == "softbreak":  # A model breaks a line where it means one, as in verse.
                    child.type = "hardbreak"


class _Tail:
    """The block that is being written, drawn only when the screen is refreshed, and no taller than it."""

    def __init__(self) -> None:
        self.text = ""
        self._spinner = Spinner("dots", style="dim")

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self.text.strip():
            yield self._spinner
            return
        for line in console.render_lines(_Text(self.text), options, pad=False)[-max(1, console.height - 2) :]:
            yield from line
            yield Segment.line()


def show_markdown(pieces: Iterable[str]) -> None:
    console, tail = Console(), _Tail()
    try:
        with Live(tail, console=console, transient=True, refresh_per_second=12) as live:
            for piece in pieces:
                first, tail.text = not tail.text, tail.text + piece
                if "\n" in piece and (cut := _finished(tail.text)):
                    done, tail.text = tail.text[:cut], tail.text[cut:]
                    console.print(_Text(done), "")
                elif first:
                    live.refresh()
    finally:
        if tail.text.strip():
            console.print(_Text(tail.text))


def _finished(text: str) -> int:
    """The length of the blocks that nothing to come can change. The last line may yet turn into a list item."""
    lines = text.split("\n")[:-1]
    starts = [token.map[0] for token in _PARSER.parse(printable("\n".join(lines))) if token.level == 0 and token.map]
    return sum(len(line) + 1 for line in lines[: starts[-1]]) if len(starts) > 1 else 0
