"""Removes a text or a session from a store for good, with every hash that was made from it, and the index.

Versions keep their numbers and parents. Their scaffolds are stamped anew, and the chain is hashed anew.
"""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langquant import scaffold
from langquant.decide import budget
from langquant.decide.draft import Draft
from langquant.errors import LangQuantError, StoreError
from langquant.events import BY_HAND, SUPERSEDED, WITHDRAWN, Add, Event, Replace, Set, Stamp, evolve
from langquant.session import transcript
from langquant.session.codec import event_of, last_children
from langquant.session.timeline import find_session
from langquant.state import BUILTIN_FIELDS, ESTIMATE, Exchange, Item, State
from langquant.text import storable
from langquant.tokens import load_counter
from langquant.updaters import BUILTIN
from langquant_store.contents import Contents, read, rewrite
from langquant_store.records import (
    CallRow,
    ErasureRow,
    EventRow,
    MessageRow,
    SessionRow,
    SnapshotRow,
    chained,
    now,
    packed,
)
from langquant_store.store import Store

#: Stands for the text in an item. In a message each character is starred instead, so that spans stay true.
MASK = "***"

# Values that the format fixes, which hold nothing of the user's even if they spell the text that is sought.
_FIXED_KEYS = frozenset({"op", "speaker", "layout", "exchange", "hash", "day", "updater_version", "reader"})
_FIXED_VALUES = {"field": BUILTIN_FIELDS, "updater": BUILTIN, "counter": (ESTIMATE,), "reason": (BY_HAND, WITHDRAWN)}
_SUPERSEDED = re.compile(f"{SUPERSEDED}[0-9]+")


class Erasure(Struct, kw_only=True):
    """What an erasure takes. `versions` counts those that held the text, in their event or their state."""

    sessions: list[str] = []
    versions: int = 0
    messages: int = 0
    calls: int = 0
    names: int = 0
    #: The items that hold the text, as they will read afterwards.
    items: list[str] = []
    #: The names of the settings that hold it, such as a model's path. They are masked like any text.
    settings: list[str] = []

    @property
    def empty(self) -> bool:
        return not (self.versions or self.messages or self.calls or self.names)


def erase(store: Store, *, text: str | None, session: str | None, dry_run: bool) -> Erasure:
    if (text is None) == (session is None):
        raise LangQuantError("Name one thing to erase.", "Give `text=` for the whole store, or `session=`.")
    if text is not None and len(text.strip(" \t\r\n*")) < 2:
        raise LangQuantError("That text is too short to erase.", "Give at least two characters.")
    if text and not store.exists():
        return Erasure()
    with store.atomic():
        eraser = _Eraser(store, text, find_session(store.log, session) if session is not None else None)
        if not dry_run and not eraser.found.empty:
            old, kept, found = read(store), eraser.kept, eraser.found
            alive = {row.session for row in kept.events}
            kept.names = [
                replace(it, name=eraser.session_name(it.session, it.name)) for it in old.names if it.session in alive
            ]
            kept.erasures = [
                *old.erasures,
                ErasureRow(now(), "session" if text is None else "text", found.versions, found.messages),
            ]
            rewrite(store, kept)
        return eraser.found


class _Eraser:
    """Reads the whole store, and works out what it holds afterwards."""

    def __init__(self, store: Store, text: str | None, doomed: SessionRow | None) -> None:
        words = storable(text or "").split()
        # A model repeats a secret in any case and wraps it at any space; its raw answers are JSON.
        spellings = {r"\s+".join(re.escape(spell(word)) for word in words) for spell in _SPELLINGS}
        self.pattern = re.compile("|".join(sorted(spellings)) if words else "(?!)", re.IGNORECASE)
        self.found = Erasure()
        self.kept = Contents()
        #: The session, purpose and version of each call whose request or answer showed a state with the text.
        self.tainted: set[tuple[str, str, int]] = set()
        #: For each session and version, the ids of the items on the way there that held the text.
        self.masked: dict[tuple[str, int | None], frozenset[int]] = {}
        self.fragments: dict[str, str] = {}
        messages, calls = store.transcript.messages(), store.transcript.calls()
        touched = {row.exchange for row in messages if self.pattern.search(row.content)}
        self.exchanges = transcript.exchanges(row for row in messages if row.exchange in touched)
        for session in store.log.sessions():
            rows, before = store.log.events(session.id), self.found.versions
            if doomed and session.id == doomed.id:
                self.found.versions += len(rows)
            else:
                self._keep_events(rows)
                self._keep_moves(store, session)
                self.found.names += any(self.pattern.search(name) for name in store.log.names(session.id))
            if self.found.versions > before or any(
                row.session == session.id for row in messages if row.exchange in touched
            ):
                self.found.sessions.append(session.name)
        gone = doomed.id if doomed else None
        self.found.messages = sum(row.session == gone or bool(self.pattern.search(row.content)) for row in messages)
        self.kept.transcript = [self._message(row) for row in messages if row.session != gone]
        self.kept.calls = [self._call(row, row.exchange in touched) for row in calls if row.session != gone]
        self.found.calls += len(calls) - len(self.kept.calls)
        self.found.items = list(dict.fromkeys(self.found.items))
        self.found.settings = list(dict.fromkeys(self.found.settings))

    def session_name(self, session: str, name: str) -> str:
        return f"erased-{session}" if self.pattern.search(name) else name

    def _keep_moves(self, store: Store, session: SessionRow) -> None:
        renamed: dict[str, str] = {}
        for move in store.log.moves(session.id):
            if move.branch and self.pattern.search(move.branch):
                move = replace(move, branch=renamed.setdefault(move.branch, f"erased-{move.seq}"))
            self.kept.moves.append(move)
        self.found.names += len(renamed)

    def _keep_events(self, rows: list[EventRow]) -> None:
        # For each version that still has a child to come: its new row, and its state before and after the erasure.
        places: dict[int | None, tuple[EventRow | None, State, State]] = {None: (None, State(), State())}
        last_child = last_children(rows)
        stored: dict[int | None, EventRow] = {row.version: row for row in rows}
        for row in rows:
            if row.parent not in places:
                raise StoreError(f"The parent of a version {row.version} is missing.", "Run `langquant verify`.")
            sound = chained(row.session, row.version, stored.get(row.parent), row) == row
            parent, was, state = places.pop(row.parent) if last_child[row.parent] == row.version else places[row.parent]
            original = event_of(row)
            event = self._masked_event(original)
            masked = self.masked.get((row.session, row.parent), frozenset())
            pairs = zip(original.ops, event.ops, strict=True)
            born = {new.item.id for old, new in pairs if isinstance(new, Add | Replace) and new != old}
            self.masked[row.session, row.version] = masked | born if born else masked
            if state != was or born or not masked.isdisjoint(event.related):
                self.tainted.add((row.session, "update", row.version))
            was, state = evolve(was, original), evolve(state, event)
            if state != was:
                event, state = _restamped(event, state)
                self.tainted |= {(row.session, "reply", row.version), (row.session, "update", row.version)}
            if event != original:
                self.found.versions += 1
                row = replace(row, payload=msgspec.json.encode(event).decode())
            row = chained(row.session, row.version, parent, row)
            if not sound:  # Hashing it anew would hide from `verify` that it had been altered.
                row = replace(row, hash="broken before an erasure")
            self.kept.events.append(row)
            if row.depth and row.base == row.version:
                self.kept.snapshots.append(SnapshotRow(row.session, row.version, packed(msgspec.json.encode(state))))
            if row.version in last_child:
                places[row.version] = row, was, state

    def _masked_event(self, event: Event) -> Event:
        items = [op.item for op in event.ops if isinstance(op, Add | Replace)]
        for item in items:
            self._note_fragments(item, self.exchanges.get(event.exchange))
        masked = msgspec.convert(self._masked(msgspec.to_builtins(event), ""), Event)
        for old, new in zip(event.ops, masked.ops, strict=True):
            if isinstance(new, Add | Replace) and new != old:
                self.found.items.append(new.item.full_text)
            elif isinstance(new, Set) and isinstance(old, Set):
                names = new.settings.__struct_fields__
                self.found.settings += [n for n in names if getattr(new.settings, n) != getattr(old.settings, n)]
        return masked

    def _note_fragments(self, item: Item, exchange: Exchange | None) -> None:
        """A text that spans two sentences, or a term and its meaning, leaves parts that no search would find."""
        if item.term:
            self._note_overlap(item.full_text, 0, len(item.term))
            self._note_overlap(item.full_text, len(item.full_text) - len(item.text), len(item.full_text))
        source = item.sources[0]
        if exchange and source.speaker != "hand" and len(source.spans) == 1:
            said, (start, end) = exchange.said_by(source.speaker), source.spans[0]
            if said[start:end] == item.text:
                self._note_overlap(said, start, end)

    def _note_overlap(self, whole: str, start: int, end: int) -> None:
        pieces, at = [], start
        for match in self.pattern.finditer(whole):
            if match.start() < end and match.end() > start:
                pieces += [whole[at : max(at, match.start())], MASK]
                at = min(end, match.end())
        if pieces:
            self.fragments[whole[start:end]] = "".join(pieces) + whole[at:end]

    def _masked(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: self._masked(inner, name) for name, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self._masked(inner, key) for inner in value]
        if isinstance(value, str) and key not in _FIXED_KEYS and value not in _FIXED_VALUES.get(key, ()):
            return value if key == "reason" and _SUPERSEDED.fullmatch(value) else self._mask(value)
        return value

    def _mask(self, text: str) -> str:
        return self.pattern.sub(MASK, self.fragments.get(text, text))

    def _message(self, row: MessageRow) -> MessageRow:
        content = self.pattern.sub(lambda match: "*" * len(match[0]), row.content)
        if content == row.content:
            return row
        return replace(row, content=content, status="partial" if row.status == "partial" else "erased")

    def _call(self, row: CallRow, said: bool) -> CallRow:
        shown = (row.session, row.purpose, row.version) in self.tainted
        recalled = not self.masked.get((row.session, row.version), frozenset()).isdisjoint(row.recalled or ())
        if not (said or shown or recalled or self.pattern.search(f"{row.model}\n{row.answer or ''}")):
            return row
        self.found.calls += bool(row.request_hash)
        return replace(row, request_hash="", answer=None, model=self._mask(row.model))


_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda word: unicodedata.normalize("NFC", word),
    lambda word: unicodedata.normalize("NFD", word),
    lambda word: json.dumps(word)[1:-1],
    lambda word: json.dumps(word, ensure_ascii=False)[1:-1],
)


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
