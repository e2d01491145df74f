"""Installs the peers into an environment of their own, and calls them in a process of their own.

The original has the same import name as this project, so the two never share an interpreter.
"""

import json
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from langquant.downloads import cached
from langquant.state import State
from langquant.statefile import Document, document_of

REQUIREMENTS = ("langquant==0.1.1", "langgraph-checkpoint-sqlite==3.1.2")


class Peers:
    def __init__(self) -> None:
        command = [str(_installed()), "-I", str(Path(__file__).with_name("peer_process.py"))]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, function: str, **arguments: Any) -> Any:
        """The result of a function of peer_process.py."""
        assert self._process.stdin and self._process.stdout
        print(json.dumps([function, arguments]), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise RuntimeError("The peers' process has ended; its error is above.")
        answer = json.loads(line)
        if "error" in answer:
            raise RuntimeError(f"A peer failed: {answer['error']}")
        return answer["result"]

    def original_scaffold(self, state: State) -> str:
        return str(self.ask("scaffold", state=same_items(state)))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def same_items(state: State) -> Document:
    """Every item in the original's form, the short-lived ones too."""
    return document_of(replace(state, items=tuple(replace(item, expires=None) for item in state.items)))


def _installed() -> Path:
    home = cached("benchmarks", "peers")
    python, receipt, wanted = home / "bin" / "python", home / "installed.txt", "\n".join(REQUIREMENTS)
    if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing {' and '.join(REQUIREMENTS)} into {home}", file=sys.stderr)
        venv.create(home, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-I", "-m", "pip", "install", "--quiet", *REQUIREMENTS], stdout=sys.stderr, check=True)
        receipt.write_text(wanted)
    return python
