"""What else an outdated item says, and how that is saved.

An item is never given up for one of its values while it is the only one to hold another, or to say what they are of.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from langquant.english import lexicon, sentences
from langquant.english.grammar import Reading, read
from langquant.english.values import Value
from langquant.updaters.rules import compare
from langquant.updaters.rules.index import Candidate, Index, is_users, says
from langquant.updaters.rules.supersede.features import WORD
from langquant.updaters.rules.supersede.find import REACH, Revision, is_wished, overrules
from langquant.updaters.rules.supersede.topics import topic
from langquant.updaters.rules.worth import is_rare, is_telling, worth

#: What is left of a passage is saved if it is worth this much.
_WORTH_SAVING = 0.55


def salvage(index: Index, revision: Revision, others: list[Reading], replied: list[Candidate]) -> str | None:
    """The part of the item that has to stay, given that `others` do. Empty if none has to, None if all of it has.

    A sentence among `replied` that says as much is made to last instead.
    """
    item = revision.item
    if not is_users(item):
        return ""
    left = _orphans(index, revision, others) if revision.outdated else []
    things = _unnamed(revision, others, bare=not any(reading.has_verb for reading in others))
    if not (left or things) or (item.field != "constraints" and _carry(replied, revision, left, things)):
        return ""
    return _remnant(revision, left, things) or None


def still_true(revision: Revision) -> str:
    """Of a passage of the assistant, the lines and sentences that do not repeat the outdated value."""
    item = revision.item
    if is_users(item) or not revision.outdated:
        return ""

    def is_stale(text: str) -> bool:
        return any(says(read(text), value) for value in revision.outdated)

    lines = []
    for line in item.text.splitlines():
        said = [line[start:end] for start, end in sentences.spans(line)] if is_stale(line) else [line]
        lines += [text for text in said if not is_stale(text)]
    rest = "\n".join(lines).strip()
    return rest if rest != item.text and worth(read(rest)) >= _WORTH_SAVING else ""


def _orphans(index: Index, revision: Revision, others: Iterable[Reading]) -> list[Value]:
    """The values of the item that still hold, and that none of `others` says."""
    item, old = revision.item, read(revision.item.text)
    left = [value for value, _ in old.slots if not any(map(value.same, revision.outdated))]
    if left and item.field == "constraints":
        later = [new for other, new in index.sharing(old.terms) if other.id > item.id and other.field == item.field]
        gone = {value for new in later for value in compare.changed(old, new, rule=True)}
        # The "Python" of "in Python code" only says where the rule applies.
        left = [value for value in left if value not in gone and not (value.kind == "name" and value.unit)]
    elif left and is_wished(item, old):
        later = [new for other, new in index.recent(REACH) if other.id > item.id and is_wished(other, new)]
        changes = [value for new in later for value, _ in new.slots if value.kind != "name"]
        # One of a thing goes without saying.
        left = [v for v in left if v.key != "1" and not any(overrules(after, v, old) for after in changes)]
    # In "Lyon, France" the second name is a part of the first.
    left = [value for value in left if not any(0 < value.start - gone.end <= 2 for gone in revision.outdated)]
    for reading in others:
        left = [value for value in left if not says(reading, value)]
    return left


def _unnamed(revision: Revision, others: list[Reading], *, bare: bool) -> frozenset[str]:
    """What a bare "make it Friday" is about, if without the item nothing would say so.

    A wish is one of a series on one subject, unless the others are `bare` values too.
    """
    item, old = revision.item, read(revision.item.text)
    if item.sources[0].speaker == "assistant":
        return frozenset()
    things = old.subject & old.frame.heads & old.terms
    if (
        not things
        and len(revision.outdated) == 1
        and item.field != "constraints"
        and (bare or not is_wished(item, old))
    ):
        things = topic(item.text, revision.outdated[0].key).heads & old.terms
        things = things.difference(revision.outdated[0].key.split())
    return things if all(things.isdisjoint(reading.terms) for reading in others) else frozenset()


def _carry(replied: list[Candidate], revision: Revision, left: list[Value], things: frozenset[str]) -> bool:
    """If the reply repeats the values `left`, or else the `things`, make those sentences last."""
    readings = [read(candidate.keep.text) for candidate in replied]
    current = [n for n, reading in enumerate(readings) if not any(says(reading, old) for old in revision.outdated)]
    carriers = [next((n for n in current if says(readings[n], value)), None) for value in left]
    if not left:
        carriers = [next((n for n in current if things <= readings[n].terms), None)]
    if None in carriers:
        return False
    for n in filter(carriers.__contains__, current):
        replied[n] = Candidate(replace(replied[n].keep, lifetime=None, value=revision.item.value), True)
    return True


def _remnant(revision: Revision, left: list[Value], things: frozenset[str]) -> str:
    """The words before the outdated value, if they hold what has to stay. The words after it can only name a thing."""
    item, old = revision.item, read(revision.item.text)
    gone = [value for value in old.values if any(map(value.same, revision.outdated))]
    gone = gone or [value for value in revision.outdated if value.kind == WORD]
    if not gone or item.pinned or old.negated or item.sources[0].speaker != "user":
        return ""
    before, after = _opening(item.text[: gone[0].start]), _closing(item.text[gone[-1].end :], gone[-1])
    if left:
        cut_off = filter(is_rare, old.words - read(before).words - {value.unit for value in gone})
        whole = all(says(read(before), value) for value in left) and not any(cut_off)
        return before if whole and item.field in ("facts", "goal") else ""
    parts = (part for part in (before, after) if all(value.key in old.subject for value in read(part).values))
    return next((part for part in parts if things & read(part).terms), "")


def _opening(text: str) -> str:
    words = text.split(" ")
    while words and (words[-1].strip(",").lower() in lexicon.FUNCTION_WORDS | {"", "next"} or _leads_on(words[-1])):
        words.pop()
    return " ".join(words).rstrip(",")


def _closing(text: str, gone: Value) -> str:
    """After an ordinary word, the rest may be a part of the old value, unless it says what that was for."""
    words, unit = text.split(" "), gone.unit
    if gone.kind == WORD and not text.startswith((" for ", " as ")):
        return ""
    while words and not any(is_telling(word) and word != unit for word in read(words[0]).terms):
        del words[0]
    return " ".join(words)


def _leads_on(word: str) -> bool:
    return word.endswith("ing") and lexicon.lemma(word) in lexicon.VERBS
