"""Moves a conversation to the place that a client's history has reached, and takes exchanges in from there.

The client holds a message until it is answered, so nothing is stored before the reply is whole.
"""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from langquant import scaffold, turn
from langquant.models.base import Ending
from langquant.session import carry, transcript
from langquant.session.carry import HandEdits as HandEdits
from langquant.session.codec import state_at
from langquant.session.conversation import Conversation
from langquant.session.served.ids import DIGITS, key_in
from langquant.session.served.trees import AFTER, Forest, Node, Tree
from langquant.session.transcript import Pending
from langquant.settings import chosen
from langquant.state import Exchange, Settings
from langquant.text import promptable
from langquant_store.records import now
from langquant_store.store import Store


class Shown(Struct, frozen=True):
    """What a reply is made from: the scaffold with the recalled items, and where that came from."""

    text: str
    tokens: int
    settings: Settings
    version: int
    erasures: int
    recalled: tuple[int, ...]


def settings_for(conversation: Conversation, tree: Tree, model: str) -> Settings:
    """The settings of HEAD, after meeting `model`."""
    timeline = conversation.timeline
    at_head = timeline.head.row.version == tree.head
    state = timeline.state if at_head else state_at(timeline.log, timeline.log.require(tree.session, tree.head))
    settings = state.settings if model == state.settings.model else chosen(state.settings, {"model": model})
    return conversation.equipment.fitted(settings)


def arrive(conversation: Conversation, tree: Tree, node: Node, settings: Settings | None = None) -> HandEdits:
    """Go to where the chat goes on after `node`. The store must be held since `tree` was read."""
    head, version = conversation.timeline.head, tree.base(node)
    there = version == tree.head == head.row.version and head.seq >= tree.seq
    if there and head.row.origin != carry.ORIGIN and settings in (None, conversation.state.settings):
        return HandEdits()
    row = conversation.store.log.require(tree.session, version)
    # Another try at an exchange must not move a branch that the user has left at that version.
    anew = bool(node.children) and version != tree.head
    return carry.go_back(conversation, row, settings, ((AFTER, node.ref),), anew=anew)


def removals(store: Store, tree: Tree) -> HandEdits:
    return carry.removals(store.log, tree.session)


def shown(conversation: Conversation, message: str) -> Shown:
    state, counter, timeline = conversation.state, conversation.counter, conversation.timeline
    recalled = conversation.recall.for_message(state, message, counter) if message.strip() else ()
    tokens = scaffold.measure(state, counter) + state.settings.recall_room * bool(recalled)
    version, erasures = (timeline.head.row.version, timeline.head.erasures) if timeline.started else (0, -1)
    ids = tuple(it.item.id for it in recalled)
    return Shown(scaffold.render(state, recalled), tokens, state.settings, version, erasures, ids)


def record(
    conversation: Conversation,
    exchange_id: str,
    exchange: Exchange,
    reply: tuple[Shown, Ending, float] | None = None,
) -> Pending:
    """Write the transcript. `reply` is what the reply was made from, how it ended, and its seconds."""
    store, session, head = conversation.store, conversation.timeline.id, conversation.timeline.head
    pending, calls = Pending(exchange_id, exchange, erasures=head.erasures), []
    if reply and reply[0].erasures in (head.erasures, -1):
        made, ending, seconds = reply
        # The client's own system text and tools are not stored, so this covers the memory and the message.
        call = turn.Call(turn.request_hash(made.text, promptable(exchange.user)), None, ending, seconds)
        if made.erasures >= 0 or made.settings == state_at(store.log, store.log.require(session, 0)).settings:
            calls = [transcript.reply_row(session, exchange_id, made.version, made.settings.model, call, made.recalled)]
        if made.version == head.row.version:
            pending = replace(pending, recalled=made.recalled)
    elif reply:
        conversation.notify("Something was erased during this reply. If the reply repeats it, erase it again.")
    with store.atomic(patient=True):
        store.transcript.open_for_writing()
        if not store.transcript.exchange(exchange_id):
            store.transcript.write(transcript.exchange_rows(session, pending, head.row.version, now()), calls)
    return pending


def take_in(conversation: Conversation, pending: Pending, origin: str, *carried: HandEdits) -> None:
    first_id = conversation.state.next_id
    version = conversation.update(pending, origin)
    if version.failure:
        conversation.notify(f"Turn {version.turn} is not in the state. {version.failure} `langquant retry` redoes it.")
    for edits in carried:
        carry.again(conversation, edits, first_id)


def unfinished(store: Store, forest: Forest) -> Iterator[tuple[str, str, Pending]]:
    """The replies that a crash kept from being taken in, each with its session's name and the `ref` that it follows."""
    for session, exchange_id in store.transcript.last_exchanges():
        tree, key, ref = forest.trees.get(session), key_in(exchange_id), exchange_id[-DIGITS:]
        if key and tree and ref in tree.nodes and key not in tree.nodes[ref].children:
            exchange = transcript.stored_exchange(store.transcript, exchange_id)
            yield from [(tree.name, ref, Pending(exchange_id, exchange))] if exchange else []
