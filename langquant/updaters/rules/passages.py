"""Cuts a reply into passages by its Markdown: paragraphs, lists, sections, quotations, tables and blocks of code.

Passages come in order and never overlap. Together they hold every line that has a letter or a digit.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from langquant.english import sentences
from langquant.english.sentences import Piece
from langquant.state import Span

Kind = Literal["prose", "heading", "list", "quote", "table", "code", "rule"]

#: A line that introduces a block is joined to it if it has no more characters than this.
_LEAD_IN = 160
#: A reply that repeats itself for longer than this many characters is a model in a loop.
_LONGEST_RUN = 2000

_LINE = re.compile(r"(?<![^\r\n])[^\r\n]*\S")
_KINDS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("rule", re.compile(r"\s*([-*_])\1{2,}$")),
    ("table", re.compile(r"\s*\|")),
    ("quote", re.compile(r"\s*>")),
    ("heading", re.compile(r"#{1,6} |\*\*[^*]{1,80}\*\*:?$")),
    ("list", sentences.MARKER),
)
FILE_NAME = re.compile(r"(?<![\w.])[\w/.-]{1,60}\w\.[a-z]{2,5}\b(?![.(]\w|\()")
_BREAKS = (
    re.compile(r"\n[ \t>]*\r?\n(?=\S)"),
    re.compile(r"\n"),
    re.compile(r"[.!?][\"”*)]* |[。！？]"),
    re.compile(" "),
)


class Passage(Struct, frozen=True):
    start: int
    end: int
    text: str
    kind: Kind

    @property
    def span(self) -> Span:
        return self.start, self.end


def blocks(reply: str) -> list[Passage]:
    """The smallest parts. Lines of one kind that touch are one block, and so is a list with blank lines in it."""
    code = [piece for piece in sentences.split(reply) if piece.kind == "code" and _is_code(piece)]
    found: list[Passage] = []
    at = 0
    for piece in (*code, Piece(len(reply), len(reply), "")):
        for line in _LINE.finditer(reply, at, piece.start):
            kind: Kind = next((kind for kind, pattern in _KINDS if pattern.match(line[0])), "prose")
            if found and _goes_on(found[-1], kind, line):
                # The text is filled in at the end, or a long block would be copied at each of its lines.
                found[-1] = Passage(found[-1].start, line.end(), "", found[-1].kind)
            else:
                found.append(Passage(line.start(), line.end(), "", kind))
        if piece.text:
            found.append(Passage(piece.start, piece.end, "", "code"))
        at = piece.end
    return [part for block in found for part in _introduction_apart(joined(reply, [block]))]


def grouped(reply: str, found: Sequence[Passage], limit: int) -> Iterator[Passage]:
    """Blocks joined to their headings and introductions. Neighbouring sections are joined up to `limit` characters."""
    groups: list[list[Passage]] = []
    for block in found:
        if block.kind == "rule":
            continue
        if groups and _belongs(groups[-1], block):
            groups[-1].append(block)
        else:
            groups.append([block])
    merged: list[list[Passage]] = []
    for group in groups:
        both = merged and _is_section(merged[-1]) and _is_section(group)
        if both and group[-1].end - merged[-1][0].start <= limit:
            merged[-1] += group
        else:
            merged.append(group)
    for group in merged:
        passage = joined(reply, group)
        yield Passage(*passage.span, passage.text, "list" if _is_section(group) and len(group) > 2 else passage.kind)


def distinct(reply: str, cut: Sequence[Passage]) -> list[Passage]:
    """A passage that repeats an earlier one, as a chorus does, joins the one before. Alone it is no new item."""
    found: list[Passage] = []
    seen = set()
    for passage in cut:
        if passage.text in seen and passage.start - found[-1].start < _LONGEST_RUN:
            both = joined(reply, (found[-1], passage))
            found[-1] = Passage(*both.span, both.text, found[-1].kind)
        else:
            found.append(passage)
        seen.add(passage.text)
    return found


def joined(reply: str, run: Sequence[Passage]) -> Passage:
    return Passage(run[0].start, run[-1].end, reply[run[0].start : run[-1].end], run[-1].kind)


def parts(text: str, start: int, limit: int) -> Iterator[tuple[str, Span]]:
    """`text`, which stands at `start`, in parts of at most `limit` characters, each cut at the strongest break."""
    at = 0
    while at < len(text):
        end = len(text)
        if end - at > limit:
            found = (list(pattern.finditer(text, at + limit // 3, at + limit)) for pattern in _BREAKS)
            end = next((each[-1].end() for each in found if each), at + limit)
        if part := text[at:end].rstrip():
            yield part, (start + at, start + at + len(part))
        at = end


def _is_code(piece: Piece) -> bool:
    """A table, and the indented lines of a list, look like code too."""
    lines = piece.text.splitlines()
    return bool(sentences.FENCE.match(lines[0])) or not (
        lines[0].startswith("|") or any(map(sentences.MARKER.match, itertools.islice(lines, 20)))
    )


def _goes_on(block: Passage, kind: Kind, line: re.Match[str]) -> bool:
    touches = line.string.count("\n", block.end, line.start()) < 2
    if block.kind == "list":
        explains = line[0][0].islower() or line.string[block.end - 1] in "*:"
        return kind == "list" or line[0][0].isspace() or (kind == "prose" and touches and explains)
    return kind == block.kind and kind not in ("heading", "rule") and touches


def _introduction_apart(block: Passage) -> list[Passage]:
    """Of "That makes 1,600. It splits like this:", only the second sentence belongs to the table below."""
    said = sentences.spans(block.text) if block.kind == "prose" and block.text.endswith(":") else []
    if len(said) < 2:
        return [block]
    cuts = ((0, said[-2][1]), (said[-1][0], len(block.text)))
    return [Passage(block.start + start, block.start + end, block.text[start:end], "prose") for start, end in cuts]


def _belongs(group: list[Passage], block: Passage) -> bool:
    last = group[-1]
    if last.kind == "heading":
        return True
    if last.kind != "prose" or len(last.text) > _LEAD_IN or not last.text.rstrip("*").endswith((":", "：")):
        return False
    return block.kind in ("list", "heading", "table") or (block.kind == "code" and bool(FILE_NAME.search(last.text)))


def _is_section(group: list[Passage]) -> bool:
    return any(block.kind == "heading" for block in group) and group[-1].kind not in ("code", "table")
