"""The event log: sessions, their events and the moves of their heads. Rows are added and never changed."""

import collections
import itertools
import secrets
from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from langquant_store.database import Database
from langquant_store.records import (
    EventRow,
    Head,
    Move,
    MoveKind,
    NameRow,
    NewEvent,
    SessionRow,
    chained,
    now,
    packed,
    unpacked,
)

FIRST_BRANCH = "main"

_TIPS = """
    SELECT session, branch, arg_max(version, seq) AS version, bool_or(seq = last) AS current
    FROM moves JOIN (SELECT session, max(seq) FILTER (checkout) AS last FROM moves GROUP BY session) USING (session)
    WHERE branch IS NOT NULL OR seq = last GROUP BY session, branch"""


def new_id() -> str:
    return secrets.token_hex(6)


class _Standing(NamedTuple):
    """A session's last move, its highest version, and each branch's version."""

    seq: int
    last: int
    tips: dict[str, int]


class EventLog:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._rows = database.rows
        self._fail = database.folder.fail
        self._erasures: tuple[object, int] = None, 0

    def reading(self) -> AbstractContextManager[object]:
        """The reads in the block see one moment of the log, and attach its file once."""
        return self.database.folder.hold() if self.database.exists() else nullcontext()

    def open_for_writing(self) -> None:
        """For the store's holder, before the reads that lead to a write: they then share its attachment."""
        with self.database.attached(write=True):
            pass

    def sessions(self) -> list[SessionRow]:
        """The last used first. One that got no further than its creation does not count as used."""
        rows = self._rows(
            """SELECT session, name, used
               FROM (SELECT session, arg_max(name, seq) AS name FROM names GROUP BY session)
               JOIN (SELECT session, max(time) AS used, max(seq) AS seq, max(version) AS last
                     FROM moves GROUP BY session)
               USING (session) ORDER BY last = 0, seq DESC"""
        )
        return [SessionRow(*row) for row in rows]

    def tips(self) -> list[tuple[str, str | None, int, bool]]:
        """Every session's branches with their versions, and which is checked out. None is a HEAD on no branch."""
        return self._rows(_TIPS)

    def heads(self) -> dict[str, tuple[str | None, int, int]]:
        """The branch, version and turn of every session's HEAD."""
        query = f"SELECT session, branch, version, turn FROM ({_TIPS}) JOIN events USING (session, version)"
        return {row[0]: row[1:] for row in self._rows(f"{query} WHERE current")}

    def stamp(self) -> object:
        """While this stays the same and is not None, so does the log. It takes no lock and opens no file."""
        return self.database.at_rest()

    def checked_out(self, sessions: list[str]) -> dict[str, tuple[str | None, bytes | None, list[EventRow]]]:
        """Of each session: the branch of its HEAD, the snapshot before that if any, and the line from there to it."""
        heads = f"SELECT session, branch, version AS head, base FROM ({_TIPS}) JOIN events USING (session, version)"
        heads = f"({heads} WHERE current AND session IN (SELECT unnest(?)))"
        stretches = collections.defaultdict[str, dict[int, EventRow]](dict)
        with self.reading():
            for row in self._rows(f"SELECT events.* FROM events JOIN {heads} USING (session, base)", sessions):
                stretches[row[0]][row[1]] = EventRow(*row)
            found = self._rows(
                f"""SELECT h.session, branch, head, payload
                    FROM {heads} h LEFT JOIN snapshots s ON h.session = s.session AND h.base = s.version""",
                sessions,
            )
        return {it: (branch, unpacked(data), _walk(head, stretches[it])) for it, branch, head, data in found}

    def names(self, session: str) -> list[str]:
        """Every name that the session has had, the newest first."""
        return [name for (name,) in self._rows("SELECT name FROM names WHERE session = ? ORDER BY seq DESC", session)]

    def create(self, session: str, name: str | None, events: Sequence[NewEvent]) -> tuple[str, Head] | None:
        """Start a session, named for the day if `name` is none. None if the name is taken."""
        with self.database.transaction(write=True):
            taken = {row.name for row in self.sessions()}
            if name in taken:
                return None
            name = name or _unused(f"{now().date()}-", 1, taken)
            self._name(session, name)
            row = self._add(session, None, 0, events)
            return name, self._move(Head(row, FIRST_BRANCH, *self.activity()), "edit", None, True)

    def rename(self, session: str, name: str) -> None:
        with self.database.transaction(write=True):
            if any(row.name == name and row.id != session for row in self.sessions()):
                raise self._fail(f"There is a session named '{name}' already.", "Choose another name.")
            self._name(session, name)

    def append(self, head: Head, events: Sequence[NewEvent], kind: MoveKind, *, checkout: bool = True) -> Head:
        """Add `events` after `head`. If its branch has moved on, or it is on none, they start a new branch."""
        session, parent = head.row.session, head.row
        with self.database.transaction(write=True):
            seq, (_, last, tips) = self._last_move(), self._standing(session)
            if (erasures := self.erasures()) != head.erasures:
                raise self._fail("Something was erased from the store in the meantime.", "Try again.")
            branch = head.branch if tips.get(head.branch or "") == parent.version else new_branch(tips)
            row = self._add(session, parent, last + 1, events)
            return self._move(Head(row, branch, seq, erasures), kind, parent.version, checkout)

    def fork(self, head: Head, events: Sequence[NewEvent]) -> Head:
        """Start the branch that `head` names together with its first `events`. The checkout stays where it is."""
        with self.database.transaction(write=True):
            self.move(head.row, head.branch, "branch", previous=head.row.version, checkout=False)
            return self.append(head, events, "turn", checkout=False)

    def move(self, row: EventRow, branch: str | None, kind: MoveKind, *, previous: int, checkout: bool = True) -> Head:
        with self.database.transaction(write=True):
            tip = self.branches(row.session).get(branch or "")
            if kind == "branch" and tip is not None:
                raise self._fail(f"There is a branch named '{branch}' already.", "Choose another name.")
            if kind != "branch" and tip not in (None, previous if kind == "undo" else row.version):
                raise self._fail(f"Another writer has moved the branch '{branch}'.", "Check it out and try again.")
            return self._move(Head(row, branch, *self.activity()), kind, previous, checkout)

    def head(self, session: str) -> Head:
        with self.reading():
            ((branch, version),) = self._rows(
                """SELECT arg_max_null(branch, seq), arg_max(version, seq)
                   FROM moves WHERE checkout AND session = ?""",
                session,
            )
            row = self.require(session, self.branches(session)[branch] if branch else version)
            return Head(row, branch, *self.activity())

    def branches(self, session: str) -> dict[str, int]:
        with self.database.folder.hold():
            return dict(self._standing(session).tips)

    def moves(self, session: str | None, after: int = 0) -> list[Move]:
        """Of every session if none is given."""
        rows = self._rows("FROM moves WHERE seq > ? AND session = coalesce(?, session) ORDER BY seq", after, session)
        return [Move(*row) for row in rows]

    def namings(self, after: int) -> list[NameRow]:
        return [NameRow(*row) for row in self._rows("FROM names WHERE seq > ? ORDER BY seq", after)]

    def outline(self, session: str | None, first: int, patterns: Sequence[str]) -> list[tuple[Any, ...]]:
        """From the version `first` on: session, version, parent, origin, and each pattern's group in the payload."""
        scope, found = [session] if session else [], ", regexp_extract(payload, ?, 1)" * len(patterns)
        where = f"version >= ?{' AND session = ?' * len(scope)}"
        query = f"SELECT session, version, parent, origin{found} FROM events WHERE {where} ORDER BY version"
        return self._rows(query, *patterns, first, *scope)

    def event(self, session: str, version: int) -> EventRow | None:
        rows = self._rows("FROM events WHERE version = ? AND session = ?", version, session)
        return EventRow(*rows[0]) if rows else None

    def require(self, session: str, version: int) -> EventRow:
        if row := self.event(session, version):
            return row
        raise self._fail(f"Version {version} is missing from the store.", "Run `langquant verify`.")

    def events(self, session: str, limit: int | None = None) -> list[EventRow]:
        """Every version of every branch, or the newest `limit` of them; the oldest first."""
        rows = self._rows("FROM events WHERE session = ? ORDER BY version DESC LIMIT ?", session, limit)
        return [EventRow(*row) for row in reversed(rows)]

    def count(self, origin: str) -> dict[str, int]:
        """How many events of `origin` each session has, for those that have any."""
        return dict(self._rows("SELECT session, count(*) FROM events WHERE origin = ? GROUP BY session", origin))

    def mentions(self, session: str, text: str, after: int) -> bool:
        """Whether the payload of any version above `after` holds `text`."""
        query = "SELECT 1 FROM events WHERE version > ? AND session = ? AND contains(payload, ?) LIMIT 1"
        return bool(self._rows(query, after, session, text))

    def line(self, row: EventRow, limit: int | None = None) -> list[EventRow]:
        """The versions that lead from the root to `row`, or the last `limit` of them."""
        if limit is None:
            return _walk(row.version, {r.version: r for r in self.events(row.session)})
        with self.reading():
            newest_first = (r for stretch in self.stretches(row) for r in reversed(stretch))
            return list(itertools.islice(newest_first, limit))[::-1]

    def since_snapshot(self, row: EventRow) -> tuple[bytes | None, list[EventRow]]:
        """The nearest snapshot at or before `row`, and the events from there to `row`."""
        tail: list[EventRow] = []
        with self.reading():
            for stretch in self.stretches(row):
                if snapshot := self.snapshot(row.session, stretch[0].version):
                    return snapshot, stretch[1:] + tail
                tail = stretch + tail
        return None, tail

    def snapshot(self, session: str, version: int) -> bytes | None:
        rows = self._rows("SELECT payload FROM snapshots WHERE version = ? AND session = ?", version, session)
        return unpacked(rows[0][0]) if rows else None

    def activity(self) -> tuple[int, int]:
        """The number of the store's last move, and `erasures`."""
        with self.database.folder.hold():
            return self._last_move(), self.erasures()

    def erasures(self) -> int:
        """A number that changes whenever the files are written anew. The same file need not be attached to know it."""
        if not self.database.exists():
            return 0
        with self.database.folder.hold():
            if not (file := self.database.identity()) or file != self._erasures[0]:
                # A count would not do: a recovery can lose the record of erasures, and then adds one of its own.
                ((number,),) = self._rows("SELECT coalesce(sum(epoch_us(time)) % 2147483646, 0) FROM erasures")
                self._erasures = file, int(number)
            return self._erasures[1]

    def is_current(self, head: Head) -> bool:
        """Whether nothing has happened to the session since `head` was taken."""
        with self.database.folder.hold():
            return self._standing(head.row.session).seq <= head.seq and self.erasures() == head.erasures

    def stretches(self, row: EventRow) -> Iterator[list[EventRow]]:
        """The line to `row` in pieces that each start at a snapshot, the last piece first."""
        while True:
            rows = self._rows(
                "FROM events WHERE version BETWEEN $1 AND $2 AND base = $1 AND session = $3",
                row.base,
                row.version,
                row.session,
            )
            stretch = _walk(row.version, {r[1]: EventRow(*r) for r in rows}) or [row]
            yield stretch
            if stretch[0].parent is None:
                return
            if stretch[0].parent >= stretch[0].version:
                raise self._fail(f"Version {stretch[0].version} has an impossible parent.", "Run `langquant verify`.")
            row = self.require(row.session, stretch[0].parent)

    def _add(self, session: str, parent: EventRow | None, first: int, events: Sequence[NewEvent]) -> EventRow:
        rows, snapshots = [], []
        for version, event in enumerate(events, first):
            parent = chained(session, version, parent, event)
            rows.append(parent)
            if parent.depth and parent.base == version:
                snapshots.append((session, version, packed(event.snapshot())))
        self.database.add("events", [astuple(row) for row in rows])
        self.database.add("snapshots", snapshots)
        return rows[-1]

    def _move(self, to: Head, kind: MoveKind, previous: int | None, checkout: bool) -> Head:
        """`to` holds the number of the last move, and comes back with that of this one."""
        move = Move(to.seq + 1, to.row.session, now(), kind, to.branch, previous, to.row.version, checkout)
        _, last, tips = self._standing(move.session)
        self.database.add("moves", [astuple(move)])
        tips = tips | {move.branch: move.version} if move.branch else tips
        self.database.known |= {"seq": move.seq, move.session: _Standing(move.seq, max(last, move.version), tips)}
        return replace(to, seq=move.seq)

    def _name(self, session: str, name: str) -> None:
        ((seq,),) = self._rows("SELECT coalesce(max(seq), 0) + 1 FROM names")
        self.database.add("names", [(seq, session, now(), name)])

    def _last_move(self) -> int:
        """Like `_standing`, this is for the store's holder. Every turn asks for both, so they are remembered."""
        if "seq" not in (known := self.database.known):
            ((known["seq"],),) = self._rows("SELECT coalesce(max(seq), 0) FROM moves") or [(0,)]
        return int(known["seq"])

    def _standing(self, session: str) -> _Standing:
        if session not in self.database.known:
            rows = self._rows(
                """SELECT branch, arg_max(version, seq), max(seq), max(version) FROM moves WHERE session = ?
                   GROUP BY branch ORDER BY min(seq)""",
                session,
            )
            seq, last = (max((row[column] for row in rows), default=0) for column in (2, 3))
            self.database.known[session] = _Standing(seq, last, {row[0]: row[1] for row in rows if row[0]})
        standing: _Standing = self.database.known[session]
        return standing


def _walk(version: int | None, rows: dict[int, EventRow]) -> list[EventRow]:
    line = []
    while version in rows:
        line.append(rows.pop(version))
        version = line[-1].parent
    return line[::-1]


def new_branch(taken: Container[str]) -> str:
    return _unused("branch-", 2, taken)


def _unused(prefix: str, first: int, taken: Container[str]) -> str:
    return next(name for number in itertools.count(first) if (name := f"{prefix}{number}") not in taken)
