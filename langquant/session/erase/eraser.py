"""Works out what a store holds after an erasure, and has it written anew.

Versions keep their numbers and parents. Their scaffolds are stamped anew, and the chain is hashed anew.
"""

import collections
import re
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langquant import scaffold
from langquant.decide import budget
from langquant.decide.draft import Draft
from langquant.downloads import Progress
from langquant.errors import LangQuantError, StoreError
from langquant.events import BY_HAND, SUPERSEDED, WITHDRAWN, Add, Event, Replace, Set, Stamp, evolve
from langquant.session.codec import event_of, last_children
from langquant.session.erase.descent import Descent, Line, marked_messages, masked_item
from langquant.session.erase.sought import Sought
from langquant.session.served import ids
from langquant.session.timeline import find_session
from langquant.state import BUILTIN_FIELDS, ESTIMATE, State
from langquant.text import plain, storable
from langquant.tokens import load_counter
from langquant.updaters import BUILTIN
from langquant_store import contents, interrupts
from langquant_store.contents import Contents
from langquant_store.records import CallRow, ErasureRow, EventRow, SnapshotRow, chained, now, packed, unpacked
from langquant_store.store import Store

# Values that the format fixes, which hold nothing of the user's even if they spell the text that is sought.
_FIXED_KEYS = frozenset({"op", "speaker", "layout", "exchange", "hash", "day", "updater_version", "reader"})
_FIXED_VALUES = {"field": BUILTIN_FIELDS, "updater": BUILTIN, "counter": (ESTIMATE,), "reason": (BY_HAND, WITHDRAWN)}
_SUPERSEDED = re.compile(f"{SUPERSEDED}[0-9]+")
#: A store with fewer versions is done before anybody wonders.
_WORTH_PROGRESS = 5000


class Erasure(Struct, kw_only=True):
    """What an erasure takes. `versions` counts those that held the text, in their event or their state."""

    sessions: list[str] = []
    versions: int = 0
    messages: int = 0
    calls: int = 0
    names: int = 0
    #: The items that hold the text or a part of it, as they will read afterwards.
    items: list[str] = []
    #: The names of the settings that hold it, such as a model's path. They are masked like any text.
    settings: list[str] = []
    #: What a crash, a deletion or `recover` has left in the store's folder. It may hold anything, and goes unread.
    files: list[str] = []
    #: Items that stay, though they have some of the text's words: it may have been said again in another way.
    similar: list[str] = []

    @property
    def empty(self) -> bool:
        return not (self.versions or self.messages or self.calls or self.names or self.files)


def erase(
    store: Store,
    *,
    text: str | None,
    session: str | None,
    dry_run: bool,
    progress: Progress = lambda *_: None,
    prefix: str = "",
) -> Erasure:
    """With a `prefix`, a text is sought only in sessions whose names start with it. Nothing is told of others."""
    if (text is None) == (session is None):
        raise LangQuantError("Name one thing to erase.", "Give `text=` for the whole store, or `session=`.")
    if text is not None and len(plain(text).strip(" \t\r\n*")) < 2:
        raise LangQuantError("That text is too short to erase.", "Give at least two characters.")
    if text and not store.exists():
        return Erasure()
    with store.atomic():
        doomed = find_session(store.log, session).id if session is not None else None
        old, found, kept = contents.read(store), Erasure(files=[] if prefix else contents.leftovers(store)), Contents()
        sessions, sought, gone = old.by_session(), Sought(storable(text or "")), set[str]()
        report = progress if len(old.events) >= _WORTH_PROGRESS else lambda *_: None
        with interrupts.allowed():
            for done, (session_id, held) in enumerate(sessions.items()):
                report("Searching", done, len(sessions))
                if session_id == doomed:
                    found.sessions, found.versions = [held.names[-1].name], len(held.events)
                    found.messages, found.calls = len(held.transcript), len(held.calls)
                    gone.update(ids.key_in(row.exchange) for row in held.transcript)
                    gone.update(ids.key_in(it) for row in held.events for it in re.findall(ids.EXCHANGE, row.payload))
                elif text and (held.names[-1].name if held.names else "").startswith(prefix):
                    kept.extend(_Session(sought, held, found, gone, prefix).erased())
                else:
                    kept.extend(held)
        if text and found.empty and not prefix:
            found.files = contents.holding(store, storable(text).strip().encode())
        if not (dry_run or found.empty):
            report("Writing the store anew", 0, None)
            record = ErasureRow(now(), "text" if text else "session", found.versions, found.messages)
            store.bury(gone - {""})
            contents.rewrite(store, replace(kept, erasures=[*old.erasures, record]))
    unique = {name: list(dict.fromkeys(getattr(found, name))) for name in ("items", "settings", "similar")}
    return replace(found, **unique)


class _Session:
    """Takes a text out of one session's rows. Adds what it finds to `found`, and its tombstones to `gone`."""

    def __init__(self, sought: Sought, held: Contents, found: Erasure, gone: set[str], prefix: str) -> None:
        self.sought, self.held, self.found, self.gone, self.prefix = sought, held, found, gone, prefix
        self.name = held.names[-1].name if held.names else "(no name)"
        self.messages = list(zip(held.transcript, marked_messages(sought, held.transcript), strict=True))
        self.lines = collections.defaultdict[int | None, Line](dict)
        #: The purpose and version of each call whose request or answer showed a state with the text.
        self.tainted: set[tuple[str, int]] = set()

    def erased(self) -> Contents:
        held, found = self.held, self.found
        before = found.versions + found.messages
        kept = self._renamed()
        try:
            events = self._masked_events()
            snapshots = (unpacked(row.payload) or b"" for row in held.snapshots)
            if any(old != new for old, new in events) or any(self.sought.is_in_json(it.decode()) for it in snapshots):
                kept.events, kept.snapshots = self._rechained(events)
        except (StoreError, UnicodeError) as error:
            hint = "Nothing was erased. Run `langquant recover`, and then erase again."
            raise StoreError(f"The session '{self.name}' is damaged, and may hold the text.", hint) from error
        touched = {row.exchange for row, said in self.messages if said.marks}
        changed = touched | {new.exchange for old, new in events if old.ops != new.ops}
        asked = {row.exchange for row, said in self.messages if said.marks and row.role == "user"}
        self.gone |= {*map(ids.key_in, changed), *(ids.key_in(it)[: ids.DIGITS] for it in asked)}
        kept.transcript = [
            replace(row, content=said.starred(), status="partial" if row.status == "partial" else "erased")
            if said.marks
            else row
            for row, said in self.messages
        ]
        kept.calls = [self._call(row, row.exchange in touched) for row in held.calls]
        found.messages += sum(bool(said.marks) for _, said in self.messages)
        if found.versions + found.messages > before:
            found.sessions.append(self.name)
        return kept

    def _renamed(self) -> Contents:
        held, holds = self.held, self.sought.is_in
        names = [
            replace(it, name=f"{self.prefix}erased-{it.session}") if holds(it.name.removeprefix(self.prefix)) else it
            for it in held.names
        ]
        branches = {it.branch: f"erased-{it.seq}" for it in reversed(held.moves) if it.branch and holds(it.branch)}
        self.found.names += (names != held.names) + len(branches)
        moves = [replace(it, branch=branches[it.branch]) if it.branch in branches else it for it in held.moves]
        return replace(held, names=names, moves=moves)

    def _masked_events(self) -> list[tuple[Event, Event]]:
        """Each event as it is, and without the text."""
        descent, pairs = Descent(self.sought, self.messages), []
        for row in self.held.events:
            event = original = event_of(row)
            line = self.lines[row.version] = descent.follow(original, self.lines[row.parent])
            if line is not self.lines[row.parent]:
                ops = (
                    replace(op, item=masked_item(op.item, line[op.item.id]))
                    if isinstance(op, Add | Replace) and op.item.id in line
                    else op
                    for op in event.ops
                )
                event = replace(event, ops=tuple(ops))
            if self.sought.is_in_json(row.payload):
                event = msgspec.convert(self._masked(msgspec.to_builtins(event), ""), Event)
            self._note(original, event)
            pairs.append((original, event))
        return pairs

    def _note(self, original: Event, event: Event) -> None:
        for old, new in zip(original.ops, event.ops, strict=True):
            if isinstance(new, Add | Replace):
                self.found.items += [new.item.full_text] * (new != old)
                self.found.similar += [new.item.full_text] * self.sought.resembles(new.item.full_text)
            elif isinstance(new, Set) and isinstance(old, Set) and new != old:
                names = new.settings.__struct_fields__
                self.found.settings += [n for n in names if getattr(new.settings, n) != getattr(old.settings, n)]

    def _rechained(self, events: list[tuple[Event, Event]]) -> tuple[list[EventRow], list[SnapshotRow]]:
        rows, kept, snapshots = self.held.events, [], []
        # For each version that still has a child to come: its new row, and its state before and after the erasure.
        places: dict[int | None, tuple[EventRow | None, State, State]] = {None: (None, State(), State())}
        last_child = last_children(rows)
        stored: dict[int | None, EventRow] = {row.version: row for row in rows}
        for row, (original, event) in zip(rows, events, strict=True):
            if row.parent not in places:
                raise StoreError(f"The parent of version {row.version} is missing.")
            sound = chained(row.session, row.version, stored.get(row.parent), row) == row
            parent, was, state = places.pop(row.parent) if last_child[row.parent] == row.version else places[row.parent]
            if state != was or event.ops != original.ops or self.lines[row.parent].keys() & event.related:
                self.tainted.add(("update", row.version))
            was, state = evolve(was, original), evolve(state, event)
            if state != was:
                event, state = _restamped(event, state)
                self.tainted |= {("reply", row.version), ("update", row.version)}
            if event != original:
                self.found.versions += 1
                row = replace(row, payload=msgspec.json.encode(event).decode())
            row = chained(row.session, row.version, parent, row)
            if not sound:  # Hashing it anew would hide from `verify` that it had been altered.
                row = replace(row, hash="broken before an erasure")
            kept.append(row)
            if row.depth and row.base == row.version:
                snapshots.append(SnapshotRow(row.session, row.version, packed(msgspec.json.encode(state))))
            if row.version in last_child:
                places[row.version] = row, was, state
        return kept, snapshots

    def _masked(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: self._masked(inner, name) for name, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self._masked(inner, key) for inner in value]
        if isinstance(value, str) and key not in _FIXED_KEYS and value not in _FIXED_VALUES.get(key, ()):
            return value if key == "reason" and _SUPERSEDED.fullmatch(value) else self.sought.marked(value).masked()
        return value

    def _call(self, row: CallRow, said: bool) -> CallRow:
        shown = (row.purpose, row.version) in self.tainted or self.lines[row.version].keys() & (row.recalled or ())
        if not (said or shown or self.sought.is_in_json(f"{row.model}\n{row.answer or ''}")):
            return row
        kept = replace(row, request_hash="", answer=None, model=self.sought.marked(row.model).masked())
        self.found.calls += kept != row
        return kept


def _restamped(event: Event, state: State) -> tuple[Event, State]:
    counter = load_counter(state.settings.counter)
    if counter is None:
        # The old count stands: it is no hash, and `verify` says that it could not check it.
        stamp = Stamp(scaffold.fingerprint(scaffold.render(state)), event.scaffold.tokens, scaffold.LAYOUT_VERSION)
        return replace(event, scaffold=stamp), state
    draft = Draft(state, state.turn)
    if scaffold.measure(state, counter) > state.settings.budget < (needed := budget.reserved(state, counter)):
        # The mask has made the pins a few tokens longer than the budget, and no pin may go.
        draft.apply(Set(replace(state.settings, budget=needed)))
    budget.fit(draft, counter, batch=False)
    return replace(event, ops=(*event.ops, *draft.ops), scaffold=draft.event(counter).scaffold), draft.state()
