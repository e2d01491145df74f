"""Lays Markdown out as lines for a terminal, a block at a time. No letter or digit of the text is left out."""

from collections import Counter
from itertools import dropwhile, pairwise
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import Markdown, MarkdownElement, TableElement
from rich.table import Table
from rich.text import Text

from langquant.text import printable

# Rich leaves out HTML tags and the definitions of links, and in a reply both are text to be read.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Block(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {"table_open": _Table}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False, code_theme="ansi_dark")
        self.parsed = _PARSER.parse(text)
        for token in self.parsed:
            for child in token.children or ():
                if child.type == "softbreak":  # A model breaks a line where it means one, as in verse.
                    child.type = "hardbreak"


def blocks(text: str) -> list[str]:
    """`text` in parts that join up to it: its paragraphs, lists, tables and so on."""
    lines = [f"{line}\n" for line in text.split("\n")]
    lines[-1] = lines[-1][:-1]
    starts = [token.map[0] for token in _PARSER.parse(printable(text)) if token.level == 0 and token.map]
    return ["".join(lines[start:end]) for start, end in pairwise((0, *starts[1:], len(lines)))]


def laid_out(text: str, console: Console) -> list[Text]:
    """Each block comes after an empty line."""
    return [line for block in blocks(text) if (lines := _block(printable(block), console)) for line in (Text(), *lines)]


def _block(text: str, console: Console) -> list[Text]:
    """As it was written, if the layout would lose some of it: a table too wide, a cell too many, a list renumbered."""
    block = _Block(text)
    lines = _lines(block, console)
    languages = [token.info.partition(" ")[0] for token in block.parsed if token.type == "fence"]
    lost = Counter(text) - Counter("".join((*languages, *(line.plain for line in lines))))
    return _lines(Text(text, overflow="fold"), console) if any(map(str.isalnum, lost)) else lines


def _lines(drawn: RenderableType, console: Console) -> list[Text]:
    """Without the padding, which a narrower window would wrap, and which would be copied with a piece of code."""
    lines = [
        Text.assemble(*((part.text, part.style or "") for part in line))
        for line in console.render_lines(drawn, pad=False)
    ]
    for line in lines:
        line.rstrip()
    while lines and not lines[-1]:
        lines.pop()
    return list(dropwhile(lambda line: not line, lines))
