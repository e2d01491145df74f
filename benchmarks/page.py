"""The memory page on a long session, in Chromium: the time from each action until the page shows its result.

python benchmarks/page.py [--turns 10000] [--store DIR]

The session is the generated conversation of benchmarks/performance, kept by `rules` at the default budget, with a
second branch. With --store it is made once, and copied for each run. Most actions are timed five times.
"""

# ruff: noqa: E402

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "benchmarks" / "performance"), str(ROOT / "tests" / "helpers")]

import synthetic
from bench import played
from msgspec.structs import replace

from browser import Browser
from langquant import LangQuantSession
from langquant.models.base import Endpoints
from langquant.models.equipment import Equipment
from langquant.recall import Shelf
from langquant.session import transcript
from langquant.session.archive import Archive
from langquant.session.codec import Entry, batch
from langquant_store.log import new_id
from langquant_store.records import now
from live import free_port, running

RUNS = 5
IDLE = "$('#view').firstChild && !$('[aria-busy=true], .waiting')"


def fill(folder: Path, turns: int) -> None:
    """Recall is off while the turns are made, which would take most of the time, and on afterwards."""
    with closing(Archive(folder, lambda _: None).conversation("long", Equipment(Endpoints()), resume=False)) as talk:
        talk.choose(updater="rules", recall=0)
        talk.begin()
        timeline, said = talk.timeline, list(itertools.islice(synthetic.exchanges(briefing=0), turns))
        pending = [transcript.Pending(new_id(), exchange) for exchange in said]
        steps = zip(pending, played(talk.state, Shelf(), iter(said), talk.counter), strict=True)
        events = [replace(event, exchange=it.id) for it, (event, _) in steps]
        rows = batch(talk.state, [Entry("serve", event) for event in events])
        timeline.advance(timeline.log.append(timeline.head, rows, "turn"), events)
        talk.store.transcript.write(
            [row for at, it in enumerate(pending) for row in transcript.exchange_rows(timeline.id, it, at, now())]
        )
        timeline.branch("other", "HEAD~20")
        talk.observe("The ferry in Osmar is sold.", "Noted.")
        timeline.checkout("main")
        talk.choose(recall=800)
        talk.index()


def measure(browser: Browser, url: str, store: Path) -> None:
    def report(name: str, run: Callable[[int], float], runs: int = RUNS) -> None:
        times = [run(number) for number in range(runs)]
        print(f"| {name} | {statistics.median(times):,.0f} ms | {max(times):,.0f} ms |", flush=True)

    def timed(action: str, shown: str = "true") -> float:
        return float(
            browser.run(f"""(async () => {{
                const start = performance.now();
                {action};
                await until(() => {shown} && {IDLE});
                await new Promise(requestAnimationFrame);
                return performance.now() - start;
            }})()""")
        )

    def typing(css: str, text: str) -> str:
        return f"$('{css}').value = {json.dumps(text)}; $('{css}').dispatchEvent(new Event('input'))"

    def opened(_: int) -> float:
        browser.open(url)
        return float(browser.run("performance.now()"))

    def searched_first(_: int) -> float:
        browser.open(url)
        return timed(typing("#search", "copper kiln"))

    def edited(number: int) -> float:
        timed("$$('.columns .row').at(-1).click()", "named('Edit', '#inspector')")
        browser.run(f"named('Edit', '#inspector').click(); {typing('dialog textarea', f'Line {number}.')}")
        return timed("named('Save', 'dialog').click()", f"$('.subject').textContent === 'Line {number}.'")

    def restored(number: int) -> float:
        timed(f"go({{item: {100 + number}}})", "named('Restore', '#inspector')")
        return timed("named('Restore', '#inspector').click()", "$('.tag.state')")

    def followed(number: int) -> float:
        browser.run("poll().then(() => clearTimeout(nextPoll))")
        with LangQuantSession(store=store, session="long") as session:
            session.observe(f"The code of gate {number} is {4711 + number}.", "Noted.")
        return timed("await poll()", f"$('#view').textContent.includes('{4711 + number}')")

    print("| Action | Median | Worst |\n|---|---|---|")
    report("Open the page", opened)
    sent = "performance.getEntriesByType('resource').reduce((sum, it) => sum + it.encodedBodySize, 0)"
    sizes = [browser.run(sent)]
    report("Poll while nothing happens", lambda _: timed("await poll()"))
    report("The first search, which loads the history", searched_first, 3)
    sizes.append(browser.run(sent))
    report("A further search", lambda n: timed(typing("#search", f"barley {n + 1}0")))
    timed("go({view: null})")
    report("Show a new turn, once it is polled", followed)
    report("Edit a line", edited)
    report("Restore a line", restored)
    timed("go({view: 'recall', item: null})")
    report("Try a message", lambda n: timed(typing("#message", f"When do we ship {n + 2} crates of slate?")))
    timed("go({view: 'history'})", "$('.key.transcript')")
    report("Move the slider", lambda n: timed(typing("#slider", str(n * 19 + 7))))
    browser.run("askToErase(new Here(source), 'ferry in Osmar')")
    erasing = "named('Show what', 'dialog').click()", "$('dialog .notice')"
    report("Show what an erasure would take", lambda _: timed(*erasing), 1)
    print(f"\nThe first screen takes {sizes[0] / 1e3:,.0f} kB of data, and the history {sizes[1] / 1e6:.1f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--store", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder, address = Path(scratch), f"127.0.0.1:{free_port()}"
        made, store, file = given.store or folder / "made", folder / "store", folder / "report.html"
        if not made.exists():
            fill(made, given.turns)
        shutil.copytree(made, store)
        command = [sys.executable, "-m", "langquant"]
        serve = [*command, "serve", "--store", str(store), "--listen", address, "--updater", "rules"]
        with running(serve, f"http://{address}/", folder / "log"), closing(Browser(folder / "profile")) as browser:
            measure(browser, f"http://{address}/", store)
            started = time.perf_counter()
            subprocess.run([*command, "report", "--store", store, "-o", file], check=True, capture_output=True)
            seconds = time.perf_counter() - started
            browser.open(file.as_uri())
            size, shown = file.stat().st_size / 1e6, browser.run("performance.now()")
            print(f"`report` takes {seconds:.1f} s to write {size:.1f} MB, which open in {shown:,.0f} ms.")


if __name__ == "__main__":
    main()
