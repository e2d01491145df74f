"""Stops real commands with kill -9 or Ctrl-C at random points, and checks that nothing is lost and no traceback shown.

usage: python benchmarks/crashes.py [--kills 1000] [--seed 0] [--fresh 0.1] [--only chat ...]

Each command works on its own copy of a small store, against a scripted server. The signal goes to its process group,
as a terminal sends it, at a uniformly random point of its run. A run that ends first is not counted. Most commands are
forked from a process that has imported LangQuant; the share `--fresh` start anew, and so are also stopped while they
import and exit. Only Python's own start, before it calls `main`, is left out.
"""

import argparse
import collections
import contextlib
import itertools
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import time
import zipfile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests" / "helpers"))

from fake_server import Call, FakeServer, Reply  # noqa: E402
from langquant import LangQuantError, LangQuantSession  # noqa: E402
from langquant.errors import StoreError  # noqa: E402
from langquant.session.verify import verify  # noqa: E402
from langquant_cli import main as langquant  # noqa: E402
from langquant_replay import recover, replay  # noqa: E402
from langquant_store import contents  # noqa: E402
from langquant_store.store import Store  # noqa: E402

PARCEL = re.compile(r"parcel \d+")
SECRET = "hunter2-Xq9"
PRELOADED = [
    "__main__",
    "langquant.updaters.rules",
    "langquant.updaters.generate",
    "langquant.recall.rank",
    "langquant.models.ollama",
    "langquant_cli.chat.loop",
    *(f"langquant_cli.commands.{name}" for name in ("talk", "trust", "importing", "replay", "compare")),
    *(f"langquant_replay.{name}" for name in ("importing.whole", "replaying.run", "recovering.run")),
    "httpx",
    "typer._adapters",
]


class Run(NamedTuple):
    store: Path
    out: str
    err: str
    by: signal.Signals


def rows(store: Path) -> contents.Contents:
    with contextlib.closing(Store(store, StoreError)) as opened:
        return contents.read(opened)


def again(store: Path, *arguments: str) -> str:
    """Run a command to its end in this process. Gives what it printed."""
    with tempfile.TemporaryFile("w+") as printed:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed), contextlib.suppress(SystemExit):
            langquant([*arguments, "--store", str(store)])
        printed.seek(0)
        return printed.read()


class Case:
    """A command, the store that it starts from, and what must hold wherever it is stopped."""

    arguments: tuple[str, ...]
    stdin = ""

    def __init__(self, home: Path, server: FakeServer) -> None:
        self.store, self.server = home / "store", server

    def before(self) -> contents.Contents:
        return rows(self.store)

    def fill(self) -> None:
        with LangQuantSession(store=self.store, session="s", updater="rules", approx_token_budget=150) as session:
            for number in range(10):
                session.observe(f"Crate{number} holds {number + 20} jars{f' and {SECRET}' * (number == 1)}.", "Noted.")

    def faults(self, run: Run, before: contents.Contents) -> list[object]:
        """What is lost, or wrong."""
        after = rows(run.store)
        return [row for it in before.__struct_fields__ for row in getattr(before, it) if row not in getattr(after, it)]


class Chat(Case):
    """A message counts as sent once the server has it, a reply as shown once its last character is on standard output,
    and an event as committed once the line about it is on standard error.
    """

    stdin = "".join(f"Take parcel {number}.\n" for number in range(3))

    def fill(self) -> None:
        self.arguments = ("-s", "chat", "--host", self.server.url, "--updater", "generate")
        super().fill()

    def faults(self, run, before):
        after = rows(run.store)
        said = [row for row in after.transcript if PARCEL.search(row.content)]
        seen = {call.prompt for call in self.server.calls if not call.schema}
        seen |= set(re.findall(r"I have parcel \d+ here\.", run.out))
        found = [*super().faults(run, before), *seen - {row.content for row in said if row.status == "whole"}]
        kept = set(re.findall(r"^\+ (parcel \d+)", run.err, re.MULTILINE))
        if said and said[-1].role == "assistant" and said[-1].status == "whole":
            with LangQuantSession(store=run.store, session="chat", ollama_url=self.server.url) as session:
                with contextlib.suppress(LangQuantError):
                    session.retry()
                kept |= set(PARCEL.findall(said[-1].content))
            after = rows(run.store)
        return found + [text for text in kept if not any(f'"{text}"' in row.payload for row in after.events)]


class Import(Case):
    """Each conversation is there whole or not at all, and the same command brings the rest."""

    def fill(self) -> None:
        super().fill()
        turns = [
            [("user", f"Shed{chat}x{turn} is red."), ("assistant", "Noted.")] for chat in range(3) for turn in range(4)
        ]
        chats = (itertools.chain(*turns[start : start + 4]) for start in range(0, 12, 4))
        lines = (json.dumps({"messages": [{"role": role, "content": text} for role, text in it]}) for it in chats)
        (export := self.store.with_name("chats.jsonl")).write_text("\n".join(lines))
        self.arguments = ("import", str(export), "--all", "--updater", "rules")

    def faults(self, run, before):
        def sizes() -> list[tuple[int, int]]:
            return sorted((len(it.events), len(it.transcript)) for it in rows(run.store).by_session().values())[:-1]

        found = [*super().faults(run, before), *set(sizes()) - {(5, 8)}]
        again(run.store, *self.arguments)
        return found + ([] if sizes() == [(5, 8)] * 3 else [f"after a second import: {sizes()}"])


class Replay(Case):
    """Ctrl-C keeps every turn that was shown as done, and the same command ends where an unbroken run does."""

    arguments = ("replay", "--updater", "rules", "--budget", "120", "--branch", "b")

    def fill(self) -> None:
        super().fill()
        self.scaffold = self.finished(shutil.copytree(self.store, self.store.with_name("unbroken")))

    def finished(self, store: Path) -> str:
        replay(["rules"], [120], store=store, branch="b")
        with LangQuantSession(store=store, session="s") as session:
            return session.show("b")

    def faults(self, run, before):
        shown = max(map(int, re.findall(r"Replaying: (\d+)%", run.err)), default=0) // 10
        kept = sum(row.origin == "replay" and '"exchange"' in row.payload for row in rows(run.store).events)
        found = super().faults(run, before) + [f"{shown} turns shown, {kept} kept"] * (
            run.by == signal.SIGINT and kept < shown
        )
        return found + ["the resumed replay differs"] * (self.finished(run.store) != self.scaffold)


class Erase(Case):
    """The store is the old one or the new one, the new one if it said so, and the same command ends the job."""

    arguments = ("erase", "--text", SECRET, "--yes")

    def fill(self) -> None:
        super().fill()
        again(unbroken := shutil.copytree(self.store, self.store.with_name("unbroken")), *self.arguments)
        self.erased = rows(unbroken)

    def faults(self, run, before):
        after = rows(run.store)
        whole = [self.erased] if "Erased." in run.out else [self.erased, before]
        mixed = not any(
            (after.events, after.moves, after.transcript) == (it.events, it.moves, it.transcript) for it in whole
        )
        again(run.store, *self.arguments)
        left = [f"{path.name} holds the text" for path in run.store.iterdir() if SECRET.encode() in path.read_bytes()]
        return ["neither the old store nor the new one"] * mixed + left


class Migration(Case):
    arguments = ("transcript",)

    def fill(self) -> None:
        with zipfile.ZipFile(ROOT / "tests" / "data" / "stores" / "format-1-models.zip") as fixture:
            fixture.extractall(self.store)

    def before(self) -> contents.Contents:
        return rows(shutil.copytree(self.store, self.store.with_name("unbroken")))


class Recover(Case):
    """The same command ends the job, and the damaged file is kept."""

    arguments = ("recover",)

    def before(self) -> contents.Contents:
        whole = rows(self.store)
        os.truncate(self.store / "state.duckdb", 20_000)
        return contents.Contents(transcript=whole.transcript)

    def faults(self, run, before):
        recover(store=run.store)
        aside = [path.stat().st_size for path in run.store.glob("damaged-*/state.duckdb")]
        whole = aside == [20_000] and len(rows(run.store).events) == 11
        return super().faults(run, before) + ["the recovery is not whole"] * (not whole)


CASES = {case.__name__.lower(): case for case in (Chat, Import, Replay, Erase, Migration, Recover)}


def respond(call: Call) -> Reply:
    parcel = PARCEL.findall(call.prompt)[-1]
    return Reply(json.dumps({"add_facts": [parcel]}) if call.schema else f"I have {parcel} here.", delay=0.002)


def command(arguments: list[str], folder: Path, fresh: bool, started: Connection) -> None:
    """The child. It does what the installed `langquant` script does."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, (name, flags) in enumerate((("in", os.O_RDONLY), ("out", os.O_WRONLY), ("err", os.O_WRONLY))):
        os.dup2(os.open(folder / name, flags | os.O_CREAT), descriptor)
    if fresh:
        os.set_inheritable(started.fileno(), True)
        program = f"import os; from langquant_cli import main; os.close({started.fileno()}); main()"
        os.execv(sys.executable, [sys.executable, "-c", program, *arguments])
    sys.argv, sys.stdin = ["langquant", *arguments], open(0)  # noqa: SIM115
    started.close()
    langquant()


def stopped(case: Case, folder: Path, fresh: bool, by: signal.Signals, after: float | None) -> Run | float:
    """What a run left that was stopped `after` some seconds, or how long it took if it ended first."""
    context = multiprocessing.get_context("forkserver")
    store = shutil.copytree(case.store, folder / "store")
    (folder / "in").write_text(case.stdin)
    case.server.requests.clear()
    theirs, started = context.Pipe(duplex=False)
    child = context.Process(target=command, args=([*case.arguments, "--store", str(store)], folder, fresh, started))
    child.start()
    started.close()
    theirs.poll(None)
    start = time.monotonic()
    child.join(after)
    seconds = time.monotonic() - start
    if alive := child.is_alive():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, by)
    child.join(120)
    out, err = ((folder / name).read_text() for name in ("out", "err"))
    if child.exitcode not in ((0, 130, -by) if alive else (0,)):
        err += f"\nTraceback or not, the exit code was {child.exitcode}."
        child.kill()
    elif not alive:
        return seconds
    return Run(store, out, err, by)


def faults_of(case: Case, run: Run, before: contents.Contents) -> list[object]:
    found: list[object] = [run.err] if re.search("Traceback|Exception ignored|error: ", run.err) else []
    try:
        with contextlib.closing(Store(run.store, StoreError)) as store:
            found += [] if isinstance(case, Recover) else verify(store).problems
            with store.atomic():  # The checks share one attachment.
                found += case.faults(run, before) + verify(store).problems
    except LangQuantError as error:
        found.append(error)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fresh", type=float, default=0.1)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    multiprocessing.set_forkserver_preload(PRELOADED)
    dice, counts, failures, start = random.Random(options.seed), collections.Counter(), 0, time.monotonic()
    with tempfile.TemporaryDirectory() as home, FakeServer(respond) as server:
        cases = {name: CASES[name](Path(home, name), server) for name in options.only}
        for case in cases.values():
            case.fill()
        befores = {name: case.before() for name, case in cases.items()}
        lengths: dict[tuple[str, bool], float] = {}
        for name in itertools.islice(itertools.cycle(cases), options.kills):
            fresh, by, run = dice.random() < options.fresh, dice.choice([signal.SIGKILL, signal.SIGINT]), None
            while not isinstance(run, Run):
                with tempfile.TemporaryDirectory() as folder:
                    length = lengths.get((name, fresh))
                    run = stopped(cases[name], Path(folder), fresh, by, length and length * dice.random())
                    # The estimate creeps up until a run ends first, so that the end of a run is always within reach.
                    lengths[name, fresh] = (length or 0) * 1.02 if isinstance(run, Run) else run
                    if isinstance(run, Run) and (found := faults_of(cases[name], run, befores[name])):
                        failures += 1
                        print(f"{name}, {by.name}{', fresh' * fresh}:", *found, sep="\n  ", flush=True)
            counts[name, by] += 1
    print("| Command | kill -9 | Ctrl-C |\n|---|---|---|")
    for name in cases:
        print(f"| {name} | {counts[name, signal.SIGKILL]} | {counts[name, signal.SIGINT]} |")
    print(f"{options.kills} kills in {time.monotonic() - start:.0f} s; {failures} lost something or showed a traceback")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
