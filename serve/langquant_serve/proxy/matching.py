"""Finds where a history ends in a session's tree, and which session a history without any id belongs to.

A miss costs time, and a wrong match shows one chat's memory to another. So in doubt there is no match.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from langquant.session.served.ids import DIGITS
from langquant.session.served.trees import Forest, Node, Tree

#: Two chats that open with the same message seldom get a reply of this many characters in common.
LONG_REPLY = 200


class Keys(Struct, frozen=True):
    """A history, as far as matching needs it."""

    past: Sequence[str]
    #: The first half of the current exchange's key.
    asked: str
    #: Whether it starts with a reply: a greeting, or what trimming has left of an exchange.
    headless: bool
    #: The length of the last reply.
    last_reply: int


class Match(Struct, frozen=True):
    tree: Tree
    node: Node
    #: How many of the history's exchanges lie behind `node`. The rest are to be caught up.
    used: int = 0
    #: The exchanges that were found.
    path: Sequence[Node] = ()
    from_root: bool = True


def within(forest: Forest, tree: Tree, keys: Keys) -> Match:
    """The longest run of the history that the session has seen, from the history's start on."""
    best = _follow(forest, Match(tree, tree.root), keys.past)
    for first in range(min(1 + keys.headless, len(keys.past))):
        for start in reversed(tree.by_key.get(keys.past[first], ())):
            if best.used == len(keys.past):
                return best
            lead = [start.parent] if first and start.parent and _same_reply(start.parent, keys.past[0]) else []
            if (
                run := _follow(forest, Match(tree, start, first + 1, [*lead, start], False), keys.past)
            ).used > best.used:
                best = run
    return best


def in_chat(forest: Forest, tree: Tree, keys: Keys) -> Match:
    """`within`, where an id has settled the session, so that less will do to tell the place."""
    match = within(forest, tree, keys)
    if match.path or not keys.past:
        return match
    lone_reply = keys.headless and len(keys.past) == 1
    if lone_reply and (
        node := next((it for it in reversed(tree.nodes.values()) if _same_reply(it, keys.past[0])), None)
    ):
        return Match(tree, node, 1, [node], False)
    # The oldest exchange was changed. Unless it is the chat's first, all that was trimmed before it still holds.
    seconds = tree.by_key.get(keys.past[1], ()) if len(keys.past) > 1 else ()
    before = [it.parent.parent for it in seconds if it.parent and it.parent.parent]
    return Match(tree, before[-1], 0, before[-1:], False) if before and tree.root not in before else match


def in_named(forest: Forest, tree: Tree, keys: Keys, *, retried: bool) -> Match:
    """A session that is named outright goes on where it is, unless the history is clearly of another place.

    The match has no path if it goes on from whichever exchange is the last.
    """
    last = tree.latest
    if (whole := keys.past[keys.headless :]) and _ends_with(last, whole):
        return Match(tree, last, len(keys.past), [last])
    match = in_chat(forest, tree, keys)
    only_greeting = keys.headless and len(keys.past) == 1 and not match.node.served
    if match.path and not only_greeting:
        return match
    again = match.used == len(keys.past) and last.key[:DIGITS] == keys.asked and not forest.is_void(tree, last)
    if again and last.parent and (retried or last.parent is match.node):
        return Match(tree, last.parent, match.used, [last.parent])
    return Match(tree, last, match.used)


class _Candidate:
    """A session that a history without an id may belong to."""

    def __init__(self, match: Match, keys: Keys, *, busy: bool) -> None:
        self.tree, self.from_root = match.tree, match.from_root
        self.rank = max(match.used, 1), match.from_root
        whole = match.used == len(keys.past)
        #: Its chat has got this far and no further.
        self.waits = match.from_root and not (match.node.children or busy)
        #: What comes next was served here already, with another reply or in other words.
        self.repeats = _has_served_like(match.node, keys.asked if whole else keys.past[match.used])
        # A greeting or examples are not ours, and any number of chats may have them.
        ours = (self.repeats and not whole) or any(_has_served_like(it.parent, it.key) for it in match.path)
        several = len({it.key for it in match.path}) > 1
        if match.from_root:
            self.fits = bool(match.path) and (self.waits or ours)
        else:
            self.fits = ours and several and match.used >= len(keys.past) - 1
        #: Whether that is enough for a session that holds more than the history shows.
        self.sure = self.waits or self.repeats or several or (whole and keys.last_reply >= LONG_REPLY)


def among(forest: Forest, trees: Iterable[Tree], keys: Keys, busy: Iterable[str], *, held: bool) -> Tree | None:
    """The session that a history without an id goes on in. `busy` are the names of those that are being answered.

    With `held`, a chat that is not stored yet opened the same way, and comes first if no session has got further.
    """
    starts, busy = {*keys.past[:2], next((key for key in keys.past if not forest.bars(key)), "")}, set(busy)
    runs = (within(forest, tree, keys) for tree in trees if not tree.by_key.keys().isdisjoint(starts))
    found = [it for run in runs if (it := _Candidate(run, keys, busy=run.tree.name in busy)).fits]
    best = max((it.rank for it in found), default=None)
    if best is None or (held and best[0] == 1):
        return None
    tied = [it for it in found if it.rank == best]
    if len(tied) == 1:
        return tied[0].tree if tied[0].sure or not tied[0].tree.private else None
    # Sessions that are not private hold just what their history gives, so any of them will do.
    likely = [it for it in tied if it.from_root and (it.waits or it.repeats)]
    if any(it.tree.private for it in likely):
        return None
    return next((it.tree for it in likely if it.waits or len(likely) == 1), None)


def _follow(forest: Forest, start: Match, keys: Sequence[str]) -> Match:
    tree, node, used, path = start.tree, start.node, start.used, list(start.path)
    for at in range(start.used, len(keys)):
        if child := node.children.get(keys[at]) or forest.voided(tree, node, keys[at]):
            node, used = child, at + 1
            path.append(child)
        elif not forest.bars(keys[at]):
            break
    return Match(tree, node, used, path, start.from_root)


def _ends_with(node: Node, keys: Sequence[str]) -> bool:
    for key in reversed(keys):
        if node.key != key or not node.parent:
            return False
        node = node.parent
    return True


def _same_reply(node: Node, key: str) -> bool:
    return node.key[DIGITS:] == key[DIGITS:]


def _has_served_like(node: Node | None, key: str) -> bool:
    """Whether an exchange with this message or this reply was served after `node`."""
    served = (it for it in node.children.values() if it.served) if node else ()
    return any(it.key[:DIGITS] == key[:DIGITS] or _same_reply(it, key) for it in served)
