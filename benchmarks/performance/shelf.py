"""Recall on a very long shelf, with the real encoder: one search, and a resumed `ask` as a whole process.

The sessions are assembled as in `reading`, so their texts repeat. That shortens the first indexing, which is not
measured, but not a search, which scores every item. The chat model is a scripted server that answers at once.
"""

import contextlib
import itertools
import sys
import time
from pathlib import Path

import stopwatch
import synthetic
from bench import Bench
from reading import long_store
from results import Result, slower

sys.path.append(str(Path(__file__).parents[2] / "tests" / "helpers"))
from fake_server import FakeServer

#: The pattern of `reading` adds a little more than this many items a turn.
ITEMS_A_TURN = 3.3


def compare(bench: Bench) -> list[Result]:
    sizes = bench.sizes
    short = long_store(bench, sizes.short, "learned", budget=sizes.chat_budget)
    long = long_store(bench, sizes.short + int(sizes.shelved / ITEMS_A_TURN), "learned", budget=sizes.chat_budget)
    questions = [
        f"What did I say about {it.user[:60]}?"
        for it in itertools.islice(synthetic.exchanges(briefing=0), sizes.engine_turns)
    ]
    (few, early), (many, late) = (_searches(bench, store, questions) for store in (short, long))
    if many < sizes.shelved:
        raise RuntimeError(f"The shelf holds only {many} items.")
    with FakeServer(lambda call: "Noted.") as server:
        pairs = [
            [stopwatch.langquant(store, "ask", "-c", "--host", server.url, question) for store in (short, long)]
            # The first round also records the model's window.
            for question in questions[: sizes.process_runs + 1]
        ][1:]
    quick, slow = ([run.seconds for run in runs] for runs in zip(*pairs, strict=True))
    peaks = [max(run.peak_bytes for run in runs) / 1e6 for runs in zip(*pairs, strict=True)]
    note = f"Its memory peaked at {peaks[1]:,.0f} MB, against {peaks[0]:,.0f} MB."
    return [
        slower(f"Recall among {many:,} shelved items", late, f"among {few:,}", early),
        slower(f"A resumed `ask`, {many:,} shelved items", slow, f"at {sizes.short:,} turns", quick, note),
    ]


def _searches(bench: Bench, store: Path, questions: list[str]) -> tuple[int, list[float]]:
    """The size of the shelf, and the time to recall for each question, its encoding included."""
    with contextlib.closing(bench.conversation(store)) as conversation:
        conversation.index()
        if conversation.equipment.no_encoder:
            raise conversation.equipment.no_encoder
        seconds, recalled = [], 0
        for question in questions:
            started = time.perf_counter()
            recalled += len(conversation.recall.for_message(conversation.state, question, conversation.counter))
            seconds.append(time.perf_counter() - started)
        if not recalled:
            raise RuntimeError("Nothing was recalled.")
        return len(conversation.timeline.shelf), seconds
