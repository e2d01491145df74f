"""Checks a store against the promises: the chain, the fold, the budget and the boundary.

It writes nothing, and searches nothing: what was recalled is taken from the record, and the shelf from the events.
"""

import collections
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from langquant import scaffold, turn
from langquant.errors import LangQuantError, ModelError, StoreError
from langquant.events import Event, evolve
from langquant.recall.shelf import Mark, Shelf
from langquant.session import transcript
from langquant.session.codec import event_of, snapshot_state
from langquant.session.erase import MASK
from langquant.state import Exchange, Shelved, State, with_items
from langquant.text import promptable
from langquant.tokens import Counter, load_counter
from langquant.updaters import BUILTIN, load_updater
from langquant_store import contents
from langquant_store.contents import Contents
from langquant_store.records import CallRow, EventRow, Move, SessionRow, chained, unpacked
from langquant_store.store import Store

#: The prompt version of format 1. Its requests differ only in their layout.
_FIRST_PROMPT = "1.1"


class Problem(Struct, frozen=True):
    session: str
    version: int
    what: str


class Verdict(Struct, kw_only=True):
    """`problems` holds the first bad version of each session; `unchecked` counts what was passed over, by reason."""

    ok: bool = True
    versions: int = 0
    snapshots: int = 0
    requests: int = 0
    erasures: int = 0
    problems: list[Problem] = []
    unchecked: dict[str, int] = {}


class _Mismatch(Exception):
    pass


def verify(store: Store, session: SessionRow | None = None) -> Verdict:
    """A file that cannot be read raises an error that names it."""
    stored = contents.read(store, session.id if session else None)
    verdict = Verdict(erasures=sum(row.kind != "recovery" for row in stored.erasures))
    for session_id, held in stored.by_session().items():
        if fault := Audit(held, verdict, rewritten=bool(stored.erasures)).run():
            verdict.problems.append(Problem(held.names[-1].name if held.names else session_id, *fault))
            verdict.ok = False
    return verdict


class Audit:
    """Checks one session's rows. In a store that was `rewritten`, hashes may be gone and items masked."""

    def __init__(self, held: Contents, verdict: Verdict, *, rewritten: bool) -> None:
        self.held, self.verdict, self.rewritten = held, verdict, rewritten
        self.rows, messages, calls = held.events, held.transcript, held.calls
        self.snapshots = {row.version: row.payload for row in held.snapshots}
        #: The versions that have passed, with all that lead to them.
        self.sound: set[int] = set()
        self.asked = {row.exchange: row.content for row in messages if row.role == "user"}
        self.exchanges = transcript.exchanges(messages)
        self.replied = {call.exchange for call in calls if call.purpose == "reply"}
        self.calls: dict[tuple[str, int], list[CallRow]] = collections.defaultdict(list)
        for call in calls:
            self.calls[call.purpose, call.version].append(call)
        self.counters: dict[str, Counter | None] = {}
        #: That of the version at which the walk stands.
        self.shelf = Shelf()

    def run(self) -> tuple[int, str] | None:
        """The first bad version, and what is wrong with it."""
        children: dict[int | None, list[EventRow]] = collections.defaultdict(list)
        faults = []
        for version, row in enumerate(self.rows):
            if row.version != version:
                faults.append((version, "it is missing, or its number is used twice"))
            elif row.parent not in (range(version) or [None]):
                faults.append((version, "its parent is missing"))
            if faults:
                break
            children[row.parent].append(row)
        faults += self._check_tree(children)
        return min(faults or self._loose_ends(), default=None)

    def _loose_ends(self) -> Iterator[tuple[int, str]]:
        """The chain covers only the events. The other tables must agree with them."""
        held, versions = self.held, range(len(self.rows))
        for move in held.moves:
            if move.version not in versions:
                yield len(versions), "it is missing: a branch points at or beyond it"
        for version in {it.version for it in held.calls} | {it.version for it in held.transcript}:
            if version not in versions:
                yield version, "it is missing: the transcript has a message or a request made on it"
        if not self.rows:
            yield 0, "it is missing: the session has no versions"
        elif not held.names:
            yield 0, "the session has lost its name"
        reached = {row.parent for row in self.rows} | {move.version for move in held.moves}
        yield from ((version, "no branch was ever moved to it") for version in versions if version not in reached)
        if self.rows and not any(move.checkout for move in held.moves):
            yield 0, "the session has lost its checkout"
        for move, mended in zip(held.moves, joined(held.moves), strict=True):
            if move != mended:
                yield move.version, f"a move of the branch '{move.branch}' before it is missing"

    def _check_tree(self, children: dict[int | None, list[EventRow]]) -> Iterator[tuple[int, str]]:
        """The first fault of each branch. The walk is depth first, so that one shelf can serve every version."""
        to_do: list[tuple[EventRow, EventRow | None, State] | Mark] = [(row, None, State()) for row in children[None]]
        while to_do:
            if isinstance(step := to_do.pop(), Mark):
                self.shelf.rewind(step)
                continue
            row, parent, before = step
            try:
                event = _read(row, parent)
                to_do.append(self.shelf.mark([event]))
                after = self._check_version(row, event, before)
            except _Mismatch as mismatch:
                yield row.version, str(mismatch)
            else:
                self.sound.add(row.version)
                to_do += [(child, row, after) for child in reversed(children[row.version])]

    def _check_version(self, row: EventRow, event: Event, before: State) -> State:
        self._recalled(event.recalled, before)
        related = [shelved.item for shelved in self._shelved(event.related)]
        after = evolve(before, event)
        self.shelf.apply(event)
        self.verdict.versions += 1
        if row.version in self.snapshots:
            self._check_snapshot(row, after)
        self._check_scaffold(event, after)
        for call in self.calls.get(("reply", row.version), ()):
            self._check_reply(call, after)
        if row.origin == "chat" and event.exchange not in self.replied:
            self._skip("requests that the transcript does not hold")
        if calls := self.calls.get(("update", row.version)):
            self._check_update(calls, event, with_items(replace(before, turn=event.turn - 1), related))
        return after

    def _shelved(self, ids: Sequence[int]) -> tuple[Shelved, ...]:
        found = self.shelf.get(ids)
        for missing in set(ids) - {shelved.item.id for shelved in found}:
            # A mask can make an item the same as its replacement, or as one that was dropped.
            row = self.shelf.row(missing)
            masked = row is not None and self._is_masked(self.shelf.item(row).full_text)
            _expect(masked, f"it recalls item {missing}, which was not on the shelf")
        return found

    def _recalled(self, ids: Sequence[int], state: State) -> tuple[Shelved, ...]:
        """The items that a message was sent with, beside `state`."""
        recalled = self._shelved(ids)
        if recalled and (counter := self._counter(state)):
            text, budget = scaffold.render(state, recalled), state.settings.budget
            tokens = counter.count(text)
            # A mask may be longer than the text that it stands for.
            holds = tokens <= budget or self._is_masked(text)
            _expect(holds, f"with the recalled items its scaffold has {tokens} tokens, over the budget of {budget}")
        return recalled

    def _is_masked(self, text: str) -> bool:
        return self.rewritten and MASK in text

    def _check_snapshot(self, row: EventRow, state: State) -> None:
        try:
            same = snapshot_state(unpacked(self.snapshots[row.version]) or b"") == state
        except StoreError:
            same = False
        _expect(same, "its snapshot is not the fold of its events")
        self.verdict.snapshots += 1

    def _check_scaffold(self, event: Event, state: State) -> None:
        stamp, budget = event.scaffold, state.settings.budget
        _expect(stamp.tokens <= budget, f"its scaffold has {stamp.tokens} tokens, over the budget of {budget}")
        if not 1 <= stamp.layout_version <= scaffold.LAYOUT_VERSION:
            self._skip("scaffolds in the layout of another release")
            return
        text = scaffold.render(state, version=stamp.layout_version)
        _expect(scaffold.fingerprint(text) == stamp.hash, "its scaffold is not the one recorded")
        if counter := self._counter(state):
            tokens = scaffold.measure(state, counter) if counter.additive else counter.count(text)
            _expect(tokens <= budget, f"its scaffold has {tokens} tokens, over the budget of {budget}")
        else:
            self._skip("token counts by a tokenizer that is not on this machine")

    def _check_reply(self, call: CallRow, state: State) -> None:
        recalled, old = self._recalled(call.recalled or (), state), call.prompt_version == _FIRST_PROMPT
        if self._comparable([call], _FIRST_PROMPT if old else turn.PROMPT_VERSION, call.exchange in self.asked):
            system, prompt = turn.reply_texts(state, self.asked[call.exchange], recalled)
            rebuilt = turn.request_hash(scaffold.render(state, version=1) if old else system, prompt)
            _expect(rebuilt == call.request_hash, "a request made on it is not its scaffold and one message")
            self.verdict.requests += 1

    def _check_update(self, calls: list[CallRow], event: Event, state: State) -> None:
        if event.updater not in BUILTIN:
            # Importing code that a store names is not something a check may do.
            self._skip("requests by plug-in updaters", len(calls))
        elif not (counter := self._counter(state)):
            self._skip("requests sized by a tokenizer that is not on this machine", len(calls))
        elif self._comparable(calls, load_updater(event.updater).version, event.exchange in self.exchanges):
            rebuilt = _rebuilt(event.updater, state, self.exchanges[event.exchange], counter, calls)
            same = rebuilt[: len(calls)] == [call.request_hash for call in calls]
            _expect(same, "its updater's request is not made from the state before it and its one exchange")
            self.verdict.requests += len(calls)

    def _comparable(self, calls: Sequence[CallRow], prompt_version: str, said: bool) -> bool:
        if not all(call.request_hash for call in calls):
            _expect(self.rewritten, "the hash of a request is gone, though nothing was erased")
            self._skip("requests of erased turns", len(calls))
        elif calls[0].prompt_version != prompt_version:
            self._skip("requests with the prompts of another release", len(calls))
        elif not said:
            self._skip("requests that the transcript does not hold", len(calls))
        else:
            return True
        return False

    def _counter(self, state: State) -> Counter | None:
        name = state.settings.counter
        if name not in self.counters:
            self.counters[name] = load_counter(name)
        return self.counters[name]

    def _skip(self, reason: str, count: int = 1) -> None:
        self.verdict.unchecked[reason] = self.verdict.unchecked.get(reason, 0) + count


def joined(moves: Sequence[Move]) -> Iterator[Move]:
    """The moves, with each that goes on along a branch starting where the one before it ended."""
    tips: dict[str | None, int] = {}
    for move in moves:
        goes_on = move.branch and move.branch in tips and move.kind in ("turn", "edit", "undo")
        yield replace(move, previous=tips[move.branch]) if goes_on else move
        tips[move.branch] = move.version


def _read(row: EventRow, parent: EventRow | None) -> Event:
    _expect(chained(row.session, row.version, parent, row) == row, "its hash does not match its contents")
    try:
        return event_of(row)
    except StoreError:
        raise _Mismatch("its event cannot be read") from None


def _rebuilt(updater: str, state: State, exchange: Exchange, counter: Counter, calls: list[CallRow]) -> list[str]:
    """The hashes of the requests that `updater` makes when it is given the recorded answers."""
    hashes: list[str] = []
    answers = iter(call.answer for call in calls)

    class Recorded:
        def count(self, text: str) -> int:
            return counter.count(text)

        def ask(self, system: str, prompt: str, *, schema: dict[str, Any] | None = None, max_tokens: int = 512) -> str:
            hashes.append(turn.request_hash(promptable(system), promptable(prompt), schema))
            if (answer := next(answers, None)) is None:
                raise ModelError("The recorded call failed.")
            return answer

    with suppress(LangQuantError):
        load_updater(updater).propose(state, exchange, Recorded())
    return hashes


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise _Mismatch(otherwise)
