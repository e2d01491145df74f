"""The page's changes. Each is made under the store's lock, and only if the session is as the page saw it."""

from typing import Literal

from msgspec.structs import replace

from langquant.session.history import Version
from langquant.session.shelved import past_item, place_of
from langquant.session.timeline import Timeline, checked_name
from langquant.text import printable
from langquant_serve.access import Refused
from langquant_serve.page.desk import Desk, Seen
from langquant_serve.page.reading import Call, Number


class _Change(Call):
    session: str
    seen: Seen


class Add(_Change):
    field: str
    text: str

    def answer(self, desk: Desk) -> object:
        conversation = desk.conversation(self.session)
        _ = conversation.counter  # Loading it may be slow.
        with desk.unchanged(conversation.timeline, self.seen):
            return _outcome(conversation.timeline, conversation.add(self.field, self.text))


class Item(_Change):
    """`was` is the text that the user saw: a form may stay open while the id comes to mean another item."""

    action: Literal["edit", "drop", "pin", "unpin", "restore"]
    id: Number
    was: str
    text: str = ""

    def answer(self, desk: Desk) -> object:
        conversation = desk.conversation(self.session)
        timeline, _ = conversation.timeline, conversation.counter
        item, place = past_item(timeline.shelf, self.id), place_of(timeline.shelf, self.id)
        with desk.unchanged(timeline, self.seen):
            if not item or printable(item.full_text) != self.was or (place == "gone" and self.action != "restore"):
                raise Refused(410, "Nothing was changed, because the memory no longer has that line.", "Look again.")
            if self.action == "edit":
                # With this status, the form offers to add the words as a new line.
                if place in ("earlier", "outdated"):
                    raise Refused(410, "Nothing was changed, because that line has been replaced.", "Look again.")
                return _outcome(timeline, conversation.rewrite(self.id, self.text))
            return _outcome(timeline, getattr(conversation, self.action)(self.id))


class Undo(_Change):
    def answer(self, desk: Desk) -> object:
        with desk.unchanged(timeline := desk.timeline(self.session), self.seen):
            timeline.undo()
        return _outcome(timeline)


class Checkout(_Change):
    rev: str

    def answer(self, desk: Desk) -> object:
        with desk.unchanged(timeline := desk.timeline(self.session), self.seen):
            timeline.checkout(self.rev)
        return _outcome(timeline)


class Retry(_Change):
    """The updater may take long, so it runs without the lock, and meets other writers as any turn does."""

    def answer(self, desk: Desk) -> object:
        conversation = desk.conversation(self.session)
        _ = conversation.counter
        with desk.unchanged(conversation.timeline, self.seen):
            conversation.begin()
            pending = conversation.unfinished()
        # An exchange that no event has counted may be one whose update is still running.
        if not (pending and pending.counted):
            raise Refused(400, "There is no failed update to redo.", "Only the last exchange can be, before any edit.")
        if failure := conversation.update(pending, "retry").failure:
            raise Refused(502, f"The update failed again. {failure}")
        return _outcome(conversation.timeline)


class Rename(_Change):
    name: str

    def answer(self, desk: Desk) -> object:
        name = desk.caller.stored(checked_name(self.name))
        if any(it.name == name and it.id != self.session for it in desk.listing().sessions):
            raise Refused(400, f"There is a session named '{self.name}' already.", "Choose another name.")
        with desk.unchanged(timeline := desk.timeline(self.session), self.seen):
            timeline.rename(name)
        return _outcome(timeline)


class Erase(_Change):
    """Without a text, the session. Unless it is `confirmed`, this only tells what would go."""

    text: str | None
    confirmed: bool = False

    def answer(self, desk: Desk) -> object:
        titles = {it.name: it.title for it in desk.listing().sessions}
        with desk.unchanged(timeline := desk.timeline(self.session), self.seen):
            found = desk.service.archive.erase(
                text=self.text,
                session=timeline.name if self.text is None else None,
                dry_run=not self.confirmed,
                progress=lambda *_: None,
                prefix=desk.caller.stored(""),
            )
        items, similar = ([*map(printable, texts)] for texts in (found.items, found.similar))
        sessions = [titles.get(name) or desk.caller.shown(name) for name in found.sessions]
        return replace(found, sessions=sessions, items=items, similar=similar)


def _outcome(timeline: Timeline, version: Version | None = None) -> object:
    """`seen` lets the page undo this very change, and no later one. `item` is the id of the item that it made."""
    head, changes = timeline.head, version.changes if version else ()
    return {
        "seen": Seen(head.row.version, head.branch, head.erasures),
        "changed": version is not None,
        "item": next((it.id for it in changes if it.op in ("add", "replace")), None),
        "shelved": sum(it.op == "evict" for it in changes),
    }


CALLS = (Add, Item, Undo, Checkout, Retry, Rename, Erase)
