"""What the user's message does to live items without restating them: "the second one", "yes", "forget that"."""

import re

from langquant.english import acts, clauses, lexicon, sentences
from langquant.english.acts import cues
from langquant.english.grammar import read
from langquant.english.sentences import Piece
from langquant.english.words import content
from langquant.proposal import Drop, Keep
from langquant.state import HEADER_FIELDS, Item, Span
from langquant.updaters.rules import compare
from langquant.updaters.rules.cues import asks_for_others
from langquant.updaters.rules.extract import offers
from langquant.updaters.rules.extract.offers import Option
from langquant.updaters.rules.index import Candidate, Index, is_users
from langquant.updaters.rules.worth import FLOOR, worth

#: An answer opens a message, so only its first sentences are read as one.
_OPENING = 3
#: Options within a sentence are looked for in items of up to this many characters.
_INLINE = 400
#: An accepted offer is worth this much more than the same words said as a fact.
_ACCEPTED = 1.5
#: An offer without values is worth settling only if what is new in it is worth this much.
_SUBSTANCE = 0.4

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_PLACES = {name: n for n, name in enumerate(_ORDINALS, 1)} | {"former": 1, "last": -1, "latter": -1, "final": -1}
#: "The middle one" is the second, if there are three.
_MIDDLE = -2
_PLACES |= {"top": 1, "bottom": -1, "middle": _MIDDLE}
_VERDICT = r"and|please|then|sounds|is|it\ is|looks|works|for\ now"
_POINTER = re.compile(
    rf"""\b(?P<place>{"|".join(_PLACES)}|\d(?:st|nd|rd|th))
            (?=\ (?:one|option|idea|approach|choice|suggestion|alternative|plan|{_VERDICT})\b|\W*$)
        |(?:\b(?:options?|number|idea|approach|choice|plan|with|pick|choose|take|do|use)\ \#?|\#|^|(?<=\d\ and\ ))
            (?P<number>\d\d?|[a-h]|one|two|three|four|five)(?=\W*$|[,.](?!\d)|\ (?:{_VERDICT})\b)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_INQUIRES = cues(r"tell me|explain|more (?:about|on|detail)|elaborate|compare|what|why|how(?! about)|maybe|not sure")
_CHOOSES = cues(r"go(?:ing)? (?:with|for)|pick|choose|take|use|prefer|like|want|let's|it is|sounds|works|please")
_TAKES_UP = cues(r"""
    (?:do|use|take|book|try|reserve|buy|get|apply|schedule) (?:that|it|this|them|those)
    go (?:ahead|for it|with (?:that|it))|that works|works for me|agreed|i agree|perfect|lgtm|please do|suits
    (?:sounds?|looks?|seems?) (?:\w+ ){0,2}(?:good|great|fine|perfect|right|plan)
    (?:that|this|it)(?:'s| is| will be| would be|'ll be|'d be) (?:\w+ )?(?:fine|good|great|right|correct|ok|okay)
""")
_YES = cues(r"^\W*(?:yes|yeah?|ya|yep|yup|sure|ok|okay|correct|exactly|right|please)")
_LIKES = cues(r"(?:love|like) (?:it|this|that)|^\W*(?:(?:ha)+\W+)?(?:yes|great|good|nice|lovely|brilliant)|much better")
_TAKES_BOTH = cues("both")
_RULES_OUT = cues(
    r"(?:any\w*|all|everything) (?:but|except)|(?:is|'s) (?:\w+ )?(?:awful|bad|terrible|wrong|ugly|out)|too \w+"
)
_DECLINES = cues(r"^\W*(?:no,? thank(?:s| you)|not (?:that|this) one|not interested)")
_RESERVES = cues(r"but|^no|except")
_TAKES_ALL = cues(r"plan|steps|go ahead|all|those|them|do (?:it|that)")
_OFFERS_ALL = cues(r"go ahead|proceed|(?:this|that|the) plan|these steps")
_FORGETS_LAST = cues(r"(?:forget|scratch|scrap|disregard|ignore) (?:that|what i (?:just )?said)\W*$")
#: Words about remembering, as opposed to what was remembered.
_ABOUT_MEMORY = lexicon.lemmas(
    "drop scrap scratch disregard ignore lift cancel nevermind rule constraint decision requirement restriction "
    "earlier apply longer anymore hold erase delete remove wipe strike memory note record save store keep memorize"
)
_POINTING = content("one option idea go going do take pick choose use like want yes sure both")
_ALTERNATIVE = re.compile(r",? or |, ")


def answers(index: Index, message: str) -> list[Keep | Drop]:
    """What the message accepts, picks or turns down of what the assistant offered."""
    offered = [item for item, _ in index.recent(offers.OPTION_TURNS) if not is_users(item)][::-1]
    opening = sentences.split(message[: sentences.MAX_PROSE * _OPENING]) if offered else []
    pieces = [piece for piece in opening if piece.kind != "code"][:_OPENING]
    if not pieces:
        return []
    for piece in pieces:
        if chosen := _choice(offered, piece):
            return chosen
    last = [item for item in offered if index.age(item) == 0]
    if _DECLINES.match(pieces[0].text) or any(asks_for_others(piece.text) for piece in pieces):
        return [Drop(item.id, shelve=True) for item in last if item.field == "open_threads" and item.expires is None]
    return [*(_acceptance(index, offered, pieces) or _approval(last, pieces) or _question_answered(last, pieces[0]))]


def withdrawn(index: Index, piece: Piece) -> list[Drop]:
    """The items that a sentence such as "forget the tabs rule" takes back."""
    if not acts.forgets(piece.text):
        return []
    if named := compare.telling(read(piece.text)) - _ABOUT_MEMORY:
        items = [item for item, old in index.sharing(named) if named <= old.terms and item.field != "artifacts"]
    else:
        items = [item for item, _ in index.recent(1) if is_users(item) and _FORGETS_LAST.search(piece.text)][:1]
    return forgotten(index, items, piece.span)


def withhold(stated: list[Candidate], at: int) -> list[str]:
    """ "Don't remember this" takes out the facts that come with it. Gives what they said."""
    named = compare.telling(read(stated[at].keep.text)) - _ABOUT_MEMORY
    places = [n for n, each in enumerate(stated) if n == at or (each.keep.field == "facts" and len(named) <= 1)]
    for n in places:
        stated[n] = Candidate(stated[n].keep, False)
    return [stated[n].keep.text for n in places]


def only_points(text: str) -> bool:
    """Whether `text` says nothing beside which option it means, as "the second one, please" does."""
    return content(_POINTER.sub("", text)) <= _POINTING


def forgotten(index: Index, items: list[Item], span: Span) -> list[Drop]:
    """`items` go on the user's words at `span`."""
    # The assistant's words that repeat a figure or a code of theirs would keep it known.
    exact = frozenset(v.key for item in items for v in read(item.text).values if len(v.key) > 3 and not v.key.isalpha())
    echoes = (item for item, old in index.entries() if exact & old.terms and not is_users(item))
    items = [*items, *(item for item in echoes if item.field != "artifacts" and item not in items)]
    return [Drop(item.id, (span,)) for item in items if not item.waiting and item.field not in HEADER_FIELDS]


def _choice(offered: list[Item], piece: Piece) -> list[Keep | Drop]:
    """The options that `piece` picks, by place or by name, become decisions, and their rivals go to the shelf.

    A list of findings or steps has no rivals: it stays, and "fix 3" picks nothing.
    """
    text = piece.text
    options = offers.latest_options(offered)
    inline = next((item for item in reversed(offered) if " or " in item.text and len(item.text) <= _INLINE), None)
    if not (options or inline) or (acts.is_question(text) and not acts.is_request(text)) or _INQUIRES.search(text):
        return []
    if _RULES_OUT.search(text):
        return []
    wanted = text.replace(acts.negated_part(text), "") if acts.negates(text) else text
    pointers = list(_POINTER.finditer(clauses.trim(Piece(0, 0, wanted)).text))
    places = list(map(_place, pointers))
    if not options:
        # In a sentence, "the first" is a pointer only if the message says little else.
        if len(compare.telling(read(text)) - lexicon.VERBS) > 1:
            return []
        return _inline_choice(inline, piece, places[0]) if inline and len(places) == 1 else []
    rivals = options[0].item.field == "open_threads"
    both = not places and _TAKES_BOTH.search(text)
    if not (
        rivals
        or both
        or _CHOOSES.search(text)
        or any(found["place"] for found in pointers)
        or text.strip(" .").isdigit()
    ):
        return []
    if both:
        places = _recommended(offered, options)
    by_place = {option.number or n: option for n, option in reversed(list(enumerate(options, 1)))}
    by_place |= {-1: options[-1]} | ({_MIDDLE: options[1]} if len(options) == 3 else {})
    chosen = [by_place[place] for place in dict.fromkeys(places) if place in by_place] or _named(options, text)
    keeps = [accepted(option.item, option.text, piece) for option in chosen]
    lists = dict.fromkeys(option.item.id for option in options if rivals and keeps)
    return [*keeps, *(Drop(item_id, shelve=True) for item_id in lists)]


def _recommended(offered: list[Item], options: list[Option]) -> list[int]:
    """The places that "both of those" means: the only two, or the two that the reply went on to name."""
    after = (item.text for item in offered if item.id > options[-1].item.id)
    named = [int(digit) for text in after for digit in re.findall(r"\b[1-9]\b", text)]
    return [1, 2] if len(options) == 2 else named if len(named) == 2 else []


def _named(options: list[Option], text: str) -> list[Option]:
    """The one option that has every word of a choice such as "the leaky one, please"."""
    said = compare.telling(read(text)) - lexicon.VERBS
    if not said or acts.negates(text) or (read(text).has_verb and not _CHOOSES.search(text)):
        return []
    matching = [option for option in options if said <= read(option.text).terms]
    return matching if len(matching) == 1 else []


def _approval(last: list[Item], pieces: list[Piece]) -> list[Keep]:
    """ "Perfect", or "love it except the soup": what the last reply made is now the user's, and lasts as theirs."""
    piece = pieces[0]
    if (
        acts.negates(piece.text)
        or acts.is_question(piece.text)
        or not (_takes_up(piece.text) or _LIKES.search(piece.text))
    ):
        return []
    made = [item for item in last if item.field == "artifacts" and item.expires is None and not item.pinned]
    return [
        Keep(item.field, item.text, "user", (piece.span,), round(item.value * _ACCEPTED, 2), accepts=item.id)
        for item in made
    ]


def _inline_choice(item: Item, piece: Piece, place: int) -> list[Keep | Drop]:
    """Options within one sentence: "You could use A, B or C"."""
    _, colon, listed = item.text.rpartition(": ")
    options = _ALTERNATIVE.split(listed.rstrip(".?!"))
    if not colon and (values := read(options[0]).values):
        options[0] = options[0][values[-1].start :]
    place = 2 if place == _MIDDLE and len(options) == 3 else place
    if not -1 <= place <= len(options) or not place or not (option := options[place - (place > 0)]):
        return []
    return [accepted(item, option, piece), Drop(item.id, shelve=True)]


def _place(found: re.Match[str]) -> int:
    said = (found["place"] or found["number"]).lower()
    if said[0].isdigit():
        return int(said.rstrip("stndrh"))
    return _PLACES.get(said) or lexicon.NUMBER_WORDS.get(said) or sentences.ordinal(said)


def _acceptance(index: Index, offered: list[Item], pieces: list[Piece]) -> list[Keep | Drop]:
    """A "yes" answers a question. A statement is taken up only in so many words: "ok" may just be listening."""
    opening = " ".join(piece.text for piece in pieces)
    explicit = next((piece for piece in pieces if _takes_up(piece.text)), None)
    if not (explicit or _YES.match(opening)) or acts.revises(opening) or _RESERVES.search(opening):
        return []
    steps = offers.latest_options(offered)
    made = [it for it in offered if it.field == "open_threads" and not offers.has_entries(it.text)]
    made = [item for item in made if offers.is_offer(item.text)]
    made = [item for item in made if item.sources[0].turn == made[-1].sources[0].turn and " or " not in item.text]
    if any(offers.proposes(item.text) and read(item.text).values for item in made):
        made = [item for item in made if offers.proposes(item.text)]
    plan = (
        steps
        and index.age(steps[0].item) == 0
        and "\n#" not in steps[0].item.text
        and not any(read(item.text).values for item in made)
    )
    asks_for_all = any(index.age(item) == 0 and _OFFERS_ALL.search(item.text) for item in made)
    if explicit and plan and (asks_for_all or _TAKES_ALL.search(opening)):
        lists = dict.fromkeys(step.item.id for step in steps)
        return [
            *(accepted(it.item, it.entry, explicit, "subgoals") for it in steps),
            *(Drop(it, shelve=True) for it in lists),
        ]
    asked = any(index.age(item) == 0 and (acts.is_question(item.text) or "onfirm" in item.text) for item in made)
    if not explicit and not (asked and acts.accepts(opening)):
        return []
    return [accepted(item, item.text, explicit or pieces[0]) for item in made if adds(index, item)]


def _takes_up(text: str) -> bool:
    return bool(_TAKES_UP.search(text)) and not acts.negates(text) and acts.can_settle(text)


def adds(index: Index, offer: Item) -> bool:
    """Whether the offer says anything that the user's own items do not."""
    reading = read(offer.text)
    own = frozenset().union(*[old.terms for item, old in index.sharing(reading.terms) if is_users(item)])
    if reading.values:
        return any(value.key not in own for value in reading.values)
    return worth(reading, own) >= _SUBSTANCE


def accepted(item: Item, text: str, piece: Piece, field: str = "decisions") -> Keep:
    value = round(_ACCEPTED * max(worth(read(text)), FLOOR), 2)
    return Keep(field, text, "user", (piece.span,), value, accepts=item.id)


def _question_answered(last: list[Item], piece: Piece) -> list[Keep]:
    """A bare answer ("Lyon.") makes sense only after its question, which therefore stays."""
    answer = read(clauses.trim(piece).text)
    asked = [item for item in last if acts.is_question(item.text) and not offers.is_offer(item.text)]
    if not asked or answer.has_verb or not answer.values or len(answer.words) > 1 or acts.is_question(piece.text):
        return []
    return [Keep("facts", asked[-1].text, "user", (piece.span,), round(worth(answer) / 2, 2), accepts=asked[-1].id)]
