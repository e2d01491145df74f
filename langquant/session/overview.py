"""The list of sessions for somebody who watches the store. While nothing is written, asking again takes no lock."""

import re
import threading

from msgspec import Struct

from langquant.errors import StoreError
from langquant.events import Add, Replace
from langquant.session.codec import event_of
from langquant.text import printable
from langquant_store.log import EventLog
from langquant_store.records import EventRow

#: The names that nobody chose: by the day, by the server, or by an erasure.
_MADE_UP = re.compile(r"(?:.*/)?(?:\d{4}-\d\d-\d\d-\d+|(?:served|chat|erased)-[0-9a-f-]+)")
#: A title is taken from this many of a session's first versions.
_OPENING = 8
_LONGEST_TITLE = 100


class Listed(Struct, frozen=True):
    id: str
    name: str
    #: For a session whose name nobody chose: its goal, or the first thing that the user said. Otherwise empty.
    title: str
    #: In UTC, as ISO 8601.
    used: str
    #: What is checked out.
    turn: int
    version: int
    branch: str | None
    branches: list[tuple[str, int]]


class Listing(Struct, frozen=True):
    #: The last used first.
    sessions: list[Listed]
    erasures: int


class Overview:
    def __init__(self, log: EventLog) -> None:
        self._log, self._one_at_a_time = log, threading.Lock()
        self._stamp: object = None
        self._listing = Listing([], 0)
        #: Each with the version that was checked out when it was made.
        self._titles: dict[str, tuple[str, int]] = {}

    def now(self) -> Listing:
        with self._one_at_a_time:
            if (stamp := self._log.stamp()) is None or stamp != self._stamp:
                self._listing, self._stamp = self._read(), stamp
            return self._listing

    def _read(self) -> Listing:
        log, titles = self._log, self._titles
        with log.reading():
            rows, tips, heads, erasures = log.sessions(), log.tips(), log.heads(), log.erasures()
            if erasures != self._listing.erasures:
                titles.clear()
            rows = [row for row in rows if row.id in heads]
            untitled = {row.id: heads[row.id][1] for row in rows if _MADE_UP.fullmatch(row.name)}
            untitled = {it: at for it, at in untitled.items() if it not in titles or titles[it][1] != min(at, _OPENING)}
            openings = log.openings(list(untitled), _OPENING) if untitled else {}
        titles |= {it: (_title(openings.get(it, [])), min(at, _OPENING)) for it, at in untitled.items()}
        branches: dict[str, list[tuple[str, int]]] = {row.id: [] for row in rows}
        for session, branch, version, _ in sorted(tips, key=lambda it: (it[1] != "main", len(it[1] or ""), it[1])):
            if branch and session in branches:
                branches[session].append((branch, version))
        listed = []
        for row in rows:
            branch, version, turn = heads[row.id]
            title = titles[row.id][0] if _MADE_UP.fullmatch(row.name) else ""
            used = f"{row.used.isoformat(timespec='seconds')}Z"
            listed.append(Listed(row.id, row.name, title, used, turn, version, branch, branches[row.id]))
        return Listing(listed, erasures)


def _title(rows: list[EventRow]) -> str:
    try:
        items = [op.item for row in rows for op in event_of(row).ops if isinstance(op, Add | Replace)]
    except StoreError:
        return ""
    goals = [item for item in items if item.field == "goal"]
    said = (item for item in items if item.sources[0].speaker == "user" and item.field not in ("role", "style"))
    first = goals[0] if goals else next(said, None)
    return " ".join(printable(first.full_text[:_LONGEST_TITLE]).split()) if first else ""
