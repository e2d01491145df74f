"""What the assistant puts to the user, to take or leave: single offers, and lists of options."""

import itertools
import re
from collections.abc import Iterator

from msgspec import Struct

from langquant.english import sentences
from langquant.english.acts import cues
from langquant.english.grammar import read
from langquant.state import Item

#: An option can be picked for this many turns.
OPTION_TURNS = 3

_OFFERS = cues(r"""
    (?:how|what) about|recommend|suggest|propose|you (?:should|could|might|may)|we (?:should|could)|^try|^consider|^use
    (?:shall|should) (?:i|we)|(?:would|do) you (?:like|want)|want me to|i can(?! see| understand| imagine)|let's
    i(?:'d| would) (?:use|go|pick)|confirm(?:ing|ation)?|verify|correct\?|right\?|^would .{1,200}\?
    ^(?:(?:ok|so),? )*you(?:'d| would)? (?:want|like|need)|^you(?:'ll| will| are)
""")
_PRESENTS = cues(r"i(?:'ve| have)? (?:found|located|have)|there(?:'s| is)|is (?:also )?(?:an?|one)|available")
_OWN_LIFE = re.compile(r"\b(?:[Mm]y|I['’]m|I was|I am)\b")
_SIGNS_OFF = cues(r"let me know|feel free|i hope (?:this|that) helps|hope that helps|good luck")
_ASKS_OF_THE_USER = cues(r"^(?:could|can|will) you")
_RIVALS = cues(r"""
    options?|alternativ\w+|opcion\w*|choices?|ways|way to|approaches|ideas|suggest(?:ions)?|possib\w+|names
    versions|directions
    which (?:one|of these|do you|would you)|(?:any|one) of these|pick one
    here are (?:two|three|four|five|a few|some)(?=:)
""")
_ENTRY = re.compile(
    r"""^[ ]?(?:\#{1,6}[ ])?(?:
        (?=\W{0,4}(?:option|approach|alternative|plan|idea|version|step)[ ](?P<named>\d|[A-H])\b)
        |(?P<bold>\*\*)?\(?(?P<number>\d{1,3}|[a-h])[.)](?:\*\*)?[ ]+|[-*+•–][ ]+)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


class Option(Struct, frozen=True):
    """An entry of a list in `item`: with its number or bullet, and without."""

    item: Item
    number: int
    entry: str
    text: str


def is_offer(text: str) -> bool:
    if _ASKS_OF_THE_USER.match(text) and "onfirm" not in text:
        return False
    if proposes(text):
        return True
    named = any(value.kind != "amount" for value in read(text).values)
    return named and bool(_PRESENTS.search(text)) and not is_about_self(text)


def proposes(text: str) -> bool:
    """Whether `text` is an offer in so many words, and does not only present something."""
    return bool(_OFFERS.search(text))


def is_about_self(text: str) -> bool:
    return bool(_OWN_LIFE.search(text))


def are_rivals(around: str) -> bool:
    """Whether the words `around` a list present it as options to choose among, and not as findings or steps."""
    return bool(_RIVALS.search(around))


def has_entries(text: str) -> bool:
    return _ENTRY.search(text) is not None


def introduction(text: str) -> str:
    """The words before a list's entries. An entry that is named "Option 1" introduces itself."""
    first = _ENTRY.search(text)
    return text[: first.end() + len("**Alternative") * bool(first["named"])] if first else text


def signs_off(text: str) -> bool:
    return bool(_SIGNS_OFF.match(text))


def latest_options(offered: list[Item]) -> list[Option]:
    """The entries of the last list among `offered`. Beside named or numbered entries, bullets are their notes."""
    found = [(item, list(_ENTRY.finditer(item.text))) for item in offered if "```" not in item.text]
    for _, turn in itertools.groupby(reversed(found), key=lambda pair: pair[0].sources[0].turn):
        listed = [pair for pair in turn if pair[1]][::-1]
        listed = [pair for pair in listed if pair[0].field == "open_threads"] or listed
        for kind in ("named", "number", 0):
            options = [
                option for item, marks in listed for option in _options(item, [m for m in marks if m[kind] is not None])
            ]
            if len(options) > 1:
                return options
    return []


def _options(item: Item, marks: list[re.Match[str]]) -> Iterator[Option]:
    for mark, following in itertools.zip_longest(marks, marks[1:]):
        entry = item.text[mark.start() : following.start() if following else None].strip()
        label = mark["named"] or mark["number"]
        bare = entry if mark["bold"] else item.text[mark.end() : following.start() if following else None].strip()
        yield Option(item, sentences.ordinal(label) if label else 0, entry, bare)
