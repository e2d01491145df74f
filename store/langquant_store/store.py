"""A store: two DuckDB files in one folder, each with an instance of its own that cannot open the other."""

import os
import shutil
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from langquant_store.database import Database
from langquant_store.folder import TOMBSTONES, Fail, Folder
from langquant_store.log import EventLog
from langquant_store.records import CallRow, MessageRow, NewEvent
from langquant_store.transcript import Transcript


class _Files:
    """What every `Store` of one folder shares in a process, so that their threads can pass on the attached files."""

    def __init__(self, path: Path | None, fail: Fail) -> None:
        self.folder = Folder(path, fail)
        self.state, self.transcript = Database(self.folder, "state"), Database(self.folder, "transcript")
        self.users = weakref.WeakSet[object]()
        self.process = os.getpid()

    def close(self) -> None:
        self.state.close()
        self.transcript.close()


_SHARED = weakref.WeakValueDictionary[Path, _Files]()
_SHARING = threading.Lock()


class Store:
    """Nothing touches the disk until it is used, and no file stays open once the process's calls have returned."""

    def __init__(self, path: Path | None, fail: Fail, notify: Callable[[str], None] | None = None) -> None:
        #: None for a store in memory.
        self.path = Path(os.path.expanduser(path)).absolute() if path else None
        with _SHARING:
            files = self.path and _SHARED.get(self.path)
            if not files or files.process != os.getpid():
                files = _Files(self.path, fail)
            if self.path:
                _SHARED[self.path] = files
            files.users.add(self)
        self._files, self.folder = files, files.folder
        self.folder.notify = notify or self.folder.notify
        self.log, self.transcript = EventLog(files.state), Transcript(files.transcript)

    def exists(self) -> bool:
        return self.log.database.exists()

    def atomic(self, *, patient: bool = False) -> AbstractContextManager[None]:
        """No other thread or process uses the store during the block. Each write in it still commits by itself.

        Ctrl-C waits for its end. A block that brings finished work is `patient`: it never gives up on the lock.
        """
        return self.folder.hold(patient=patient)

    def check(self) -> None:
        """Read both files whole, and raise an error that names one that is damaged."""
        self.log.database.check()
        self.transcript.database.check()

    def tombstones(self) -> set[str]:
        """The keys of the erased exchanges that a client of the server may send again."""
        with self.atomic():
            path = self.path and self.path / TOMBSTONES
            return set(path.read_text("ascii", "replace").split()) if path and path.exists() else set()

    def bury(self, keys: Iterable[str]) -> None:
        with self.atomic():
            if self.path and (new := set(keys) - self.tombstones()):
                (self.path / TOMBSTONES).touch(0o600)
                with (self.path / TOMBSTONES).open("a", encoding="ascii") as file:
                    file.writelines(f"\n{key}" for key in sorted(new))
                    file.flush()
                    os.fsync(file.fileno())

    def backup(self, target: Path) -> list[Path]:
        """Copy the databases as they are at one moment into a new or empty folder, which is then a store."""
        target = Path(os.path.expanduser(target))
        if not (self.path and self.exists()):
            raise self.folder.fail("There is no store on disk to back up.", "Name its folder with `store=`.")
        with self.atomic():
            self.check()
            self.folder.detach()
            # The state comes last, so that a copy that broke off is reported as damaged.
            names = [TOMBSTONES, *(f"{kind}.duckdb{end}" for kind in ("transcript", "state") for end in (".wal", ""))]
            try:
                target.mkdir(mode=0o700, parents=True, exist_ok=True)
                if any(target.iterdir()):
                    raise self.folder.fail(f"{target} is not empty.", "A backup overwrites nothing: name a new folder.")
                return [_copy(self.path / name, target / name) for name in names if (self.path / name).exists()]
            except OSError as error:
                raise self.folder.fail(f"Cannot write to {target}: {error}", "Choose another folder.") from error

    def create(
        self,
        session: str,
        name: str | None,
        events: Sequence[NewEvent],
        messages: Sequence[MessageRow],
        calls: Sequence[CallRow],
    ) -> str | None:
        """Store a whole session or nothing of it. Gives its name, or None if `name` is taken."""
        with self.atomic(patient=True):
            self.log.open_for_writing()
            try:
                # The events are committed last: they are what makes the session exist.
                with self.folder.importing(session), self.log.database.transaction(write=True):
                    if created := self.log.create(session, name, events):
                        self.transcript.write(messages, calls)
            except BaseException:
                if self.transcript.database.exists() and not self.log.event(session, 0):
                    with self.transcript.database.transaction(write=True) as connection:
                        for table in ("transcript", "calls"):
                            connection.execute(f"DELETE FROM {table} WHERE session = ?", [session])
                raise
        return created[0] if created else None

    def close(self) -> None:
        with _SHARING:
            self._files.users.discard(self)
            if not self._files.users:
                self.folder.if_idle(self._files.close)


def _copy(source: Path, target: Path) -> Path:
    new = target.with_name(f"{target.name}.new")
    new.touch(0o600)
    with source.open("rb") as read, new.open("wb") as written:
        shutil.copyfileobj(read, written)
        written.flush()
        os.fsync(written.fileno())
    return new.replace(target)
