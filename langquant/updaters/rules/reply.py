"""The candidates in the reply. They are the assistant's, worth less than the user's, and replace none of them."""

import re

from msgspec.structs import replace

from langquant.budget import SHORT_LIVED_SHARE
from langquant.language import acts, clauses, spans
from langquant.language.grammar import Reading, read
from langquant.language.spans import Piece
from langquant.proposal import Keep
from langquant.state import Exchange
from langquant.updaters.rules import blocks
from langquant.updaters.rules.filing import cues
from langquant.updaters.rules.memory import Candidate, Memory, is_users, says
from langquant.updaters.rules.frames import contradicts
from langquant.updaters.rules.revision import is_wish
from langquant.updaters.rules.worth import FLOOR, is_telling, worth

#: How many later turns see a list of options.
OPTION_TURNS = 3
#: How many sentences of one reply may last, and one more for each so many tokens of budget.
_LASTING, _TOKENS_FOR_ONE_MORE = 2, 1500
#: What the assistant's words are worth against the user's: when asked for, and when volunteered.
_ANSWER, _ASIDE = 0.5, 0.25
#: A sentence of the reply lasts only if what is new in it is worth this much.
_NEWS = 0.55
#: Only so many pieces of a reply are read as candidates. The rest is still part of an artifact.
_MAX_PIECES = 400

_COMPOSE = cues(r"""
    (?:write|draft|compose|generate|create|give me|make me) (?:\w+ ){0,4}(?:e-?mail|letter|poem|haiku|story|message|post)
    ^(?:please |(?:can|could|would) you (?:please )?)?(?:write|draft|compose|translate|summari[sz]e)
""")
_REWORK = cues(r"""
    make (?:it|that|this) (?:a (?:bit|little) |much |even )?(?:\w+er|more|less|sound|rhyme|formal|casual)
    (?:shorten|expand|rewrite|rephrase|reword|simplify|translate|polish|tighten|redo|refactor|fix) (?:it|that|this)
    ^(?:shorter|longer|simpler)|too (?:long|short|formal|wordy)
""")
_OFFERS = cues(r"""
    (?:how|what) about|recommend|suggest|propose|you (?:should|could|might|may)|we (?:should|could)|i(?:'d| would) (?:use|go)
    (?:shall|should) (?:i|we)|(?:would|do) you (?:like|want)|want me to|i can|let's|confirm|verify|^try|^consider|^use
    ^(?:(?:ok|so),? )*you(?:'d| would)? (?:want|like|need)|^you(?:'ll| will| are)|correct\?|right\?|^would .*\?
""")
_PRESENTS = cues(r"i(?:'ve| have)? (?:found|located|have)|there(?:'s| is)|(?:is|'s) (?:also )?(?:an?|one)|available")
_RECALLS = cues(r"""
    you(?:'ve| have)? (?:\w+ )?(?:told|said|mentioned|asked|decided)|we(?:'ve| have)? (?:\w+ )?(?:decided|agreed|discussed)
    (?:my|the|these) notes|as an ai|language model
""")
_ASKS_TO_RECALL = cues(r"""
    what (?:do you (?:know|remember)|(?:did|have) (?:i|we))|(?:what|who|where|when)(?:'s| is| was| are| were) (?:my|our)
    (?:do|did) (?:i|we) (?:say|decide|live|work|agree)|remind me (?!to)|recap|so far|do you remember
""")
_OWN_LIFE = re.compile(r"\b(?:[Mm]y|me|I['’]m|I was|I am)\b")
_MARKER = re.compile(r"(?:\*\*)?\(?\w{1,3}[.)] +$")
_NAMED_OPTION = re.compile(r"\W{0,4}(?:option|approach|alternative|plan|idea|step) (\d|[A-H])\b", re.IGNORECASE)


def candidates(memory: Memory, exchange: Exchange, told: list[Reading]) -> list[Candidate]:
    """`told` are the readings of what is being kept of the user's message."""
    reply = exchange.assistant
    pieces = list({piece.text: piece for piece in reversed(spans.split(reply))}.values())[::-1]
    pieces.sort(key=lambda piece: piece.start)
    revises = _reworked(memory, exchange.user)
    code = [piece for piece in pieces if piece.kind == "code"]
    found = [c for piece in code for c in blocks.artifact(memory, piece, "assistant", revises if piece is code[0] else ())]
    prose = [piece for piece in pieces if piece.kind != "code"][:_MAX_PIECES]
    options = _options(memory, reply, prose)
    composed = not code and (body := _composed(exchange, prose, options)) is not None
    if composed and body:
        found = blocks.artifact(memory, body, "assistant", revises)[:1]
        composed = found[0].kept
    listed = {option.keep.spans[0][1] for option in options}
    rest = [piece for piece in prose if piece.end not in listed]
    sentences = _sentences(memory, exchange, rest, told)
    if composed:
        return [*found, *(Candidate(candidate.keep, False) for candidate in (*options, *sentences))]
    return sorted((*found, *options, *sentences), key=lambda candidate: candidate.keep.spans)


def is_offer(text: str) -> bool:
    """Whether the assistant's `text` puts something to the user, to take or leave."""
    if _OFFERS.search(text):
        return True
    named = any(value.kind != "amount" for value in read(text).values)
    return named and bool(_PRESENTS.search(text)) and not _OWN_LIFE.search(text)


def option_number(text: str) -> int:
    """The number that an option carries in its own text, or 0."""
    found = _NAMED_OPTION.match(text) or re.match(r"\W{0,3}(\d{1,3}|[a-hA-H])[.)] ", text)
    return 0 if not found else int(found[1]) if found[1].isdigit() else ord(found[1].lower()) - ord("a") + 1


def _reworked(memory: Memory, message: str) -> tuple[int, ...]:
    """The artifact that the user asks to have redone: the last that the assistant made, if it is recent."""
    if not _REWORK.search(message):
        return ()
    made = (item for item, _ in memory.recent(OPTION_TURNS) if item.field == "artifacts" and not is_users(item))
    return tuple(item.id for item in made)[:1]


def _composed(exchange: Exchange, prose: list[Piece], options: list[Candidate]) -> Piece | None:
    """The text that the user asked to have written, without the words that hand it over."""
    asked = any(_COMPOSE.search(piece.text) or _REWORK.search(piece.text) for piece in _asking(exchange.user))
    if not asked or not prose or acts.refuses(exchange.assistant) or len(options) * 2 > len(prose):
        return None
    opening = next((n + 1 for n, piece in enumerate(prose[:2]) if piece.text.endswith(":")), 0)
    body = prose[opening:] or prose
    if len(body) > 1 and body[-1].text.lower().startswith(("let me know", "would you like", "feel free", "want me")):
        body = body[:-1]
    text = exchange.assistant[body[0].start : body[-1].end]
    return Piece(body[0].start, body[-1].end, text) if worth(read(text)) >= _NEWS else None


def _asks(piece: Piece) -> bool:
    return acts.is_question(piece.text) or read(piece.text).imperative or is_wish(piece.text)


def _asking(message: str) -> list[Piece]:
    """A request stands at the start or the end of a message, around whatever was pasted."""
    return [clauses.trim(piece) for part in (message[:500], message[500:][-500:]) for piece in spans.split(part)]


def _options(memory: Memory, reply: str, prose: list[Piece]) -> list[Candidate]:
    """The entries of the reply's lists, with their numbers. If they do not fit whole, the first sentence of each."""
    named = [piece for piece in prose if _NAMED_OPTION.match(piece.text)]
    entries = named if len(named) > 1 else [piece for piece in prose if piece.number]
    if sum(len(piece.text) + 20 for piece in entries) > memory.capacity * SHORT_LIVED_SHARE * 0.7:
        entries = [next(spans.sentences(piece)) for piece in entries]
    found = []
    for piece in entries:
        marker = _MARKER.search(reply, max(piece.start - 9, reply.rfind("\n", 0, piece.start) + 1), piece.start)
        start = marker.start() if marker else piece.start
        keep = Keep("open_threads", reply[start : piece.end], "assistant", ((start, piece.end),), lifetime=OPTION_TURNS)
        found.append(Candidate(keep, True))
    return found


def _sentences(memory: Memory, exchange: Exchange, prose: list[Piece], told: list[Reading]) -> list[Candidate]:
    recalls = bool(_ASKS_TO_RECALL.search(exchange.user))
    refuses = acts.refuses(exchange.assistant)
    asked = any(map(_asks, _asking(exchange.user)))
    parts = [clauses.trim(part) for piece in prose for part in spans.sentences(piece)]
    known = memory.terms.union(*(reading.terms for reading in told))
    news = {part: _news(memory, part, known, told) for part in parts}
    room = 0 if recalls or refuses else _LASTING + memory.state.settings.budget // _TOKENS_FOR_ONE_MORE
    lasting = sorted((part for part in parts if news[part] >= _NEWS), key=lambda part: -news[part])[:room]
    found = []
    for part in parts:
        text = part.text
        offer, question = is_offer(text), acts.is_question(text)
        field = "open_threads" if offer or question else "facts"
        value = round(max(news[part], FLOOR) * (_ASIDE if _OWN_LIFE.search(text) or not (asked or offer) else _ANSWER), 2)
        if part in lasting and (not question or (offer and read(text).values)):
            found.append(Candidate(Keep(field, text, "assistant", (part.span,), value), True))
            continue
        # What the next message may answer or point at: the closing question, an offer, the gist.
        needed = (question and part in parts[-2:]) or (offer and not refuses) or (part is parts[0] and news[part] > 2 * FLOOR)
        keep = Keep(field, text, "assistant", (part.span,), value, lifetime=1)
        found.append(Candidate(keep, needed and (question or worth(read(text)) >= FLOOR)))
    return found


def _news(memory: Memory, piece: Piece, known: frozenset[str], told: list[Reading]) -> float:
    """The worth of what `piece` adds. What only repeats the user, or gets the user wrong, adds nothing."""
    reading = read(piece.text)
    if piece.kind == "heading" or piece.text.endswith(":") or _RECALLS.search(piece.text):
        return 0
    fresh = {term for term in reading.terms - known if is_telling(term)}
    if not fresh:
        return 0
    users = [old for item, old in memory.sharing(reading.terms) if is_users(item)]
    if any(contradicts(old, reading) for old in (*told, *users)):
        return 0
    values = tuple(v for v in reading.values if v.key in fresh and not any(says(old, v) for old in told))
    news = worth(replace(reading, values=values, words=reading.words & fresh))
    return news if values or not reading.english else news * 0.6
