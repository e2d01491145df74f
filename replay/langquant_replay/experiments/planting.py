"""A seeded generator of conversations of any length, which plants facts, revises some and buries them in chatter.

Every value occurs once in a conversation, so a key cannot be met by chance.
"""

import bisect
import random
import re

from langquant.state import DEFAULT_BUDGET, Exchange
from langquant_replay.scoring.fidelity import Case, Key

#: The shares of turns that plant a fact and that revise one. The rest are chatter.
PLANTED, REVISED = 0.3, 0.08
#: The share of facts that stand between two sentences of chatter.
BURIED = 0.4
#: Most revisions are of one of the last facts, as in real talk.
REVISABLE = 20
#: This share is of a fact that was planted at least this many turns before, once there is one.
LATE, LATE_TURNS = 0.25, 300
#: There are names for this many turns, even if each plants a fact.
MOST_TURNS = 100_000

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
#: Each as a fact says it, and as its question does. The two share no content word but the name.
_KINDS = {
    "warehouse": "storage depot",
    "project": "initiative",
    "account": "client",
    "workshop": "repair garage",
    "contract": "agreement",
    "shipment": "delivery",
}
_ATTRIBUTES = {
    "door code": "Which PIN unlocks the entrance at the {}?",
    "order number": "Which ID did the purchase for the {} get?",
    "reference number": "Which identifier should I quote about the {}?",
    "serial number": "Which digits did the manufacturer stamp on the unit for the {}?",
    "ticket number": "Under which ID did the help desk log the issue with the {}?",
    "licence number": "Which digits are on the permit for the {}?",
}
_PLANTS = ("The {0} is {1}.", "For the record, the {0} is {1}.", "Please remember that the {0} is {1}.")
_REVISIONS = ("Correction: the {0} is {1}.", "The {0} has changed to {1}.", "Actually, the {0} is {1}, not {2}.")
_ACKNOWLEDGEMENTS = ("Noted.", "Understood, thank you.", "All right, I have that.")
_ASIDES = (
    "It has been a slow morning here.",
    "Sorry, someone was at the door.",
    "The coffee machine is broken again.",
    "Anyway, there is no hurry.",
    "I nearly forgot to mention it.",
    "The weather cannot make up its mind.",
)
_CHORES = ("planning", "filing", "budgeting", "hiring", "stocktaking", "training", "reporting", "scheduling")
_QUESTIONS = ("Any tips on {0}?", "How do other teams approach {0}?", "Why does {0} always take so long?")
_ADVICE = (
    "With {0}, it helps to start small and look at the result after a week.",
    "Most trouble with {0} comes from nobody owning it.",
    "A short checklist makes {0} much less tiring.",
    "Try giving {0} a fixed hour, so that it does not spread over the day.",
)


def planted(turns: int, seed: int, replication: int = 1) -> Case:
    """A key's `turn` is that of its latest value."""
    draw = random.Random(f"{seed} {turns} {replication}")
    values = map(str, draw.sample(range(100_000, 1_000_000), turns))
    names = map(_name, draw.sample(range(len(_SYLLABLES) ** 3), turns))
    exchanges: list[Exchange] = []
    keys: dict[str, Key] = {}
    subjects: list[str] = []
    planted_in: list[int] = []
    superseded: tuple[str, ...]
    for turn, name, value in zip(range(1, turns + 1), names, values, strict=True):
        roll = draw.random()
        if roll < PLANTED or not subjects:
            attribute, kind = draw.choice(list(_ATTRIBUTES)), draw.choice(list(_KINDS))
            subject, question = (
                f"{attribute} of the {name} {kind}",
                _ATTRIBUTES[attribute].format(f"{name} {_KINDS[kind]}"),
            )
            subjects.append(subject)
            planted_in.append(turn)
            said, superseded = draw.choice(_PLANTS).format(subject, value), ()
        elif roll < PLANTED + REVISED:
            early = bisect.bisect_right(planted_in, turn - LATE_TURNS)
            subject = draw.choice(subjects[:early] if early and draw.random() < LATE else subjects[-REVISABLE:])
            old = keys[subject]
            question = old.question
            said, superseded = draw.choice(_REVISIONS).format(subject, value, *old.live), old.superseded + old.live
        else:
            exchanges.append(_chatter(draw))
            continue
        keys[subject] = Key(turn, (value,), superseded, question)
        if draw.random() < BURIED:
            said = f" {said} ".join(draw.sample(_ASIDES, 2))
        exchanges.append(Exchange(said, draw.choice(_ACKNOWLEDGEMENTS)))
    return Case(f"planted-{turns}-{replication}", DEFAULT_BUDGET, tuple(exchanges), tuple(keys.values()))


def revised_late(case: Case) -> set[Key]:
    """The keys whose last revision came `LATE_TURNS` or more after the value that it replaced."""
    said: dict[str, int] = {}
    for turn, exchange in enumerate(case.turns, 1):
        for value in re.findall(r"\d+", exchange.user):
            said.setdefault(value, turn)
    return {key for key in case.keys if key.superseded and key.turn - said[key.superseded[-1]] >= LATE_TURNS}


def _chatter(draw: random.Random) -> Exchange:
    chore = draw.choice(_CHORES)
    message = f"{draw.choice(_ASIDES)} {draw.choice(_QUESTIONS).format(chore)}"
    return Exchange(message, " ".join(advice.format(chore) for advice in draw.sample(_ADVICE, 2)))


def _name(number: int) -> str:
    base = len(_SYLLABLES)
    return "".join(_SYLLABLES[number // base**place % base] for place in range(3)).capitalize()
