"""What the assistant puts to the user, to take or leave: single offers, and lists of options."""

import re

from langquant.decide.budget import SHORT_LIVED_SHARE
from langquant.english import sentences
from langquant.english.acts import cues
from langquant.english.grammar import read
from langquant.english.sentences import Piece
from langquant.proposal import Keep
from langquant.state import Item
from langquant.updaters.rules.index import Candidate, Index

#: How many later turns see a list of options. No other item of the rules lives just this long.
OPTION_TURNS = 3
#: Options are kept whole if they fill no more than this much of the room for short-lived items.
_WHOLE = 0.7
#: What a label and a line break add to an option, in characters.
_LABEL = 20

_OFFERS = cues(r"""
    (?:how|what) about|recommend|suggest|propose|you (?:should|could|might|may)|we (?:should|could)|^try|^consider|^use
    (?:shall|should) (?:i|we)|(?:would|do) you (?:like|want)|want me to|i can(?! see| understand| imagine)|let's
    i(?:'d| would) (?:use|go|pick)|confirm(?:ing|ation)?|verify|correct\?|right\?|^would .{1,200}\?
    ^(?:(?:ok|so),? )*you(?:'d| would)? (?:want|like|need)|^you(?:'ll| will| are)
""")
_PRESENTS = cues(r"i(?:'ve| have)? (?:found|located|have)|there(?:'s| is)|is (?:also )?(?:an?|one)|available")
_OWN_LIFE = re.compile(r"\b(?:[Mm]y|I['’]m|I was|I am)\b")
_MARKER = re.compile(r"(?:\*\*)?\(?\w{1,3}[.)] +$")
_NUMBER = re.compile(r"\W{0,3}(\d{1,3}|[a-hA-H])[.)] +")
_NAMED = re.compile(r"\W{0,4}(?:option|approach|alternative|plan|idea|step) (\d|[A-H])\b", re.IGNORECASE)


def is_offer(text: str) -> bool:
    if proposes(text):
        return True
    named = any(value.kind != "amount" for value in read(text).values)
    return named and bool(_PRESENTS.search(text)) and not is_about_self(text)


def proposes(text: str) -> bool:
    """Whether `text` is an offer in so many words, and does not only present something."""
    return bool(_OFFERS.search(text))


def is_about_self(text: str) -> bool:
    return bool(_OWN_LIFE.search(text))


def options(index: Index, reply: str, prose: list[Piece]) -> list[Candidate]:
    """The entries of the reply's lists, with their numbers. If they do not fit whole, the first sentence of each."""
    named = [piece for piece in prose if _NAMED.match(piece.text)]
    entries = named if len(named) > 1 else [piece for piece in prose if piece.number]
    if sum(len(piece.text) + _LABEL for piece in entries) > index.capacity * SHORT_LIVED_SHARE * _WHOLE:
        entries = [next(sentences.sentences(piece)) for piece in entries]
    found = []
    for piece in entries:
        reach = max(piece.start - len("**(100) "), 0)
        marker = _MARKER.search(reply, reach, piece.start)
        span = (marker.start() if marker else piece.start, piece.end)
        keep = Keep("open_threads", reply[span[0] : span[1]], "assistant", (span,), lifetime=OPTION_TURNS)
        found.append(Candidate(keep, True))
    return found


def latest_options(offered: list[Item]) -> list[Item]:
    """The options of the last list among `offered`, in its order. Beside a numbered list, bullets are its notes."""
    listed = [item for item in offered if item.expires == item.sources[0].turn + OPTION_TURNS]
    listed = [item for item in listed if item.expires == listed[-1].expires]
    return [item for item in listed if number(item.text)] or listed


def number(text: str) -> int:
    """The number that an option carries in its own text, or 0."""
    found = _NAMED.match(text) or _NUMBER.match(text)
    return sentences.ordinal(found[1]) if found else 0


def unnumbered(text: str) -> str:
    found = _NUMBER.match(text)
    return text[found.end() :] if found and not text.startswith("*") else text
