"""The human's side of a session: writes the transcript and reads it back. Nothing read here reaches a request,
except the one exchange that `retry`, a regeneration or a replay hands in, as the human did.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from langquant.session.codec import event_of
from langquant.session.timeline import Timeline
from langquant.state import Exchange
from langquant.turn import PROMPT_VERSION, Call, Update
from langquant_store.records import CallRow, MessageRow
from langquant_store.transcript import Transcript


class Message(Struct, frozen=True, kw_only=True):
    role: str
    content: str
    #: None for an exchange that no event took in.
    turn: int | None
    time: datetime
    #: "whole", "partial" (a reply that broke off), "interrupted" (one that the user stopped), "unanswered" or
    #: "erased" (some of its text was).
    status: str


class Pending(Struct, frozen=True):
    """An exchange that is in the transcript and waits for its event."""

    id: str
    exchange: Exchange
    #: The ids of the shelved items that the message was sent with; None if the reply was not made just now.
    recalled: tuple[int, ...] | None = None
    #: The store's erasures when the text was last the transcript's; None if they are the timeline's.
    erasures: int | None = None
    #: Whether an event has counted its turn already: that of an update that failed.
    counted: bool = False


def messages(timeline: Timeline, transcript: Transcript) -> list[Message]:
    """What was said on the way to the current version, with the exchanges on that way that never got an event."""
    if not timeline.started:
        return []
    line = {row.version for row in timeline.log.line(timeline.head.row)}
    turns: dict[str, int] = {}
    # Two writers' messages interleave in the transcript, so each exchange is put where its event is.
    taken: dict[str, int] = {}
    for row in timeline.log.events(timeline.id):
        taken.setdefault(exchange := event_of(row).exchange, row.version)
        if row.version in line:
            turns[exchange] = row.turn
    rows = sorted(transcript.messages(timeline.id), key=lambda row: taken.get(row.exchange, row.version + 0.5))
    answered = {row.exchange for row in rows if row.role == "assistant" and row.status != "partial"}
    return [
        Message(
            role=row.role,
            content=row.content,
            turn=turns.get(row.exchange),
            time=row.time.replace(tzinfo=UTC),
            status="unanswered" if row.role == "user" and row.exchange not in answered else row.status,
        )
        for row in rows
        if row.exchange in turns or (row.exchange not in taken and row.version in line)
    ]


def unfinished(timeline: Timeline, transcript: Transcript) -> Pending | None:
    """The last exchange, if its update failed or never ran.

    Only settings may have changed since: they are how the user picks another updater to try.
    """
    if not timeline.started:
        return None
    since = [timeline.head.row]
    while since[-1].origin == "settings" and since[-1].parent is not None and len(since) < 20:
        since.append(timeline.log.require(timeline.id, since[-1].parent))
    exchange_id = transcript.last_answered(timeline.id, [row.version for row in since])
    last, counted = event_of(since[-1]), False
    if exchange_id is None or timeline.log.mentions(timeline.id, exchange_id, since[-1].version):
        if not last.failure:
            return None
        exchange_id, counted = last.exchange, True
    exchange = stored_exchange(transcript, exchange_id)
    return Pending(exchange_id, exchange, None, timeline.head.erasures, counted) if exchange else None


def stored_exchange(transcript: Transcript, exchange_id: str) -> Exchange | None:
    return exchanges(transcript.exchange(exchange_id)).get(exchange_id)


def exchanges(rows: Iterable[MessageRow]) -> dict[str, Exchange]:
    """The exchanges among `rows` whose reply is whole or was stopped by the user, by id."""
    asked: dict[str, MessageRow] = {}
    results, whole = {}, {}
    for row in rows:
        if row.role == "user":
            asked[row.exchange] = row
        elif row.role == "tool":
            results[row.exchange] = row.content
        elif row.status != "partial" and (message := asked.get(row.exchange)):
            whole[row.exchange] = Exchange(message.content, row.content, message.day, results.get(row.exchange, ""))
    return whole


def exchange_rows(session: str, pending: Pending, version: int, time: datetime) -> list[MessageRow]:
    said = pending.exchange
    return [
        MessageRow(session, pending.id, version, time, said.day, role, said.said_by(role), "whole")
        for role in ("user", "tool", "assistant")
        if role != "tool" or said.tool
    ]


def update_rows(session: str, version: int, model: str, update: Update) -> Sequence[CallRow]:
    event = update.event
    return [
        _call_row(session, event.exchange, version, "update", position, model, event.updater_version, call)
        for position, call in enumerate(update.calls)
    ]


def reply_row(
    session: str, exchange: str, version: int, model: str, call: Call, recalled: Sequence[int] = ()
) -> CallRow:
    row = _call_row(session, exchange, version, "reply", 0, model, PROMPT_VERSION, call)
    return replace(row, recalled=list(recalled))


def _call_row(
    session: str,
    exchange: str,
    version: int,
    purpose: Literal["reply", "update"],
    position: int,
    model: str,
    prompt_version: str,
    call: Call,
) -> CallRow:
    place = (session, exchange, version, purpose, position)
    cost = (call.ending.prompt_tokens, call.ending.answer_tokens, call.seconds)
    return CallRow(*place, model, call.request_hash, prompt_version, call.answer, *cost)
