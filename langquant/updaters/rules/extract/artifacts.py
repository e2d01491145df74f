"""Code, logs and pasted files. A block is kept whole; of one too large for that, the lines that say the most."""

import re

from langquant.english.sentences import MAX_PROSE, Piece
from langquant.proposal import Keep
from langquant.state import Speaker
from langquant.updaters.rules.index import CHARACTERS_A_TOKEN, Candidate, Index

#: The share of the budget that one block may take.
BLOCK_SHARE = 0.4
#: What an artifact is worth for each token: about half of what a fact is.
_WORTH_A_TOKEN = 0.03
#: How many lines stand in for a block that is too large.
_DIGEST_LINES = 8

_DEFINES = re.compile(
    r"^[ \t]{0,16}(?:(?:export|pub|async|default|static|public) ){0,3}"
    r"(?:def|class|function|fn|func|struct|interface|enum|type|CREATE (?:TABLE|VIEW)) (\w+)",
    re.MULTILINE,
)
_TROUBLE = re.compile(r"error|exception|fatal|fail|panic|denied|refused|timed? ?out|warn", re.IGNORECASE)
_LINE = re.compile(r"\S[^\r\n]*")
_VARYING = re.compile(r"\b[0-9a-f]{6,}\b|\d+")


def artifact(index: Index, piece: Piece, speaker: Speaker, revises: tuple[int, ...] = ()) -> list[Candidate]:
    """The candidates for a block. It replaces `revises`, and the blocks of which it defines every name anew."""
    fits = len(piece.text) <= index.capacity * BLOCK_SHARE
    value = max(1.0, _WORTH_A_TOKEN * len(piece.text) / CHARACTERS_A_TOKEN)
    replaces = tuple(dict.fromkeys((*revises, *_redefined(index, piece.text, speaker))))
    whole = Candidate(Keep("artifacts", piece.text, speaker, (piece.span,), value, replaces), fits)
    if fits:
        return [whole]
    return [whole, *(Candidate(Keep("artifacts", line.text, speaker, (line.span,)), True) for line in _digest(piece))]


def _redefined(index: Index, text: str, speaker: Speaker) -> list[int]:
    names = set(_DEFINES.findall(text))
    blocks = (item for item in index.state.items if item.field == "artifacts" and not item.pinned)
    own = (item for item in blocks if speaker == "user" or item.sources[-1].speaker == "assistant")
    return [item.id for item in own if set() < set(_DEFINES.findall(item.text)) <= names] if names else []


def _digest(piece: Piece) -> list[Piece]:
    """Errors and definitions first, then the lines least like the others. Lines that differ in numbers are one."""
    shapes: dict[str, list[re.Match[str]]] = {}
    for line in _LINE.finditer(piece.text):
        if len(line[0]) <= MAX_PROSE and any(map(str.isalpha, line[0])) and not line[0].startswith(("```", "~~~")):
            shapes.setdefault(_VARYING.sub("0", line[0]), []).append(line)
    ranked = sorted(
        shapes.values(), key=lambda like: (not _DEFINES.match(like[0][0]), not _TROUBLE.search(like[0][0]), len(like))
    )
    chosen = sorted((like[0] for like in ranked[:_DIGEST_LINES]), key=lambda line: line.start())
    return [piece.part(line.start(), line.start() + len(line[0].rstrip())) for line in chosen]
