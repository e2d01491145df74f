"""Helpers that many tests share."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from langquant import Drop, Keep, Proposal
from langquant.scaffold import recalled_heading


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def command(*args):
    """The argument list that runs the command line in a process of its own."""
    return [sys.executable, "-m", "langquant", *map(str, args)]


def run(*args, stdin="", **options):
    done = subprocess.run(command(*args), input=stdin, capture_output=True, encoding="utf-8", timeout=300, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


def without_privilege():
    """Root may write anywhere, so it gives up the capability that lets it (CAP_DAC_OVERRIDE)."""
    if os.geteuid() == 0:
        import ctypes

        assert ctypes.CDLL(None).prctl(24, 1, 0, 0, 0) == 0


@contextmanager
def read_only(folder):
    """For a child that is started `without_privilege`."""
    paths = (*folder.iterdir(), folder)
    for path in paths:
        path.chmod(0o500 if path.is_dir() else 0o400)
    try:
        yield
    finally:
        for path in paths:
            path.chmod(0o700 if path.is_dir() else 0o600)


@contextmanager
def held(store):
    """As by another process."""
    import fcntl

    with (store / "lock").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def shelve_all(session):
    """Empties the state onto the shelf, by a budget that holds nothing."""
    budget, session.approx_token_budget = session.approx_token_budget, 30
    session.approx_token_budget = budget


def recalled(system):
    """The part of a system text that was recalled, in either layout."""
    return "".join(system.partition(recalled_heading(layout))[2] for layout in ("journal", "sections"))


class Literal:
    """An updater that does as it is told: a line `+text` adds a fact, `-text` retires one, `old>new` replaces one."""

    name, version = "literal", "1"

    def propose(self, state, exchange, tools):
        ids = {item.text: item.id for item in state.items}
        changes = []
        for line in exchange.user.split("\n"):
            old, arrow, new = line.partition(">")
            if line == "fail":
                raise RuntimeError(exchange.user)
            if line.startswith("+"):
                changes.append(Keep("facts", line[1:]))
            elif line.startswith("-") and line[1:] in ids:
                changes.append(Drop(ids[line[1:]]))
            elif arrow and old in ids:
                changes.append(Keep("facts", new, replaces=(ids[old],)))
        return Proposal(tuple(changes))


LITERAL = "support:Literal"
