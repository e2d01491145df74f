"""Who said a proposed item, and where. An updater's word for it is never enough: the exchange is the evidence."""

import bisect
import re

from msgspec.structs import replace

from langquant.decide.reader import Meaning
from langquant.events import Refusal
from langquant.proposal import Keep
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Exchange, Item, Source, Span, Speaker, State

#: Far more characters than any tokenizer puts in a token of prose. Longer texts are refused without being read.
_MAX_CHARACTERS_A_TOKEN = 32
#: What may stand between two quoted pieces of one item.
_JOINT = re.compile(r"[\s…:;,.—–→-]*")
#: What stands in a corrected item for struck words, and before the correction.
_GAP = re.compile("[…→]")


class Evidence:
    """One exchange, read once for all the changes of a proposal."""

    def __init__(self, state: State, exchange: Exchange, updater: str, meaning: Meaning) -> None:
        self.state = state
        self.exchange = exchange
        self.updater = updater
        self.meaning = meaning

    def source(self, speaker: Speaker, spans: tuple[Span, ...] = (), *, supported: bool = True) -> Source:
        return Source(self.state.turn + 1, speaker, self.updater, spans, supported)

    def quote(self, speaker: Speaker, spans: tuple[Span, ...]) -> list[str] | None:
        """What the spans say, or None if one of them is empty or outside the message."""
        message = self.exchange.said_by(speaker)
        if not all(0 <= start < end <= len(message) for start, end in spans):
            return None
        return [message[start:end] for start, end in spans]

    def item(self, keep: Keep) -> Item | Refusal:
        """The item that `keep` asks for, with the sources that the exchange bears out."""
        if len(keep.text) + len(keep.term) > _MAX_CHARACTERS_A_TOKEN * self.state.settings.budget:
            return Refusal("an item was larger than the budget")
        expires = (
            self.state.turn + 1 + keep.lifetime
            if keep.lifetime is not None and keep.field not in HEADER_FIELDS
            else None
        )
        item = Item(0, keep.field, keep.text, (), keep.value, term=keep.term, expires=expires)
        if keep.accepts is not None:
            return self._accepted(keep, item)
        if keep.amends is not None:
            return self._amended(keep, item)
        source = self._attribute(keep)
        if source is None:
            return Refusal("an item's text was not what its spans say")
        if source.speaker != "user" and not keep.spans and (offer := self._offer(keep)):
            return replace(item, sources=(replace(offer.sources[0], spans=()), self.source("user")))
        day = self.exchange.day if self.exchange.day and self.meaning.has_relative_date(keep.text) else ""
        return replace(item, sources=(source,), day=day)

    def _accepted(self, keep: Keep, item: Item) -> Item | Refusal:
        offer = next((it for it in self.state.items if it.id == keep.accepts), None)
        # A correction may also cut one of the user's own items down to the part that still holds. Of a settled one,
        # that part is a mere fact.
        narrows = offer is not None and (
            (offer.field == keep.field in ("facts", "goal") and offer.id in keep.replaces)
            or (keep.field == "facts" and offer.field in (*SETTLED_FIELDS, "subgoals"))
        )
        if offer is None or not (narrows or offer.sources[-1].speaker == "assistant") or keep.text not in offer.text:
            return Refusal("what the user was said to accept is not among the assistant's items")
        if not (self.quote("user", keep.spans) if keep.spans else self.meaning.user_accepts):
            return Refusal("the user did not accept it", offer.id)
        sources = (_narrowed(offer, keep.text), self.source("user", keep.spans))
        return replace(item, sources=sources, day=offer.day if self.meaning.has_relative_date(keep.text) else "")

    def _amended(self, keep: Keep, item: Item) -> Item | Refusal:
        old = next((it for it in self.state.items if it.id == keep.amends), None)
        pieces = self.quote(keep.speaker, keep.spans)
        if old and pieces and keep.speaker == "user" and old.field != "artifacts" and _is_users(old):
            return self._corrected(keep, item, old, pieces)
        open_to_it = old and (old.field == "artifacts" or old.sources[-1].speaker == "assistant")
        if not (old and open_to_it) or old.field != keep.field or pieces is None:
            return Refusal("an item is amended by words of the exchange, and one of the user by the user alone")
        written = "\n".join((old.text, *pieces))
        if not all(line.strip() in written for line in keep.text.splitlines()):
            return Refusal("an amended item had a line that nobody wrote", old.id)
        return replace(item, sources=(self.source(keep.speaker) if pieces else replace(old.sources[0], spans=()),))

    def _corrected(self, keep: Keep, item: Item, old: Item, pieces: list[str]) -> Item | Refusal:
        """An item of the user, with words struck from it and with the user's new words after it."""
        written = " ".join((old.text, *pieces))
        if not all(part.strip() in written for part in _GAP.split(keep.text)):
            return Refusal("a corrected item had words that nobody wrote", old.id)
        days = ((self.exchange.day, " ".join(pieces)), (old.day, keep.text))
        day = next((day for day, text in days if day and self.meaning.has_relative_date(text)), "")
        return replace(item, sources=(replace(old.sources[0], spans=()), self.source("user", keep.spans)), day=day)

    def _offer(self, keep: Keep) -> Item | None:
        """The item of the last reply that a settled `keep` paraphrases, if the user has just accepted something."""
        if keep.field not in SETTLED_FIELDS or not self.meaning.user_accepts:
            return None
        for item in reversed(self.state.items):
            source = item.sources[-1]
            offered = (source.speaker, source.turn, source.supported) == ("assistant", self.state.turn, True)
            if offered and self.meaning.takes_up(keep.text, item):
                return item
        return None

    def _attribute(self, keep: Keep) -> Source | None:
        """The source of `keep`, or None if it has spans and they do not say its text."""
        if keep.spans:
            pieces = self.quote(keep.speaker, keep.spans)
            has_term = not keep.term or keep.term.casefold() in self.exchange.said_by(keep.speaker).casefold()
            return self.source(keep.speaker, keep.spans) if pieces and has_term and _spells(keep.text, pieces) else None
        if keep.field in SETTLED_FIELDS and self.meaning.turns_around(keep.text):
            return self.source("assistant", supported=False)
        speakers: tuple[Speaker, ...] = ("user", "assistant") if keep.speaker == "user" else ("assistant", "user")
        for speaker in speakers:
            if span := _locate(keep.text, self.exchange.said_by(speaker)):
                return self.source(speaker, (span,))
            if self.meaning.backs(self.exchange.said_by(speaker), f"{keep.term} {keep.text}"):
                return self.source(speaker)
        return self.source("assistant", supported=False)

    def is_users_word(self, source: Source, text: str) -> bool:
        """Whether the user said it in a sentence that can settle something."""
        if source.speaker != "user":
            return False
        return self.in_statement(source.spans) if source.spans else self.meaning.is_statement(text)

    def in_statement(self, spans: tuple[Span, ...]) -> bool:
        """Whether any of the spans touches a sentence of the user that can settle something."""
        for start, end in spans:
            before = bisect.bisect_left(self.meaning.statements, (end,))
            if before and self.meaning.statements[before - 1][1] > start:
                return True
        return False


def _is_users(item: Item) -> bool:
    return item.sources[-1].speaker in ("user", "hand")


def _narrowed(offer: Item, text: str) -> Source:
    """The source of `text`, which is all or part of the offer's."""
    source = offer.sources[0]
    if text == offer.text:
        return source
    if len(source.spans) != 1 or source.spans[0][1] - source.spans[0][0] != len(offer.text):
        return replace(source, spans=())
    start = source.spans[0][0] + offer.text.index(text)
    return replace(source, spans=((start, start + len(text)),))


def _spells(text: str, pieces: list[str]) -> bool:
    """Whether `text` is the pieces in order, but for white space and the punctuation that joins them."""
    rest = " ".join(text.split())
    for number, piece in enumerate(" ".join(piece.split()) for piece in pieces):
        at = rest.find(piece)
        if at < 0 or (at > 0 and not (number and _JOINT.fullmatch(rest, 0, at))):
            return False
        rest = rest[at + len(piece) :]
    return not rest


def _locate(text: str, message: str) -> Span | None:
    """Where `message` holds `text`, other than inside a longer word or number."""

    def joins(pair: str) -> bool:
        return len(pair) == 2 and pair.isascii() and pair.isalnum()

    start = message.find(text)
    end = start + len(text)
    if start < 0 or joins(message[max(start - 1, 0) : start + 1]) or joins(message[end - 1 : end + 1]):
        return None
    return start, end
