"""Lets through only the well-formed changes of a proposal, which a plug-in may have filled with anything."""

import math

import msgspec
from msgspec.structs import asdict, replace

from langquant.decide.draft import Draft
from langquant.proposal import Drop, Keep, Proposal
from langquant.state import State
from langquant.text import storable

#: More changes than the largest state has items. Judging them is quadratic, so the rest are refused unread.
MAX_CHANGES = 2000
#: Values and lifetimes are held to these, so that sums stay finite and a stored turn number fits in 64 bits.
MAX_VALUE = 1e6
MAX_LIFETIME = 1_000_000


def screen(proposal: object, state: State, draft: Draft) -> list[Keep | Drop]:
    """The changes that are safe to judge. Each of the others leaves a refusal in `draft`."""
    if not isinstance(proposal, Proposal) or not isinstance(proposal.changes, tuple | list):
        draft.refuse("the updater did not hand back a proposal")
        return []
    if len(proposal.changes) > MAX_CHANGES:
        draft.refuse(f"only the first {MAX_CHANGES} of {len(proposal.changes)} changes were read")
    changes = []
    for raw in proposal.changes[:MAX_CHANGES]:
        change = _typed(raw)
        if change is None:
            draft.refuse("a change was not a Keep or a Drop with values of the right types")
        elif fault := _fault(change, state):
            draft.refuse(fault)
        else:
            changes.append(_bounded(change) if isinstance(change, Keep) else change)
    return changes


def _typed(raw: object) -> Keep | Drop | None:
    if not isinstance(raw, Keep | Drop):
        return None
    # `str.__str__` gives the plain text of a subclass, which the encoder would reject.
    values = {key: storable(str.__str__(it)) if isinstance(it, str) else it for key, it in asdict(raw).items()}
    try:
        return msgspec.convert(values, Keep) if isinstance(raw, Keep) else msgspec.convert(values, Drop)
    except (msgspec.ValidationError, OverflowError, UnicodeError):
        return None


def _fault(change: Keep | Drop, state: State) -> str:
    if isinstance(change, Drop):
        return ""
    if change.field not in state.fields:
        return "an item was for a field that does not exist"
    if not change.text.strip():
        return "an item had no text"
    if (change.field == "vocabulary") != bool(change.term.strip()):
        return "an item must have a term if it is vocabulary, and none otherwise"
    if not math.isfinite(change.value):
        return "an item's value was not a finite number"
    if change.lifetime is not None and change.lifetime < 0:
        return "an item's lifetime was negative"
    return ""


def _bounded(keep: Keep) -> Keep:
    return replace(
        keep,
        text=keep.text if keep.spans else keep.text.strip(),
        term=keep.term.strip(),
        value=min(max(keep.value, 0.0), MAX_VALUE),
        lifetime=keep.lifetime and min(keep.lifetime, MAX_LIFETIME),
    )
