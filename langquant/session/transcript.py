"""The human's side of a session: writes the transcript and reads it back. Nothing read here reaches a request,
except the one exchange that `retry` or a replay hands in, as the human did.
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


def messages(timeline: Timeline, transcript: Transcript) -> list[Message]:
    """What was said on the way to the current version, with the exchanges on that way that never got an event."""
    if not timeline.started:
        return []
    line = {row.version for row in timeline.log.line(timeline.head.row)}
    turns: dict[str, int] = {}
    taken = set()
    for row in timeline.log.events(timeline.id):
        taken.add(exchange := event_of(row).exchange)
        if row.version in line:
            turns[exchange] = row.turn
    rows = transcript.messages(timeline.id)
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
