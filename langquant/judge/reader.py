"""The judge as `decide`'s reader. It answers what needs judgement, and leaves the comparing of words to `english`."""

import functools
from typing import TYPE_CHECKING

from langquant.english import sentences
from langquant.english.grammar import read
from langquant.english.reader import EnglishMeaning
from langquant.english.words import content, marked, share
from langquant.judge import VERSION
from langquant.state import Exchange, Item, Span, State

if TYPE_CHECKING:
    from langquant.judge.model import Answer, Judge

#: The probability at which the judge is taken at its word, and below which it overrules the English cue words.
_SURE, _DOUBTED = 0.8, 0.2
_CERTAIN = 0.99
#: Of a message or a reply, the judge is shown about this many characters.
_SHOWN = 240


class JudgeReader:
    name = "judge"
    version = VERSION

    def __init__(self, judge: "Judge") -> None:
        self._judge = judge

    def read(self, state: State, exchange: Exchange) -> "JudgedMeaning":
        return JudgedMeaning(state, exchange, self._judge)


class JudgedMeaning(EnglishMeaning):
    def __init__(self, state: State, exchange: Exchange, judge: "Judge") -> None:
        super().__init__(state, exchange)
        self._judge = judge

    @functools.cached_property
    def statements(self) -> list[Span]:
        """Not what was pasted or made up. A question counts if it lays something down: "¿Puedes tutearme?"."""
        cued = set(super().statements)

        def settles(span: Span) -> bool:
            kind = self._kinds.get(span)
            if kind is None or span in cued:
                return span in cued and not (kind and kind["not-own"] >= _SURE)
            return sum(kind[it] for it in ("rule", "decision", "role", "forget")) >= _SURE

        return list(filter(settles, sentences.spans(self.exchange.user)))

    @functools.cached_property
    def asks_to_forget(self) -> bool:
        return super().asks_to_forget or any(kind["forget"] >= _SURE for kind in self._kinds.values())

    @functools.cached_property
    def user_accepts(self) -> bool:
        last = [it for it in self.state.items if self._is_recent(it) and it.sources[-1].speaker == "assistant"]
        offers = [it for it in last if it.field == "open_threads"] or last
        cued = super().user_accepts
        return any(_weighed(cued, self._answer(it)["accepts"]) for it in offers[-2:]) if offers else cued

    def backs(self, said: str, text: str) -> bool:
        """Names and figures are still matched exactly."""
        cued = super().backs(said, text)
        if not cued and (marked(text) - content(said) or not content(text) & content(said)):
            return False
        # A change such as "use MySQL instead" takes its subject from the state, which the judge is not shown.
        leans = cued and self.revises(said) and bool((content(text) - content(said)) & self._settled_words)
        return leans or _weighed(cued, self._judge.supports(_closest(said, text), text))

    def turns_around(self, text: str) -> bool:
        message = self.exchange.user
        if share(content(text), content(message)) <= 0.5 or any(text == it for it in self._sentences):
            return super().turns_around(text)
        return super().turns_around(text) or self._judge.supports(_closest(message, text), text) < _DOUBTED

    @functools.cached_property
    def reply_refuses(self) -> bool:
        message, reply = self.exchange.user, self.exchange.assistant
        cued = super().reply_refuses
        # Past its opening, which is all that the judge sees, a reply is left to the cue words.
        if not reply.strip() or (cued and len(reply) > _SHOWN):
            return cued
        refuses = self._judge.refuses(message[-_SHOWN:], reply[:_SHOWN])
        # A false alarm holds up what the user asked for, and in English the cue words seldom miss a real refusal.
        return _weighed(cued, refuses) and (cued or refuses >= _CERTAIN or not read(reply[:_SHOWN]).english)

    def withdrawal(self, item: Item) -> str:
        said = _closest(self.told, item.text)
        return super().withdrawal(item) or (said if said and self._changes(said, item) else "")

    def supersedes(self, text: str, item: Item, *, alone: bool) -> bool:
        return super().supersedes(text, item, alone=alone) or self._changes(text, item)

    def stands_by(self, waiting: Item) -> bool:
        return super().stands_by(waiting) or self._answers(waiting, "accepts", unless=super().gives_up(waiting))

    def gives_up(self, waiting: Item) -> bool:
        return super().gives_up(waiting) or self._answers(waiting, "rejects", unless=False)

    def _answers(self, waiting: Item, label: str, *, unless: bool) -> bool:
        """A bare "ok" after a refusal gives in, so it takes more than one word to insist."""
        says_more = len(self.exchange.user.split()) > 1 or not self.exchange.user.isascii()
        return self._is_recent(waiting) and says_more and not unless and self._answer(waiting)[label] >= _SURE

    def _answer(self, offer: Item) -> "Answer":
        return self._judge.offers(self.exchange.user[:_SHOWN], [offer.text])[0]

    def _changes(self, text: str, item: Item) -> bool:
        return self._judge.changes([(text, item.text)])[0][0]["stands"] < _DOUBTED

    @functools.cached_property
    def _kinds(self) -> "dict[Span, Answer]":
        return self._judge.kinds(self.exchange.user, sentences.spans(self.exchange.user))


def _weighed(cued: bool, probability: float) -> bool:
    return probability >= (_DOUBTED if cued else _SURE)


def _closest(said: str, text: str) -> str:
    """All of a short text, and of a long one the two sentences that share most words with `text`."""
    if len(said) <= _SHOWN:
        return said
    ranked = sorted(sentences.spans(said), key=lambda span: -len(content(said[slice(*span)]) & content(text)))
    return " ".join(said[start:end] for start, end in sorted(ranked[:2]))
