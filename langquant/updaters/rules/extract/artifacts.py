"""Code, logs, tables and drafts. Each takes the place of its last version, and a long one is cut into several items."""

import re
from collections.abc import Iterator

from langquant.english.sentences import MAX_PROSE, Piece
from langquant.proposal import Keep
from langquant.state import Item, Span, Speaker
from langquant.updaters.rules.index import CHARACTERS_A_TOKEN, Candidate, Index
from langquant.updaters.rules.passages import parts
from langquant.updaters.rules.supersede import versions
from langquant.updaters.rules.supersede.code import defines
from langquant.updaters.rules.supersede.versions import Change

#: A block that takes more than this share of the budget also has its most telling lines kept by themselves.
_LARGE = 0.4
#: What an artifact is worth for each token: about as much as a fact.
_WORTH_A_TOKEN = 0.07
#: How many lines stand in for a large block.
_DIGEST_LINES = 8

_TROUBLE = re.compile(r"error|exception|fatal|fail|panic|denied|refused|timed? ?out|warn", re.IGNORECASE)
_LINE = re.compile(r"\S[^\r\n]*")
_VARYING = re.compile(r"\b[0-9a-f]{6,}\b|\d+")


def open_to_revision(index: Index) -> list[Item]:
    """What the assistant wrote, and what the user pasted."""
    lasting = (item for item in index.state.items if item.expires is None and not item.pinned)
    return [
        item
        for item in lasting
        if item.field == "artifacts" or (item.sources[-1].speaker == "assistant" and not item.waiting)
    ]


def pasted(index: Index, piece: Piece, message: str) -> list[Candidate]:
    """A block in the user's message. Of a large one the state takes a digest, and the shelf takes all."""
    change = versions.of_code(index, piece.text, open_to_revision(index), message[: piece.start])
    # What is pasted may be only an excerpt, so it is never worked into another item.
    change = Change(change.replaces)
    if len(piece.text) <= index.capacity * _LARGE:
        return list(kept(index, "artifacts", piece.text, piece.span, "user", change))
    return [
        *kept(index, "artifacts", piece.text, piece.span, "user", change, lifetime=0),
        *digest(index, piece, "user"),
    ]


def digest(index: Index, piece: Piece, speaker: Speaker) -> list[Candidate]:
    lines = _digest(piece) if len(piece.text) > index.capacity * _LARGE else ()
    return [Candidate(Keep("artifacts", line.text, speaker, (line.span,)), True) for line in lines]


def kept(
    index: Index,
    field: str,
    text: str,
    span: Span,
    speaker: Speaker,
    change: Change,
    *,
    share: float = 1,
    lifetime: int | None = None,
) -> Iterator[Candidate]:
    """The items for `text`, and for what it leaves of earlier ones. It is worth `share` of an artifact as long."""

    def value(text: str) -> float:
        return round(share * _WORTH_A_TOKEN * len(text) / CHARACTERS_A_TOKEN, 3)

    for item, rest in change.remains:
        yield Candidate(Keep("artifacts", rest, speaker, (), value(rest), amends=item.id), True)
    if change.host:
        item, whole = change.host
        yield Candidate(Keep("artifacts", whole, speaker, (span,), value(whole), amends=item.id), True)
        return
    for n, (part, at) in enumerate(parts(text, span[0], index.largest_item)):
        replaces = () if n else change.replaces
        yield Candidate(Keep(field, part, speaker, (at,), value(part), replaces, lifetime=lifetime), True)


def _digest(piece: Piece) -> list[Piece]:
    """Errors and definitions first, then the lines least like the others. Lines that differ in numbers are one."""
    shapes: dict[str, list[re.Match[str]]] = {}
    for line in _LINE.finditer(piece.text):
        if len(line[0]) <= MAX_PROSE and any(map(str.isalpha, line[0])) and not line[0].startswith(("```", "~~~")):
            shapes.setdefault(_VARYING.sub("0", line[0]), []).append(line)
    ranked = sorted(
        shapes.values(), key=lambda like: (not defines(like[0][0]), not _TROUBLE.search(like[0][0]), len(like))
    )
    chosen = sorted((like[0] for like in ranked[:_DIGEST_LINES]), key=lambda line: line.start())
    return [piece.part(line.start(), line.start() + len(line[0].rstrip())) for line in chosen]
