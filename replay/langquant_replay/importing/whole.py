"""Imports a whole export, a session for each conversation.

It keeps no journal. A conversation is in the store if an import made a session of just its messages, so a run goes on
where any other ended, and nothing that was made from a message outlasts `erase`.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from langquant.downloads import Progress
from langquant.errors import LangQuantError
from langquant.models.equipment import Equipment
from langquant.session import transcript
from langquant.state import Exchange
from langquant.text import printable
from langquant_replay.importing import export, run
from langquant_store.store import Store

#: In characters. A name has to be typed.
_LONGEST_NAME = 60


class Outcome(Struct, frozen=True, kw_only=True):
    """`status` is "imported", "present" (from an earlier import), "empty" or "failed"."""

    number: int
    status: str
    session: str | None = None
    imported: run.Imported | None = None
    problem: str = ""


def import_all(
    path: Path, store: Store, choices: dict[str, Any], equipment: Equipment, progress: Progress
) -> Iterator[Outcome]:
    """Each session is stored before its outcome is given. A damaged conversation does not stop the others."""
    settings, found = run.settings_of(choices), list(export.conversations(path))
    held, names = _Held(store), {row.name for row in store.log.sessions()}
    for number, each in enumerate(found, 1):
        progress("Importing", number - 1, len(found))
        try:
            chat = run.read(path, each)
        except export.PickError:
            yield Outcome(number=number, status="empty")
        except LangQuantError as error:
            yield Outcome(number=number, status="failed", problem=error.message)
        else:
            if session := held.claim([turn.exchange for turn in chat.turns]):
                yield Outcome(number=number, status="present", session=session)
                continue
            name = _name(each.title, names) or _name(f"{path.resolve().stem[:40]}-{number}", names)
            history = run.History(settings, equipment)
            history.take(chat, lambda *_: None)
            if not history.write(store, name):
                raise LangQuantError(f"Another writer has just made a session named '{name}'.", "Let it finish first.")
            names.add(name)
            done = history.result(name, each.format, each.title, chat)
            yield Outcome(number=number, status="imported", session=name, imported=done)
    progress("Importing", len(found), len(found))


class _Held:
    """What the store's sessions were imported from, whatever has been renamed, erased or said in them since."""

    def __init__(self, store: Store) -> None:
        with store.atomic():
            sessions, turns = store.log.sessions(), store.log.count("import")
            messages = store.transcript.messages()
        rows = collections.defaultdict(list)
        for row in messages:
            rows[row.session].append(row)
        self._sessions = collections.defaultdict(list)
        for session in reversed(sessions):
            said = list(transcript.exchanges(rows[session.id]).values())[: turns.get(session.id, 0)]
            erased = any(row.status == "erased" for row in rows[session.id])
            self._sessions[_shape(said)].append((session.name, said, erased))

    def claim(self, said: Sequence[Exchange]) -> str | None:
        """A session is claimed once, because an export may hold the same conversation twice."""
        alike = self._sessions.get(_shape(said), [])
        for at, (name, held, erased) in enumerate(alike):
            pairs = zip(_texts(held), _texts(said), strict=True)
            if all(old == new or (erased and _is_masked(old, new)) for old, new in pairs):
                del alike[at]
                return name
        return None


def _texts(said: Sequence[Exchange]) -> Iterator[str]:
    return (text for exchange in said for text in (exchange.user, exchange.assistant))


def _shape(said: Sequence[Exchange]) -> tuple[int, ...]:
    """`erase` stars a text out, and so keeps its length."""
    return tuple(map(len, _texts(said)))


def _is_masked(old: str, new: str) -> bool:
    return all(mine in (theirs, "*") for mine, theirs in zip(old, new, strict=True))


def _name(title: str, taken: set[str]) -> str:
    """Empty for an empty title."""
    name = " ".join(printable(title).split())
    if len(name) > _LONGEST_NAME:
        name = name[: _LONGEST_NAME + 1].rpartition(" ")[0] or name[:_LONGEST_NAME]
    numbered = (f"{name} ({number})" for number in itertools.count(2))
    return next(it for it in itertools.chain([name], numbered) if it not in taken)
