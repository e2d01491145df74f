"""Times a whole process and takes its peak memory.

On Linux a child's peak starts at its parent's size, so the command is started by this file, run as a small script.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def python(folder: Path, *arguments: str) -> Run:
    """Run this interpreter with `arguments` in `folder`. A failure raises."""
    done = subprocess.run([sys.executable, __file__, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"`python {' '.join(arguments)}` failed: {done.stderr.strip()}")
    return Run(*json.loads(done.stdout))


def langquant(store: Path, *arguments: str) -> Run:
    return python(store, "-m", "langquant", *arguments, "--store", str(store))


def _main() -> int:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *sys.argv[1:]], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps(Run(seconds, peak, done.stdout)))
    return done.returncode


if __name__ == "__main__":
    sys.exit(_main())
