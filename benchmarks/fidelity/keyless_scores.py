"""How well do the scores of `compare`, which need no answer key, rank branches as the answer key does?

Each conversation is run with several updaters and budgets, and if it has asks, with recall and without. A branch is
worth the asks that it serves and the keys that it is faithful to. Every pair of branches that this tells apart is a
comparison that a user might make; a score wins it by preferring the same branch, and a tie counts a half.

    python benchmarks/fidelity/keyless_scores.py benchmarks/cases/work.jsonl sgd.jsonl --rival learned
"""

import argparse
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from langquant.english import sentences
from langquant.models.equipment import Endpoints, Equipment
from langquant.proposal import Keep, Proposal, Tools
from langquant.state import Exchange, Settings, Speaker, State, default_recall
from langquant.tokens import ESTIMATOR, named_counter
from langquant_replay.comparing.memory import Memory
from langquant_replay.evaluating import conditions
from langquant_replay.running.executor import Bench
from langquant_replay.scoring import fidelity
from langquant_replay.scoring.cases import read_cases
from langquant_replay.scoring.fidelity import Case
from langquant_replay.scoring.intervals import pooled

#: Shares of each case's own budget. A rival may be slow, and runs only at the middle two.
BUDGETS = (0.25, 0.5, 1.0, 2.0)
#: Tokens are the baseline: "the larger state is the better".
SCORES = ("score", "lines held", "values held", "tokens")


class Sentences:
    """A naive rival that needs no model: it keeps every sentence of some speakers, and leaves the rest to eviction."""

    version = "1"

    def __init__(self, *speakers: Speaker) -> None:
        self.name, self.speakers = "+".join(speakers), speakers

    def propose(self, state: State, exchange: Exchange, tools: Tools) -> Proposal:
        texts = (
            (speaker, exchange.said_by(speaker)[start:end].strip())
            for speaker in self.speakers
            for start, end in sentences.spans(exchange.said_by(speaker))
        )
        return Proposal(tuple(Keep("facts", text, speaker=speaker) for speaker, text in texts if text))


USER, BOTH = Sentences("user"), Sentences("user", "assistant")
UPDATERS = ("rules", "__main__:USER", "__main__:BOTH")


class Branch(NamedTuple):
    updater: str
    budget: int
    recalls: bool
    worth: int
    scores: tuple[float, ...]


def differ(a: Branch, b: Branch) -> list[str]:
    return [name for name in ("updater", "budget", "recalls") if getattr(a, name) != getattr(b, name)]


PAIRS: dict[str, Callable[[Branch, Branch], bool]] = {
    "budget": lambda a, b: differ(a, b) == ["budget"],
    "updater": lambda a, b: differ(a, b) == ["updater"],
    "`rules` or the rival": lambda a, b: (
        differ(a, b) == ["updater"] and a.updater == "rules" and b.updater not in UPDATERS
    ),
    "recall on or off": lambda a, b: differ(a, b) == ["recalls"],
    "anything": lambda a, b: True,
}


def grid(case: Case, rival: str | None, counter: str) -> Iterator[Settings]:
    recalls = (True, False) if case.asks else (False,)
    rivals = itertools.product([rival] if rival else [], BUDGETS[1:3], recalls[:1])
    for updater, part, recall in (*itertools.product(UPDATERS, BUDGETS, recalls), *rivals):
        budget = int(case.budget * part)
        yield Settings(updater=updater, budget=budget, recall=default_recall(budget) * recall, counter=counter)


def run(bench: Bench, case: Case, settings: Settings) -> Branch:
    events, served = [], 0
    for turn, memory in enumerate(conditions.memories(bench, settings, case.turns), 1):
        if memory.event is None or memory.event.failure or memory.event.stand_in:
            raise SystemExit(f"{settings.updater} did not update turn {turn} of {case.id}.")
        events.append(replace(memory.event, exchange=str(turn)))
        served += sum(not fidelity.missing(memory.sent_with(it.message)[0], it) for it in case.asks if it.after == turn)
    found = Memory(events, {str(turn): exchange for turn, exchange in enumerate(case.turns, 1)})
    recalls = settings.recall > 0
    scores = (found.score(recalls) or 0.0, found.lines.held, found.values.held, memory.tokens)
    worth = served + fidelity.score(memory.text, case.keys).faithful
    return Branch(settings.updater, settings.budget, recalls, worth, scores)


def wins(pairs: Sequence[tuple[Branch, Branch]], score: int) -> tuple[float, int]:
    products = [(a.scores[score] - b.scores[score]) * (a.worth - b.worth) for a, b in pairs]
    return sum(1 if product > 0 else 0.5 * (product == 0) for product in products), len(pairs)


def shown(parts: Sequence[tuple[float, int]]) -> str:
    if (estimate := pooled(parts)) is None:
        return "-"
    return f"{estimate.value:.2f}" + ("" if estimate.low is None else f" ({estimate.low:.2f}-{estimate.high:.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", help="files of cases with asks or keys")
    parser.add_argument("--tokenizer", help="a Hugging Face name or a tokenizer.json (default: the estimate)")
    parser.add_argument("--turns", type=int, default=2000, help="take each file's first cases, up to this many turns")
    parser.add_argument("--rival", help="one more updater, such as learned")
    args = parser.parse_args()
    counter = named_counter(args.tokenizer) if args.tokenizer else ESTIMATOR
    bench = Bench(Equipment(Endpoints()), {counter.name: counter})
    print(f"| Cases | Pairs that differ in | {' | '.join(SCORES)} |\n{'|---' * (len(SCORES) + 2)}|")
    for path in args.files:
        cases = read_cases(path)
        totals = itertools.accumulate(len(case.turns) for case in cases)
        cases = cases[: max(sum(total <= args.turns for total in totals), 1)]
        runs = [[run(bench, case, it) for it in grid(case, args.rival, counter.name)] for case in cases]
        for name, alike in PAIRS.items():
            pairs = [
                [(a, b) for a, b in itertools.combinations(branches, 2) if a.worth != b.worth and alike(a, b)]
                for branches in runs
            ]
            if not any(pairs):
                continue
            cells = " | ".join(shown([wins(own, score) for own in pairs]) for score in range(len(SCORES)))
            print(f"| {path.stem} ({len(cases)}) | {name} ({sum(map(len, pairs))}) | {cells} |", flush=True)


if __name__ == "__main__":
    main()
