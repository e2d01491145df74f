"""How well do the scores of `compare`, which need no answer key, rank branches as fidelity does?

Each conversation is run with three updaters at three budgets. Every pair of these branches that fidelity tells apart
is a comparison that a user might make; a score wins it by preferring the same branch, and a tie counts a half.

    python benchmarks/fidelity/keyless_scores.py sgd.jsonl locomo.jsonl --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from langquant import scaffold, turn
from langquant.english import sentences
from langquant.events import evolve
from langquant.proposal import Keep, Proposal, Tools, Updater
from langquant.state import Exchange, Settings, Speaker, State
from langquant.tokens import ESTIMATOR, Counter, named_counter
from langquant.updaters import load_updater
from langquant_replay.comparing.stated import Holders, stated
from langquant_replay.scoring import fidelity
from langquant_replay.scoring.cases import read_cases
from langquant_replay.scoring.duplicates import Cover
from langquant_replay.scoring.fidelity import Case
from langquant_replay.scoring.intervals import pooled

#: Shares of each case's own budget.
BUDGETS = (0.25, 0.5, 1.0)
#: Each oriented so that more should be better. Tokens are the baseline: "the larger state is the better".
SCORES = ("values held", "supported", "no duplicates", "tokens")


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


class Branch(NamedTuple):
    updater: str
    budget: int
    faithful: int
    scores: tuple[float, ...]


PAIRS: dict[str, Callable[[Branch, Branch], bool]] = {
    "same updater": lambda a, b: a.updater == b.updater,
    "same budget": lambda a, b: a.budget == b.budget,
    "all": lambda a, b: True,
}


def run(case: Case, updater: Updater, budget: int, counter: Counter) -> Branch:
    state = State(settings=Settings(budget=budget, updater=updater.name))
    for exchange in case.turns:
        event = turn.update(state, exchange, updater, counter, turn.ModelTools(counter, no_model, None)).event
        if event.failure:
            raise SystemExit(f"{updater.name} failed in {case.id}: {event.failure}")
        state = evolve(state, event)
    texts = [item.full_text for item in state.items]
    values, holders = stated(enumerate(exchange.user for exchange in case.turns)), Holders(texts)
    scores = (
        sum(bool(holders.of(identity, value.text)) for identity, value in values.items()),
        sum(item.sources[0].supported for item in state.items) / max(len(texts), 1),
        -len(Cover(texts).repeats()),
        scaffold.measure(state, counter),
    )
    return Branch(updater.name, budget, fidelity.score(scaffold.render(state), case.keys).faithful, scores)


def no_model() -> NoReturn:
    raise SystemExit("These updaters ask no model.")


def wins(pairs: Sequence[tuple[Branch, Branch]], score: int) -> tuple[float, int]:
    products = [(a.scores[score] - b.scores[score]) * (a.faithful - b.faithful) for a, b in pairs]
    return sum(1 if product > 0 else 0.5 * (product == 0) for product in products), len(pairs)


def shown(parts: Sequence[tuple[float, int]]) -> str:
    if (estimate := pooled(parts)) is None:
        return "-"
    return f"{estimate.value:.2f}" + ("" if estimate.low is None else f" ({estimate.low:.2f}-{estimate.high:.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", help="files of cases with answer keys")
    parser.add_argument("--tokenizer", help="a Hugging Face name or a tokenizer.json (default: the estimate)")
    parser.add_argument("--turns", type=int, default=2000, help="take each file's first cases, up to this many turns")
    args = parser.parse_args()
    counter = named_counter(args.tokenizer) if args.tokenizer else ESTIMATOR
    updaters = (load_updater("rules"), Sentences("user"), Sentences("user", "assistant"))
    print(f"| Cases | Pairs | {' | '.join(SCORES)} |\n{'|---' * (len(SCORES) + 2)}|")
    for path in args.files:
        cases = read_cases(path)
        totals = itertools.accumulate(len(case.turns) for case in cases)
        cases = cases[: max(sum(total <= args.turns for total in totals), 1)]
        runs = [
            [run(case, it, int(case.budget * part), counter) for it in updaters for part in BUDGETS] for case in cases
        ]
        for name, alike in PAIRS.items():
            pairs = [
                [(a, b) for a, b in itertools.combinations(branches, 2) if a.faithful != b.faithful and alike(a, b)]
                for branches in runs
            ]
            cells = " | ".join(shown([wins(own, score) for own in pairs]) for score in range(len(SCORES)))
            print(f"| {path.stem} ({len(cases)}) | {name} ({sum(map(len, pairs))}) | {cells} |", flush=True)


if __name__ == "__main__":
    main()
