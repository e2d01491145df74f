"""An upper bound for `select`: its prompts are answered from the answer key, as no real model could answer them.

It shows what numbers and field names leave room for, and says nothing of any model. The oracle sees the prompt and
the schema only, through `Tools.ask`.

    python benchmarks/fidelity/select_oracle.py sgd.jsonl --tokenizer HuggingFaceTB/SmolLM2-360M-Instruct
"""

import argparse
from pathlib import Path
from typing import Any

import msgspec

from langquant.decide import decide
from langquant.english.reader import ENGLISH
from langquant.events import evolve
from langquant.scaffold import measure, render
from langquant.state import Settings, State
from langquant.tokens import ESTIMATOR, Counter, named_counter
from langquant.updaters import load_updater
from langquant_replay.scoring.fidelity import Case, Key, Score, is_recalled, is_stale, score

#: The key to the check lines that open each of `select`'s prompts.
CHECK = Key(0, live=("locker is now 31",), superseded=("locker is 12",))


class Oracle:
    """Keeps a line that says a live value and no superseded one, and calls a note outdated if it is stale."""

    def __init__(self, case: Case, counter: Counter) -> None:
        self.keys = (CHECK, *case.keys)
        self.count = counter.count

    def ask(self, system: str, prompt: str, *, schema: dict[str, Any] | None = None, max_tokens: int = 512) -> str:
        assert schema is not None
        allowed = schema["properties"]["a"]["anyOf"][0]["items"]["enum"]
        votes = []
        for line in prompt.splitlines():
            number, label, text = line.split(" ", 2)
            stale = any(is_stale(text, key) for key in self.keys)
            if label == "Old:":
                votes += [f"{number} outdated"] if stale else []
            elif not stale and any(is_recalled(text, key) for key in self.keys):
                votes.append(f"{number} facts")
        assert all(vote in allowed for vote in votes)
        return msgspec.json.encode({"a": votes}).decode()


def final_state(case: Case, name: str, counter: Counter) -> State:
    updater, oracle = load_updater(name), Oracle(case, counter)
    state = State(settings=Settings(budget=case.budget))
    for exchange in case.turns:
        state = evolve(state, decide(state, exchange, updater.propose(state, exchange, oracle), counter, name, ENGLISH))
    return state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, help="a file of cases with answer keys, one a line")
    parser.add_argument("--tokenizer", help="a Hugging Face name or a tokenizer.json (default: the estimate)")
    args = parser.parse_args()
    counter = named_counter(args.tokenizer) if args.tokenizer else ESTIMATOR
    cases = msgspec.json.Decoder(Case).decode_lines(args.cases.read_bytes())
    print(f"{len(cases)} cases, tokens counted by {counter.name}")
    for name, label in (("rules", "rules"), ("select", "select with an oracle (upper bound)")):
        states = [final_state(case, name, counter) for case in cases]
        total = sum((score(render(state), case.keys) for state, case in zip(states, cases, strict=True)), Score())
        tokens = sum(measure(state, counter) for state in states) / len(states)
        rates = {"fidelity": total.fidelity, "recall": total.recall, "stale": total.stale}
        shown = "  ".join(f"{key} {rate:.3f}" for key, rate in rates.items() if rate is not None)
        print(f"{label:36} {shown}  tokens {tokens:.0f}")


if __name__ == "__main__":
    main()
