"""Which session a request belongs to, and what the server keeps in memory of each. The store's lock guards both."""

import collections
import secrets
import threading
import time
import weakref

from msgspec import Struct

from langquant.session.conversation import Conversation
from langquant.session.served.ids import DIGITS, digest
from langquant.session.served.trees import Forest, Tree
from langquant.session.served.turns import Shown
from langquant.session.timeline import checked_name
from langquant_serve.access import Caller
from langquant_serve.proxy import matching
from langquant_serve.proxy.history import History, Said
from langquant_serve.service import Service

#: The random hex digits that end the name of a session whose chat has no id.
_RANDOM = 8
#: This many sessions stay loaded, with their shelves.
_LOADED = 96
#: This many first exchanges wait for a second, each of up to this many characters.
_HELD, _HELD_LENGTH = 256, 100_000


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
        """Goes into every key, so that what one holder of an API key has erased shows to no other."""
        return f"{self.caller.holder}/".encode()

    @property
    def anonymous(self) -> str:
        """How the name of a session starts that is found by its history alone. Each user has their own."""
        return self.caller.stored(f"served-{digest(self.user.encode())}-" if self.user else "served-")

    def may_match(self, tree: Tree) -> bool:
        return tree.first_name[:-_RANDOM] == self.anonymous and self.caller.owns(tree.name)


class Turn:
    """One request. Whoever makes it sets `over` when it is answered or given up."""

    seat: "Seat"
    shown: Shown

    def __init__(self, ids: Ids, history: History, model: str, *, streamed: bool) -> None:
        self.ids, self.history, self.model, self.streamed = ids, history, model, streamed
        self.over, self.started = False, time.perf_counter()
        #: The `ref` of the exchange that it follows. Empty for the start, or in a named session for the last.
        self.after = ""
        #: Empty while the session is not stored.
        self.session_id = ""


class Seat:
    """One session. Its `lock` guards its conversation, and whoever wants the store too takes this first."""

    def __init__(self, name: str, *, stored: bool) -> None:
        self.name, self.lock = name, threading.Lock()
        self.turns: list[Turn] = []
        self.conversation: Conversation | None = None
        #: Whether its last request was streamed, and whether that has left a turn. After a restart, both are assumed.
        self.streams = self.answered = stored

    @property
    def busy(self) -> bool:
        return any(not turn.over for turn in self.turns)


class Held(Struct, frozen=True):
    """A first exchange that is not stored yet."""

    key: str
    said: Said


class Seats:
    def __init__(self, service: Service, forest: Forest) -> None:
        self._service, self._forest = service, forest
        self._seats = weakref.WeakValueDictionary[str, Seat]()
        self._loaded = collections.OrderedDict[str, Seat]()
        #: By the name that its session will have.
        self.held = collections.OrderedDict[str, Held]()

    def all(self) -> list[Seat]:
        return [seat for reference in self._seats.valuerefs() if (seat := reference())]

    def named(self, name: str) -> Seat:
        seat = self._loaded[name] = self._seats.setdefault(name, Seat(name, stored=bool(self._tree(name))))
        self._loaded.move_to_end(name)
        while len(self._loaded) > _LOADED:
            self._loaded.popitem(last=False)
        return seat

    def name_for(self, ids: Ids, keys: matching.Keys) -> str:
        caller, forest = ids.caller, self._forest
        if ids.session:
            return checked_name(caller.stored(ids.session))
        if ids.chat:
            name = caller.stored(f"chat-{digest(repr((ids.user, ids.chat)).encode())}")
            renamed = forest.named(name)
            return renamed.name if renamed and caller.owns(renamed.name) else name
        new = ids.anonymous + secrets.token_hex(_RANDOM // 2)
        if not keys.past:
            return new
        alike = (name for name, it in self.held.items() if it.key == keys.past[0] and name[:-_RANDOM] == ids.anonymous)
        held, trees = next(alike, None), list(filter(ids.may_match, forest.trees.values()))
        busy = (seat.name for seat in self.all() if seat.busy)
        if tree := matching.among(forest, trees, keys, busy, held=bool(held)):
            return tree.name
        # If a private session waits at the same opening, the held one stays, so that neither chat can take that.
        rivals = (it.root.children.get(keys.past[0]) for it in trees if it.private)
        return held if held and all(it.children for it in rivals if it) else new

    def hold(self, name: str, held: Held) -> None:
        if sum(len(str(it)) for it in (*held.said.asked, *held.said.rest)) <= _HELD_LENGTH:
            self.held[name] = held
        while len(self.held) > _HELD:
            self.held.popitem(last=False)
        self._loaded.pop(name, None)

    def open(self, seat: Seat) -> tuple[Conversation, Tree | None]:
        """For the holder of its lock. A session that is not stored yet has no tree."""
        self._forest.sync()
        tree, archive = self._tree(seat.name), self._service.archive
        timeline = seat.conversation and seat.conversation.timeline
        has = (timeline.id, timeline.head.erasures) if timeline and timeline.started else None
        if not seat.conversation or has != (tree and (tree.session, self._forest.erasures)):
            name = seat.name  # Not the seat itself, which must be freed as soon as nobody uses it.
            seat.conversation = Conversation(
                archive.store, name, self._service.equipment, lambda text: archive.notify(f"{name}: {text}")
            )
        return seat.conversation, tree

    def with_same_exchanges(self, ids: Ids, own: Tree, keys: list[str]) -> Tree | None:
        """The other session that has most of these exchanges, of those in which something may have been dropped."""
        others = (it for it in self._forest.trees.values() if it.private and it is not own and ids.caller.owns(it.name))
        shared = {it: count for it in others if (count := len(it.by_key.keys() & keys))}
        return max(shared, key=shared.__getitem__, default=None)

    def with_same_opening(self, ids: Ids, key: str) -> Tree | None:
        """Such a session with only this message. Without an id, its regeneration looks like a new chat."""
        trees = (it for it in reversed(self._forest.trees.values()) if it.private and it.latest.parent is it.root)
        return next((it for it in trees if it.latest.key[:DIGITS] == key[:DIGITS] and ids.may_match(it)), None)

    def _tree(self, name: str) -> Tree | None:
        return tree if (tree := self._forest.named(name)) and tree.name == name else None
