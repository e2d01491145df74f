"""Splits a message into pieces: sentences, list items, headings and whole blocks of code.

Pieces come in order, never overlap, and each is `text[start:end]` of the message. The time is linear in its length.
"""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from langquant.english.lexicon import FUNCTION_WORDS
from langquant.state import Span

Kind = Literal["sentence", "item", "heading", "code"]

#: Prose that runs on for longer than this is cut at a pause, so that text without punctuation can still be kept.
MAX_PROSE = 400
#: A line at least this long that stops in mid-sentence was wrapped by an editor, not ended by its writer.
_WRAPPED = 50

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|$)")
FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})")
MARKER = re.compile(r"([ \t]*)(?:#{1,6} )?(?:[-*+•–]|(?:\*\*)?\(?(\d{1,3}|[a-hA-H])[.)])[ \t]+(?:\[[ xX]\] )?(?=\S)")
_HEADING = re.compile(r"#{1,6} +(?=\S)|(?=\*\*[^*]{1,80}\*\*:?\s*$)")
ERROR = re.compile(r"[\w.]{0,80}(?:Error|Exception):|[a-z_.]{1,80}\.[A-Z]\w+:")
# A line written by or for a machine: source code, a log, a traceback, a table, JSON.
_MACHINE = re.compile(
    r"""(?:\t|[ ]{2,})\S | \s*[{}\[\]|<$] | \W?\d{4}-\d\d-\d\d[T ]\d | \W?\d\d:\d\d:\d\d
      | [A-Z][a-z]{2}\ +\d+\ \d\d:\d\d:
      | (?:def|class|import|from|fn|func|function|const|let|var|return|package|\#include)\ [^ ]+
        (?:$|.{0,200}[(=:;{]|\ import)
      | (?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|SELECT|FROM|WHERE|Traceback)\b
      | [\w.\[\]"'-]{1,80}\ ?=\ ?\S | [\w-]{1,40}:$ | @\w | [^;]{0,80};\S[^;]{0,80};\S
      | [^ ,]{1,80},[^ ] | .{0,200}[;{}]$ | """
    + ERROR.pattern,
    re.VERBOSE,
)
_STOP = re.compile(
    r"""(?<![.!?…])[.!?…]++["'”’)\]*_]*+(?=\s)|(?<=[a-z]{2})[.!?](?=[A-Z][a-z']*+[ ,])|[。！？।؟]++[”」』）]*+"""
)
_ABBREVIATION = re.compile(
    r"(?:(?<![\w'’])(?:Mrs?|Ms|Dr|Prof|St|Mt|Ft|Jr|Sr|vs|cf|approx|incl|[Ff]ig|[eE]\.g|[iI]\.e)|^\d\d?)$"
)
_INITIAL = re.compile(r"(?<![\w'’])[A-HJ-Z]$")
_CAPITALISED = re.compile(r"\s*([A-Z][a-z]{0,20})[ ,'’]")
_MAY_END = re.compile(r"(?:\b(?:etc|Inc|Ltd|Co|Ave|No|[ap]\.m|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)|\d)$")
_NEXT = re.compile(r"\s*(\S?)")
_PAUSE = re.compile(r"[;；]|[,，、:] ?| ")
_WORD = re.compile(r"\w")


class Piece(Struct, frozen=True):
    """A part of a message. A list item has its place in its list as `number`, from 1; a nested item has 0."""

    start: int
    end: int
    text: str
    kind: Kind = "sentence"
    number: int = 0

    @property
    def span(self) -> Span:
        return self.start, self.end

    def part(self, start: int, end: int) -> "Piece":
        """The piece that is `self.text[start:end]`."""
        return Piece(self.start + start, self.start + end, self.text[start:end], self.kind, self.number)


def split(text: str) -> list[Piece]:
    """Every piece of `text` that holds a letter or a digit. List markers and heading marks are left out."""
    lines = [(found.start(), found[0].rstrip()) for found in _LINE.finditer(text) if found[0]]
    pieces: list[Piece] = []
    at = number = 0
    numbered = False
    while at < len(lines):
        start, line = lines[at]
        last = at
        if (block := _block_end(lines, at)) is not None:
            last = block
            pieces.append(_piece(text, start, _end(lines[last]), "code"))
        elif marker := MARKER.match(line):
            last = _paragraph_end(lines, at)
            nested = number > 0 and (len(marker[1]) > 1 or (numbered and not marker[2]))
            if not nested:
                numbered = bool(marker[2])
                number = ordinal(marker[2]) if numbered else number + 1
            opens = start + marker.end()
            item = _piece(text, opens, _end(lines[last]), "item", 0 if nested else number)
            pieces.extend([item] if len(item.text) <= MAX_PROSE else _long_item(item))
        elif heading := _HEADING.match(line):
            pieces.append(_piece(text, start + heading.end(), _end(lines[at]), "heading"))
            number = 0
        elif line:
            last = _paragraph_end(lines, at)
            pieces.extend(sentences(_piece(text, start, _end(lines[last]), "sentence")))
            number = 0
        at = last + 1
    return [piece for piece in pieces if _WORD.search(piece.text)]


def spans(text: str) -> list[Span]:
    """Where the sentences of `text` are. A block of code counts as one."""
    return [part.span for piece in split(text) for part in ([piece] if piece.kind == "code" else sentences(piece))]


def sentences(piece: Piece) -> Iterator[Piece]:
    """The sentences of a piece of prose, none longer than `MAX_PROSE`."""
    text, start = piece.text, 0
    for stop in _STOP.finditer(text):
        if _ends_sentence(text, start, stop):
            yield from _bounded(piece, start, stop.end())
            start = stop.end()
    yield from _bounded(piece, start, len(text))


def _ends_sentence(text: str, start: int, stop: re.Match[str]) -> bool:
    following = _NEXT.match(text, stop.end())
    goes_on = bool(following and (following[1].islower() or following[1].isdigit()))
    if stop[0] != ".":
        return not (goes_on and stop[0][-1] not in "!?。！？")
    before = text[max(start, stop.start() - 8) : stop.start()]
    if _INITIAL.search(before):
        # A name follows an initial. "Hall B. The doors" has none.
        word = _CAPITALISED.match(text, stop.end())
        return bool(word and word[1].lower() in FUNCTION_WORDS)
    if before[-1:].isdigit() and not _ABBREVIATION.search(before):
        return True
    return not (_ABBREVIATION.search(before) or (goes_on and _MAY_END.search(before)))


def _bounded(piece: Piece, start: int, end: int) -> Iterator[Piece]:
    text = piece.text
    while start < end:
        stop = end
        if end - start > MAX_PROSE:
            # The strongest pause in the second half of the window, and of those the last.
            pauses = _PAUSE.finditer(text, start + MAX_PROSE // 2, start + MAX_PROSE)
            best = max(pauses, key=lambda p: (p[0] in ";；", p[0] != " ", p.end()), default=None)
            stop = best.end() if best else start + MAX_PROSE
        chunk = text[start:stop]
        if body := chunk.strip():
            opens = start + len(chunk) - len(chunk.lstrip())
            yield piece.part(opens, opens + len(body))
        start = stop


def _long_item(item: Piece) -> Iterator[Piece]:
    first, *rest = sentences(item)
    yield first
    yield from (Piece(piece.start, piece.end, piece.text) for piece in rest)


def _block_end(lines: list[tuple[int, str]], at: int) -> int | None:
    """The last line of the block of code that opens at line `at`, if one does. An open fence runs to the end."""
    line = lines[at][1]
    if fence := FENCE.match(line):
        closing = (n for n in range(at + 1, len(lines)) if _closes(lines[n][1].strip(), fence[1]))
        return next(closing, len(lines) - 1)
    if not _MACHINE.match(line) or MARKER.match(line):
        return None
    last = at
    for n in range(at + 1, len(lines)):
        later = lines[n][1]
        if n - last > 3 or FENCE.match(later) or (later and (not _MACHINE.match(later) or _listed(later, last == at))):
            break
        if later:
            last = n
    return last if last > at else None


def _listed(line: str, second: bool) -> bool:
    """An indented list under one line of text is a list, though deeper in a block it is YAML or a diff."""
    return second and MARKER.match(line) is not None


def _closes(line: str, fence: str) -> bool:
    return line.startswith(fence) and not line.strip(fence[0])


def _paragraph_end(lines: list[tuple[int, str]], at: int) -> int:
    while at + 1 < len(lines):
        line, following = lines[at][1], lines[at + 1][1]
        wrapped = len(line) >= _WRAPPED and (line[-1].isalnum() or line[-1] == ",") and following.lstrip()[:1].islower()
        if not wrapped or MARKER.match(following):
            break
        at += 1
    return at


def ordinal(label: str) -> int:
    """The place in a list that a number or a letter stands for."""
    return int(label) if label.isdigit() else ord(label.lower()) - ord("a") + 1


def _end(line: tuple[int, str]) -> int:
    return line[0] + len(line[1])


def _piece(text: str, start: int, end: int, kind: Kind, number: int = 0) -> Piece:
    body = text[start:end].rstrip()
    return Piece(start, start + len(body), body, kind, number)
