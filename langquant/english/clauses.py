"""Cuts a sentence into clauses that make sense alone, and trims the words that only smooth the talk.

No cut separates a negation or a condition from what it governs.
"""

import re

from langquant.english import acts, lexicon
from langquant.english.grammar import read
from langquant.english.sentences import Piece

_FILLER = r"""yes|yeah|yep|yup|oh|ah|aww?|wow|whoa|woah|well|ok|okay|alright|sure|great|good|cool|nice|perfect|awesome
    |excellent|fantastic|exactly|absolutely|definitely|certainly|indeed|right|true|agreed|sorry|hmm+|haha|lol
    |now|so|also|anyways?|additionally|furthermore|moreover|likewise|plus|besides|honestly|basically|of\ course
    |by\ the\ way|btw|fyi|firstly|secondly|lastly|finally|similarly|one\ more\ thing
    |change\ of\ plans?|i(?:.ve)?\ changed\ my\ mind|for\ sure|you\ know|guess\ what
    |y.?know\ what|you\ know\ what|heads\ up|speaking\ of\ which|in\ addition|remember|note|ugh|scratch\ that"""
_GREETING = r"hey|hi|hello|thanks|thank\ you"
_OPENING = re.compile(
    rf"""(?:(?:{_FILLER}|{_GREETING})(?:,?\ (?-i:[A-Z][a-z]+)(?=[,!]|\ -))?(?:[,!:]|\ ?[-–—](?=\ ))\s+
        |(?:and|but|so(?!\ far|\ much|\ many)|oh|also|btw|fyi|ugh|yeah|ok|okay|hmm+
        |(?:please\ )?(?:remember|note|(?:keep|bear)\ in\ mind)\ that(?=\ (?:the|my|our|i|we)\b)
        |on\ second\ thoughts?,?|\(\d\))\ )+""",
    re.VERBOSE | re.IGNORECASE,
)
# The name in "Thanks, Ana." only calls the listener, and the one in "Yes, Lyon." answers.
_ONE_NAME = re.compile(r"[A-Z][a-z]+[.!]*")
_ANSWERS = re.compile(r"\b(?:yes|yeah|yep|ok|okay|sure|sorry|well|oh|so|and|also|but|then|now)\W*$", re.IGNORECASE)
_CLOSING = re.compile(r",? (?:please|thanks|thank you|though|for sure|lol|haha)[.!]*$", re.IGNORECASE)
_JOINT = re.compile(r"; | [-–—] |(?<=\w)[—–](?=[A-Za-z])|(?<=[a-z])- |,? (?:and|but|so) |, (?=(?:I|[Ii]t|we)\b)")
# What opens a sentence with one of these reaches to its end.
_GOVERNS = re.compile(
    r"\b(?:if|unless|when|whenever|until|whether|either|between|both|suppose|imagine|maybe|perhaps|says?|said|that)\b"
    r"|^(?:as|since|because|although|though|while|once|after|before)\b|made up (?:my|our) minds?$",
    re.IGNORECASE,
)
_STARTS_CLAUSE = re.compile(r"(?i:I|we|it|they|he|she|you|my|our|the|that|this|there)\b|[A-Z]")
_OBJECT = re.compile(r"\b(?:it|them|its|their)\b")
_SOMEBODY = re.compile(r"(?:he|she|they|his|her|their)\b", re.IGNORECASE)
_POINTS_BACK = re.compile(rf"(?:its?|that|this)\b|{_SOMEBODY.pattern}", re.IGNORECASE)


def trim(piece: Piece) -> Piece:
    """`piece` without an opening "Oh, by the way," or a closing "thanks". Nothing is trimmed away whole."""
    opening = _OPENING.match(piece.text)
    start = opening.end() if opening else 0
    closing = _CLOSING.search(piece.text, start)
    end = closing.start() if closing else len(piece.text)
    calls = opening and _ONE_NAME.fullmatch(piece.text, start, end) and not _ANSWERS.search(opening[0])
    return piece.part(start, end) if start < end and not calls else piece


def clauses(piece: Piece) -> list[Piece]:
    """The independent clauses of a sentence, trimmed. One that opens with "it" stays with what "it" is."""
    text, start, parts = piece.text, 0, []
    for joint in _JOINT.finditer(text):
        left, right = text[start : joint.start()], text[joint.end() :]
        if _separable(left, right):
            parts.append(piece.part(start, joint.start()))
            start = joint.end()
    return [trim(part) for part in (*parts, piece.part(start, len(text)))]


def points_back(text: str) -> bool:
    return bool(_POINTS_BACK.match(text))


def points_to_somebody(text: str) -> bool:
    return bool(_SOMEBODY.match(text))


def _first_word(text: str) -> str:
    return text.removeprefix("always ").partition(" ")[0].lower()


def _separable(left: str, right: str) -> bool:
    enclosed = left.count('"') % 2 or left.count("`") % 2 or left.count("(") > left.count(")")
    if not left or enclosed or _GOVERNS.search(left) or left.endswith(" and me") or acts.is_question(left):
        return False
    if not _STARTS_CLAUSE.match(right) and lexicon.lemma(_first_word(right)) not in lexicon.VERBS:
        return False
    first, second = read(left), read(right)
    if not (first.has_verb and second.has_verb and first.english):
        return False
    if second.imperative and (first.imperative or " you to " in left):
        return not first.negated and bool(second.slots and second.frame.heads) and not _OBJECT.search(right)
    if points_back(right):
        # Only a comment ("and it was great") is cut off, to be dropped for saying nothing.
        return not second.values and not second.negated and not second.words - lexicon.SENTIMENT - lexicon.VAGUE
    return bool(_STARTS_CLAUSE.match(right)) and bool(second.person or second.subject) and not first.imperative
