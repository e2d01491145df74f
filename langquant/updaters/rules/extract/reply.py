"""The candidates in the reply. All of it stays for the next turn, and what says something lasts.

They are the assistant's, and worth less than the user's. Of the user's items they replace only pasted code.
"""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from langquant.english import acts, clauses, sentences
from langquant.english.acts import cues
from langquant.english.grammar import Reading, read
from langquant.english.sentences import Piece
from langquant.english.words import words
from langquant.proposal import Keep
from langquant.state import Exchange, Span
from langquant.updaters.rules import compare, passages
from langquant.updaters.rules.cues import is_aside, is_wish
from langquant.updaters.rules.extract import artifacts, drafts, offers
from langquant.updaters.rules.index import Candidate, Index, is_users, says
from langquant.updaters.rules.passages import Passage
from langquant.updaters.rules.supersede import versions
from langquant.updaters.rules.supersede.versions import Change
from langquant.updaters.rules.worth import FLOOR, worth

#: How many sentences of one reply may last, and one more for each so many tokens of budget.
_LASTING, _TOKENS_FOR_ONE_MORE = 2, 1500
#: What the assistant's words are worth against the user's: when asked for, and when volunteered.
_ANSWER, _ASIDE = 0.5, 0.25
#: A sentence of the reply lasts only if what is new in it is worth this much.
_NEWS = 0.55
#: What is left of that worth when the news has no value in it: general remarks are what a model rambles in.
_GENERAL = 0.6
#: A request stands within this many characters of the start or the end of a message, around whatever was pasted.
_REQUEST_REACH = 500
#: To a message that says nothing, a reply of up to this many characters and with no value in it is small talk too.
_PLEASANTRY = 70
#: A reply of one line and up to this many characters is talk, and is kept by sentences. Any other, by passages.
_TALK = 400
#: Sections are joined up to this many characters. Smaller items are recalled more exactly.
_PASSAGE = 700
#: What a passage is worth for each token, against an artifact: at the least, and more for each value that it has.
_SAID, _A_VALUE = 0.25, 0.08
#: A sentence at either end of a reply that is worth less than this is a courtesy.
_COURTESY = 0.3
#: A passage of up to this many characters can be an offer as a whole.
_OFFER = 200

_YES_OR_NO = re.compile(r"(?:Yes|No|Not \w+|Never|Always)[.!]?")
_RECALLS = cues(r"""
    you(?:'ve| have)? (?:\w+ )?(?:told|said|mentioned|asked|decided)|(?:my|the|these) notes|as an ai|language model
    we(?:'ve| have)? (?:\w+ )?(?:decided|agreed|discussed)
""")
_ASKS_TO_RECALL = cues(r"""
    what (?:do you (?:know|remember)|(?:did|have) (?:i|we))|(?:what|who|where|when)(?:'s| is| was| are| were) (?:my|our)
    (?:do|did) (?:i|we) (?:say|decide|live|work|agree)|remind me(?! to)|recap|so far\?|do you remember
""")


def candidates(index: Index, exchange: Exchange, told: list[Reading]) -> list[Candidate]:
    """`told` are the readings of what is being kept of the user's message."""
    reply, requests = exchange.assistant, _requests(exchange.user)
    blocks = passages.blocks(reply)
    draft = drafts.extent(blocks, requests, reply)
    body = passages.joined(reply, blocks[draft.start : draft.stop]) if draft else None
    if body and (
        worth(read(body.text)) < _NEWS or _are_options(body, exchange.user, blocks[max(draft.start - 1, 0)].text)
    ):
        body = None
    if not body and [block.kind for block in blocks] == ["prose"] and len(reply) <= _TALK and "\n" not in reply.strip():
        return _sentences(index, exchange, requests, told)
    before, after = (blocks[: draft.start], blocks[draft.stop :]) if body else (blocks, [])
    cut = [*passages.grouped(reply, before, _PASSAGE), *filter(None, [body]), *passages.grouped(reply, after, _PASSAGE)]
    found = list(_Passages(index, exchange, requests, told).candidates(passages.distinct(reply, cut), body))
    # Each amendment of an item holds the ones before it.
    last = {each.keep.amends: each for each in found}
    return [each for each in found if each.keep.amends is None or each is last[each.keep.amends]]


class _Passages:
    def __init__(self, index: Index, exchange: Exchange, requests: list[str], told: list[Reading]) -> None:
        self.index, self.exchange, self.told = index, exchange, told
        self.earlier = artifacts.open_to_revision(index)
        #: For each item that has been amended, where the passages stand that were worked into it.
        self.worked_in: dict[int, tuple[Span, ...]] = {}
        self.redone = drafts.reworks(requests)
        self.repeats = any(map(_ASKS_TO_RECALL.search, requests))
        self.passing = is_aside(exchange.user) or acts.refuses(exchange.assistant[:_TALK])

    def candidates(self, cut: list[Passage], draft: Passage | None) -> Iterator[Candidate]:
        closing = cut[-1].text if cut and cut[-1].kind == "prose" else ""
        for n, passage in enumerate(cut):
            lead = cut[n - 1].text if n and cut[n - 1].text.rstrip("*").endswith(":") else ""
            if passage.kind == "code":
                change = versions.of_code(
                    self.index, passage.text, self.earlier, self.exchange.user, lead or _caption(passage)
                )
                yield from self._kept("artifacts", passage, change)
                yield from artifacts.digest(self.index, Piece(*passage.span, passage.text), "assistant")
            elif passage is not draft and _are_options(passage, self.exchange.user, f"{lead}\n{closing}"):
                yield from self._said("open_threads", passage)
            elif passage is draft or passage.kind in ("quote", "table"):
                yield from self._kept("artifacts", passage, self._change(passage, made=True))
            elif passage.kind == "prose":
                yield from self._prose(passage, first=n == 0, last=n == len(cut) - 1)
            else:
                yield from self._said("facts", passage)

    def _prose(self, passage: Passage, *, first: bool, last: bool) -> Iterator[Candidate]:
        """A courtesy that opens the reply, and a question or an offer that closes it, are items of their own."""
        said = list(sentences.sentences(Piece(*passage.span, passage.text)))
        opening = list(itertools.takewhile(_is_courtesy, said)) if first else []
        closing = list(itertools.takewhile(_closes, reversed(said[len(opening) :][-2:])))[::-1] if last else []
        middle = said[len(opening) : len(said) - len(closing)]
        yield from (_for_a_turn("facts", piece, 0) for piece in opening)
        if middle:
            text = self.exchange.assistant[middle[0].start : middle[-1].end]
            for part, span in passages.parts(text, middle[0].start, sentences.MAX_PROSE):
                offered = len(part) <= _OFFER and offers.proposes(part)
                yield from self._said("open_threads" if offered else "facts", Passage(*span, part, "prose"))
        for piece in closing:
            news = _news(self.index, piece, self.told)
            yield _for_a_turn("open_threads", piece, round(news * _ASIDE, 2) if news > FLOOR else 0)

    def _said(self, field: str, passage: Passage) -> Iterator[Candidate]:
        reading = read(passage.text)
        terms = compare.telling(reading)
        fresh = terms - self.index.known(reading.terms)
        introduces = passage.text.endswith(":") and len(passage.text) <= _PLEASANTRY
        if introduces or (worth(reading) < _COURTESY and passage.kind == "prose"):
            value = FLOOR if worth(reading) >= _COURTESY else 0
            yield _for_a_turn(field, Piece(*passage.span, passage.text), value)
            return
        passing = self.passing or (self.repeats and len(fresh) * 2 < len(terms))
        share = min(_SAID + _A_VALUE * len(reading.values) * _OFFER / max(len(passage.text), _OFFER), 1)
        change = Change() if passing else self._change(passage, made=False)
        yield from self._kept(field, passage, change, share=share, lifetime=1 if passing else None)

    def _change(self, passage: Passage, *, made: bool) -> Change:
        redone, self.redone = self.redone and made, self.redone and not made
        return versions.of_text(self.index, passage, self.earlier, self.exchange.user, made=made, redone=redone)

    def _kept(self, field: str, passage: Passage, change: Change, **how: Any) -> Iterator[Candidate]:
        """Later passages see the earlier items as this one leaves them. A list that revises an artifact is one too."""
        change = replace(change, replaces=tuple(old for old in change.replaces if old not in self.worked_in))
        if any(item.id in change.replaces and item.field == "artifacts" for item in self.earlier):
            field = "artifacts"
        self.earlier = [item for item in self.earlier if item.id not in change.replaces]
        for each in artifacts.kept(self.index, field, passage.text, passage.span, "assistant", change, **how):
            keep = each.keep
            if keep.amends is not None:
                self.worked_in[keep.amends] = spans = (*self.worked_in.get(keep.amends, ()), *keep.spans)
                self.earlier = [replace(it, text=keep.text) if it.id == keep.amends else it for it in self.earlier]
                keep = replace(keep, spans=spans)
            yield Candidate(keep, each.kept)


def _caption(code: Passage) -> str:
    return code.text.partition("```")[0][:_OFFER]


def _are_options(passage: Passage, message: str, around: str) -> bool:
    if not offers.has_entries(passage.text):
        return False
    own = offers.introduction(passage.text)
    return passage.kind != "table" and offers.are_rivals(f"{own}\n{around}\n{message[-_OFFER:]}")


def _is_courtesy(piece: Piece) -> bool:
    """A bare "Yes." or "No." is the answer itself."""
    reading = read(piece.text)
    if _exclaims(piece) and not reading.has_verb:
        return True
    answers = reading.negated or piece.text.lower().startswith("yes")
    return (
        not (answers or _has_inner_value(piece)) and reading.english and worth(replace(reading, values=())) < 2 * FLOOR
    )


def _exclaims(piece: Piece) -> bool:
    return piece.text.endswith("!") and not _has_inner_value(piece)


def _is_interjection(piece: Piece) -> bool:
    """In whichever language: "Ha!", "¡Estupendo!"."""
    return piece.text.endswith("!") and piece.text.strip("¡!").isalpha() and len(words(piece.text)) == 1


def _closes(piece: Piece) -> bool:
    return piece.text.endswith(("?", "？")) or offers.signs_off(piece.text)


def _for_a_turn(field: str, piece: Piece, value: float) -> Candidate:
    """With a `value` of 0 it is gone afterwards, and with any other it is on the shelf."""
    return Candidate(Keep(field, piece.text, "assistant", (piece.span,), value, lifetime=1), True)


def _requests(message: str) -> list[str]:
    ends = (message[:_REQUEST_REACH], message[_REQUEST_REACH:][-_REQUEST_REACH:])
    return [clauses.trim(piece).text for end in ends if end for piece in sentences.split(end) if piece.kind != "code"]


def _sentences(index: Index, exchange: Exchange, requests: list[str], told: list[Reading]) -> list[Candidate]:
    """The sentences with the most news last, and the others stay for a turn. Mere small talk is not kept at all."""
    whole = [part for piece in sentences.split(exchange.assistant) for part in sentences.sentences(piece)]
    parts = list(map(clauses.trim, whole))
    news = [0 if len(parts) > 1 and _is_interjection(part) else _news(index, part, told) for part in parts]
    asked = any(acts.is_question(text) or is_wish(text) or read(text).imperative for text in requests)
    if len(parts) == 1 and parts[0].text.rstrip(".!").isalpha() and not asked:
        return []  # An acknowledgement, in whichever language.
    if not (told or asked) and len(exchange.assistant) <= _PLEASANTRY and not any(map(_has_inner_value, parts)):
        news = [min(each, FLOOR) for each in news]
    passing = any(map(_ASKS_TO_RECALL.search, requests)) or acts.refuses(exchange.assistant) or is_aside(exchange.user)
    room = 0 if passing else _LASTING + index.state.settings.budget // _TOKENS_FOR_ONE_MORE
    best = set(sorted((n for n in range(len(parts)) if news[n] >= _NEWS), key=lambda n: -news[n])[:room])
    if index.state.settings.recall_room and not passing:
        # Eviction then loses nothing, so a sentence stays for as long as there is room for it.
        best |= {n for n, part in enumerate(parts) if news[n] > FLOOR and not _exclaims(part)}
    said_something = any(each > FLOOR for each in news) or any(
        worth(read(it.text)) >= _COURTESY for it in parts if asked
    )
    if parts and any(acts.is_question(text) and not acts.is_request(text) for text in requests):
        said_something = True
        # A bare "No." has no news in it, and is the whole answer.
        news[0] = max(news[0], 2 * FLOOR) if _YES_OR_NO.fullmatch(whole[0].text) else news[0]
    found = []
    for n, (piece, part) in enumerate(zip(whole, parts, strict=True)):
        offer, question = offers.is_offer(part.text), acts.is_question(part.text)
        weight = _ANSWER if (asked or offer) and not offers.is_about_self(part.text) else _ASIDE
        value = round(news[n] * weight, 2) if news[n] > FLOOR else 0
        keep = Keep("open_threads" if offer or question else "facts", piece.text, "assistant", (piece.span,), value)
        if n in best and (not question or (offer and read(part.text).values)):
            found.append(Candidate(keep, True))
        else:
            needed = said_something or question or (offer and worth(read(part.text)) >= FLOOR)
            found.append(Candidate(replace(keep, lifetime=1), needed))
    return found


def _has_inner_value(piece: Piece) -> bool:
    """A capital at the start of a sentence makes "Sleep well" look as if it had a name."""
    return any(value.start or value.kind != "name" for value in read(piece.text).values)


def _news(index: Index, piece: Piece, told: list[Reading]) -> float:
    """The worth of what `piece` adds. What only repeats the user, or gets the user wrong, adds nothing."""
    reading = read(piece.text)
    fresh = compare.telling(reading).difference(index.known(reading.terms), *(old.terms for old in told))
    if not fresh or piece.kind == "heading" or piece.text.endswith(":") or _RECALLS.search(piece.text):
        return 0
    values = tuple(v for v in reading.values if v.key in fresh and not any(says(old, v) for old in told))
    if values:
        users = (old for item, old in index.sharing(reading.terms) if is_users(item))
        # The assistant says "you" where the user said "I".
        turned = replace(reading, person="i") if reading.person == "you" else reading
        if any(compare.changed(old, turned) for old in (*told, *users)):
            return 0
    news = worth(replace(reading, values=values, words=reading.words & fresh))
    return news if values or not reading.english else news * _GENERAL
