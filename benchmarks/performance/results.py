"""A run's results, as JSON with every sample and as a Markdown table."""

import importlib.metadata
import math
import os
import platform
import re
import shlex
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from langquant.downloads import writing


class Result(Struct, frozen=True, kw_only=True):
    work: str
    ours: str
    against: str
    outcome: str
    note: str = ""
    samples: dict[str, list[float]] = {}

    def line(self) -> str:
        return f"| {self.work} | {self.ours} | {self.against} | {self.outcome} |"


class Report(Struct):
    about: dict[str, str]
    quick: bool
    results: list[Result] = []
    failures: dict[str, str] = {}
    #: How long each row took to run.
    seconds: dict[str, float] = {}

    def markdown(self) -> str:
        lines = ["**A --quick run: its figures mean nothing.**", ""] if self.quick else []
        lines += [f"- {name}: {value}" for name, value in self.about.items()]
        lines += ["", "| Work | LangQuant | Against | Result |", "|---|---|---|---|"]
        lines += [result.line() for result in self.results]
        lines += ["", *(f"- {result.work}. {result.note}" for result in self.results if result.note)]
        lines += [f"- **Not measured: {row}.** {cause}" for row, cause in self.failures.items()]
        return "\n".join(lines)

    def save(self, path: Path) -> None:
        with writing(path) as partial:
            partial.write_bytes(msgspec.json.format(msgspec.json.encode(self)))
        with writing(path.with_suffix(".md")) as partial:
            partial.write_text(self.markdown() + "\n", "utf-8")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.{2 if seconds < 10 else 1}f} s"


def times(ratio: float) -> str:
    return f"{ratio:,.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}×"


def spread(seconds: Sequence[float]) -> str:
    """The median, the 95th percentile by nearest rank, and n. Under 20 samples that rank is the largest."""
    middle, count = duration(statistics.median(seconds)), len(seconds)
    if count == 1:
        return f"{middle} (n=1)"
    tail = sorted(seconds)[math.ceil(0.95 * count) - 1]
    return f"{middle} ({'p95' if count >= 20 else 'max'} {duration(tail)}, n={count})"


def faster(work: str, ours: list[float], peer: str, theirs: list[float], note: str = "") -> Result:
    ratio, of_means = (average(theirs) / average(ours) for average in (statistics.median, statistics.fmean))
    return Result(
        work=work,
        ours=spread(ours),
        against=f"{peer}: {spread(theirs)}",
        outcome=f"{times(ratio)} as fast by the median, {times(of_means)} by the mean",
        note=f"{_means(ours, theirs)} {note}".strip(),
        samples={"ours": ours, "against": theirs},
    )


def slower(work: str, ours: list[float], baseline: str, theirs: list[float], note: str = "") -> Result:
    ratio = statistics.median(ours) / statistics.median(theirs)
    return Result(
        work=work,
        ours=spread(ours),
        against=f"{baseline}: {spread(theirs)}",
        outcome=f"{times(ratio)} as long",
        note=f"{_means(ours, theirs)} {note}".strip(),
        samples={"ours": ours, "against": theirs},
    )


def this_machine() -> dict[str, str]:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = [f"{name} {importlib.metadata.version(name)}" for name in ("langquant", "duckdb", "tokenizers")]
    here = shlex.quote(str(Path(__file__).parent))
    status, commit = subprocess.getstatusoutput(f"git -C {here} describe --always --dirty")
    return {
        "Date": time.strftime("%Y-%m-%d"),
        "Machine": f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}; load {os.getloadavg()[0]:.2f} at the start",
        "Versions": f"Python {platform.python_version()}, {', '.join(versions)}",
        "Commit": "unknown" if status else commit,
    }


def _means(ours: list[float], theirs: list[float]) -> str:
    return f"Means: {duration(statistics.fmean(ours))} against {duration(statistics.fmean(theirs))}."
