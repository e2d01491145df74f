"""The candidates in the user's message: each statement with its field and its worth."""

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from langquant.english import acts, clauses, sentences
from langquant.english.grammar import Reading, read
from langquant.english.sentences import Piece
from langquant.english.words import words
from langquant.proposal import Keep
from langquant.state import HEADER_FIELDS, SETTLED_FIELDS, Span
from langquant.updaters.rules import fields
from langquant.updaters.rules.cues import is_wish
from langquant.updaters.rules.extract import artifacts
from langquant.updaters.rules.index import Candidate, Index, is_users, says
from langquant.updaters.rules.worth import FLOOR, worth

#: What a statement is worth by its field, against a fact.
_WEIGHTS = {"decisions": 1.5, "constraints": 1.5, "vocabulary": 1.5, "subgoals": 1.2}
#: A cue word alone makes no rule: "never give up" and "don't worry" have to say this much besides.
_RULE_FLOOR = 0.2
#: People ask later about what they told of themselves, less about their remarks on the listener or on the world.
_OWN, _REMARK = 1.0, 0.6
#: The day on which it was said is shown beside a relative date, and must not price the item out.
_DATED = 1.3
#: Sentences that need each other are joined up to this many characters.
_JOINED = 240
#: After "Decision: ...", a sentence of at most this many words is a rider to it.
_FRAGMENT = 4
#: A list item with at most this many characters is a bare value, which needs the line that introduces it.
_BARE_ITEM = 40

_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur|i)\b")
_PLEASANTRY = re.compile(
    r"""(?:(?:see\ y(?:ou|a)|have\ an?\ (?:good|great|nice)|good|enjoy\ your)(?:\ \w+){1,2}
    |(?:morning+|evening|night)(?:,?\ (?:all|there|how.{0,20}))?)\W*""",
    re.IGNORECASE | re.VERBOSE,
)
# Amid a longer message, a name by itself calls the listener.
_CALLS = re.compile(r"(?:[A-Z][a-z]+ (?=[A-Z][a-z]+!))?[A-Z][a-z]+[.!]*")
_OWNS = re.compile(r"\b(?:my|our)\b")
_NEW_GOAL = acts.cues(r"new (?:goal|aim|objective)|now")
_ASKS_FOR_WORDS = acts.cues(r"""
    (?:^|: |please )(?:list|summari[sz]e|explain|describe|tell me|show me|repeat|compare|continue|elaborate|recap)
    ^(?:please )?(?:say|name (?:an?|one|some|two|three)|count|calculate|give me (?:an?|one|some|two|three))
    ^(?:make (?:it|that|this) (?:\w+er|more|less)|shorten|rephrase|reword|simplify)
""")
_SECOND_PERSON = re.compile(r"\b[Yy]ou(?:rs?)?\b")


def candidates(
    index: Index, message: str, pieces: Iterable[tuple[Piece, str]], judged: Mapping[Span, str] | None = None
) -> list[Candidate]:
    """`pieces` are the message's `statements`. Those that are not among `judged` get their field by its cue words."""
    found: list[Candidate] = []
    seen: set[str] = set()
    for piece, label in pieces:
        if piece.text in seen:
            continue
        seen.add(piece.text)
        if piece.kind == "code":
            found.extend(artifacts.pasted(index, piece, message))
        else:
            given = ("", "facts") if is_quoted(message, piece) else (label, (judged or {}).get(piece.span, ""))
            candidate = _candidate(index, piece, *given, found)
            answers = len(message) <= _BARE_ITEM or (index.was_asked and not piece.start)
            calls = piece.kind == "sentence" and not (label or answers) and _CALLS.fullmatch(piece.text)
            found.append(_passed_over(candidate.keep, doubtful=False) if calls else candidate)
    return found


def is_quoted(message: str, piece: Piece) -> bool:
    """Whether it is a program's error, on a quoted line, or in quotation marks. None of them lays anything down."""
    before = message[max(piece.start - sentences.MAX_PROSE, 0) : piece.start + 1].rpartition("\n")[2]
    inside = before.count('"') % 2 and '"' not in piece.text[1:-1]
    return bool(inside or before.startswith(">") or sentences.ERROR.match(piece.text))


def statements(message: str) -> Iterator[tuple[Piece, str]]:
    """The pieces that make sense alone, each with the field that its label or its list's heading gives it."""
    pieces = sentences.split(message)
    at, heading = 0, ""
    while at < len(pieces):
        piece = pieces[at]
        at += 1
        field, end = fields.label(piece.text)
        introduces = piece.kind == "heading" or piece.text.endswith((":", "："))
        if piece.kind == "code":
            yield piece, ""
        elif introduces and (last := _list_end(pieces, at, whole=acts.negates(piece.text))) > at:
            yield _joined(message, piece, pieces[last - 1]), field
            at = last
        elif introduces and end in (0, len(piece.text)):
            heading = field
            if not field:
                yield piece, ""
        elif piece.kind == "item" and not field:
            yield piece, heading
        else:
            while at < len(pieces) and _continues(message, piece, pieces[at], labelled=bool(field)):
                piece = _joined(message, piece, pieces[at])
                at += 1
            if field and end < len(piece.text):
                yield piece.part(end, len(piece.text)), field
            else:
                heading = ""
                yield from ((part, "") for part in clauses.clauses(clauses.trim(piece)))


def _list_end(pieces: list[Piece], at: int, *, whole: bool) -> int:
    """Where the list that starts at `at` ends, if its items make no sense without the line before them."""
    end = at
    while end < len(pieces) and pieces[end].kind == "item":
        item = pieces[end]
        if item.end - pieces[at].start > sentences.MAX_PROSE * 2:
            break
        if not whole and (len(item.text) > _BARE_ITEM or read(item.text).has_verb):
            return at
        end += 1
    return end


def _continues(message: str, piece: Piece, following: Piece, *, labelled: bool) -> bool:
    """Whether `following` makes sense only after `piece`: "I have a sister. She is a nurse."."""
    if following.kind != "sentence" or following.end - piece.start > _JOINED:
        return False
    if message[piece.end : following.start].strip(" ") or "?" in (piece.text[-1], following.text[-1]):
        return False
    before, after = read(piece.text), read(following.text)
    if not (before.frame.heads or before.values) or worth(after) < _RULE_FLOOR or fields.label(following.text)[0]:
        return False
    if labelled and following.text.count(" ") < _FRAGMENT and not after.slots:
        return True
    own_subject = after.subject and not clauses.points_to_somebody(following.text)
    are_facts = all(fields.field_of(it.text, read(it.text), 0) == "facts" for it in (piece, following))
    return clauses.points_back(following.text) and are_facts and not own_subject


def _joined(message: str, first: Piece, last: Piece) -> Piece:
    return Piece(first.start, last.end, message[first.start : last.end])


def _candidate(index: Index, piece: Piece, labelled: str, judged: str, earlier: list[Candidate]) -> Candidate:
    text, reading = piece.text, read(piece.text)
    if not labelled and not acts.is_question(text) and (defined := fields.definition(piece)):
        term, meaning = defined
        value = _WEIGHTS["vocabulary"] * max(worth(reading), 1)
        return Candidate(Keep("vocabulary", meaning.text, "user", (meaning.span,), value, term=term), True)
    field = labelled or judged or fields.field_of(text, reading, index.state.turn)
    if field in HEADER_FIELDS:
        field = _header_or_list(index, text, field, earlier)
        return Candidate(Keep(field, text, "user", (piece.span,), _WEIGHTS["constraints"]), True)
    substance = worth(reading)
    if not labelled and substance < (FLOOR if judged or field == "decisions" else _RULE_FLOOR):
        field = "facts"
    known = index.known(reading.terms)
    value = worth(reading, known) * _WEIGHTS.get(field, _standpoint(text, reading))
    if reading.values and acts.has_relative_date(text):
        value *= _DATED
    keep = Keep(field, text, "user", (piece.span,), round(max(value, FLOOR / 2), 2))
    if field == "facts" and _only_asks(text, reading, known):
        # The reply's items answer it, so the next turn needs it too. After that it would read as a standing order.
        return _passed_over(keep, doubtful=substance >= _RULE_FLOOR)
    exclaims = text.endswith("!") and not (reading.has_verb or reading.values)
    assents = not reading.values and len(reading.words) <= 1 and substance < _RULE_FLOOR and acts.accepts(text)
    says_something = substance >= FLOOR and not (exclaims or assents or _PLEASANTRY.fullmatch(text))
    repeats = reading.words <= known and _is_held(index, reading, field)
    # "Neat", in whichever language. After a question, one word is an answer.
    murmurs = len(words(text)) == 1 and not (reading.values or index.was_asked)
    if (labelled or ((says_something or not reading.english) and not murmurs)) and not repeats:
        return Candidate(keep, True)
    if repeats:
        # Word for word, it is no second item: `decide` drops it, or brings it back from the shelf.
        same = (item for item, _ in index.holding(reading.words) if (item.field, item.text) == (field, text))
        return Candidate(keep, any(same))
    return _passed_over(keep, doubtful=substance >= FLOOR and not (assents or _PLEASANTRY.fullmatch(text)))


def _passed_over(keep: Keep, *, doubtful: bool) -> Candidate:
    """What may say something stays for a turn, and is on the shelf after that. Small talk is not kept."""
    return Candidate(replace(keep, lifetime=1), True) if doubtful else Candidate(keep, False)


def _is_held(index: Index, reading: Reading, field: str) -> bool:
    """Whether one of the user's items says all that `reading` does. Said again as a rule, a fact becomes one."""
    return any(
        old.negated == reading.negated and all(says(old, value) for value in reading.values)
        for item, old in (index.holding(reading.words) if reading.words else index.sharing(reading.terms))
        if is_users(item) and not item.waiting and reading.subject <= old.subject
        if field not in SETTLED_FIELDS or item.field in SETTLED_FIELDS
    )


def _only_asks(text: str, reading: Reading, known: frozenset[str]) -> bool:
    """Whether a sentence asks for an answer and tells nothing. "Can you book it for 5 pm?" does tell."""
    if _ASKS_FOR_WORDS.search(text) and reading.imperative:
        return not any(value.kind != "amount" and value.key not in known for value in reading.values)
    if not acts.is_question(text):
        return False
    if is_wish(text):
        return not reading.values and not (_OWNS.search(text) and len(reading.words - known) > 1)
    sums = not _FIRST_PERSON.search(text) and all(v.kind == "amount" and not v.unit for v in reading.values)
    return sums or bool(_SECOND_PERSON.search(text)) or all(value.key in known for value in reading.values)


def _standpoint(text: str, reading: Reading) -> float:
    if _FIRST_PERSON.search(text) or not reading.english:
        return _OWN
    if _SECOND_PERSON.search(text) and not acts.is_request(text):
        return _REMARK * _REMARK
    return _OWN if reading.values else _REMARK


def _header_or_list(index: Index, text: str, field: str, earlier: list[Candidate]) -> str:
    """A header field holds one item, so a statement that adds to it and does not change it goes in a list."""
    holder = index.holder(field)
    beside = "subgoals" if field == "goal" else "constraints"
    if len(text) > sentences.MAX_PROSE or any(found.keep.field == field for found in earlier[-20:]):
        return beside
    if holder is None or holder.text == text or (field == "role" and not holder.pinned):
        return field
    if field == "style":
        return field if set() < fields.style_sides(holder.text) <= fields.style_sides(text) else beside
    changes = acts.revises(text) or bool(_NEW_GOAL.search(text))
    plainer = fields.states_goal(text) and not fields.states_goal(holder.text) and holder.sources[0].speaker == "user"
    return field if field == "goal" and (changes or plainer) else beside
