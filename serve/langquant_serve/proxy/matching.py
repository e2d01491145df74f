"""Finds where a history ends in a session's tree, and which session a history without any id belongs to.

A miss costs time, and a wrong match shows one chat's memory to another. So in doubt there is no match.
"""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from langquant.session.served.ids import DIGITS
from langquant.session.served.trees import Forest, Node, Tree

#: Two chats do not get a reply of this many characters in common by chance.
TELLING = 200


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


def voided(forest: Forest, tree: Tree, node: Node, asked: str) -> Node | None:
    """An undone or erased exchange after `node` with this message. Another reply to it is no news either."""
    return next((it for it in node.children.values() if it.key[:DIGITS] == asked and forest.is_void(tree, it)), None)


def within(forest: Forest, tree: Tree, keys: Keys) -> Match:
    """The longest run of the history that the session has seen, from the history's start on."""
    best = _follow(forest, Match(tree, tree.root), keys.past)
    for first in range(min(1 + keys.headless, len(keys.past))):
        for start in reversed(tree.by_key.get(keys.past[first], ())):
            if best.used == len(keys.past):
                return best
            if (run := _follow(forest, Match(tree, start, first + 1, [start], False), keys.past)).used > best.used:
                best = run
    return best


def in_own_session(forest: Forest, tree: Tree, keys: Keys) -> Match:
    """`within`, where an id has settled the session, so that less will do to tell the place."""
    match = within(forest, tree, keys)
    if match.path or not keys.past:
        return match
    if keys.headless and len(keys.past) == 1:
        answered = keys.past[0][DIGITS:]
        if node := next((it for it in reversed(tree.nodes.values()) if it.key[DIGITS:] == answered), None):
            return Match(tree, node, 1, [node], False)
    # The oldest exchange that trimming has left was changed.
    for second in reversed(tree.by_key.get(keys.past[1], ()) if len(keys.past) > 1 else ()):
        if second.parent and (before := second.parent.parent):
            return Match(tree, before, 0, [before], False)
    return match


def among(
    forest: Forest, trees: Iterable[Tree], keys: Keys, busy: Callable[[Tree], bool], *, held: bool
) -> Tree | None:
    """The session that a history without an id goes on in. With `held`, a chat that is not stored yet opened like it.

    A session that is not `private` holds just what its history gives, so between two of those little can go wrong.
    """
    starts = {*keys.past[:2], next((key for key in keys.past if key not in forest.void), "")}
    runs = (within(forest, tree, keys) for tree in trees if not tree.by_key.keys().isdisjoint(starts))

    def waits(match: Match) -> bool:
        """Whether the session's chat has got this far and no further."""
        return not (match.node.children or busy(match.tree))

    def repeats(match: Match) -> bool:
        """Whether what comes next is an exchange that was served here, with another reply or in other words."""
        key = keys.past[match.used] if match.used < len(keys.past) else keys.asked
        served = (it.key for it in match.node.children.values() if it.served)
        return any(it[:DIGITS] == key[:DIGITS] or it[DIGITS:] == key[DIGITS:] for it in served)

    def telling(match: Match) -> bool:
        long_reply = match.used == len(keys.past) and keys.last_reply >= TELLING
        return any(it.served for it in match.path) and (long_reply or len({it.key for it in match.path}) > 1)

    def fits(match: Match) -> bool:
        if not match.from_root:
            return telling(match) and match.used >= len(keys.past) - 1
        return bool(match.path) and (waits(match) or repeats(match) or any(it.served for it in match.path))

    def rank(match: Match) -> tuple[int, bool]:
        return max(match.used, 1), match.from_root

    found = list(filter(fits, runs))
    best = max([*map(rank, found), (int(held), held)])
    tied, held = [it for it in found if rank(it) == best], held and best == (1, True)
    likely = [it for it in tied if waits(it) or repeats(it)]
    if best[1] and not any(it.tree.private for it in likely):
        if held:
            return None
        if waiting := [it for it in likely if waits(it)]:
            return waiting[0].tree
        if len(likely) == 1:
            return likely[0].tree
    if len(tied) != 1 or held:
        return None
    (match,) = tied
    ours = repeats(match) or (waits(match) and any(it.served for it in match.path))
    return match.tree if not match.tree.private or ours or telling(match) else None


def _follow(forest: Forest, start: Match, keys: Sequence[str]) -> Match:
    tree, node, used, path = start.tree, start.node, start.used, list(start.path)
    for at in range(start.used, len(keys)):
        if child := node.children.get(keys[at]) or voided(forest, tree, node, keys[at][:DIGITS]):
            node, used = child, at + 1
            path.append(child)
        elif keys[at] not in forest.void:
            break
    return Match(tree, node, used, path, start.from_root)
