"""The two layouts: pure functions from a state to the text that the chat model sees.

A scaffold is a run of entries that each end in a line break. Only labels and headings start a line, because the
later lines of an item are quoted, so an item's text cannot pass for either.
"""

import functools
import hashlib
import itertools

from langquant.events import Stamp
from langquant.state import HEADER_FIELDS, Item, Layout, State
from langquant.text import promptable
from langquant.tokens import Counter

#: Goes up whenever the same state would give another scaffold, so that `verify` can tell old from wrong.
LAYOUT_VERSION = 1

PREAMBLE = "You are the assistant. These notes are your memory of this chat. Answer from them and keep every rule.\n"

# Journal labels by field: for the user's items, and for the assistant's.
_LABELS = {
    "role": ("Role", "Role"),
    "style": ("Style", "Style"),
    "goal": ("Goal", "Goal"),
    "subgoals": ("Task", "Your task"),
    "decisions": ("Decided", "Decided"),
    "facts": ("User", "You"),
    "artifacts": ("User gave", "You made"),
    "constraints": ("Rule", "Rule"),
    "open_threads": ("Open", "You offered"),
    "uncertainties": ("Unsure", "You doubt"),
    "vocabulary": ("Term", "Your term"),
}

_HEADINGS = {
    "role": "Identity",
    "style": "Identity",
    "goal": "Current Goal",
    "subgoals": "Current Goal",
    "decisions": "Decisions (final)",
    "facts": "Known Facts",
    "artifacts": "Artifacts",
    "constraints": "Constraints (MUST respect)",
    "open_threads": "Open Threads",
    "uncertainties": "Uncertainties",
    "vocabulary": "Vocabulary",
}


def render(state: State) -> str:
    return "".join(_entries(state))


@functools.lru_cache(maxsize=4)
def measure(state: State, counter: Counter) -> int:
    """The tokens of the scaffold, which is what the budget bounds."""
    return sum(map(counter.count_line, _entries(state))) if counter.additive else counter.count(render(state))


def stamp(state: State, counter: Counter) -> Stamp:
    return Stamp(fingerprint(render(state)), measure(state, counter), LAYOUT_VERSION)


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@functools.lru_cache(maxsize=8192)
def entry(item: Item, layout: Layout) -> str:
    """One item as the layout shows it."""
    text = "\n> ".join(promptable(item.full_text).splitlines())
    day = f" (said {item.day})" if item.day else ""
    return f"{_journal_label(item) if layout == 'journal' else _section_label(item)} {text}{day}\n"


@functools.lru_cache(maxsize=4)
def _entries(state: State) -> list[str]:
    """Cached, because one turn measures, hashes and sends the same state."""
    return _journal(state) if state.settings.layout == "journal" else _sections(state)


def _journal(state: State) -> list[str]:
    """From stable to volatile, so that the server's prefix cache survives a turn."""
    header, lasting, passing = [], [], []
    for item in state.items:
        if item.field in HEADER_FIELDS:
            header.append(item)
        elif item.expires is None:
            lasting.append(item)
        else:
            passing.append(item)
    header.sort(key=lambda item: HEADER_FIELDS.index(item.field))
    return [PREAMBLE, *map(entry, (*header, *lasting, *passing), itertools.repeat("journal"))]


def _sections(state: State) -> list[str]:
    by_field: dict[str, list[Item]] = {field: [] for field in _HEADINGS}
    for item in state.items:
        by_field.setdefault(item.field, []).append(item)
    entries, current = [], ""
    for field, items in by_field.items():
        heading = _HEADINGS.get(field) or _title(field)
        if items and heading != current:
            entries.append(f"## {heading}\n")
            current = heading
        entries.extend(entry(item, "sections") for item in items)
    return [*entries, f"[Session turn: {state.turn}]\n"]


def _journal_label(item: Item) -> str:
    source = item.sources[-1]
    if item.waiting:
        return "Unconfirmed:"
    if not source.supported and item.field not in HEADER_FIELDS:
        return "Unverified:"
    if source.speaker == "hand" and item.field == "facts":
        return "Fact:"
    if item.sources[0].speaker == "assistant" and source.speaker == "user":
        # The words are the assistant's, and would read backwards under the user's label.
        return "You:" if item.field == "facts" else "Agreed:"
    labels = _LABELS.get(item.field) or (_title(item.field), f"Your {_title(item.field).lower()}")
    return f"{labels[source.speaker == 'assistant']}:"


def _section_label(item: Item) -> str:
    source = item.sources[-1]
    if item.field in HEADER_FIELDS:
        return f"{_title(item.field)}:"
    if item.waiting:
        return "- Unconfirmed:"
    if not source.supported:
        return "- Unverified:"
    return {"user": "- User:", "assistant": "- You:", "hand": "-"}[source.speaker]


def _title(field: str) -> str:
    return field.replace("_", " ").capitalize()
