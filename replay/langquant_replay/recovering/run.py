"""Reads what is left of a store, mends each session that does not verify, and writes new files beside the old."""

import itertools
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from langquant.downloads import PathLike, Progress
from langquant.errors import LangQuantError, StoreError
from langquant.models.base import Endpoints
from langquant.models.equipment import Equipment
from langquant.session.codec import event_of
from langquant.session.verify import Audit, Verdict
from langquant_replay.recovering.rebuild import Rebuild
from langquant_store import contents, interrupts
from langquant_store.contents import Contents
from langquant_store.records import ErasureRow, NameRow, now
from langquant_store.store import Store


class Mended(Struct, frozen=True):
    """A session's versions: those whose events stay, those that were made again, and those that could not be."""

    name: str
    kept: int
    rebuilt: int
    lost: int


class Recovered(Struct, kw_only=True):
    #: What was wrong, with a file or with a session.
    faults: list[str] = []
    sessions: list[Mended] = []
    warnings: list[str] = []
    #: The folder that holds the old files; None if the store was sound, and was left alone.
    aside: Path | None = None


def recover(*, store: PathLike) -> Recovered:
    """Mend the store in the folder `store`, as `langquant recover` does."""
    with closing(Store(Path(store), StoreError)) as opened:
        return recover_store(opened, lambda *_: None)


def recover_store(store: Store, progress: Progress) -> Recovered:
    if not store.exists():
        raise LangQuantError(f"There is no store at {store.path}.", "Name its folder with `store=`.")
    with store.atomic(), closing(Equipment(Endpoints(), progress)) as equipment:
        old, faults = contents.salvage(store)
        done, new = Recovered(faults=faults), Contents(erasures=old.erasures)
        with interrupts.allowed():
            _mend(old, new, done, equipment, progress)
        if done.faults:
            new.erasures.append(ErasureRow(now(), "recovery", sum(it.lost for it in done.sessions), 0))
            done.aside = contents.rewrite(store, new, keep_old=True)
    return done


def _mend(old: Contents, new: Contents, done: Recovered, equipment: Equipment, progress: Progress) -> None:
    # The session that was used last stays so.
    sessions = sorted(old.by_session().items(), key=lambda it: [row.time for row in it[1].transcript[-1:]])
    seq = itertools.count(max([0, *(row.seq for row in old.moves), *(row.seq for row in old.names)]) + 1)
    taken, files_damaged = {row.name for row in old.names}, bool(done.faults)
    free = (name for number in itertools.count(1) if (name := f"recovered-{number}") not in taken)
    without_settings = gaps = 0
    for number, (session, held) in enumerate(sessions):
        progress("Checking", number, len(sessions))
        if fault := Audit(held, Verdict(), rewritten=bool(old.erasures)).run():
            names = held.names or [NameRow(next(seq), session, now(), next(free))]
            if not files_damaged:
                done.faults.append(f"Session '{names[-1].name}', version {fault[0]}: {fault[1]}.")
            rebuild = Rebuild(session, held, equipment)
            held = rebuild.run(seq, names)
            done.sessions.append(Mended(names[-1].name, rebuild.kept, rebuild.rebuilt, rebuild.lost))
            without_settings += rebuild.lost_settings
        gaps += len({event_of(row).exchange for row in held.events} - {"", *(row.exchange for row in held.transcript)})
        new.extend(held)
    if without_settings:
        done.warnings.append(
            f"{without_settings:,} session(s) lost their settings and their edits by hand, which no transcript holds. "
            "They now have the default budget and `updater='rules'`."
        )
    if gaps and done.faults:
        done.warnings.append(f"The transcript lacks {gaps:,} turn(s). What the state kept of them stays.")
