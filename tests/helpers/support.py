"""Helpers that many tests share."""

import json
import subprocess
import sys
from dataclasses import dataclass

from langquant import Drop, Keep, Proposal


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
