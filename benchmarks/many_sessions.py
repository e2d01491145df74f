"""Times a store of many sessions, and a process with many turns in flight, beside another checkout.

usage: python benchmarks/many_sessions.py OTHER [--sessions 1000] [--turns 25] [--repeats 1]

OTHER is a folder with an earlier release, such as one made by `git worktree add`. It writes the store, and each side
then works on a copy. Every figure is of whole processes, on the clock and in processor time.
"""

import argparse
import itertools
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parents[1]
THREADS = 8
SECRET = "Hauptstraße 77"


def fill(store: str, sessions: int) -> None:
    """Ten-turn sessions of twenty kinds. One of them holds the secret."""
    from msgspec.structs import replace
    from performance.synthetic import exchanges

    from langquant import LangQuantSession
    from langquant.errors import StoreError
    from langquant_store.records import NewEvent
    from langquant_store.store import Store

    kinds = []
    for seed in range(20):
        session = LangQuantSession(updater="rules")
        for exchange in itertools.islice(exchanges(0, seed), 10):
            session.observe(exchange.user, exchange.assistant)
        made, name = session._conversation.store, session._conversation.timeline.id
        events = [NewEvent(it.turn, it.time, it.origin, it.payload, bytes) for it in made.log.events(name)]
        kinds.append((events, made.transcript.messages()))
    opened = Store(Path(store), StoreError)
    with opened.log.database.transaction(write=True), opened.transcript.database.transaction(write=True):
        for number, (events, said) in zip(range(sessions - 1), itertools.cycle(kinds)):
            opened.log.create(session_id := f"{number:012x}", f"s{number}", events)
            opened.transcript.write([replace(it, session=session_id) for it in said])
    LangQuantSession(store=store, session="secret", updater="rules").observe(f"I live at {SECRET}.", "Noted.")


def talk(store: str, url: str, turns: int) -> None:
    """Each thread has a session. Prints a line at the start, and the clock's and the processor's seconds at the end."""
    from performance.synthetic import exchanges

    from langquant import LangQuantSession

    def run(number: int) -> None:
        for exchange in itertools.islice(exchanges(0, number), turns):
            sessions[number].chat(exchange.user)

    sessions = [
        LangQuantSession(ollama_url=url, store=store, session=f"{os.getpid()}-{n}", updater="rules")
        for n in range(THREADS)
    ]
    for session in sessions:
        session.chat("Hello.")
    print(flush=True)
    clock, processor = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(run, range(THREADS)))
    print(time.perf_counter() - clock, time.process_time() - processor)


def start(checkout: Path, *arguments: object) -> subprocess.Popen[str]:
    sources = [checkout / folder for folder in ("", "store", "replay", "cli")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sources))}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, cwd=checkout, stdout=subprocess.PIPE, text=True)


def timed(checkout: Path, *arguments: object) -> tuple[float, float]:
    clock, processor = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with start(checkout, *arguments) as process:
        process.stdout.read()
    if process.returncode:
        sys.exit(f"{arguments} failed in {checkout}.")
    return time.perf_counter() - clock, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - processor


def measure(checkout: Path, filled: Path, url: str, turns: int) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as folder:
        store, script, found = shutil.copytree(filled, Path(folder, "many")), Path(__file__).absolute(), {}

        def langquant(store: Path, *arguments: str) -> tuple[float, float]:
            return timed(checkout, "-m", "langquant", *arguments, "--store", store)

        langquant(store, "transcript")  # Upgrades the files.
        found["sessions"] = langquant(store, "sessions")
        found["erase --text"] = langquant(store, "erase", "--text", SECRET, "--yes")
        found["erase -s"] = langquant(store, "erase", "-s", "s0", "--yes")
        for where, path in (("", store), (", empty store", Path(folder, "empty"))):
            with start(checkout, script, "talk", path, url, turns) as process:
                clock, processor = map(float, process.stdout.read().split())
            found[f"{THREADS * turns} turns in {THREADS} threads{where}"] = clock, processor
        with start(checkout, script, "talk", store, url, 10**6) as process:
            process.stdout.readline()
            found["log beside them, slowest of 5"] = max(langquant(store, "log", "-n5") for _ in range(5))
            process.kill()
        found["log alone, slowest of 5"] = max(langquant(store, "log", "-n5") for _ in range(5))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    for name, default in (("--sessions", 1000), ("--turns", 25), ("--repeats", 1)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    sys.path.insert(0, str(HERE / "tests" / "helpers"))
    from fake_server import FakeServer

    sides = options.other.absolute(), HERE.absolute()
    with tempfile.TemporaryDirectory() as filled, FakeServer(lambda call: "Noted.") as server:
        timed(sides[0], Path(__file__).absolute(), "fill", filled, options.sessions)
        runs = [[measure(it, Path(filled), server.url, options.turns) for it in sides] for _ in range(options.repeats)]
    print(f"| {options.sessions:,} sessions | Other | This | Ratio | Other, CPU | This, CPU | Ratio |\n|{'---|' * 7}")
    for name in runs[0][0]:
        cells = []
        for kind in range(2):
            other, this = (statistics.median(run[side][name][kind] for run in runs) for side in range(2))
            cells += [f"{other:.2f} s", f"{this:.2f} s", f"{other / this:.1f}×"]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["fill"]:
        fill(sys.argv[2], int(sys.argv[3]))
    elif sys.argv[1:2] == ["talk"]:
        talk(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        main()
