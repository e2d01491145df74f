"""A version in one line: the change that matters most, the other changes, what was recalled, and what was shelved."""

from langquant.session.history import Change, Version
from langquant_cli.out import counted, one_line

_SIGNS = {"add": "+", "retire": "-", "pin": "pinned", "unpin": "unpinned"}
_SETTLED = ("constraints", "decisions", "role", "style", "goal")
#: A shorter quotation tells the reader nothing, so a count stands in for it.
_LEAST_QUOTED = 20


def gist(version: Version, room: int) -> str:
    """In about `room` characters."""
    groups: dict[str, list[str]] = {}
    for change in _news(version) if version.origin == "restore" else sorted(_news(version), key=_rank):
        text = f"{change.field} {change.text}" if change.op == "set" else change.text
        groups.setdefault(_sign(change, version), []).append(text)
    # The first group is always quoted. What was recalled is the next to get room.
    claims = [*list(groups)[:1], *["recalled"] * bool(version.recalled), *list(groups)[1:]]
    if version.recalled:
        groups["recalled"] = [change.text for change in version.recalled]
    shelved = sum(change.place == "shelved" for change in version.changes)
    tail = [f"{shelved} to the shelf"] * bool(shelved)
    parts = {sign: f"{sign} {counted(len(texts), 'item')}" for sign, texts in groups.items()}
    spare = room - len(" · ".join((*parts.values(), *tail)))
    for place, sign in enumerate(claims):
        first, *others = groups[sign]
        more = f" (and {len(others)} more)" * bool(others)
        fair = max(spare // (len(claims) - place) - len(more), _LEAST_QUOTED if place else 2 * _LEAST_QUOTED)
        quoted = f"{sign} {one_line(first, max(min(fair, spare - len(more)), _LEAST_QUOTED))}{more}"
        if not place or len(quoted) - len(parts[sign]) <= spare:
            spare -= len(quoted) - len(parts[sign])
            parts[sign] = quoted
    recalled = parts.pop("recalled", "")
    changed = "update failed" if version.failure else "  ".join(parts.values())
    return " · ".join(filter(None, (changed, recalled, *tail))) or "no change"


def _news(version: Version) -> list[Change]:
    """Short-lived items are not news, and nor is one that went straight to the shelf."""
    left = {change.id for change in version.changes if change.op in ("evict", "expire")}
    return [
        change
        for change in version.changes
        if change.op not in ("evict", "expire") and not (change.op == "add" and change.id in left)
        if not change.short_lived or version.origin == "drop"
    ]


def _sign(change: Change, version: Version) -> str:
    if change.op == "replace" and change.text == change.old_text:
        return "restored" if version.origin == "restore" else "+"
    return _SIGNS.get(change.op, "~")


def _rank(change: Change) -> int:
    """The first test that a change passes is its rank."""
    users, corrects = change.speaker != "assistant", change.op == "replace" and change.text != change.old_text
    tests = (
        change.op == "set",
        corrects and users,
        change.field in _SETTLED,
        corrects and change.field == "artifacts",
        change.op == "retire" and users,
        users,
        change.field == "artifacts",
        True,
    )
    return tests.index(True)
