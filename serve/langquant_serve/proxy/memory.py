"""Gives each request its session's memory, and takes the reply in afterwards. Every call here blocks.

A session's lock is held while it is made ready for a reply, and from a reply's end to the end of its update. It is
not held during the reply. Whoever wants both takes it before the store.
"""

import collections
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from datetime import date

from msgspec import Struct

from langquant.errors import LangQuantError
from langquant.models.base import Ending
from langquant.session.conversation import Conversation
from langquant.session.served import turns
from langquant.session.served.ids import DIGITS, digest
from langquant.session.served.trees import CAUGHT_UP, SERVED, Forest, Node, Tree
from langquant.session.served.turns import HandEdits
from langquant.session.served.turns import Shown as Shown
from langquant.session.timeline import checked_name
from langquant.session.transcript import Pending
from langquant.settings import chosen
from langquant.state import State
from langquant_serve.access import Caller, Refused
from langquant_serve.guard import described
from langquant_serve.protocols.chat import Message
from langquant_serve.proxy import matching
from langquant_serve.proxy.history import History, Said
from langquant_serve.service import Service

#: How a session's name starts if its chat has no id. Only these are found by their history.
_ANONYMOUS = "served-"
#: This many sessions stay loaded, with their shelves.
_LOADED = 96
#: This many first exchanges wait for a second, each of up to this many characters.
_HELD, _HELD_LENGTH = 256, 100_000
#: A catch-up of this many exchanges is logged.
_WORTH_TELLING = 10


class Ids(Struct, frozen=True):
    """What a request's headers say of its chat."""

    caller: Caller
    user: str
    session: str
    chat: str
    #: Whether an SDK sends it again by itself.
    retried: bool

    @property
    def scope(self) -> bytes:
        """Goes into every key, so that no history is ever matched with another caller's or user's."""
        return repr((self.caller.holder, self.user)).encode()


class Turn:
    """One request. Whoever makes it sets `over` when it is answered or given up."""

    shown: Shown

    def __init__(self, ids: Ids, history: History, model: str, *, streamed: bool) -> None:
        self.ids, self.history, self.model, self.streamed = ids, history, model, streamed
        self.over, self.started = False, time.perf_counter()
        self.seat: _Seat | None = None
        #: The exchange that it follows. Empty in a named session with no history: whichever is the last by then.
        self.after = ""
        self.session_id = ""

    @property
    def name(self) -> str:
        return self.seat.name if self.seat else ""


class _Seat:
    """What the server has in memory of one session."""

    def __init__(self, name: str) -> None:
        self.name, self.lock = name, threading.Lock()
        self.turns: list[Turn] = []
        self.conversation: Conversation | None = None
        #: Whether its last turn was streamed.
        self.streams = False
        #: The edits that came along to the exchange with this `ref`. Each try at the next reply needs them.
        self.carried: tuple[str, list[HandEdits]] = "", []

    @property
    def busy(self) -> bool:
        return any(not turn.over for turn in self.turns)


class Memory:
    def __init__(self, service: Service) -> None:
        self._service, self._store = service, service.archive.store
        # The store's lock guards all of these.
        self._forest = Forest(self._store)
        self._seats = weakref.WeakValueDictionary[str, _Seat]()
        self._loaded = collections.OrderedDict[str, _Seat]()
        #: By the name that its session will have: an exchange's key, and the exchange.
        self._held = collections.OrderedDict[str, tuple[str, Said]]()

    def resume(self) -> None:
        """Read the store, and take in the replies whose updates a crash cut off."""
        if not self._store.exists():
            return
        with self._store.atomic():
            self._forest.sync()
            left = list(turns.unfinished(self._store, self._forest))
        for name, after, pending in left:
            with self._store.atomic():
                conversation, tree = self._opened(self._seat(name))
                if not (tree and after in tree.nodes):
                    continue
                edits = turns.arrive(conversation, tree, tree.nodes[after])
            turns.take_in(conversation, pending, SERVED, edits)

    def begin(self, turn: Turn) -> bool:
        """Find the session and version, catch up, and fill in `turn.shown`. False for what is no turn after all."""
        history, ids = turn.history, turn.ids
        keys = _keys(history, ids.scope)
        with self._store.atomic():
            self._forest.sync()
            seat = self._seat(self._name(ids, keys))
            if ids.chat and seat.streams and not (ids.session or turn.streamed or history.past):
                return False  # An app that streams its turns is asking for a title or the like, in words of its own.
            seat.turns, seat.streams, turn.seat = [*(it for it in seat.turns if not it.over), turn], turn.streamed, seat
            held = self._held.pop(seat.name, None)
        if held and not history.past and held[0][:DIGITS] != keys.asked:
            history = History(history.system, [held[1]], history.current, history.sent)
            keys = _keys(history, ids.scope)
        with seat.lock:
            self._meet(seat, turn.model)
            conversation, tree, node, missing = self._arrived(turn, seat, keys)
            self._catch_up(turn, conversation, tree, node, [(keys.past[it], history.past[it]) for it in missing], held)
            turn.session_id = conversation.timeline.id if conversation.timeline.started else ""
            turn.shown = turns.shown(conversation, history.current.exchange("").user)
        return True

    def finish(self, turn: Turn, text: str, ending: Ending, updated: Callable[[Shown], None]) -> None:
        """Store the reply, and start its update. That calls `updated` with the new scaffold, if no request waits."""
        seat = turn.seat
        assert seat
        said = _answered(turn.history.current, text)
        key, ids = said.key(turn.ids.scope), turn.ids
        if not (ids.session or ids.chat or turn.streamed or turn.session_id or turn.history.past):
            # It may be a program's single question, or an app's request for a title. A second exchange will tell.
            with self._store.atomic(patient=True):
                if sum(len(str(it.content)) for it in (*said.asked, *said.rest)) <= _HELD_LENGTH:
                    self._held[seat.name] = key, said
                while len(self._held) > _HELD:
                    self._held.popitem(last=False)
                self._loaded.pop(seat.name, None)
            return
        seat.lock.acquire()
        try:
            if stored := self._stored(turn, seat, key, said, ending):
                self._service.threads.submit(self._update, seat, *stored, updated)
                return
        except BaseException:
            seat.lock.release()
            raise
        seat.lock.release()

    def wait(self) -> None:
        """Return when the updates that are under way have ended."""
        for seat in filter(None, (it() for it in self._seats.valuerefs())):
            with seat.lock:
                pass

    def _name(self, ids: Ids, keys: matching.Keys) -> str:
        caller, forest = ids.caller, self._forest
        if ids.session:
            return checked_name(caller.stored(ids.session))
        if ids.chat:
            name = caller.stored(f"chat-{digest(ids.scope + ids.chat.encode())}")
            renamed = forest.named(name)
            return renamed.name if renamed and caller.owns(renamed.name) else name
        first, start = caller.stored(_ANONYMOUS), keys.past[0] if keys.past else None
        held = next((name for name, (key, _) in self._held.items() if key == start), None)
        trees = [it for it in forest.trees.values() if it.first_name.startswith(first) and caller.owns(it.name)]
        if start and (tree := matching.among(forest, trees, keys, self._is_busy, held=bool(held))):
            return tree.name
        # While a held opening stays, no other chat can take a private session that opened the same way for its own.
        rivals = (node for it in trees if it.private for node in it.root.children.values() if node.key == start)
        return held if held and all(it.children for it in rivals) else f"{first}{secrets.token_hex(4)}"

    def _is_busy(self, tree: Tree) -> bool:
        return bool((seat := self._seats.get(tree.name)) and seat.busy)

    def _seat(self, name: str) -> _Seat:
        seat = self._loaded[name] = self._seats.setdefault(name, _Seat(name))
        self._loaded.move_to_end(name)
        while len(self._loaded) > _LOADED:
            self._loaded.popitem(last=False)
        return seat

    def _opened(self, seat: _Seat) -> tuple[Conversation, Tree | None]:
        """For the holder of the store. A session that is not stored yet has no tree."""
        self._forest.sync()
        tree = it if (it := self._forest.named(seat.name)) and it.name == seat.name else None
        timeline = seat.conversation and seat.conversation.timeline
        has = (timeline.id, timeline.head.erasures) if timeline and timeline.started else None
        if not seat.conversation or has != (tree and (tree.session, self._forest.erasures)):
            notify = self._service.archive.notify
            seat.conversation = Conversation(
                self._store, seat.name, self._service.equipment, lambda text: notify(f"{seat.name}: {text}")
            )
        return seat.conversation, tree

    def _meet(self, seat: _Seat, model: str) -> None:
        """Reach the model before the store is held. A server may be slow to answer, and a model may be missing."""
        if not seat.conversation:
            with self._store.atomic():
                self._opened(seat)
        stored = seat.conversation and seat.conversation.timeline.started and seat.conversation.state.settings
        settings = chosen(stored or None, ({} if stored else self._service.choices) | {"model": model})
        self._service.equipment.fitted(settings)

    def _arrived(
        self, turn: Turn, seat: _Seat, keys: matching.Keys
    ) -> tuple[Conversation, Tree | None, Node | None, list[int]]:
        """Moves the session to where the history leaves what it has seen. Gives the places of the other exchanges."""
        forest, ids = self._forest, turn.ids
        with self._store.atomic():
            conversation, tree = self._opened(seat)
            if not tree:
                conversation.choose(**self._service.choices | {"model": turn.model})
                conversation.connect()
                if not (missing := [at for at, key in enumerate(keys.past) if key not in forest.void]):
                    return conversation, None, None, []
                conversation.begin()
                conversation, tree = self._opened(seat)
            assert tree
            match = (matching.in_own_session if ids.session or ids.chat else matching.within)(forest, tree, keys)
            node, goes_on = match.node, bool(ids.session) and not match.path
            if goes_on:
                node, last = tree.latest, tree.latest
                again = not keys.past and last.key[:DIGITS] == keys.asked and not forest.is_void(tree, last)
                if last.parent and again and (ids.retried or last.parent is tree.root):
                    node, goes_on = last.parent, False
            missing = [at for at in range(match.used, len(keys.past)) if keys.past[at] not in forest.void]
            edits = [turns.arrive(conversation, tree, node, turns.settings_for(conversation, tree, turn.model))]
            if missing and (source := self._source(ids, tree, [keys.past[at] for at in missing])):
                edits.append(turns.removals(self._store, source))
            seat.carried = node.ref, edits + (seat.carried[1][-4:] if seat.carried[0] == node.ref else [])
            turn.after = "" if goes_on and not missing else node.ref
        return conversation, tree, node, missing

    def _source(self, ids: Ids, own: Tree, keys: Sequence[str]) -> Tree | None:
        """The private session that has most of these exchanges. What was dropped there must not be learnt here."""
        others = (it for it in self._forest.trees.values() if it.private and it is not own and ids.caller.owns(it.name))
        shared = {it: count for it in others if (count := len(it.by_key.keys() & keys))}
        return max(shared, key=shared.__getitem__, default=None)

    def _catch_up(
        self,
        turn: Turn,
        conversation: Conversation,
        tree: Tree | None,
        node: Node | None,
        missing: Sequence[tuple[str, Said]],
        held: tuple[str, Said] | None,
    ) -> None:
        if not (tree and node and missing and turn.seat):
            return
        if len(missing) >= _WORTH_TELLING:
            conversation.notify(f"Catching up on {len(missing)} exchanges.")
        after, edits = turn.seat.carried
        for key, said in self._service.equipment.read_ahead(
            conversation.state.settings, missing, lambda it: it[1].user
        ):
            if turn.over:
                raise Refused(499, "The request was given up.")
            ours, exchange_id = bool(held and held[0] == key), f"{key}-{after}"
            pending = turns.record(conversation, exchange_id, said.exchange(date.today().isoformat() * ours))
            carried = edits[:1] if ours else edits  # It is this chat's own, whoever else has the like.
            turns.take_in(conversation, pending, SERVED if ours else CAUGHT_UP, *carried)
            after = digest(exchange_id.encode())
        turn.after, turn.seat.carried = after, (after, [*edits[:1], *([] if held else edits[1:])])

    def _stored(
        self, turn: Turn, seat: _Seat, key: str, said: Said, ending: Ending
    ) -> tuple[Conversation, Pending, list[HandEdits]] | None:
        """None if there is nothing to take in. The client still has the exchange, and it is caught up if need be."""
        forest = self._forest
        with self._store.atomic(patient=True):
            self._store.log.open_for_writing()
            conversation, tree = self._opened(seat)
            if turn.session_id not in ("", tree and tree.session):
                return None  # It was erased or renamed meanwhile.
            if not tree:
                conversation.timeline.state = State(settings=turn.shown.settings)
                conversation.begin()
                conversation, tree = self._opened(seat)
            assert tree
            node = tree.nodes.get(turn.after) if turn.after else tree.latest if turn.ids.session else tree.root
            if not node or node.children.get(key) is tree.latest or matching.voided(forest, tree, node, key[:DIGITS]):
                return None
            edits = [turns.arrive(conversation, tree, node), *(seat.carried[1] if seat.carried[0] == node.ref else ())]
            made = turn.shown, ending, time.perf_counter() - turn.started
            pending = turns.record(conversation, node.child_id(key), said.exchange(date.today().isoformat()), made)
            # The next request may come before the update ends, and must find its session by this exchange.
            tree.grow(node, key).served, turn.over, seat.carried = True, True, ("", [])
        return conversation, pending, edits

    def _update(
        self,
        seat: _Seat,
        conversation: Conversation,
        pending: Pending,
        edits: list[HandEdits],
        updated: Callable[[Shown], None],
    ) -> None:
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
            _, text = described(self._service, error)
            conversation.notify(f"A turn was not taken in. {text if isinstance(error, LangQuantError) else ''}")
        finally:
            seat.lock.release()


def _keys(history: History, scope: bytes) -> matching.Keys:
    past = history.past
    headless, last_reply = (not past[0].asked, len(past[-1].assistant)) if past else (False, 0)
    return matching.Keys([it.key(scope) for it in past], history.current.asked_key(scope), headless, last_reply)


def _answered(said: Said, text: str) -> Said:
    """A reply goes on from where the client's last message ends, if that is the assistant's."""
    rest = list(said.rest)
    begun = rest.pop().text if rest and rest[-1].role == "assistant" and not rest[-1].tool_calls else ""
    return Said(said.asked, [*rest, Message("assistant", text if text.startswith(begun) else begun + text)])
