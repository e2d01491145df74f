"""The statements of a message, each in the field that the judge finds for it, and with the name of who speaks."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from langquant.english import grammar, sentences
from langquant.english.sentences import Piece
from langquant.english.words import content, share
from langquant.state import HEADER_FIELDS, Item, Span
from langquant.updaters.rules import fields
from langquant.updaters.rules.assemble import within_capacity
from langquant.updaters.rules.extract import message
from langquant.updaters.rules.index import Candidate, Index

if TYPE_CHECKING:
    from langquant.judge.model import Answer, Judge

_FIELDS = {
    "rule": "constraints",
    "role": "role",
    "goal": "goal",
    "task": "subgoals",
    "decision": "decisions",
    "undecided": "open_threads",
}
#: The probability that a kind needs, and what it needs if the English cue words point the same way.
SURE, _AGREED = 0.6, 0.25
#: Of a message with more statements than this, few lay anything down, so a kind needs more.
_LONG, _IN_LONG = 3, 0.9
#: What a role or a goal needs, since it takes the place of the one before.
_HEADS = 0.85
#: What is this likely to be meant for one reply changes no rule.
PASSING = 0.3
#: Small talk is passed over only if the judge is this sure, and even then it reaches the shelf if it says anything.
_MERE_TALK = 0.85
#: A request that has this share of a rule's words makes an exception to it.
_EXCEPTS = 0.3
#: What may be a speaker's name at the head of a line, and the most characters in which someone says who they are.
_OPENER, _INTRODUCTION = re.compile(r"^\[?[^\W\d_][\w .'’()-]{0,30}(?:\]:?|[:：])(?=[ \t]*[^\s/])", re.MULTILINE), 40


class Statement(Struct, frozen=True):
    candidate: Candidate
    #: Where it stands in the message, and its text there.
    piece: Piece
    #: Empty if the judge did not read it: it is code, or in the middle of a very long message.
    kind: "Answer"
    #: The words by which its speaker named themselves.
    speaker: frozenset[str] = frozenset()

    def is_(self, kind: str, least: float = SURE) -> bool:
        return self.kind.get(kind, 0) >= least


def read(judge: "Judge", index: Index, text: str) -> list[Statement]:
    pieces = list(message.statements(text))
    prose = [piece for piece, _ in pieces if piece.kind != "code"]
    openers = [name.span() for piece in prose if (name := _OPENER.match(text, piece.start, piece.end))]
    kinds = judge.kinds(text, [*openers, *(piece.span for piece in prose)])
    for piece in (piece for piece in prose if piece.span in kinds and message.is_quoted(text, piece)):
        kinds[piece.span] = dict.fromkeys(kinds[piece.span], 0.0) | {"not-own": 1.0}
    names = sorted(span for span, kind in kinds.items() if kind["speaker"] >= SURE and _is_name(text, span))
    sure = _IN_LONG if len(prose) > _LONG else SURE
    judged = {piece.span: _field(index, piece, kinds[piece.span], sure) for piece in prose if piece.span in kinds}
    if sum(kind["not-own"] for kind in kinds.values()) * 2 > len(kinds):
        judged = {piece.span: "facts" for piece in prose} | judged
    # A label in words that are not the user's own, as "Rule:" in a pasted page, lays nothing down.
    pieces = [(piece, "" if kinds.get(piece.span, {}).get("not-own", 0) >= SURE else label) for piece, label in pieces]
    found = within_capacity(index, message.candidates(index, text, pieces, judged))
    said = [_statement(index, text, candidate, kinds) for candidate in found]
    return _named(text, list(_with_source(text, said)), names)


def speaker_of(item: Item) -> frozenset[str]:
    """Of an item that opens with its speaker's name, the words of that name."""
    spans = item.sources[-1].spans
    return content(item.text[: spans[0][1] - spans[0][0]]) if len(spans) == 2 else frozenset()


def _is_name(text: str, span: Span) -> bool:
    return span[1] - span[0] <= _INTRODUCTION and bool(content(text[slice(*span)]))


def _field(index: Index, piece: Piece, kind: "Answer", sure: float) -> str:
    cued = fields.field_of(piece.text, grammar.read(piece.text), index.state.turn)
    if cued == "style" and kind["rule"] + kind["role"] >= _AGREED:
        return cued
    for name, field in _FIELDS.items():
        needed = max(sure, _HEADS) if field in HEADER_FIELDS else sure
        if kind[name] >= (_AGREED if cued == field else needed):
            return cued if (field, cued) == ("open_threads", "uncertainties") else field
    if cued == "uncertainties" and kind["not-own"] + kind["one-off"] < SURE:
        return cued
    # Torn between a rule and a decision, the judge is still sure that something is settled.
    settled = max(("rule", "decision"), key=kind.__getitem__)
    return _FIELDS[settled] if kind["rule"] + kind["decision"] >= sure else "facts"


def _statement(index: Index, text: str, candidate: Candidate, kinds: "dict[Span, Answer]") -> Statement:
    keep = candidate.keep
    start, end = keep.spans[0][0], keep.spans[-1][1]
    said = Statement(candidate, Piece(start, end, text[start:end]), kinds.get((start, end), {}))
    if keep.field != "facts" or keep.lifetime is not None or not candidate.kept:
        return said
    chats = said.is_("small-talk", _MERE_TALK) and not grammar.read(keep.text).values
    rules = (item for item in index.state.items if item.field == "constraints")
    excepts = said.is_("one-off", PASSING) and any(
        share(content(it.text), content(keep.text)) >= _EXCEPTS for it in rules
    )
    return replace(said, candidate=Candidate(replace(keep, lifetime=1), True)) if chats or excepts else said


def _with_source(text: str, said: list[Statement]) -> Iterator[Statement]:
    """Words that are not the user's own stay with those that say whose they are, or they would read as the user's."""
    last: Statement | None = None
    for each in said:
        if last and each.is_("not-own") and each.piece.end - last.piece.start <= sentences.MAX_PROSE:
            first, then = last.candidate.keep, each.candidate.keep
            if first.field == then.field == "facts" and each.candidate.kept and _introduces(last):
                both = Piece(last.piece.start, each.piece.end, text[last.piece.start : each.piece.end])
                keep = replace(then, text=both.text, spans=(both.span,), value=round(first.value + then.value, 2))
                last = Statement(Candidate(keep, True), both, each.kind)
                continue
        if last:
            yield last
        last = each
    if last:
        yield last


def _introduces(said: Statement) -> bool:
    return said.piece.text.endswith((":", "：")) or not said.is_("fact")


def _named(text: str, said: list[Statement], names: list[Span]) -> list[Statement]:
    """Each statement opens with the last name that was given before it, which then needs no item of its own."""
    named = []
    for n, each in enumerate(said):
        keep, piece = each.candidate.keep, each.piece
        name = next((span for span in reversed(names) if span[0] <= piece.start), None)
        if name is None or keep.field in ("artifacts", "vocabulary") or (name == piece.span and n == len(said) - 1):
            named.append(each)
        elif name != piece.span and (rest := text[max(name[1], piece.start) : piece.end].lstrip()):
            words, spans = text[slice(*name)], (name, (piece.end - len(rest), piece.end))
            keep = replace(keep, text=f"{words} {rest}", spans=spans)
            named.append(replace(each, candidate=Candidate(keep, each.candidate.kept), speaker=content(words)))
    return named
