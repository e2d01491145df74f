"""The page's questions. None changes a session."""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from langquant.text import plain
from langquant_replay.reporting import parts
from langquant_serve.page.desk import Desk

Number = Annotated[int, Meta(ge=0, lt=10**9)]


class Call(Struct, forbid_unknown_fields=True):
    """The body of a request to /page/NAME, where NAME is that of the class in lower case."""

    def answer(self, desk: Desk) -> object:
        raise NotImplementedError


class Sessions(Call):
    """What the page polls. `open` is the name or id in its address, and `tag` that of the last answer."""

    open: str = ""
    find: str = ""
    limit: Number = 40
    tag: str = ""

    def answer(self, desk: Desk) -> object:
        listing, words = desk.listing(), plain(self.find).split()
        every = [replace(it, name=desk.caller.shown(it.name)) for it in listing.sessions]
        found = [it for it in every if all(word in plain(f"{it.name} {it.title}") for word in words)]
        answer = {
            "sessions": [replace(it, branches=[]) for it in found[: self.limit]],
            "found": len(found),
            "total": len(every),
            "open": next((it for it in every if self.open in ("", it.name, it.id)), None),
            "erasures": listing.erasures,
        }
        tag = hashlib.sha256(msgspec.json.encode(answer)).hexdigest()[:16]
        return None if tag == self.tag else answer | {"tag": tag}


class Moment(Call):
    session: str
    version: Number

    def answer(self, desk: Desk) -> object:
        return parts.moment(desk.timeline(self.session), self.version, desk.service.spelled)


class History(Call):
    session: str
    after: Annotated[int, Meta(ge=-1, lt=10**9)]

    def answer(self, desk: Desk) -> object:
        return parts.history(desk.timeline(self.session), self.after, desk.service.spelled)


class Said(Call):
    session: str
    exchanges: list[str]

    def answer(self, desk: Desk) -> object:
        return parts.said(desk.store, desk.timeline(self.session), self.exchanges)


class Sizes(Said):
    def answer(self, desk: Desk) -> object:
        return parts.sizes(desk.store, desk.timeline(self.session), self.exchanges)


class Mentions(Call):
    session: str
    text: str

    def answer(self, desk: Desk) -> object:
        return parts.mentions(desk.store, desk.timeline(self.session), self.text)


class Scores(Call):
    session: str
    revs: tuple[str, str]

    def answer(self, desk: Desk) -> object:
        return parts.scores(desk.store, desk.timeline(self.session), list(self.revs))


class Recall(Call):
    session: str
    version: Number
    message: str

    def answer(self, desk: Desk) -> object:
        conversation = desk.conversation(self.session)
        state, recalled = conversation.would_recall(self.message, self.version)
        return parts.recollection(conversation.timeline, state, recalled)


CALLS = (Sessions, Moment, History, Said, Sizes, Mentions, Scores, Recall)
