"""Reads a delta, the JSON object of changes that a model writes, in every shape that models are known to give it.

Reading never raises: what has the wrong type is passed over. A removal matches one item or none.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langquant.english import acts
from langquant.english.words import content, marked, share
from langquant.proposal import Drop, Keep, Proposal
from langquant.state import BUILTIN_FIELDS, HEADER_FIELDS, LIST_FIELDS, SETTLED_FIELDS, State
from langquant.text import canonical

#: What the scaffold's labels look like when a model copies them along with an item.
_LABELS = re.compile(
    r"(?:[-*•] +|(?:not|is|role|style|goal|task|decided|decision|user|you|fact|rule|open|term|unverified): +)*",
    re.IGNORECASE,
)
# An addition loses only its own field's label: "Role: admin" is a fine fact.
_OWN_LABELS = {"role": "Role", "style": "Style", "goal": "Goal", "decisions": "Decided", "constraints": "(?:NOT|Rule)"}
#: A constraint with one of these is whole without "NOT:". Without one, as in "NOT: use Redis", the label is its sense.
_SAYS_ITS_SENSE = re.compile(r"\b(?:must|should|shall|always|only|is|are)\b|^IS:", re.IGNORECASE)
#: A removal that is no exact copy still matches an item with this share of the same words and the same values.
_NEAR = 0.8
#: A prompt clips long items, so a removal of at least this many characters may be just the start of one.
_PREFIX = 60


class Entry(NamedTuple):
    field: str
    text: str
    term: str = ""


class Changes(NamedTuple):
    added: list[Entry]
    removed: list[Entry]


def read(delta: object, fields: Sequence[str] = BUILTIN_FIELDS) -> Changes:
    changes = Changes([], [])
    for key, value in delta.items() if isinstance(delta, dict) else ():
        verb, _, field = str(key).partition("_")
        if key in HEADER_FIELDS and isinstance(value, str):
            changes.added.extend(Entry(key, text) for text in [_unlabelled(key, value)] if text)
        elif key == "add_vocabulary":
            changes.added.extend(_terms(value))
        elif verb == "add" and field in fields and field not in HEADER_FIELDS:
            changes.added.extend(Entry(field, text) for raw in _texts(value) if (text := _unlabelled(field, raw)))
        elif verb == "remove" and (field in fields or field == "identity"):
            changes.removed.extend(
                Entry(field, text) for text in _texts([*value] if isinstance(value, dict) else value)
            )
    return changes


def to_proposal(delta: dict[str, Any], state: State) -> Proposal:
    changes = read(delta, state.fields)
    held = [Entry(item.field, item.text, item.term) for item in state.items]
    drops = [Drop(state.items[at].id) for at in _removed(changes, held)]
    return Proposal((*drops, *(Keep(entry.field, entry.text, term=entry.term) for entry in changes.added)))


def apply_to_document(document: dict[str, Any], delta: object) -> None:
    """Apply `delta` to a saved state, keeping its lists and its vocabulary the same objects, and add 1 to its turn."""
    changes = read(delta)
    vocabulary = document.setdefault("vocabulary", {})
    held = [Entry(field, text) for field in HEADER_FIELDS if (text := document.get(field))]
    held += [Entry(field, text) for field in LIST_FIELDS for text in document.setdefault(field, [])]
    held += [Entry("vocabulary", text, term) for term, text in vocabulary.items()]
    for field, text, term in (held[at] for at in _removed(changes, held)):
        if field in HEADER_FIELDS:
            document[field] = ""
        elif field == "vocabulary":
            del vocabulary[term]
        else:
            document[field].remove(text)
    for field, text, term in changes.added:
        if field in HEADER_FIELDS:
            document[field] = text
        elif field == "vocabulary":
            vocabulary[term] = text
        elif canonical(text) not in map(canonical, document[field]):
            document[field].append(text)
    document["turn"] = document.get("turn", 0) + 1


def _removed(changes: Changes, held: list[Entry]) -> list[int]:
    """The places in `held` of the entries that go. One that the delta also adds stays, so that nothing is lost."""
    again = {(entry.field, entry.term, _plain(entry.text)) for entry in changes.added}
    found = (_match(removal, held) for removal in changes.removed)
    places = dict.fromkeys(at for at in found if at is not None)
    return [at for at in places if (held[at].field, held[at].term, _plain(held[at].text)) not in again]


def _match(removal: Entry, held: list[Entry]) -> int | None:
    """An exact copy in the field named, else in another, else the only near copy in the field named."""
    fields = HEADER_FIELDS if removal.field == "identity" else (removal.field,)
    aimed = [at for at, entry in enumerate(held) if entry.field in fields]
    # Closing a thread because it has been decided must not remove the decision.
    spared = HEADER_FIELDS if removal.field in SETTLED_FIELDS else (*HEADER_FIELDS, *SETTLED_FIELDS)
    astray = [at for at, entry in enumerate(held) if entry.field not in (*fields, *spared)]
    wanted = _plain(removal.text)
    if not wanted:
        return None
    copies = [at for at in aimed if held[at].text == removal.text]
    copies += [at for at in aimed if held[at].term and canonical(held[at].term) == wanted]
    copies += [at for at in (*aimed, *astray) if wanted == _plain(_full_text(held[at]))]
    if copies:
        return copies[0]
    near = [at for at in aimed if _is_near(removal.text, _full_text(held[at]))]
    return near[0] if len(near) == 1 else None


def _is_near(removal: str, text: str) -> bool:
    wanted, plain = _plain(removal), _plain(text)
    words, its = content(wanted), content(plain)
    if len(wanted) >= _PREFIX and plain.startswith(wanted):
        return True
    if f" {wanted} " in f" {plain} " and share(its, words) > 0.5 and acts.negates(wanted) == acts.negates(plain):
        return True
    alike = min(share(words, its), share(its, words)) >= _NEAR
    return (
        alike and not (words ^ its) & (marked(removal) | marked(text)) and acts.negates(wanted) == acts.negates(plain)
    )


def _full_text(entry: Entry) -> str:
    return f"{entry.term}: {entry.text}" if entry.term else entry.text


def _plain(text: str) -> str:
    return canonical(_LABELS.sub("", text.strip(), count=1)).rstrip("…?! ")


def _unlabelled(field: str, raw: str) -> str:
    text = raw.strip()
    if field not in _OWN_LABELS:
        return text
    bare = re.sub(rf"^(?:- )?(?:{_OWN_LABELS[field]}: +)+", "", text)
    forbids = "NOT:" in text.removesuffix(bare)
    return f"NOT: {bare}" if forbids and not (acts.negates(bare) or _SAYS_ITS_SENSE.search(bare)) else bare


def _texts(value: object) -> list[str]:
    return [text for text in (value if isinstance(value, list | tuple) else [value]) if isinstance(text, str)]


def _terms(value: object) -> Iterator[Entry]:
    pairs = value.items() if isinstance(value, dict) else (text.partition(": ")[::2] for text in _texts(value))
    for term, text in pairs:
        if isinstance(term, str) and isinstance(text, str) and term.strip() and text.strip():
            yield Entry("vocabulary", text.strip(), term.strip())
