"""All the parts at once, for the offline page. Each scaffold is stored as its difference from the parent's."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from langquant import scaffold
from langquant.session.overview import title_of
from langquant.session.timeline import Timeline
from langquant_replay.reporting import parts
from langquant_replay.reporting.versions import Part, Spelled, Text, Walk
from langquant_store.records import EventRow
from langquant_store.store import Store

#: Part of a scaffold: the start and length of a run of the parent's entries, or a place in `Report.entries`.
Piece = tuple[int, int] | int
#: Scoring a branch takes as long as reading its whole line, and a chat app can make dozens.
_MOST_SCORED = 8


class Report(Struct):
    name: str
    title: str
    #: The store's folder, for the commands that the page offers; empty for the default.
    store: str
    branches: list[tuple[str, int]]
    #: What is checked out.
    branch: str | None
    version: int
    history: Part
    #: A label, an item's text and what follows it; or all in the first, where the text is not shown as it is.
    entries: list[tuple[Text, Text, Text]]
    pieces: dict[int, list[Piece]]
    sizes: dict[str, int]
    #: None unless the transcript is included.
    said: parts.Said | None
    scores: parts.Scores | None


def gather(store: Store, timeline: Timeline, *, transcript: bool, folder: str, spelled: Spelled) -> Report:
    """Every version that leads to a branch or to HEAD. Without `transcript`, only counts are taken from it."""
    head, branches, walk = timeline.head, store.log.branches(timeline.id), Walk(timeline, spelled)
    tips = branches | ({} if head.branch else {"HEAD": head.row.version})
    rows = _ancestors(store.log.events(timeline.id), set(tips.values()))
    last_child = {row.parent: row.version for row in rows}
    places: dict[str, int] = {}
    item_texts: dict[str, str] = {}
    scaffolds: dict[int | None, list[str]] = {None: []}
    versions, pieces = [], {}
    for version in walk.through(rows):
        versions.append(version)
        before = scaffolds[version.parent]
        if last_child[version.parent] == version.version:
            del scaffolds[version.parent]
        entries = scaffolds[version.version] = parts.entries(walk.ledger.state())
        pieces[version.version] = _pieces(before, entries, lambda entry: places.setdefault(entry, len(places)))
        for item in (walk.ledger.items.get(change.new.id) for change in version.changes if change.new):
            if item:
                item_texts[scaffold.entry(item, walk.ledger.settings.layout).removesuffix("\n")] = item.full_text

    def split(entry: str) -> tuple[Text, Text, Text]:
        text = item_texts.get(entry)
        label, text, rest = entry.rpartition(text) if text and text in entry else (entry, "", "")
        return walk.text(label), walk.text(text), walk.text(rest)

    # The id of a served exchange holds a hash of its words, so the file has numbers instead.
    numbers = {version.exchange: str(version.version) for version in versions if version.exchange}
    for version in versions:
        version.exchange = numbers.get(version.exchange, "")
    said = parts.said(store, timeline, numbers) if transcript else {}
    scored = sorted(tips, key=lambda name: (name == (head.branch or "HEAD"), tips[name]))[-_MOST_SCORED:]
    return Report(
        name=str(timeline.name),
        title=title_of(str(timeline.name), timeline.state),
        store=folder,
        branches=list(branches.items()),
        branch=head.branch,
        version=head.row.version,
        entries=[split(entry) for entry in places],
        history=walk.part(versions),
        pieces=pieces,
        sizes={numbers[it]: size for it, size in parts.sizes(store, timeline, numbers).items()},
        said={numbers[it]: texts for it, texts in said.items()} or None,
        scores=parts.scores(store, timeline, [it for it in tips if it in scored]) if len(tips) > 1 else None,
    )


def _ancestors(rows: Sequence[EventRow], tips: set[int]) -> list[EventRow]:
    wanted: set[int | None] = {*tips}
    for row in reversed(rows):
        if row.version in wanted:
            wanted.add(row.parent)
    return [row for row in rows if row.version in wanted]


def _pieces(before: list[str], entries: list[str], place: Callable[[str], int]) -> list[Piece]:
    starts = {entry: at for at, entry in enumerate(before)}
    pieces: list[Piece] = []
    at = 0
    while at < len(entries):
        start, length = starts.get(entries[at]), 1
        if start is None:
            pieces.append(place(entries[at]))
        else:
            most = min(len(before) - start, len(entries) - at)
            while length < most and before[start + length] == entries[at + length]:
                length += 1
            pieces.append((start, length))
        at += length
    return pieces
