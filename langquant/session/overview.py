"""The list of sessions for somebody who watches the store. While nothing is written, asking again takes no lock."""

import re
import threading
from contextlib import suppress

from msgspec import Struct

from langquant.errors import StoreError
from langquant.session.codec import folded
from langquant.state import State
from langquant.text import printable
from langquant_store.log import EventLog

#: The names that nobody chose: by the day, by the server, or by an erasure.
_MADE_UP = re.compile(r"(?:.*/)?(?:\d{4}-\d\d-\d\d-\d+|(?:served|chat|erased)-[0-9a-f-]+)")
_LONGEST_TITLE = 100


class Listed(Struct, frozen=True):
    id: str
    name: str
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
            untitled = [row for row in rows if _MADE_UP.fullmatch(row.name)]
            moved = [row for row in untitled if row.id not in titles or titles[row.id][1] != heads[row.id][1]]
            lines = log.checked_out([row.id for row in moved]) if moved else {}
        for row in moved:
            state, (_, snapshot, line) = None, lines[row.id]
            with suppress(StoreError):  # A damaged session is listed by its name.
                state = folded(snapshot, line)
            titles[row.id] = title_of(row.name, state or State()), heads[row.id][1]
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


def title_of(name: str, state: State) -> str:
    """The goal, or else the oldest of the user's words that the state holds. Empty if somebody chose the name."""
    said = (it for it in state.items if it.sources[0].speaker in ("user", "hand") or it.field == "goal")
    told = (it for it in said if it.field not in ("role", "style"))
    first = min(told, key=lambda it: (it.field != "goal", it.expires is not None, it.root or it.id), default=None)
    return " ".join(printable(first.full_text[:_LONGEST_TITLE]).split()) if first and _MADE_UP.fullmatch(name) else ""
