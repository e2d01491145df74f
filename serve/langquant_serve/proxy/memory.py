"""Gives each request its session's memory, and takes the reply in afterwards. Every call here blocks.

A session's lock is held while it is made ready for a reply, and from a reply's end to the end of its update. It is
not held during the reply.
"""

import time
from collections.abc import Callable
from datetime import date

from msgspec.structs import replace

from langquant.errors import LangQuantError
from langquant.models.base import Ending
from langquant.session.conversation import Conversation
from langquant.session.editor import admitted
from langquant.session.served import turns
from langquant.session.served.ids import DIGITS, digest
from langquant.session.served.trees import CAUGHT_UP, SERVED, Forest, Tree
from langquant.session.served.turns import HandEdits, Shown
from langquant.session.transcript import Pending
from langquant.settings import chosen
from langquant.state import State
from langquant_serve.access import Refused
from langquant_serve.guard import described
from langquant_serve.proxy import matching
from langquant_serve.proxy.history import History, Said
from langquant_serve.proxy.seats import Held, Seat, Seats, Turn
from langquant_serve.service import Service

#: A catch-up of this many exchanges is logged.
_WORTH_TELLING = 10

_Update = tuple[Conversation, Pending, list[HandEdits]]


class Memory:
    def __init__(self, service: Service) -> None:
        self._service, self._store = service, service.archive.store
        self._forest = Forest(self._store)
        self.seats = Seats(service, self._forest)

    def resume(self) -> None:
        """Read the store, and take in the replies whose updates a crash cut off."""
        if not self._store.exists():
            return
        with self._store.atomic():
            self._forest.sync()
            left = list(turns.unfinished(self._store, self._forest))
        for name, after, pending in left:
            with self._store.atomic():
                conversation, tree = self.seats.open(self.seats.named(name))
                if not (tree and after in tree.nodes):
                    continue
                edits = turns.arrive(conversation, tree, tree.nodes[after])
            turns.take_in(conversation, pending, SERVED, edits)

    def begin(self, turn: Turn) -> bool:
        """Find the session and version, catch up, and fill in `turn.shown`. False for what is no turn after all."""
        ids, message = turn.ids, admitted(turn.history.current.user)
        with self._store.atomic():
            self._forest.sync()
            keys = self._keys(turn)
            turn.seat = seat = self.seats.named(self.seats.name_for(ids, keys))
            if ids.chat and seat.streams and not (ids.session or turn.streamed or keys.past):
                return False  # An app that streams its turns is asking for a title or the like, in words of its own.
            retried, held = ids.retried and seat.answered, self.seats.held.pop(seat.name, None)
            seat.turns = [*(it for it in seat.turns if not it.over), turn]
            seat.streams, seat.answered = turn.streamed, False
            if held and not keys.past and held.key[:DIGITS] != keys.asked:
                turn.history = replace(turn.history, past=[held.said])
                keys = self._keys(turn)
        with seat.lock:
            try:
                self._meet(seat, turn.model)
            except LangQuantError:
                with self._store.atomic():
                    self.seats.held.update({seat.name: held} if held else {})
                raise
            own = held.key if held else ""
            conversation, missing, edits = self._arrive(turn, keys, own, retried=retried)
            self._catch_up(turn, conversation, [(keys.past[at], turn.history.past[at]) for at in missing], own, edits)
            turn.session_id = conversation.timeline.id if conversation.timeline.started else ""
            turn.shown = turns.shown(conversation, message)
        return True

    def finish(self, turn: Turn, text: str, ending: Ending, updated: Callable[[Shown], None]) -> None:
        """Store the reply, and start its update. That calls `updated` with the new scaffold, if no request waits."""
        seat, ids, said = turn.seat, turn.ids, turn.history.current.answered(text)
        key, known = said.key(ids.scope), ids.session or ids.chat or turn.session_id or turn.history.past
        # With a tool's words it is stored even so: they are not in its key, and other chats must see that it exists.
        if not (known or turn.streamed or said.exchange("").tool):
            # It may be a program's single question, or an app's request for a title. A second exchange will tell.
            with self._store.atomic(patient=True):
                if not self._forest.bars(key[:DIGITS]):
                    self.seats.hold(seat.name, Held(key, said))
            return
        seat.lock.acquire()
        update = None
        try:
            if update := self._store_reply(turn, key, said, ending):
                self._service.threads.submit(self._update, seat, update, updated)
        finally:
            if not update:
                seat.lock.release()

    def wait(self) -> None:
        """Return when the updates that are under way have ended."""
        for seat in self.seats.all():
            with seat.lock:
                pass

    def _keys(self, turn: Turn) -> matching.Keys:
        scope, history = turn.ids.scope, turn.history
        if self._forest.erased:
            turn.history = history = _without_erased(history, scope, self._forest)
        past = history.past
        headless, last_reply = (not past[0].asked, len(past[-1].assistant)) if past else (False, 0)
        return matching.Keys([it.key(scope) for it in past], history.current.asked_key(scope), headless, last_reply)

    def _meet(self, seat: Seat, model: str) -> None:
        """Reach the model before the store is held. A server may be slow to answer, and a model may be missing."""
        if not seat.conversation:
            with self._store.atomic():
                self.seats.open(seat)
        stored = seat.conversation and seat.conversation.timeline.started and seat.conversation.state.settings
        settings = chosen(stored or None, ({} if stored else self._service.choices) | {"model": model})
        self._service.equipment.fitted(settings)

    def _arrive(
        self, turn: Turn, keys: matching.Keys, own: str, *, retried: bool
    ) -> tuple[Conversation, list[int], list[HandEdits]]:
        """Moves the session to where the history leaves what it has seen. `own` is the key of its held exchange.

        Gives the places of the exchanges to catch up on, and the edits to make again after each.
        """
        forest, ids = self._forest, turn.ids
        with self._store.atomic():
            conversation, tree = self.seats.open(turn.seat)

            def missing_from(first: int) -> list[int]:
                return [
                    at for at in range(first, len(keys.past)) if keys.past[at] == own or not forest.bars(keys.past[at])
                ]

            if not tree:
                conversation.choose(**self._service.choices | {"model": turn.model})
                conversation.connect()
                if not missing_from(0):
                    return conversation, [], []
                conversation, tree = self._begun(turn.seat, conversation)
            if ids.session:
                match = matching.in_named(forest, tree, keys, retried=retried)
            else:
                match = (matching.in_chat if ids.chat else matching.within)(forest, tree, keys)
            missing = missing_from(match.used)
            turn.after = match.node.ref if match.path or missing else ""
            edits = [turns.arrive(conversation, tree, match.node, turns.settings_for(conversation, tree, turn.model))]
            if own:
                edits += self._removals(self.seats.with_same_opening(ids, own))
            elif missing:
                edits += self._removals(self.seats.with_same_exchanges(ids, tree, [keys.past[at] for at in missing]))
        return conversation, missing, edits

    def _begun(self, seat: Seat, conversation: Conversation) -> tuple[Conversation, Tree]:
        conversation.begin()
        conversation, tree = self.seats.open(seat)
        assert tree
        return conversation, tree

    def _removals(self, source: Tree | None) -> list[HandEdits]:
        """What was dropped in a session with the same exchanges must not be learnt again in this one."""
        return [turns.removals(self._store, source)] if source else []

    def _catch_up(
        self, turn: Turn, conversation: Conversation, missing: list[tuple[str, Said]], own: str, edits: list[HandEdits]
    ) -> None:
        if len(missing) >= _WORTH_TELLING:
            conversation.notify(f"Catching up on {len(missing)} exchanges.")
        for key, said in conversation.equipment.read_ahead(conversation.state.settings, missing, lambda it: it[1].user):
            if turn.over:
                raise Refused(499, "The request was given up.")
            origin, day = (SERVED, date.today().isoformat()) if key == own else (CAUGHT_UP, "")
            pending = turns.record(conversation, f"{key}-{turn.after}", said.exchange(day))
            turns.take_in(conversation, pending, origin, *edits)
            turn.after = digest(pending.id.encode())

    def _store_reply(self, turn: Turn, key: str, said: Said, ending: Ending) -> _Update | None:
        """None if there is nothing to take in. The client still has the exchange, and it is caught up if need be."""
        forest, seat, ids = self._forest, turn.seat, turn.ids
        with self._store.atomic(patient=True):
            self._store.log.open_for_writing()
            conversation, tree = self.seats.open(seat)
            if turn.session_id not in ("", tree and tree.session) or forest.bars(key[:DIGITS]):
                return None  # The session was erased or renamed meanwhile, or the message is one that was erased.
            if not tree:
                conversation.timeline.state = State(settings=turn.shown.settings)
                conversation, tree = self._begun(seat, conversation)
            node = tree.nodes.get(turn.after) if turn.after else tree.latest if ids.session else tree.root
            seat.answered = True
            if not node or node.children.get(key) is tree.latest or forest.voided(tree, node, key):
                return None
            carried = turns.arrive(conversation, tree, node)
            # After a last exchange the message is a new one, and may say again what was dropped.
            edits = [carried] if node.children else []
            if node is tree.root and not (ids.session or ids.chat):
                edits += self._removals(self.seats.with_same_opening(ids, key))
            made = turn.shown, ending, time.perf_counter() - turn.started
            pending = turns.record(conversation, node.child_id(key), said.exchange(date.today().isoformat()), made)
            # The next request may come before the update ends, and must find its session by this exchange.
            tree.grow(node, key).served = turn.over = True
        return conversation, pending, edits

    def _update(self, seat: Seat, update: _Update, updated: Callable[[Shown], None]) -> None:
        conversation, pending, edits = update
        try:
            turns.take_in(conversation, pending, SERVED, *edits)
            if not seat.busy:
                updated(turns.shown(conversation, ""))
            with self._store.atomic(patient=True):
                self._forest.sync()  # Or the next request would wait for it.
            conversation.index()
        except Exception as error:
            with self._store.atomic(patient=True):
                self._forest.forget()
            seat.conversation = None
            conversation.notify(f"A turn was not taken in. {described(self._service, error)[1]}")
        finally:
            seat.lock.release()


def _without_erased(history: History, scope: bytes, forest: Forest) -> History:
    """An erased message whose reply the user has deleted stands in one exchange with the next."""

    def kept(said: Said) -> Said:
        if len(said.asked) < 2:
            return said
        asked = [it for it in said.asked if not forest.bars(Said([it], []).asked_key(scope))]
        return Said(asked or said.asked[:1], said.rest)

    return replace(history, past=list(map(kept, history.past)), current=kept(history.current))
