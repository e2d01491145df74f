"""Who said a proposed item, and where. An updater's word for it is never enough: the exchange is the evidence."""

import bisect
import functools
import re

from msgspec.structs import replace

from langquant.english import acts
from langquant.english.words import content, marked, share
from langquant.events import Refusal
from langquant.proposal import Keep
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Exchange, Item, Source, Span, Speaker, State

#: A paraphrase is a speaker's when the speaker said this share of its content words. It is over a half, so that of
#: "use X for caching" the subject alone is not enough.
SUPPORT = 0.6
#: Words with which a model reports what was said. They are neither evidence nor invention.
_REPORTING = content(
    "user assistant wants prefers likes decided decision chose chosen agreed said asked requested stated mentioned "
    "use used using always never avoid rule constraint goal role style named called"
)
#: Far more characters than any tokenizer puts in a token of prose. Longer texts are refused without being read.
_MAX_CHARACTERS_A_TOKEN = 32
#: What may stand between two quoted pieces of one item.
_JOINT = re.compile(r"[\s…:;,.—–→-]*")


class Evidence:
    """One exchange, read once for all the changes of a proposal."""

    def __init__(self, state: State, exchange: Exchange, updater: str) -> None:
        self.state = state
        self.exchange = exchange
        self.updater = updater

    @functools.cached_property
    def statements(self) -> list[Span]:
        """The user's sentences that can settle something."""
        message = self.exchange.user
        return [(start, end) for start, end in acts.sentences(message) if acts.can_settle(message[start:end])]

    @functools.cached_property
    def told(self) -> str:
        return "\n".join(self.exchange.user[start:end] for start, end in self.statements)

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
        expires = self.state.turn + 1 + keep.lifetime if keep.lifetime and keep.field not in HEADER_FIELDS else None
        item = Item(0, keep.field, keep.text, (), keep.value, term=keep.term, expires=expires)
        if keep.accepts is not None:
            return self._accepted(keep, item)
        source = self._attribute(keep)
        if source is None:
            return Refusal("an item's text was not what its spans say")
        if source.speaker != "user" and not keep.spans and (offer := self._offer(keep)):
            return replace(item, sources=(replace(offer.sources[0], spans=()), self.source("user")))
        day = self.exchange.day if self.exchange.day and acts.has_relative_date(keep.text) else ""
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
        if not (self.quote("user", keep.spans) if keep.spans else acts.accepts(self.told)):
            return Refusal("the user did not accept it", offer.id)
        sources = (_narrowed(offer, keep.text), self.source("user", keep.spans))
        return replace(item, sources=sources, day=offer.day if acts.has_relative_date(keep.text) else "")

    def _offer(self, keep: Keep) -> Item | None:
        """The item of the last reply that a settled `keep` paraphrases, if the user has just accepted something."""
        if keep.field not in SETTLED_FIELDS or not acts.accepts(self.told):
            return None
        for item in reversed(self.state.items):
            source = item.sources[-1]
            offered = (source.speaker, source.turn, source.supported) == ("assistant", self.state.turn, True)
            if (
                offered
                and content(keep.text) & content(item.text)
                and self.backs(f"{item.text}\n{self.told}", keep.text)
            ):
                return item
        return None

    def _attribute(self, keep: Keep) -> Source | None:
        """The source of `keep`, or None if it has spans and they do not say its text."""
        if keep.spans:
            pieces = self.quote(keep.speaker, keep.spans)
            has_term = not keep.term or keep.term.casefold() in self.exchange.said_by(keep.speaker).casefold()
            return self.source(keep.speaker, keep.spans) if pieces and has_term and _spells(keep.text, pieces) else None
        if keep.field in SETTLED_FIELDS and self._turns_around(keep.text):
            return self.source("assistant", supported=False)
        speakers: tuple[Speaker, ...] = ("user", "assistant") if keep.speaker == "user" else ("assistant", "user")
        for speaker in speakers:
            if span := _locate(keep.text, self.exchange.said_by(speaker)):
                return self.source(speaker, (span,))
            if self.backs(self.exchange.said_by(speaker), f"{keep.term} {keep.text}"):
                return self.source(speaker)
        return self.source("assistant", supported=False)

    def is_users_word(self, source: Source, text: str) -> bool:
        """Whether the user said it in a sentence that can settle something."""
        if source.speaker != "user":
            return False
        return self.in_statement(source.spans) if source.spans else self.backs(self.told, text)

    def in_statement(self, spans: tuple[Span, ...]) -> bool:
        """Whether any of the spans touches a sentence of the user that can settle something."""
        for start, end in spans:
            before = bisect.bisect_left(self.statements, (end,))
            if before and self.statements[before - 1][1] > start:
                return True
        return False

    def backs(self, said: str, text: str) -> bool:
        """Whether `said` has most words of `text`, and each of its names and values that is not already settled."""
        words = content(text) - _REPORTING
        missing = words - content(said)
        if share(words, content(said)) < SUPPORT:
            # "Use MySQL instead" leaves the subject to be read from the decision that it changes.
            return bool(words - self._settled_words) and missing <= self._settled_words and acts.revises(said)
        return not missing or not missing & (marked(text) | self._replys_names) - self._settled_words

    def _turns_around(self, text: str) -> bool:
        """Whether `text` affirms what the user denied, as "use Redis" does with "do not use Redis"."""
        return not acts.negates(text) and share(content(text) - _REPORTING, self._denied) > 0.5

    @functools.cached_property
    def _denied(self) -> frozenset[str]:
        return content(acts.negated_part(self.exchange.user))

    @functools.cached_property
    def _replys_names(self) -> frozenset[str]:
        return marked(self.exchange.assistant)

    @functools.cached_property
    def _settled_words(self) -> frozenset[str]:
        return frozenset().union(*(content(item.text) for item in self.state.items if item.field in SETTLED_FIELDS))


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
