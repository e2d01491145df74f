"""Takes an outdated value out of the state: out of the item that gave it, and out of the items that repeat it."""

import re
from collections.abc import Iterator

from msgspec import Struct

from langquant.english import acts, lexicon, sentences
from langquant.english.grammar import Reading, read
from langquant.english.values import Value
from langquant.state import HEADER_FIELDS, Item
from langquant.updaters.rules import compare
from langquant.updaters.rules.index import Index, is_users, says
from langquant.updaters.rules.worth import is_rare, worth

#: In a corrected item, these stand for the struck words and before the correction.
GAP, THEN = "…", " → "
#: For so many turns, a reply that has the old value is taken to mean it.
REACH = 7
#: Fields whose items are replaced by what they are, not by what they say.
KEYED_FIELDS = (*HEADER_FIELDS, "artifacts", "vocabulary")
#: What is left of a passage is saved if it is worth this much.
_WORTH_SAVING = 0.55


class Revision(Struct, frozen=True):
    """`item` is out of date: in the values `outdated`, or without any, as a whole."""

    item: Item
    outdated: tuple[Value, ...] = ()
    #: It only may be. It stays whole, and the newer words are joined to it.
    doubted: bool = False


def remnant(revision: Revision, said: str) -> str:
    """The item with a gap for each outdated value, if it still tells something that the correction `said` does not."""
    text, new = revision.item.text, read(said)
    if revision.doubted:
        return text.rstrip(".。")
    struck = {at for value in revision.outdated for at in range(value.start, value.end)}
    rest = re.sub(r"\0[\0\s]*(?<=\0)", GAP, "".join("\0" if at in struck else it for at, it in enumerate(text)))
    # "I moved to Ghent" says all that "I live in …" does. A bare "Ghent now" needs the verb.
    implied = lexicon.VERBS if new.has_verb and not acts.is_question(said) else frozenset()
    telling = (part for part in rest.split(THEN) if compare.telling(read(part)) - new.terms - implied)
    return THEN.join(telling) if struck else ""


def still_true(revision: Revision) -> str:
    """Of a passage of the assistant, the lines and sentences that do not repeat the outdated value."""

    def is_stale(text: str) -> bool:
        return any(says(read(text), value) for value in revision.outdated)

    lines = []
    for line in revision.item.text.splitlines():
        said = [line[start:end] for start, end in sentences.spans(line)] if is_stale(line) else [line]
        lines += [text for text in said if not is_stale(text)]
    rest = "\n".join(lines).strip()
    return rest if rest != revision.item.text.strip() and worth(read(rest)) >= _WORTH_SAVING else ""


def echoes(index: Index, revision: Revision, told: Reading) -> Iterator[Revision]:
    """What the assistant made of the old value goes with it, however long ago that was."""
    subject = compare.telling(old := read(revision.item.text)) - {value.key for value in old.values}
    lost = frozenset() if revision.outdated else frozenset(filter(is_rare, old.words - old.subject - told.terms))
    for item, reading in index.entries():
        if is_users(item) or item.field in KEYED_FIELDS:
            continue
        repeated = tuple(value for value in revision.outdated if says(reading, value))
        answered = item.sources[0].turn == revision.item.sources[-1].turn
        # In a much later reply, the same figure or name may be of something else, unless the subject comes with it.
        of_it = answered or index.age(item) < REACH or not subject.isdisjoint(reading.terms)
        if (repeated and of_it) or (answered and not lost.isdisjoint(reading.terms)):
            yield Revision(item, repeated)
