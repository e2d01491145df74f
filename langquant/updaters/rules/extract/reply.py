"""The candidates in the reply. They are the assistant's, worth less than the user's, and replace none of them."""

import re

from msgspec.structs import replace

from langquant.english import acts, clauses, sentences
from langquant.english.acts import cues
from langquant.english.grammar import Reading, read
from langquant.english.sentences import Piece
from langquant.proposal import Keep
from langquant.state import Exchange
from langquant.updaters.rules import compare
from langquant.updaters.rules.cues import is_wish
from langquant.updaters.rules.extract import artifacts, offers
from langquant.updaters.rules.index import Candidate, Index, is_users, says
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

_COMPOSE = cues(r"""
    (?:write|draft|compose|create|give me|make me) (?:\w+ ){0,4}(?:e-?mail|letter|poem|haiku|story|message|post)
    ^(?:please |(?:can|could|would) you (?:please )?)?(?:write|draft|compose|translate)(?= an? | me | the | this|:| in)
""")
_REWORK = cues(r"""
    make (?:it|that|this) (?:a (?:bit|little) |much |even )?(?:\w+er|more|less|sound|rhyme|formal|casual)
    (?:shorten|expand|rewrite|rephrase|reword|simplify|polish|tighten|redo|refactor|fix) (?:it|that|this)
    ^(?:shorter|longer|simpler)|too (?:long|short|formal|wordy)
""")
_RECALLS = cues(r"""
    you(?:'ve| have)? (?:\w+ )?(?:told|said|mentioned|asked|decided)|(?:my|the|these) notes|as an ai|language model
    we(?:'ve| have)? (?:\w+ )?(?:decided|agreed|discussed)
""")
_ASKS_TO_RECALL = cues(r"""
    what (?:do you (?:know|remember)|(?:did|have) (?:i|we))|(?:what|who|where|when)(?:'s| is| was| are| were) (?:my|our)
    (?:do|did) (?:i|we) (?:say|decide|live|work|agree)|remind me(?! to)|recap|so far\?|do you remember
""")
_SIGNS_OFF = re.compile(r"let me know|would you like|feel free|want me|i hope this helps", re.IGNORECASE)


def candidates(index: Index, exchange: Exchange, told: list[Reading]) -> list[Candidate]:
    """`told` are the readings of what is being kept of the user's message."""
    first = {piece.text: piece for piece in reversed(sentences.split(exchange.assistant))}
    pieces = sorted(first.values(), key=lambda piece: piece.start)
    requests = _requests(exchange.user)
    revises = _reworked(index) if any(map(_REWORK.search, requests)) else ()
    prose = [piece for piece in pieces if piece.kind != "code"]
    code = [piece for piece in pieces if piece.kind == "code"]
    made = [
        c for n, piece in enumerate(code) for c in artifacts.artifact(index, piece, "assistant", () if n else revises)
    ]
    options = offers.options(index, exchange.assistant, prose)
    listed = {option.keep.spans[0][1] for option in options}
    said = [*options, *_sentences(index, exchange, [p for p in prose if p.end not in listed], requests, told)]
    if not code and len(options) * 2 <= len(prose) and (body := _composed(exchange.assistant, prose, requests)):
        made = artifacts.artifact(index, body, "assistant", revises)[:1]
        said = [Candidate(each.keep, each.kept and not made[0].kept) for each in said]
    return sorted((*made, *said), key=lambda candidate: candidate.keep.spans)


def _requests(message: str) -> list[str]:
    ends = (message[:_REQUEST_REACH], message[_REQUEST_REACH:][-_REQUEST_REACH:])
    return [clauses.trim(piece).text for end in ends if end for piece in sentences.split(end) if piece.kind != "code"]


def _reworked(index: Index) -> tuple[int, ...]:
    """The artifact that the user asks to have redone: the last that the assistant made, if it is recent."""
    recent = (item for item, _ in index.recent(offers.OPTION_TURNS))
    return tuple(item.id for item in recent if item.field == "artifacts" and not is_users(item))[:1]


def _composed(reply: str, prose: list[Piece], requests: list[str]) -> Piece | None:
    """The text that the user asked to have written, without the words that hand it over."""
    if not prose or not any(_COMPOSE.search(text) or _REWORK.search(text) for text in requests) or acts.refuses(reply):
        return None
    opening = next((n + 1 for n, piece in enumerate(prose[:2]) if piece.text.endswith(":")), 0)
    body = prose[opening:] or prose
    if len(body) > 1 and _SIGNS_OFF.match(body[-1].text):
        body = body[:-1]
    text = reply[body[0].start : body[-1].end]
    return Piece(body[0].start, body[-1].end, text) if worth(read(text)) >= _NEWS else None


def _sentences(
    index: Index, exchange: Exchange, prose: list[Piece], requests: list[str], told: list[Reading]
) -> list[Candidate]:
    """The few sentences with the most news last. A closing question, an offer and the gist stay for one turn."""
    parts = [clauses.trim(part) for piece in prose for part in sentences.sentences(piece)]
    news = [_news(index, part, told) for part in parts]
    asked = any(acts.is_question(text) or is_wish(text) or read(text).imperative for text in requests)
    if len(parts) == 1 and parts[0].text.rstrip(".!").isalpha() and not asked:
        return []  # An acknowledgement, in whichever language.
    if not (told or asked) and len(exchange.assistant) <= _PLEASANTRY and not any(map(_has_inner_value, parts)):
        news = [min(each, FLOOR) for each in news]
    repeats = any(map(_ASKS_TO_RECALL.search, requests)) or acts.refuses(exchange.assistant)
    room = 0 if repeats else _LASTING + index.state.settings.budget // _TOKENS_FOR_ONE_MORE
    best = set(sorted((n for n in range(len(parts)) if news[n] >= _NEWS), key=lambda n: -news[n])[:room])
    found = []
    for n, part in enumerate(parts):
        text, reading = part.text, read(part.text)
        offer, question = offers.is_offer(text), acts.is_question(text)
        weight = _ANSWER if (asked or offer) and not offers.is_about_self(text) else _ASIDE
        value = round(max(news[n], FLOOR) * weight, 2)
        keep = Keep("open_threads" if offer or question else "facts", text, "assistant", (part.span,), value)
        if n in best and (not question or (offer and reading.values)):
            found.append(Candidate(keep, True))
        else:
            telling = (offer and worth(reading) >= FLOOR) or (n == 0 and news[n] > 2 * FLOOR)
            needed = (question and n >= len(parts) - 2) or (telling and not repeats)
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
