"""Sets versions of one session side by side, with or without an answer key. It reads the store and asks no model.

Whatever is listed once for each version is in the order of `Comparison.sides`. What cannot be computed is `None`.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from langquant import scaffold
from langquant.downloads import PathLike
from langquant.errors import LangQuantError, StoreError
from langquant.events import Add, Evict, Ledger, Pin, Replace, Set, Unpin, fold
from langquant.session import transcript
from langquant.session.codec import event_of
from langquant.session.timeline import Rev, Timeline, find_session
from langquant.state import ESTIMATE, Exchange, State
from langquant_replay.comparing import agreement
from langquant_replay.comparing.agreement import Line
from langquant_replay.comparing.memory import Fate as Fate
from langquant_replay.comparing.memory import Kept, Memory, made
from langquant_replay.scoring import fidelity
from langquant_replay.scoring.duplicates import Cover
from langquant_replay.scoring.fidelity import Key
from langquant_replay.scoring.keys import read_keys
from langquant_store.records import CallRow, EventRow
from langquant_store.store import Store


class Share(Struct, frozen=True):
    count: int
    of: int


class Value(Struct, frozen=True):
    """A value that the user stated. Its fate is `None` for a side on whose line it was not stated."""

    kind: str
    text: str
    sentence: str
    turn: int
    fates: tuple[Fate | None, ...]


class Work(Struct, frozen=True):
    """A reply, by its first line and the start of its message. `kept` counts its lines, where a side took it in."""

    turn: int
    message: str
    text: str
    kept: tuple[Kept | None, ...]


class Edit(Struct, frozen=True):
    """A hand edit, and whether each updater had got there by itself; `None` where the edit's turn is not passed."""

    turn: int
    action: str
    text: str
    agreed: tuple[bool | None, ...]


class Note(Struct, frozen=True):
    """An item, under the id that it has on its own side."""

    id: int
    field: str
    text: str
    turn: int


class Side(Struct, frozen=True, kw_only=True):
    """One version, with the costs and failures of the whole line that leads to it."""

    rev: str
    version: int
    turn: int
    updater: str
    budget: int
    items: int
    recall_room: int
    shelved_items: int
    #: From 0 to 1: the stated values and the replies' lines together, with a part of those that can be recalled.
    score: float | None
    #: The stated values that are in the state, those that are only on the shelf, and the rest.
    held: Share | None
    shelved: Share | None
    lost: Share | None
    #: The same for the lines of the replies.
    lines_held: Share | None
    lines_shelved: Share | None
    lines_lost: Share | None
    #: Of the items that an updater wrote.
    supported: Share
    duplicates: tuple[Note, ...]
    #: The items that no other side says.
    only_here: tuple[Note, ...]
    agreement: Share
    #: The first turn after which its items differ from the first side's.
    diverges: int | None
    tokens: int
    mean_tokens: int
    estimated: bool
    evictions: int
    seconds: float
    #: What the state model read and wrote.
    model_tokens: int | None
    #: Turns whose update failed and was not redone, and turns in which `rules` stood in.
    failures: int
    stand_ins: int
    refused: int
    fidelity: Share | None
    recall: Share | None
    stale: Share | None


class Comparison(Struct, frozen=True, kw_only=True):
    session: str
    sides: tuple[Side, ...]
    values: tuple[Value, ...]
    replies: tuple[Work, ...]
    edits: tuple[Edit, ...]
    #: What could not be computed, or is not like for like.
    caveats: tuple[str, ...]


def compare(
    a: Rev,
    b: Rev,
    *,
    store: PathLike,
    session: str | None = None,
    keys: PathLike | None = None,
) -> Comparison:
    """Compare two branches or versions of `session`, by default the last used. `keys` is the path of an answer key."""
    with closing(Store(Path(store), StoreError)) as opened:
        timeline = Timeline(opened.log, find_session(opened.log, session).name, lambda _: None)
        return compare_versions(opened, timeline, (a, b), None if keys is None else keys_for(opened, timeline, keys))


def keys_for(store: Store, timeline: Timeline, path: PathLike) -> Sequence[Key]:
    """The keys in the file that are this session's."""
    said = {row.content for row in store.transcript.messages(timeline.id) if row.role == "user"}
    return read_keys(Path(path), str(timeline.name), said)


def compare_versions(
    store: Store, timeline: Timeline, revs: Sequence[Rev], keys: Sequence[Key] | None = None
) -> Comparison:
    if len(revs) < 2:
        raise LangQuantError("A comparison needs two versions or more.", "`langquant branch` lists the branches.")
    heads = [timeline.resolve(rev).version for rev in revs]
    tips = store.log.branches(timeline.id).values()
    rows = {row.version: row for row in store.log.events(timeline.id)}
    steps = {version: (row, event_of(row)) for version, row in rows.items()}
    every = {head: [steps[v] for v in _path(head, rows)] for head in {*heads, *tips}}
    said = transcript.exchanges(store.transcript.messages(timeline.id))
    calls = store.transcript.calls(timeline.id) if said else None

    lines = [every[head] for head in heads]
    states = [fold(State(), (event for _, event in line)) for line in lines]
    memories = [Memory([event for _, event in line], said) for line in lines]
    edits = _edits(lines, list(every.values()), said)
    covers = [Cover([item.full_text for item in state.items]) for state in states]
    prints = [_fingerprints(line) for line in lines]
    sides = []
    for at, (rev, line, state) in enumerate(zip(revs, lines, states, strict=True)):
        notes = [Note(item.id, item.field, item.full_text, item.sources[0].turn) for item in state.items]
        others = covers[:at] + covers[at + 1 :]
        written = [item.sources[0] for item in state.items if item.sources[0].speaker != "hand"]
        memory = memories[at]
        values, replied = (_shares(it) if said else (None,) * 3 for it in (memory.values, memory.lines))
        turns = {event.exchange: event for _, event in line if event.exchange}.values()
        score = None if keys is None else fidelity.score(scaffold.render(state), keys)
        side = Side(
            rev=str(rev),
            version=heads[at],
            turn=state.turn,
            updater=state.settings.updater,
            budget=state.settings.budget,
            items=len(notes),
            score=memory.score(state.settings.recall_room > 0),
            held=values[0],
            shelved=values[1],
            lost=values[2],
            lines_held=replied[0],
            lines_shelved=replied[1],
            lines_lost=replied[2],
            recall_room=state.settings.recall_room,
            shelved_items=sum(1 for _ in memory.shelf),
            supported=_share([source.supported for source in written]),
            duplicates=tuple(notes[place] for place in covers[at].repeats()),
            only_here=tuple(note for note in notes if not any(other.holds(note.text) for other in others)),
            agreement=_share([edit.agreed[at] for edit in edits]),
            diverges=next((turn for turn, mark in prints[at].items() if prints[0].get(turn, mark) != mark), None),
            tokens=line[-1][1].scaffold.tokens,
            mean_tokens=round(sum(event.scaffold.tokens for event in turns) / max(len(turns), 1)),
            estimated=state.settings.counter == ESTIMATE,
            evictions=sum(isinstance(op, Evict) for _, event in line for op in event.ops),
            seconds=round(sum(event.seconds for _, event in line), 3),
            model_tokens=None if calls is None else _model_tokens(line, calls),
            failures=sum(bool(event.failure) for event in turns),
            stand_ins=sum(bool(event.stand_in) for event in turns),
            refused=sum(len(event.refused) for event in (*turns, *(it for _, it in line if not it.exchange))),
            fidelity=Share(score.faithful, score.keys) if score else None,
            recall=Share(score.recalled, score.keys) if score else None,
            stale=Share(score.outdated, score.revised) if score else None,
        )
        sides.append(side)
    return Comparison(
        session=str(timeline.name),
        sides=tuple(sides),
        values=_values(memories),
        replies=_replies(memories, said),
        edits=edits,
        caveats=_caveats(sides, lines, states, said),
    )


def _path(head: int, rows: Mapping[int, EventRow]) -> list[int]:
    path = [head]
    while (parent := rows[path[-1]].parent) is not None:
        if parent not in rows or parent >= path[-1]:
            raise StoreError(f"Version {path[-1]} has an impossible parent.", "Run `langquant verify`.")
        path.append(parent)
    return path[::-1]


def _values(memories: Sequence[Memory]) -> tuple[Value, ...]:
    found = {key: it for memory in reversed(memories) for key, it in memory.stated.items()}
    return tuple(
        Value(it.kind, it.text, it.sentence, it.turn, tuple(memory.fates.get(key) for memory in memories))
        for key, it in sorted(found.items(), key=lambda pair: pair[1].turn)
    )


def _replies(memories: Sequence[Memory], said: Mapping[str, Exchange]) -> tuple[Work, ...]:
    turns = {it: memory.turns[it] for memory in reversed(memories) for it in memory.replies}
    return tuple(
        Work(turn, said[it].user[:200], made(said[it].assistant)[0], tuple(each.replies.get(it) for each in memories))
        for it, turn in sorted(turns.items(), key=lambda pair: pair[1])
    )


def _edits(lines: Sequence[Line], every: Sequence[Line], said: Mapping[str, Exchange]) -> tuple[Edit, ...]:
    """The edits come from every branch: a replay that lacks an item has no record of the user's pinning it."""
    wished = agreement.wishes(every, said)
    verdicts = [agreement.judged(line, wished, said) for line in lines]
    return tuple(
        Edit(moment[0], wish.action, wish.text, tuple(it[moment][at] if moment in it else None for it in verdicts))
        for moment, wishes in wished.items()
        if any(moment in it for it in verdicts)
        for at, wish in enumerate(wishes)
    )


def _fingerprints(line: Line) -> dict[int, int]:
    """For each turn, a number that stands for the fields and texts of the items at its end, in any order."""
    ledger, total, found = Ledger(State()), 0, {}
    for _, event in line:
        for op in event.ops:
            if not isinstance(op, Add | Pin | Unpin | Set) and (old := ledger.items.get(op.id)):
                total -= hash((old.field, old.full_text))
            if isinstance(op, Add | Replace):
                total += hash((op.item.field, op.item.full_text))
            ledger.apply(op)
        found[event.turn] = total
    return found


def _model_tokens(line: Line, calls: Sequence[CallRow]) -> int:
    versions = {row.version for row, _ in line}
    own = (call for call in calls if call.purpose == "update" and call.version in versions)
    return sum((call.prompt_tokens or 0) + (call.answer_tokens or 0) for call in own)


def _share(verdicts: Sequence[bool | None]) -> Share:
    return Share(verdicts.count(True), len(verdicts) - verdicts.count(None))


def _shares(kept: Kept) -> tuple[Share, ...]:
    return tuple(Share(count, kept.total) for count in (kept.held, kept.shelved, kept.lost))


def _caveats(
    sides: Sequence[Side], lines: Sequence[Line], states: Sequence[State], said: Mapping[str, Exchange]
) -> tuple[str, ...]:
    taken = [dict.fromkeys(event.exchange for _, event in line if event.exchange) for line in lines]
    missing = {exchange for ids in taken for exchange in ids} - said.keys()
    found = []
    if not said and missing:
        found.append("The store has no transcript, so what is held and the state model's tokens are unknown.")
    elif missing:
        found.append(f"The transcript lacks {len(missing)} of the exchanges, which are left out.")
    if len({tuple(said[it].user if it in said else it for it in ids) for ids in taken}) > 1:
        found.append("These versions did not take in the same messages. Each is scored on its own.")
    if len({state.settings.counter for state in states}) > 1:
        found.append("These versions count tokens with different tokenizers.")
    if said and len({side.updater for side in sides if side.recall_room and side.shelved_items}) > 1:
        found.append("The score does not measure how well each updater recalls from its shelf. `langquant eval` does.")
    return tuple(found)
