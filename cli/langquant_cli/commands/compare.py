"""The command that sets versions of a session side by side, and how a comparison reads on a screen."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option

from langquant_cli import opening, out
from langquant_cli.options import Json, Place

if TYPE_CHECKING:
    from langquant_replay.comparing.run import Comparison, Note, Value

_T = TypeVar("_T")

#: How many examples of one kind are shown. `--json` has them all.
_EXAMPLES = 5
#: More sides than this would not fit a terminal, and go on in another table.
_COLUMNS = 4


def compare(
    place: Place,
    a: Annotated[str, Argument(metavar="A", help="A branch, a version (12), HEAD, REV~3 or turn:12.")],
    others: Annotated[list[str], Argument(metavar="B...", help="The versions to compare it with.")],
    keys: Annotated[
        Path | None, Option(metavar="FILE", help="An answer key: a case file, or a JSON list of keys.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what each branch remembers of what was said, and at what cost. It needs no answer key and no model."""
    from langquant_replay.comparing.run import compare_versions, keys_for

    archive = opening.archive_at(place)
    store, timeline = archive.store, archive.timeline(place.session)
    comparison = compare_versions(store, timeline, [a, *others], keys_for(store, timeline, keys) if keys else None)
    if as_json:
        out.json(comparison)
    else:
        show_comparison(comparison)


def show_comparison(comparison: "Comparison") -> None:
    from langquant_replay.comparing.table import measures

    sides = comparison.sides
    rows = measures(comparison)
    for start in range(0, len(sides), _COLUMNS):
        if start:
            out.say()
        names = [side.rev for side in sides[start : start + _COLUMNS]]
        out.table(["", *names], [[label, *cells[start : start + _COLUMNS]] for label, cells in rows])
    _show_replies(comparison)
    _show_values(comparison)
    for side in sides:
        _show_notes(f"Only in {side.rev}", side.only_here)
    for side in sides:
        _show_notes(f"Duplicates in {side.rev}", side.duplicates)
    disputed = [edit for edit in comparison.edits if {True, False} <= set(edit.agreed)]
    for edit in _examples("Your edits that only some had already made", disputed):
        ahead = ", ".join(side.rev for side, agreed in zip(sides, edit.agreed, strict=True) if agreed)
        _example(edit.turn, f"{edit.action}: {edit.text}", f"met by {ahead}")
    for caveat in comparison.caveats:
        out.notice(caveat)


def _show_replies(comparison: "Comparison") -> None:
    """The longest come first: a draft or a plan is missed more than a remark."""
    for at, side in enumerate(comparison.sides):
        own = [(it, kept) for it in comparison.replies if (kept := it.kept[at]) and 2 * kept.held < kept.total]
        own.sort(key=lambda pair: pair[1].held - pair[1].total)
        for where, lost in (("lost", True), ("only on the shelf", False)):
            found = [(it, kept) for it, kept in own if (kept.lost > kept.shelved) == lost]
            for it, kept in _examples(f"Replies that {side.rev} has {where}", found, spread=False):
                count = f"{kept.lost if lost else kept.shelved} of {out.counted(kept.total, 'line')}"
                _example(it.turn, f"{out.one_line(it.message, 40)} → {it.text}", count)


def _show_values(comparison: "Comparison") -> None:
    def holds(value: "Value") -> list[bool]:
        return [not fate.lost for fate in value.fates if fate]

    lost = [value for value in comparison.values if not any(holds(value))]
    disputed = [value for value in comparison.values if any(holds(value))]
    for at, side in enumerate(comparison.sides):
        own = [(value, fate) for value in disputed if (fate := value.fates[at]) and fate.lost]
        for value, fate in _examples(f"Values that {side.rev} has lost and another has", own):
            _value(value, fate.outcome if fate.turn is None else f"{fate.outcome} in turn {fate.turn}")
    for value in _examples("Values that all have lost", lost):
        _value(value, ", ".join(dict.fromkeys(fate.outcome for fate in value.fates if fate)))


def _show_notes(heading: str, notes: Sequence["Note"]) -> None:
    for note in _examples(heading, notes):
        _example(note.turn, note.text, note.field)


def _examples(heading: str, found: Sequence[_T], *, spread: bool = True) -> Sequence[_T]:
    """Prints the heading, and picks the first examples, or some that are `spread` over the whole conversation."""
    if found:
        count = f"{_EXAMPLES} of {len(found):,}" if len(found) > _EXAMPLES else len(found)
        out.say("\n", (heading, "bold"), (f" ({count})", "dim"))
    if len(found) <= _EXAMPLES or not spread:
        return found[:_EXAMPLES]
    return [found[at * len(found) // _EXAMPLES] for at in range(_EXAMPLES)]


def _value(value: "Value", note: str) -> None:
    start = max(value.sentence.find(value.text) - 40, 0)
    _example(value.turn, f"{value.text}, in “{'…' * bool(start)}{value.sentence[start:]}”", note)


def _example(turn: int, text: str, note: str) -> None:
    room = max(shutil.get_terminal_size((120, 24)).columns - len(note) - 16, 40)
    out.say((f"  turn {turn:<4} ", "dim"), out.one_line(text, room), (f"  ({note})", "dim"))
