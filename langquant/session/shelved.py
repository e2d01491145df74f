"""A branch's past items, by id and as the results of a search."""

from msgspec import Struct
from msgspec.structs import replace

from langquant.recall import Shelf
from langquant.recall.shelf import Place
from langquant.session import segments
from langquant.session.timeline import Timeline
from langquant.state import Item
from langquant_store.records import EventRow


class Found(Struct, frozen=True, kw_only=True):
    """An item that a search found. Scores order the results of one search, and mean nothing beyond that."""

    id: int
    field: str
    text: str
    place: Place
    turn: int
    speaker: str
    score: float


def found(item: Item, place: Place, score: float) -> Found:
    said = item.sources[0]
    return Found(
        id=item.id,
        field=item.field,
        text=item.full_text,
        place=place,
        turn=said.turn,
        speaker=said.speaker,
        score=score,
    )


def shelf_at(timeline: Timeline, row: EventRow, *, own: bool = False) -> Shelf:
    """The caller may change a shelf that is its `own`."""
    if row == timeline.head.row and not own:
        return timeline.shelf
    return segments.shelf_at(timeline.log, replace(timeline.head, row=row))


def past_item(shelf: Shelf, item_id: int) -> Item | None:
    """The item as it was born, wherever it is now."""
    return None if (row := shelf.row(item_id)) is None else shelf.item(row)


def place_of(shelf: Shelf, item_id: int) -> Place:
    return "gone" if (row := shelf.row(item_id)) is None else shelf.place(row)
