"""`import` and `replay` with `rules`, as whole processes: their rate, how it changes with length, and peak memory."""

import itertools
import json
import math
import statistics
from collections import defaultdict

import stopwatch
import synthetic
from bench import Bench
from results import Result, duration, times
from script import chat_messages
from stopwatch import Run


def compare(bench: Bench) -> list[Result]:
    bench.counter.count("")  # Keeps the tokenizer's download out of the timed processes.
    runs: dict[str, dict[int, list[Run]]] = {"import": defaultdict(list), "replay": defaultdict(list)}
    for turns in (1, *bench.sizes.bulk) * bench.sizes.bulk_runs:
        for command, run in _runs(bench, turns).items():
            runs[command][turns].append(run)
    return [_result(bench, command, by_turns) for command, by_turns in runs.items()]


def _runs(bench: Bench, turns: int) -> dict[str, Run]:
    store, export = bench.folder(), bench.folder() / "chat.json"
    exchanges = itertools.islice(synthetic.exchanges(briefing=bench.sizes.short // 2), turns)
    export.write_text(json.dumps({"messages": chat_messages(exchanges)}))
    flags = ("--updater", "rules", "--budget", str(bench.sizes.store_budget), "--json")
    imported = stopwatch.langquant(store, "import", str(export), "--tokenizer", bench.tokenizer, *flags)
    replayed = stopwatch.langquant(store, "replay", *flags)
    summary, (replay,) = json.loads(imported.output), json.loads(replayed.output)["replays"]
    if summary["turns"] != turns or summary["warnings"] or replay["new_turns"] != turns or replay["failures"]:
        raise RuntimeError(f"Not all of {turns} turns were taken in: {summary}, {replay}")
    return {"import": imported, "replay": replayed}


def _typical(runs: list[Run]) -> Run:
    """The median time, with the highest peak of memory."""
    return Run(statistics.median(run.seconds for run in runs), max(run.peak_bytes for run in runs), "")


def _result(bench: Bench, command: str, by_turns: dict[int, list[Run]]) -> Result:
    few, many = bench.sizes.bulk
    least, short, long = (_typical(by_turns[turns]) for turns in (1, few, many))
    rate, short_rate, megabytes = many / long.seconds, few / short.seconds, long.peak_bytes / 1e6
    # Start-up would make the short run's turns look slow, and so hide a cost that grows with length.
    short_work, long_work = short.seconds - least.seconds, long.seconds - least.seconds
    ratio = long_work / many / (short_work / few) if min(short_work, long_work) > 0 else math.inf
    return Result(
        work=f"`{command}` with `rules`, {many:,} turns, {bench.sizes.store_budget:,}-token state",
        ours=f"{rate:,.0f} turns a second, {megabytes:,.0f} MB (n={bench.sizes.bulk_runs})",
        against=f"{few:,} turns: {short_rate:,.0f} a second, {short.peak_bytes / 1e6:,.0f} MB",
        outcome=f"{times(ratio)} as long a turn" if ratio < math.inf else "too few turns to tell from start-up",
        note=f"The rates are of the whole process. The ratio leaves out start-up: {duration(least.seconds)}, "
        "the time for one turn.",
        samples={
            "seconds": [run.seconds for runs in by_turns.values() for run in runs],
            "peak bytes": [run.peak_bytes for runs in by_turns.values() for run in runs],
        },
    )
