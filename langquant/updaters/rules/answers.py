"""What the user's message does to live items without restating them: "the second one", "yes", "forget that"."""

import re

from msgspec.structs import replace

from langquant.language import acts, clauses, lexicon, spans
from langquant.language.grammar import read
from langquant.language.spans import Piece
from langquant.proposal import Drop, Keep
from langquant.state import HEADER_FIELDS, Item
from langquant.updaters.rules.filing import cues
from langquant.updaters.rules.memory import Memory, is_users
from langquant.updaters.rules.reply import OPTION_TURNS, is_offer, option_number
from langquant.updaters.rules.revision import asks_for_others, summed_up
from langquant.updaters.rules.worth import FLOOR, is_telling, worth

#: An answer opens a message, so only its first sentences are read as one.
_OPENING = 3
#: An accepted offer is worth this much more than the same words unanswered.
_ACCEPTED = 1.5

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_PLACES = {name: n for n, name in enumerate(_ORDINALS, 1)} | {"former": 1, "last": -1, "latter": -1, "final": -1}
_CARDINAL = r"\d{1,2}|[a-h]|two|three|four|five|one"
_POINTER = re.compile(
    rf"""\b(?P<place>{"|".join(_PLACES)}|\d(?:st|nd|rd|th))
            (?=\ (?:one|option|idea|approach|choice|suggestion|alternative|plan|and|please|sounds|is|looks|works)\b|\W*$)
        |(?:\b(?:options?|number|idea|approach|choice|plan|with|pick|choose|take|do|use)\ \#?|\#|^)(?P<number>{_CARDINAL})
            (?=\W*$|[,.]|\ (?:and|please|then|it\ is|sounds|is|looks|works|for\ now)\b)
        |(?<=\d\ and\ )(?P<further>\d)\b""",
    re.VERBOSE | re.IGNORECASE,
)
_INQUIRES = cues(r"tell me|explain|more (?:about|on|detail)|elaborate|compare|what|why|how (?!about)|maybe|not sure")
_CHOOSES = cues(r"go(?:ing)? (?:with|for)|pick|choose|take|use|prefer|like|want|let's|it is|sounds|works|please")
_TAKES_UP = cues(r"""
    (?:do|use|take|book|try|reserve|buy|get|apply|schedule) (?:that|it|this|them|those)|go (?:ahead|for it|with (?:that|it))
    (?:sounds?|looks?|seems?) (?:\w+ ){0,2}(?:good|great|fine|perfect|right|plan)|works|agreed?|perfect|lgtm|please do
    (?:that|this|it)(?:'s| is| will be| would be|'ll be|'d be) (?:\w+ )?(?:fine|good|great|right|correct|ok|okay)|suits
""")
_FORGETS = cues(r"""
    ^(?:please |let's |you can )?(?:forget|drop|scrap|scratch|disregard|ignore|lift|cancel|never ?mind)(?: about)?
    no longer (?:appl(?:y|ies)|holds?|matters?|needed)|(?:doesn't|does not|don't) (?:apply|matter) any ?more
""")
_ABOUT_MEMORY = frozenset(
    map(lexicon.lemma, "forget drop scrap scratch disregard ignore lift cancel nevermind rule constraint decision "
        "requirement earlier apply longer anymore hold restriction".split())
)
_ALTERNATIVE = re.compile(r",? or |, |: ")


def answers(memory: Memory, message: str) -> list[Keep | Drop]:
    pieces = [piece for piece in spans.split(message[: spans.MAX_PROSE * _OPENING]) if piece.kind != "code"][:_OPENING]
    offered = [item for item, _ in memory.recent(OPTION_TURNS) if not is_users(item)][::-1]
    if not pieces or not offered:
        return []
    for piece in pieces:
        if chosen := _choice(offered, piece):
            return chosen
    last = [item for item in offered if memory.age(item) == 0]
    if any(asks_for_others(piece.text) for piece in pieces):
        return [Drop(item.id) for item in last if item.field == "open_threads" and item.expires is None]
    return [*_acceptance(memory, offered, pieces)] or _question_answered(last, pieces[0])


def withdrawn(memory: Memory, piece: Piece) -> list[Drop]:
    """The items that a sentence such as "forget the tabs rule" takes back."""
    if not _FORGETS.search(piece.text) or acts.is_question(piece.text):
        return []
    named = frozenset(term for term in read(piece.text).terms - _ABOUT_MEMORY if is_telling(term))
    if named:
        items = [item for item, old in memory.sharing(named) if named <= old.terms and item.field not in HEADER_FIELDS]
    elif re.search(r"(?i)(?:forget|scratch|scrap|disregard|ignore) (?:that|what I (?:just )?said)\W*$", piece.text):
        items = [item for item, _ in memory.recent(1) if is_users(item) and item.field not in HEADER_FIELDS][:1]
    else:
        items = []
    return [Drop(item.id, (piece.span,)) for item in items if not item.waiting]


def _choice(offered: list[Item], piece: Piece) -> list[Keep | Drop]:
    """The options that `piece` picks, by place or by name, become decisions; the others go."""
    text = piece.text
    if (acts.is_question(text) and not acts.is_request(text)) or _INQUIRES.search(text):
        return []
    options = _latest_options(offered)
    wanted = text.replace(acts.negated_part(text), "") if acts.negates(text) else text
    places = [_place(found) for found in _POINTER.finditer(clauses.trim(Piece(0, 0, wanted)).text)]
    if not options:
        return _inline_choice(offered, piece, places)
    numbers = [option_number(item.text) or n for n, item in enumerate(options, 1)]
    chosen = [options[-1] if n == -1 else options[numbers.index(n)] for n in places if n == -1 or n in numbers]
    if not chosen and not acts.negates(text) and (_CHOOSES.search(text) or not read(text).has_verb):
        said = {term for term in read(text).terms if is_telling(term)} - lexicon.VERBS - {"one"}
        matching = [item for item in options if said and said <= read(item.text).terms]
        chosen = matching if len(matching) == 1 else []
    keeps = [_accepted(item, _unnumbered(item.text), piece) for item in dict.fromkeys(chosen)]
    return [*keeps, *(Drop(item.id) for item in options)] if keeps else []


def _latest_options(offered: list[Item]) -> list[Item]:
    options = [it for it in offered if it.expires == it.sources[0].turn + OPTION_TURNS and it.field == "open_threads"]
    options = [item for item in options if item.expires == options[-1].expires]
    # Beside a numbered list, bullets are its notes.
    return [item for item in options if option_number(item.text)] or options


def _inline_choice(offered: list[Item], piece: Piece, places: list[int]) -> list[Keep | Drop]:
    """Options within one sentence: "You could use A, B or C"."""
    item = next((item for item in reversed(offered) if " or " in item.text), None)
    if item is None or len(places) != 1:
        return []
    values = [item.text[value.start : value.end] for value in read(item.text).values]
    parts = _ALTERNATIVE.split(item.text.rpartition(": ")[2].rstrip(".?!"))
    options = values if len(values) == len(parts) else parts
    if places[0] > len(options) or places[0] == 0:
        return []
    return [_accepted(item, options[places[0] - (places[0] > 0)], piece), Drop(item.id)]


def _place(found: re.Match[str]) -> int:
    said = (found["place"] or found["number"] or found["further"]).lower()
    if said[0].isdigit():
        return int(said.rstrip("stndrh"))
    return _PLACES.get(said) or lexicon.NUMBER_WORDS.get(said) or ord(said) - ord("a") + 1


def _unnumbered(text: str) -> str:
    return re.sub(r"^\(?\w{1,3}[.)] +", "", text)


def _acceptance(memory: Memory, offered: list[Item], pieces: list[Piece]) -> list[Keep]:
    """A "yes" answers a question. A statement is taken up only in so many words: "ok" may just be listening."""
    opening = " ".join(piece.text for piece in pieces)
    explicit = next((piece for piece in pieces if _TAKES_UP.search(piece.text) and not acts.negates(piece.text)), None)
    if not acts.accepts(opening) and not (explicit and not acts.is_question(explicit.text)):
        return []
    if acts.revises(opening) or re.search(r"\bbut\b|^no\b", opening, re.IGNORECASE):
        return []
    offers = [item for item in offered if item.field == "open_threads" and is_offer(item.text)]
    offers = [item for item in offers if item.sources[0].turn == offers[-1].sources[0].turn]
    steps = _latest_options(offered)
    if explicit and steps and memory.age(steps[0]) == 0 and re.search(r"(?i)plan|steps|go ahead|all|those|them|do (it|that)", opening):
        if not any(item not in steps and read(item.text).values for item in offers):
            return [_accepted(item, item.text, explicit, "subgoals") for item in steps]
    asked = any(acts.is_question(item.text) or "confirm" in item.text for item in offers) and memory.age(offers[0]) == 0
    if not explicit and not (asked and re.match(r"(?i)\W*(yes|yeah|yep|yup|sure|ok|okay|correct|exactly|right|please)\b", opening)):
        return []
    offers = [item for item in offers if item not in steps and " or " not in item.text]
    covered = tuple(item.id for item in summed_up(memory, offers))
    if covered:
        offers = [item for item in offers if read(item.text).values]
    if len(covered) < 2 and not any(_adds(memory, item) for item in offers):
        return []
    taken = (item for item in offers if covered or _adds(memory, item))
    return [replace(_accepted(item, item.text, explicit or pieces[0]), replaces=covered) for item in taken]


def _adds(memory: Memory, offer: Item) -> bool:
    """Whether the offer says anything that the user's own items do not."""
    reading = read(offer.text)
    own = frozenset().union(*[old.terms for item, old in memory.sharing(reading.terms) if is_users(item)])
    if reading.values:
        return any(value.key not in own for value in reading.values)
    return worth(reading, own) >= 4 * FLOOR


def _accepted(item: Item, text: str, piece: Piece, field: str = "decisions") -> Keep:
    value = round(_ACCEPTED * max(worth(read(text)), FLOOR) if read(text).values or item.value == 1 else worth(read(text)), 2)
    return Keep(field, text, "user", (piece.span,), value, accepts=item.id)


def _question_answered(last: list[Item], piece: Piece) -> list[Keep | Drop]:
    """A bare answer ("Lyon.") makes sense only after its question, which therefore stays."""
    answer = read(clauses.trim(piece).text)
    question = next((item for item in reversed(last) if acts.is_question(item.text) and not is_offer(item.text)), None)
    if question is None or answer.has_verb or not answer.values or len(answer.words) > 1 or acts.is_question(piece.text):
        return []
    return [Keep("facts", question.text, "user", (piece.span,), round(worth(answer) / 2, 2), accepts=question.id)]
