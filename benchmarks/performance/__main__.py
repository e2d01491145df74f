"""Runs each comparison side by side, and prints the ratios as Markdown.

usage: python benchmarks/performance [ROW ...] [--cases FILE] [--model NAME] [--quick]

The results are saved after each row. A row that fails is reported, and the others still run.
"""

import argparse
import contextlib
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import bulk
import editing
import first_token
import prefix_share
import proxy
import reading
import scale
import shelf
import update_time
from bench import FULL, QUICK, Bench
from results import Report, Result, this_machine

from langquant.downloads import cached
from langquant.errors import LangQuantError
from langquant.models.base import Endpoints
from langquant_replay.scoring.cases import read_cases

#: The rows that need Ollama come first and together, so that it keeps the model loaded.
ROWS: dict[str, Callable[[Bench], list[Result]]] = {
    "turns": first_token.back_to_back,
    "cold": first_token.resumed,
    "pause": first_token.after_pause,
    "proxy": proxy.first_token,
    "long-chat": proxy.long_chat,
    "update": update_time.compare,
    "prefix": prefix_share.compare,
    "scale": scale.compare,
    "read": reading.compare,
    "edit": editing.compare,
    "shelf": shelf.compare,
    "history": proxy.own_time,
    "bulk": bulk.compare,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python benchmarks/performance", description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all)")
    parser.add_argument("--cases", type=Path, help="conversations as `eval` reads them (default: a generated one)")
    parser.add_argument("--model", default="smollm2:360m", help="an Ollama model (default: %(default)s)")
    parser.add_argument("--host", default=Endpoints().ollama_url, help="where Ollama is (default: %(default)s)")
    parser.add_argument(
        "--tokenizer",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="counts in the rows that use no model (default: %(default)s)",
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes, which only show that the harness works")
    parser.add_argument("--out", type=Path, help="the JSON file; the Markdown goes beside it (default: in the cache)")
    args = parser.parse_args()
    if unknown := [row for row in args.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; the rows are {', '.join(ROWS)}")
    if args.out and args.out.suffix != ".json":
        parser.error("--out must end in .json")
    return args


def run(bench: Bench, rows: list[str], report: Report, out: Path) -> None:
    for row in rows:
        print(f"{row} ...", file=sys.stderr)
        started = time.perf_counter()
        try:
            results = ROWS[row](bench)
        except Exception as error:
            if not isinstance(error, LangQuantError):
                traceback.print_exc()
            results, report.failures[row] = [], str(error) or type(error).__name__
            print(f"  failed: {report.failures[row]}", file=sys.stderr)
        report.results += results
        report.seconds[row] = round(time.perf_counter() - started, 1)
        report.save(out)
        for result in results:
            print(f"  {result.line()}", file=sys.stderr)


def main() -> int:
    args = arguments()
    out = args.out or cached("benchmarks", time.strftime("performance-%Y%m%d-%H%M%S.json"))
    report = Report(this_machine(), quick=args.quick)
    try:
        cases = read_cases(args.cases) if args.cases else None
        report.about["Cases"] = args.cases.name if args.cases else "one generated conversation"
        report.save(out)
        cached("benchmarks").mkdir(parents=True, exist_ok=True)
        # Not the system's temporary folder, which may be in memory.
        with tempfile.TemporaryDirectory(dir=cached("benchmarks")) as scratch:
            sizes = QUICK if args.quick else FULL
            bench = Bench(sizes, cases, args.model, args.host, args.tokenizer, Path(scratch), report.about)
            with contextlib.closing(bench):
                run(bench, [row for row in ROWS if row in (args.rows or ROWS)], report, out)
    except (LangQuantError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        report.failures["the rest"] = "interrupted"
    print(report.markdown())
    print(f"Saved in {out} and {out.with_suffix('.md').name}.", file=sys.stderr)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
