"""A place in one session's history, and the state and the shelf there. This module never reads the transcript."""

import re
from collections.abc import Callable, Sequence

from langquant import scaffold
from langquant.errors import LangQuantError
from langquant.events import Event, evolve, fold
from langquant.recall import Shelf
from langquant.session.codec import Entry, batch, event_of, state_at
from langquant.session.segments import shelf_at
from langquant.state import DEFAULT_UPDATER, Settings, State
from langquant.text import printable
from langquant_store.log import EventLog, new_id
from langquant_store.records import EventRow, Head, MoveKind, SessionRow

Notify = Callable[[str], None]
#: A version number, or a string in one of the forms of `_REV_FORMS`.
Rev = int | str

_REV = re.compile(r"(?P<base>[^~]+)(?P<steps>(?:~[0-9]{0,9})*)")
_REV_FORMS = "A REV is a version (12), HEAD, a branch, REV~3 or turn:12; `log(all=True)` lists them."
_BRANCH = re.compile(r"(?!HEAD$|[0-9]+$|-)[^\s~:]{1,100}")


def find_session(log: EventLog, name: str | None) -> SessionRow:
    """The session `name`, or the last used."""
    sessions = log.sessions()
    if found := next((row for row in sessions if name in (None, row.name)), None):
        return found
    if name is None:
        raise LangQuantError("The store has no sessions yet.", "Start one with `langquant`, or name another `store=`.")
    raise LangQuantError(f"There is no session named '{name}'.", "`langquant sessions` lists them.")


def checked_name(name: str) -> str:
    if not name.strip() or len(name) > 200 or name != " ".join(printable(name).split()):
        raise LangQuantError(f"{name[:60]!r} cannot name a session.", "Use one line of up to 200 plain characters.")
    return name


def checked_branch(name: str) -> str:
    if not _BRANCH.fullmatch(name) or name != printable(name):
        hint = "A branch's name is not a number or HEAD, and has no space, '~' or ':'."
        raise LangQuantError(f"{name[:60]!r} cannot name a branch.", hint)
    return name


class Timeline:
    """A new session is only in memory until `start`, so opening a chat and leaving it stores nothing."""

    def __init__(self, log: EventLog, name: str | None, notify: Notify) -> None:
        self.log = log
        self.name = name if name is None else checked_name(name)
        self.notify = notify
        self.id = new_id()
        self._state: State | None = State(settings=Settings(updater=DEFAULT_UPDATER))
        self._shelf: Shelf | None = None
        self._head: Head | None = None
        self._adopt_stored()

    @property
    def state(self) -> State:
        """Loaded when first wanted, so that one can check out of a version that is damaged."""
        if self._state is None:
            self._state = state_at(self.log, self.head.row)
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state = state

    @property
    def shelf(self) -> Shelf:
        """Loaded when first wanted. A session without recall needs it only for `search` and `restore`."""
        if self._head is None:
            return Shelf()
        if self._shelf is None:
            self._shelf = shelf_at(self.log, self._head)
        return self._shelf

    @property
    def started(self) -> bool:
        return self._head is not None

    @property
    def head(self) -> Head:
        if self._head is None:
            raise LangQuantError("The session has no history yet.", "Send a message first.")
        return self._head

    def start(self, root: Event) -> None:
        """Store the session, or join the one that another process has just stored under the same name."""
        if created := self.log.create(self.id, self.name, batch(State(), [Entry("create", root)])):
            self.name, self._head = created
            self.state = evolve(State(), root)
        else:
            self._adopt_stored()

    def commit(self, origin: str, event: Event) -> None:
        before, new = self.head, batch(self.state, [Entry(origin, event)])
        kind: MoveKind = "turn" if event.exchange and origin != "retry" else "edit"
        self.advance(self.log.append(before, new, kind), [event])
        if self.head.branch != before.branch:
            why = (
                f"Another writer's change to '{before.branch}' conflicts"
                if before.branch
                else "That was an old version"
            )
            left = f" `diff {before.branch}` compares it with what was done there." if before.branch else ""
            self.notify(f"{why}, so this goes on in the new branch '{self.head.branch}'.{left}")

    def advance(self, head: Head, events: Sequence[Event]) -> None:
        """Go to `head`, which `events` lead to from here."""
        self._head, self._state = head, fold(self.state, events)
        for event in events if self._shelf is not None else ():
            self.shelf.apply(event)

    def ahead(self) -> tuple[Head, list[Event]] | None:
        """What other writers have added to this branch, and where it leads. None if they added nothing to this line."""
        head = self.head
        version = self.log.branches(self.id).get(head.branch or "", head.row.version)
        tip = self.log.require(self.id, version)
        events = self._events_to(tip)
        return (Head(tip, head.branch, *self.log.activity()), events) if events else None

    def reread(self) -> None:
        """Stay at this version, as it reads after an erasure. That renames what had the text in its name."""
        head, branch = self.head, self.head.branch
        with self.log.reading():
            if not (row := self.log.event(self.id, head.row.version)):
                raise LangQuantError(f"The session '{self.name}' has been erased.", "Start a new one.")
            if branch and branch not in self.log.branches(self.id):
                moves = reversed(self.log.moves(self.id))
                branch = next((it.branch for it in moves if it.seq <= head.seq and it.version == row.version), None)
            self.name = next(iter(self.log.names(self.id)), self.name)
            self._go(Head(row, branch, head.seq, self.log.erasures()))

    def sync(self) -> None:
        """Follow the turns, edits, undos and checkouts of other writers."""
        if self._head is None:
            self._adopt_stored()
            return
        with self.log.reading():
            if self.log.is_current(self._head):
                return
            if self.log.erasures() != self._head.erasures:
                self.reread()
            head = self._head
            branch, version = head.branch, head.row.version
            for move in self.log.moves(self.id, head.seq):
                goes_on = move.branch == branch if branch else move.checkout and move.previous == version
                if goes_on or (move.checkout and move.kind in ("checkout", "branch")):
                    branch, version = move.branch, move.version
            self._reach(Head(self.log.require(self.id, version), branch, *self.log.activity()))
        if version != head.row.version:
            self.notify(f"The session was changed elsewhere, and is now at version {version}.")

    def visit(self, row: EventRow | None = None) -> None:
        """Go to `row`, or to the stored HEAD, and store nothing. An event that is committed there takes HEAD along."""
        with self.log.reading():
            head = self.log.head(self.id)
            if row and row != head.row:
                branch = next((name for name, tip in self.log.branches(self.id).items() if tip == row.version), None)
                head = Head(row, branch, head.seq, head.erasures)
            self._reach(head)

    def resolve(self, rev: Rev) -> EventRow:
        match = _REV.fullmatch(str(rev).strip())
        row = self._named(match["base"]) if match else None
        if match is None or row is None:
            raise LangQuantError(f"There is no version '{str(rev)[:60]}' in '{self.name}'.", _REV_FORMS)
        steps = sum(int(step or 1) for step in match["steps"].split("~")[1:])
        if steps > row.depth:
            raise LangQuantError(f"'{match['base']}' has only {row.depth} versions before it.", _REV_FORMS)
        return self.log.line(row, steps + 1)[0] if steps else row

    def state_at(self, row: EventRow) -> State:
        return self.state if row == self.head.row else state_at(self.log, row)

    def show(self, rev: Rev = "HEAD") -> str:
        """The scaffold at `rev`, exactly as the model is sent it."""
        return scaffold.render(self.state if rev == "HEAD" else self.state_at(self.resolve(rev)))

    def checkout(self, rev: Rev) -> None:
        """The head of a branch puts the session on that branch; from any other version, going on starts a new one."""
        row, tips = self.resolve(rev), self.log.branches(self.id)
        there = [name for name, version in tips.items() if version == row.version]
        branch = next((name for name in (str(rev).strip(), self.head.branch, *there) if name in there), None)
        self._go(self.log.move(row, branch, "checkout", previous=self.head.row.version))

    def undo(self) -> None:
        head = self.head
        if head.row.parent is None:
            raise LangQuantError("There is nothing to undo.", "The session is at its first version.")
        parent = self.log.require(self.id, head.row.parent)
        self._go(self.log.move(parent, head.branch, "undo", previous=head.row.version))

    def branch(self, name: str, rev: Rev) -> None:
        self._go(self.log.move(self.resolve(rev), checked_branch(name), "branch", previous=self.head.row.version))

    def rename(self, name: str) -> None:
        self.log.rename(self.id, checked_name(name))
        self.name = name

    def _reach(self, there: Head) -> None:
        loaded = self._state is not None and there.erasures == self.head.erasures
        if loaded and (events := self._events_to(there.row)):
            self.advance(there, events)
        else:
            self._go(there)

    def _events_to(self, row: EventRow) -> list[Event]:
        """Those that lead from here to `row`; none if it does not descend from this version."""
        here = self.head.row
        line = self.log.line(row, row.depth - here.depth) if row.depth > here.depth else []
        return [event_of(it) for it in line] if line and line[0].parent == here.version else []

    def _named(self, base: str) -> EventRow | None:
        if base == "HEAD":
            return self.head.row
        if re.fullmatch("[0-9]{1,9}", base):
            return self.log.event(self.id, int(base))
        if re.fullmatch("turn:[0-9]{1,9}", base):
            rows = [row for row in self.log.line(self.head.row) if row.turn == int(base[5:])]
            return next((row for row in reversed(rows) if event_of(row).exchange), rows[-1] if rows else None)
        version = self.log.branches(self.id).get(printable(base))
        return None if version is None else self.log.event(self.id, version)

    def _adopt_stored(self) -> None:
        if self.name:
            with self.log.reading():
                if stored := next((row for row in self.log.sessions() if row.name == self.name), None):
                    self.id = stored.id
                    self._go(self.log.head(stored.id))

    def _go(self, head: Head) -> None:
        if self._head is None or (head.row, head.erasures) != (self._head.row, self._head.erasures):
            self._state = self._shelf = None
        self._head = head
