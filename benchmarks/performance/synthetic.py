"""An endless seeded conversation about running a business, with facts, decisions, rules, corrections and small talk.

Names and numbers are drawn anew each time, so a full state keeps taking items in and evicting others.
"""

import calendar
import itertools
import random
from collections.abc import Iterator

from langquant.state import Exchange

_SYLLABLES = ["ba", "del", "fen", "gor", "hal", "ker", "lin", "mar", "nor", "os", "pel", "ros", "tor", "ven", "zel"]
_THINGS = ["warehouse", "roof", "ferry", "workshop", "boiler", "orchard", "server", "kiln", "press", "van"]
_GOODS = ["timber", "copper", "linen", "barley", "glass", "paper", "cider", "wool", "slate", "rope"]
_MONTHS = calendar.month_name[1:]

#: Each with how often it is said.
_MESSAGES = {
    "{person} looks after the {thing} in {place} and has {n} people on the team.": 3,
    "The {place} {thing} cost {price} euros when we bought it in {year}.": 3,
    "We ship {n} crates of {goods} to {place} on {day} {month}.": 3,
    "I met {person} in {place}, and we talked about the {goods} for the {thing}.": 3,
    "Our supplier {person} charges {price} euros for {goods}.": 2,
    "Let's use the {place} {thing} for the {goods} order.": 0.3,
    "Never send {goods} to {place} without a receipt.": 0.2,
    "How long would it take to move the {thing} to {place}?": 2,
    "Thanks, that helps.": 2,
}
_REPLIES = (
    "The {thing} in {place} usually needs {n} days of work before it is ready.",
    "A load of {goods} from {place} comes to about {price} euros.",
    "That sounds like a sensible way to go about it.",
    "It may be worth asking {person} about the {goods} first.",
    "Is there anything else that you want to go over?",
    "I see, that makes sense.",
)
#: The share of turns that change the date given in an earlier one.
_CORRECTIONS = 0.05
#: A turn of the briefing is as long as this many others.
_BRIEFING_LENGTH = 4


def exchanges(briefing: int, seed: int = 0) -> Iterator[Exchange]:
    """The first `briefing` turns are long, so that even a short session has a full state."""
    rng = random.Random(seed)
    shipment = None
    for number in itertools.count():
        length = _BRIEFING_LENGTH if number < briefing else 1
        said = []
        if shipment and rng.random() < _CORRECTIONS:
            moved = shipment | {"day": rng.randint(1, 28), "month": rng.choice(_MONTHS)}
            said.append("Actually, we ship the {goods} to {place} on {day} {month} instead.".format_map(moved))
        for form in rng.choices(list(_MESSAGES), list(_MESSAGES.values()), k=length * rng.randint(1, 2)):
            slots = _slots(rng)
            shipment = slots if "{day}" in form else shipment
            said.append(form.format_map(slots))
        reply = [form.format_map(_slots(rng)) for form in rng.sample(_REPLIES, rng.randint(2, 3))]
        yield Exchange(" ".join(said), " ".join(reply))


def _slots(rng: random.Random) -> dict[str, object]:
    def name() -> str:
        return "".join(rng.choices(_SYLLABLES, k=rng.randint(2, 3))).capitalize()

    return {
        "person": name(),
        "place": name(),
        "thing": rng.choice(_THINGS),
        "goods": rng.choice(_GOODS),
        "month": rng.choice(_MONTHS),
        "day": rng.randint(1, 28),
        "year": rng.randint(1990, 2025),
        "n": rng.randint(2, 90),
        "price": rng.randint(10, 900) * 10,
    }
