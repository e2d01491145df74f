"""Compares LangQuant's token counts with a real server's own, and prints the table in docs/models.md.

usage: python benchmarks/token_counts.py smollm2:135m hf:HuggingFaceTB/SmolLM2-135M-Instruct

The server's count of a text is the prompt length it reports with the text as the system message, less the length it
reports with a one-token system message, plus one.
"""

import os
import sys
from dataclasses import dataclass

from langquant.models import open_model
from langquant.models.base import Endpoints, Model, Request
from langquant.tokens import estimate
from langquant.turn import complete

#: Each is a scaffold's worth of entries. Some end in blanks, where counting line by line is most likely to go wrong.
SAMPLES = {
    "English": [
        "User: We're moving the bakery to the corner unit in March, and I'd like to keep the old ovens.\n",
        "Rule: Don't suggest anything that needs planning permission; the landlord won't allow it.\n",
        "Decided: The opening weekend will have free coffee, but no discounts on bread.\n",
        "Open: Should Margarethe handle the suppliers while I'm away, or is it too early for that? \n",
        "You: A second mixer would shorten the morning shift by roughly an hour.\n",
    ],
    "Code": [
        "You made: ```python\n> def merge_runs(runs: list[Run], *, gap=0.5) -> list[Run]:\n"
        ">     merged = []\n>     for run in sorted(runs, key=lambda r: r.start):\n"
        ">         if merged and run.start - merged[-1].end <= gap:\n"
        ">             merged[-1].end = max(merged[-1].end, run.end)\n> \n>     return merged\n> ```\n",
        "User gave: SELECT o.id, SUM(l.qty * l.unit_price) FROM orders o JOIN lines l ON l.order_id = o.id;\n",
        'User gave: const res = await fetch(`/v2/items/${itemId}`, {headers: {"X-Trace": "9f3aC71bQz"}});\n> \n',
    ],
    "Digits": [
        "User: 4417 1234 5678 9113, 2031-07-19T08:45:03Z, +44 20 7946 0958\n",
        "User: 3.14159265358979 1,048,576 0x7FFF0000 192.168.10.254:8080 1e-9\n",
        "Decided: 12500000 - 9876543 = 2623457 (20.99%)\n",
    ],
    "Chinese": [
        "User: 我们下个月十五号搬到成都，新办公室在高新区，离地铁站只有五分钟。\n",
        "Rule: 预算不能超过八万元，所有合同都要先给法务看。\n",
        "Decided: 开业那天请舞狮队，不放鞭炮。\n",
    ],
    "Emoji": [
        "User: 🎉🎉 we did it 🥳 👩‍👩‍👧‍👦 ❤️‍🔥 🇵🇹🇯🇵\n",
        "Rule: 👍🏽 means yes, 🙅‍♀️ means no, 🫠🫠🫠 means ask again ✨\n",
    ],
}


@dataclass
class Row:
    kind: str
    server: int
    whole: int
    by_line: int
    estimate: int


def compare(model: Model) -> list[Row]:
    counter = model.counter()
    if counter is None:
        raise SystemExit("This model's tokenizer cannot be had.")
    template = _prompt_tokens(model, "A") - 1
    rows = []
    for kind, lines in SAMPLES.items():
        text = "".join(lines)
        by_line = sum(map(counter.count_line, lines))
        rows.append(Row(kind, _prompt_tokens(model, text) - template, counter.count(text), by_line, estimate(text)))
    return rows


def _prompt_tokens(model: Model, system: str) -> int:
    _, ending = complete(model, Request(system=system, prompt="Hello", max_tokens=1, temperature=0))
    return int(ending.prompt_tokens)


def main() -> None:
    endpoints = Endpoints(ollama_url=os.environ.get("OLLAMA_HOST", ""))
    for spec in sys.argv[1:]:
        model = open_model(spec, endpoints, window=2048)
        print(f"\n{spec} on {model.info().server}, weights {model.info().digest[:12]}\n")
        print("| Text | Server | Tokenizer | Line by line | Estimate |\n|---|--:|--:|--:|--:|")
        for row in compare(model):
            estimated = f"{row.estimate} ({row.estimate / row.server:.2f}×)"
            print(f"| {row.kind} | {row.server} | {row.whole} | {row.by_line} | {estimated} |")
        model.close()


if __name__ == "__main__":
    main()
