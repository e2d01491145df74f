"""Makes a damaged session whole. It asks no model and runs no plug-in.

An event that is not sound is kept all the same if it still leads to the scaffold that it recorded. Otherwise its turn
or edit is made again, as in a replay. If even that cannot be done, its version stays as one that changes nothing.
"""

import itertools
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from langquant import scaffold
from langquant.decide import edits
from langquant.decide.draft import Draft
from langquant.events import Add, Event, Replace, evolve
from langquant.models.equipment import Equipment
from langquant.recall import Shelf
from langquant.session.verify import Audit, Verdict, joined
from langquant.settings import chosen
from langquant.state import State
from langquant.updaters import needs_model
from langquant_replay.recovering.outline import Outline, Slot
from langquant_replay.replaying.plan import Edit, Setting, Step, StepReader, Turn
from langquant_replay.replaying.work import run_step
from langquant_replay.running.executor import Bench
from langquant_store.contents import Contents
from langquant_store.log import FIRST_BRANCH
from langquant_store.records import CallRow, EventRow, Move, NameRow, NewEvent, SnapshotRow, chained, now, packed


class Rebuild:
    def __init__(self, session: str, held: Contents, equipment: Equipment) -> None:
        self._session, self._held, self._equipment = session, held, equipment
        self._outline = Outline(held)
        audit = Audit(Contents(events=held.events), Verdict(), rewritten=True)
        audit.run()
        self._sound = audit.sound
        self._built: dict[int, tuple[EventRow, Event]] = {}
        self._snapshots: list[SnapshotRow] = []
        self.kept = self.rebuilt = self.lost = 0
        self.lost_settings = False

    def run(self, seq: Iterator[int], names: list[NameRow]) -> Contents:
        """The session's rows. New moves take their numbers from `seq`."""
        slots, made_on = self._outline.slots, self._outline.made_on
        leaves = sorted({slot.version for slot in slots} - {slot.parent or 0 for slot in slots[1:]})
        for leaf in leaves:
            self._build(self._line(leaf))
        said = [replace(row, version=made_on.get(row.exchange, row.version)) for row in self._held.transcript]
        made = Contents(
            events=[self._built[slot.version][0] for slot in slots],
            moves=self._moves(leaves, seq),
            names=names,
            snapshots=self._snapshots,
            transcript=[row if 0 <= row.version < len(slots) else replace(row, version=0) for row in said],
            calls=list(self._calls()),
        )
        # A request that was made from a lost state or an altered message cannot be checked any more.
        while fault := Audit(made, Verdict(), rewritten=True).run():
            calls = [it if it.version < fault[0] else replace(it, request_hash="", recalled=None) for it in made.calls]
            if calls == made.calls:
                break
            made.calls = calls
        return made

    def _line(self, version: int) -> list[Slot]:
        line = [self._outline.slots[version]]
        while (parent := line[-1].parent) is not None:
            line.append(self._outline.slots[parent])
        return line[::-1]

    def _build(self, line: list[Slot]) -> None:
        state, shelf, reader, parent = State(), Shelf(), StepReader(), None
        for slot in line:
            by_hand = reader.read(slot.row, slot.event) if slot.row and slot.event else None
            if new := slot.version not in self._built:
                event = self._event(slot, by_hand, state, shelf)
                self._built[slot.version] = self._row(slot, event, parent), event
            parent, event = self._built[slot.version]
            state = evolve(state, event)
            shelf.apply(event)
            if new and parent.depth and parent.base == slot.version:
                self._snapshots.append(SnapshotRow(self._session, slot.version, packed(msgspec.json.encode(state))))

    def _row(self, slot: Slot, event: Event, parent: EventRow | None) -> EventRow:
        old, asked = slot.row, self._outline.asked.get(slot.exchange)
        first = old or asked or parent or next(iter(self._held.transcript), None)
        payload = old.payload if old and event == slot.event else msgspec.json.encode(event).decode()
        origin = old.origin if old and slot.event else "recover" if parent else "create"
        new = NewEvent(event.turn, first.time if first else now(), origin, payload, bytes)
        return chained(self._session, slot.version, parent, new)

    def _event(self, slot: Slot, by_hand: Setting | Edit | None, state: State, shelf: Shelf) -> Event:
        old, said = slot.event, self._outline.exchanges.get(slot.exchange)
        if old and (slot.version in self._sound or ((slot.trusted or not said) and self._fits(old, state))):
            self.kept += 1
            sound = slot.version in self._sound or self._could_recall(old, state, shelf)
            return old if sound else replace(old, recalled=(), related=())
        if slot.parent is None:
            self.lost, self.lost_settings = self.lost + 1, True
            models = (call.model for call in reversed(self._held.calls) if call.purpose == "reply")
            settings = chosen(None, {"updater": "rules", "model": next(models, None) or None})
            return edits.settle(state, settings, self._equipment.counter(settings))
        if said:
            turn = old.turn if old and slot.trusted else state.turn + 1
            return self._again(Turn(slot.version, turn, now(), slot.exchange, said, slot.version), old, state, shelf)
        if by_hand and slot.trusted and not slot.exchange:
            return self._again(by_hand, old, state, shelf)
        self.lost += 1
        draft = Draft(state, state.turn)
        draft.refuse("this version was lost to damage")
        return draft.event(self._equipment.counter(state.settings))

    def _fits(self, event: Event, state: State) -> bool:
        after, stamp = evolve(state, event), event.scaffold
        born = [op.item.id for op in event.ops if isinstance(op, Add | Replace)]
        return (
            born == list(range(state.next_id, after.next_id))
            and 1 <= stamp.layout_version <= scaffold.LAYOUT_VERSION
            and scaffold.fingerprint(scaffold.render(after, version=stamp.layout_version)) == stamp.hash
            and stamp.tokens <= after.settings.budget
        )

    def _could_recall(self, event: Event, state: State, shelf: Shelf) -> bool:
        named, counter = {*event.recalled, *event.related}, self._equipment.counter(state.settings)
        if len(shelf.get(named)) < len(named):
            return False
        return (
            not event.recalled
            or counter.count(scaffold.render(state, shelf.get(event.recalled))) <= state.settings.budget
        )

    def _again(self, step: Step, old: Event | None, state: State, shelf: Shelf) -> Event:
        self.rebuilt += 1
        settings = (state.settings, step.settings) if isinstance(step, Setting) else (state.settings,)
        bench = Bench(self._equipment, {it.counter: self._equipment.counter(it) for it in settings})
        stands_in = isinstance(step, Turn) and needs_model(state.settings.updater)
        if stands_in:
            state = replace(state, settings=replace(state.settings, updater="rules"))
        event = run_step(bench, state, shelf, step, False).update.event
        stand_in = "A recovery asks no model and runs no plug-in." if stands_in else event.stand_in
        return replace(event, stand_in=stand_in, about=old.about if old else ())

    def _calls(self) -> Iterator[CallRow]:
        made_on, slots = self._outline.made_on, self._outline.slots
        for call in self._held.calls:
            version = made_on.get(call.exchange, call.version)
            if 0 <= version < len(slots) and (call.purpose == "reply" or slots[version].exchange == call.exchange):
                yield replace(call, version=version)

    def _moves(self, leaves: list[int], seq: Iterator[int]) -> list[Move]:
        """A line that no move leads to the end of continues the branch that it grew from, or else gets a new one."""
        moves = [move for move in self._held.moves if move.version in self._built]
        tips = {move.branch: move.version for move in moves if move.branch} or {FIRST_BRANCH: 0}
        reached, added = {move.version for move in moves}, list[Move]()
        for leaf in reversed(leaves):
            if leaf not in reached:
                row, line = self._built[leaf][0], {slot.version for slot in self._line(leaf)}
                behind = max((name for name, tip in tips.items() if tip in line), key=tips.__getitem__, default=None)
                names = (f"recovered-{number}" for number in itertools.count(1))
                branch = behind or next(name for name in names if name not in tips)
                tips[branch], newest = leaf, leaf == leaves[-1]
                added.append(Move(next(seq), self._session, row.time, "edit", branch, row.parent, leaf, newest))
        moves += added
        if not any(move.checkout for move in moves):
            moves[-1] = replace(moves[-1], checkout=True)
        return list(joined(moves))
