"""The parts that the live page asks for, each when a view needs it. The store is held only while rows are read."""

import functools
import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from langquant import scaffold
from langquant.session.timeline import Timeline
from langquant.state import Shelved, Standing, State
from langquant.text import plain, printable
from langquant.tokens import ESTIMATOR, load_counter
from langquant_replay.comparing.run import compare_versions
from langquant_replay.comparing.table import measures
from langquant_replay.reporting.versions import Line, Part, Spelled, Walk
from langquant_store.records import MessageRow
from langquant_store.store import Store

#: The later lines of an item are quoted, and belong to its entry.
_ENTRY_START = re.compile(r"\n(?!> )")
#: Up to this many exchanges are looked up one by one. For more, reading them all is quicker.
_FEW = 12

#: By exchange, what each role said.
Said = dict[str, dict[str, str]]


class Moment(Struct):
    """One version, with the state that it leads to."""

    part: Part
    items: list[Line]
    shelved: int
    fields: tuple[str, ...]
    scaffold: list[str]


class Scores(Struct):
    """The table of `compare`, with a cell in each row for each of `names`."""

    names: list[str]
    rows: list[tuple[str, list[str]]]
    caveats: Sequence[str]


class Recollection(Struct):
    """What a message would be sent with. Its items have their texts in `part`."""

    part: Part
    items: list[tuple[Line, Standing]]
    scaffold: list[str]


def recollection(timeline: Timeline, state: State, recalled: Sequence[Shelved]) -> Recollection:
    walk = Walk(timeline)
    items = [(walk.line(it.item), it.standing) for it in recalled]
    return Recollection(walk.part([]), items, entries(state, recalled))


def moment(timeline: Timeline, version: int, spelled: Spelled) -> Moment:
    walk = Walk(timeline, spelled)
    versions = list(walk.through([timeline.resolve(version)]))
    state = walk.ledger.state()
    items = [walk.line(item) for item in state.items]
    return Moment(walk.part(versions), items, len(walk.shelf), state.fields, entries(state))


def history(timeline: Timeline, after: int, spelled: Spelled) -> Part:
    """Every version above `after`, of any branch or of none."""
    log, walk = timeline.log, Walk(timeline, spelled)
    with log.reading():
        (last,) = log.events(timeline.id, 1)
        rows = log.events(timeline.id, max(last.version - after, 0))
    return walk.part(list(walk.through([row for row in rows if row.version > after])))


def entries(state: State, recalled: Sequence[Shelved] = ()) -> list[str]:
    """The entries of a scaffold, without the line break that ends each. So the page need know no layout."""
    return _ENTRY_START.split(scaffold.render(state, recalled).removesuffix("\n"))


def said(store: Store, timeline: Timeline, exchanges: Collection[str]) -> Said:
    found: Said = {}
    for row in _messages(store, timeline, exchanges):
        # The length stays the same, so that the items' spans still fit.
        found.setdefault(row.exchange, {})[row.role] = printable(row.content.replace("\r\n", " \n"))
    return found


def sizes(store: Store, timeline: Timeline, exchanges: Collection[str]) -> dict[str, int]:
    """The tokens of the message and the reply, for those of `exchanges` that the transcript has."""
    count = functools.cache((load_counter(timeline.state.settings.counter) or ESTIMATOR).count)
    found: dict[str, int] = {}
    for row in _messages(store, timeline, exchanges):
        if row.role != "tool" and row.status != "partial":
            found[row.exchange] = found.get(row.exchange, 0) + count(row.content)
    return found


def mentions(store: Store, timeline: Timeline, text: str) -> list[str] | None:
    """The exchanges in which one message has every word of `text`. None if the session has no transcript."""
    words, rows = plain(text).split(), store.transcript.messages(timeline.id)
    found = (row.exchange for row in rows if all(map(plain(row.content).__contains__, words)))
    return list(dict.fromkeys(found)) if rows else None


def scores(store: Store, timeline: Timeline, revs: list[str]) -> Scores:
    comparison = compare_versions(store, timeline, revs)
    return Scores(revs, measures(comparison), comparison.caveats)


def _messages(store: Store, timeline: Timeline, exchanges: Collection[str]) -> list[MessageRow]:
    if len(wanted := set(exchanges)) > _FEW:
        return [row for row in store.transcript.messages(timeline.id) if row.exchange in wanted]
    with store.atomic():
        return [row for it in wanted for row in store.transcript.exchange(it) if row.session == timeline.id]
