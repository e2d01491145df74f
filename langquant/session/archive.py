"""The front door to a store: its sessions, to read or to talk in, and what covers them all.

The engine is imported only by the calls that need it, so that reading a history starts fast.
"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langquant.errors import StoreError
from langquant.session import history
from langquant.session.timeline import Notify, find_session
from langquant.session.timeline import Timeline as Timeline
from langquant.text import storable
from langquant_store import query as views
from langquant_store.records import SessionRow
from langquant_store.store import Store

if TYPE_CHECKING:
    from langquant.downloads import Progress
    from langquant.models.equipment import Equipment
    from langquant.session.checkup import Check
    from langquant.session.conversation import Conversation
    from langquant.session.erase import Erasure as Erasure
    from langquant.session.transcript import Message as Message
    from langquant.session.verify import Verdict


class Archive:
    """With no path, the store is in memory. Nothing touches the disk until it is used."""

    def __init__(self, path: Path | None, notify: Notify) -> None:
        self.store = Store(path, StoreError, notify)
        self.notify = notify

    @property
    def empty(self) -> bool:
        return not self.store.log.sessions()

    def sessions(self) -> list[history.SessionInfo]:
        return history.sessions(self.store.log, self.notify)

    def timeline(self, name: str | None) -> Timeline:
        """The stored session `name`, or the last used, to read or to move in."""
        log = self.store.log
        with log.reading():
            return Timeline(log, find_session(log, name).name, self.notify)

    def conversation(self, name: str | None, equipment: "Equipment", *, resume: bool) -> "Conversation":
        """With `resume`, the stored session `name` or the last used. Otherwise one that is not stored is begun."""
        from langquant.session.conversation import Conversation

        log = self.store.log
        with log.reading():
            opened = Conversation(self.store, find_session(log, name).name if resume else name, equipment, self.notify)
            # Both are loaded now, while the file is attached. Damage to an old event need not stop an edit.
            if opened.state.settings.recall_room:
                with suppress(StoreError):
                    _ = opened.timeline.shelf
        return opened

    def messages(self, name: str | None) -> list["Message"]:
        from langquant.session.transcript import messages

        return messages(self.timeline(name), self.store.transcript)

    def query(self, sql: str, session: str | None, *, transcript: bool) -> views.Table:
        """Like `export` and `verify`, this covers every session unless one is named."""
        scope = self._scope(session)
        return views.query(self.store, storable(sql), session=scope.id if scope else None, transcript=transcript)

    def export(self, folder: Path, session: str | None, *, transcript: bool) -> list[Path]:
        scope = self._scope(session)
        return views.export(self.store, folder, session=scope.id if scope else None, transcript=transcript)

    def verify(self, session: str | None) -> "Verdict":
        from langquant.session.verify import verify

        # A store that lists no session may be one that has lost them.
        return verify(self.store, None if session is None and self.store.exists() else self._scope(session))

    def erase(
        self, *, text: str | None, session: str | None, dry_run: bool, progress: "Progress", prefix: str = ""
    ) -> "Erasure":
        from langquant.session.erase import erase

        return erase(self.store, text=text, session=session, dry_run=dry_run, progress=progress, prefix=prefix)

    def backup(self, folder: Path) -> list[Path]:
        return self.store.backup(folder)

    def check_up(self, session: str | None, choices: dict[str, Any], equipment: "Equipment") -> list["Check"]:
        """Try all that a chat would need, with `choices` over the settings of `session` or the last used."""
        from langquant.session import checkup

        checks = [checkup.of_store(self.store)]
        stored = checks[0].ok and (session or not self.empty)
        return checks + checkup.of_models(self.timeline(session).state.settings if stored else None, choices, equipment)

    def _scope(self, name: str | None) -> SessionRow | None:
        """An empty store is an error either way: its path is probably mistyped."""
        found = find_session(self.store.log, name)
        return None if name is None else found
