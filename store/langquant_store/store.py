"""A store: two DuckDB files in one folder, each with an instance of its own that cannot open the other."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from langquant_store.database import Database
from langquant_store.folder import Fail, Folder
from langquant_store.log import EventLog
from langquant_store.records import CallRow, MessageRow, NewEvent
from langquant_store.transcript import Transcript


class Store:
    """Nothing touches the disk until it is used, and no file stays open between calls."""

    def __init__(self, path: Path | None, fail: Fail) -> None:
        self.folder = Folder(path, fail)
        #: None for a store in memory.
        self.path = self.folder.path
        self.log = EventLog(Database(self.folder, "state"))
        self.transcript = Transcript(Database(self.folder, "transcript"))

    def exists(self) -> bool:
        return self.log.database.exists() or self.transcript.database.exists()

    def atomic(self) -> AbstractContextManager[None]:
        """No other thread or process uses the store during the block. Each write in it still commits by itself."""
        return self.folder.hold()

    def create(
        self,
        session: str,
        name: str | None,
        events: Sequence[NewEvent],
        messages: Sequence[MessageRow],
        calls: Sequence[CallRow],
    ) -> str | None:
        """Store a whole session or nothing of it. Gives its name, or None if `name` is taken."""
        with self.atomic():
            try:
                # The events are committed last: they are what makes the session exist.
                with self.log.database.transaction(write=True):
                    if created := self.log.create(session, name, events):
                        self.transcript.write(messages, calls)
            except BaseException:
                # Ctrl-C between the two commits would leave text in the transcript that no session owns.
                if self.transcript.messages(session) and not self.log.event(session, 0):
                    with self.transcript.database.transaction(write=True) as connection:
                        for table in ("transcript", "calls"):
                            connection.execute(f"DELETE FROM {table} WHERE session = ?", [session])
                raise
        return created[0] if created else None

    def close(self) -> None:
        self.log.database.close()
        self.transcript.database.close()
