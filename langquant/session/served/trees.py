"""Each session's served exchanges as a tree, kept up to date from the event log. It holds no text.

This module never reads the transcript.
"""

from collections.abc import Iterator

from langquant.session.codec import NOT_EDITS
from langquant.session.served.ids import DIGITS, EXCHANGE, digest, key_in
from langquant_store.records import Move
from langquant_store.store import Store

#: The origins of a turn whose reply came through the server, and of one that was only found in a client's history.
SERVED, CAUGHT_UP = "serve", "catch-up"
#: In an event's `about`, the exchange that a chat went back to.
AFTER = "after"
#: In an event's JSON: its exchange, its `AFTER`, and whether it holds a tool's words.
_SOUGHT = EXCHANGE, rf'\["{AFTER}","([^"]*)"\]', '"speaker":"(tool)"'


class Node:
    """An exchange, or a tree's root. Its children's ids end in its `ref`."""

    __slots__ = ("children", "key", "parent", "ref", "served", "versions")

    def __init__(self, key: str, ref: str, parent: "Node | None") -> None:
        self.key, self.ref, self.parent = key, ref, parent
        self.children: dict[str, Node] = {}
        #: Its events: none while its update runs, and more than one after a replay or a retry.
        self.versions: list[int] = []
        self.served = False

    def child_id(self, key: str) -> str:
        return f"{key}-{self.ref}"


class Tree:
    def __init__(self, session: str, name: str) -> None:
        self.session, self.name, self.first_name = session, name, name
        self.root = Node("", session, None)
        self.nodes = {session: self.root}
        self.by_key: dict[str, list[Node]] = {}
        #: Where the client was last seen to be.
        self.latest = self.root
        #: Whether it holds more than its keys stand for: an edit, a turn made elsewhere, or a tool's words.
        self.private = False
        self.undone: set[int] = set()
        #: The number of its last move, and the version that is checked out.
        self.seq = self.head = 0
        self._branch: str | None = None
        self._tips: dict[str, int] = {}
        #: By version: its parent, and the last exchange on the way to it.
        self._versions: dict[int | None, tuple[int | None, Node]] = {None: (None, self.root)}

    @property
    def size(self) -> int:
        return len(self._versions) - 1

    def grow(self, parent: Node, key: str) -> Node:
        if key not in parent.children:
            node = parent.children[key] = Node(key, digest(parent.child_id(key).encode()), parent)
            self.nodes[node.ref] = node
            self.by_key.setdefault(key, []).append(node)
        return parent.children[key]

    def is_undone(self, node: Node) -> bool:
        return bool(node.versions) and node.versions[-1] in self.undone

    def base(self, node: Node) -> int:
        """The version from which a chat goes on after `node`.

        A client that simply goes on does so from HEAD, wherever the user has put that since: so an undo holds.
        """
        if node is self.latest or self._at(self.head) is node:
            return self.head
        line = set(self._line(self.head))
        if later := [it for child in node.children.values() for it in child.versions]:
            version = min(line.intersection(later), default=None)
            firsts = (child.versions[0] for child in node.children.values() if child.versions)
            return self._versions[max(firsts) if version is None else version][0] or 0
        tips = [tip for tip in self._tips.values() if self._at(tip) is node]
        return next((it for it in self._line(max(tips or node.versions or [0])) if it not in self.undone), 0)

    def add_event(self, version: int, parent: int | None, origin: str, exchange: str, after: str, tool: str) -> None:
        node = self._at(parent)
        if key := key_in(exchange):
            node = self.grow(self.nodes.get(exchange[-DIGITS:], node), key)
            if origin in (SERVED, CAUGHT_UP) or not node.versions:
                self.latest = node
            node.versions.append(version)
            node.served |= origin == SERVED
        elif after in self.nodes:
            self.latest = node = self.nodes[after]
        self.private |= bool(tool) or (not key and origin not in NOT_EDITS)
        self._versions[version] = parent, node

    def add_move(self, move: Move) -> None:
        self.seq = move.seq
        if move.branch:
            self._tips[move.branch] = move.version
        if move.checkout or (move.branch and move.branch == self._branch):
            self._branch, self.head = move.branch, move.version
        if move.kind == "undo" and move.previous is not None:
            self.undone.add(move.previous)
            self.private = True
        elif move.kind in ("checkout", "branch") and move.checkout and self.undone:
            self.undone.difference_update(self._line(move.version))

    def _at(self, version: int | None) -> Node:
        return self._versions.get(version, (None, self.root))[1]

    def _line(self, version: int | None) -> Iterator[int]:
        while version is not None and version in self._versions:
            yield version
            parent = self._versions[version][0]
            version = parent if parent is not None and parent < version else None


class Forest:
    """Use it only while the store is held, and `sync` first."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.erasures: int | None = None
        self.trees: dict[str, Tree] = {}
        #: The keys of erased exchanges, and the first half of a key if the message itself held an erased text.
        self.erased: set[str] = set()
        self._undone: set[str] = set()
        self._named: dict[str, Tree] = {}
        self._seq = self._names = 0

    def named(self, name: str) -> Tree | None:
        """The session that has this name, or else the last that had it."""
        return self._named.get(name)

    def bars(self, key: str) -> bool:
        """Whether an exchange was erased or undone anywhere. Given half a key, whether that message was erased."""
        return key in self.erased or key[:DIGITS] in self.erased or key in self._undone

    def is_void(self, tree: Tree, node: Node) -> bool:
        return node.key in self.erased or tree.is_undone(node)

    def voided(self, tree: Tree, node: Node, key: str) -> Node | None:
        """An undone or erased exchange after `node` with the same message. Another reply to it is no news either."""
        alike = (it for it in node.children.values() if it.key[:DIGITS] == key[:DIGITS])
        return next((it for it in alike if self.is_void(tree, it)), None)

    def forget(self) -> None:
        """Have the next `sync` read everything again."""
        self.erasures = None

    def sync(self) -> None:
        log = self._store.log
        seq, erasures = log.activity()
        if afresh := erasures != self.erasures or seq < self._seq:
            self.trees, self._named, self._seq, self._names = {}, {}, 0, 0
            self.erased = self._store.tombstones()
        self.erasures = None  # If reading fails half-way, it starts again.
        for row in log.namings(self._names):
            tree = self.trees.setdefault(row.session, Tree(row.session, row.name))
            tree.name, self._named[row.name], self._names = row.name, tree, row.seq
        moves = [it for it in log.moves(None, self._seq) if it.session in self.trees] if seq > self._seq else []
        grown = {it.session: size for it in moves if it.version >= (size := self.trees[it.session].size)}
        for session, first in [(None, 0)] if afresh else grown.items():
            for of, *event in log.outline(session, first, _SOUGHT):
                if of in self.trees:
                    self.trees[of].add_event(*event)
        for move in moves:
            self.trees[move.session].add_move(move)
        if afresh or any(it.kind not in ("turn", "edit") for it in moves):
            trees = [tree for tree in self.trees.values() if tree.undone]
            self._undone = {node.key for tree in trees for node in tree.nodes.values() if tree.is_undone(node)}
        self._seq, self.erasures = seq, erasures
