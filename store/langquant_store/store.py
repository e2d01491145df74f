"""A store: two DuckDB files in one folder, each with an instance of its own that cannot open the other."""

from pathlib import Path

from langquant_store.database import Database
from langquant_store.folder import Fail, Folder
from langquant_store.log import EventLog
from langquant_store.transcript import Transcript


class Store:
    """Nothing touches the disk until it is used, and no file stays open between calls."""

    def __init__(self, path: Path | None, fail: Fail) -> None:
        self.folder = Folder(path, fail)
        self.log = EventLog(Database(self.folder, "state"))
        self.transcript = Transcript(Database(self.folder, "transcript"))

    def close(self) -> None:
        self.log.database.close()
        self.transcript.database.close()
