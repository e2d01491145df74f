"""`add` as a whole process, in a session that counts with a vocabulary of Qwen's size and in one that estimates.

The vocabulary is generated, so that nothing is downloaded. Loading it depends on its size, and not on its words.
"""

import contextlib
import itertools
import string
from pathlib import Path

import stopwatch
import synthetic
from bench import Bench
from gguf.vocab import bytes_to_unicode
from results import Result, slower

from langquant.tokens import gguf


def compare(bench: Bench) -> list[Result]:
    file, size = bench.folder() / "tokenizer.json", bench.sizes.vocabulary
    words = ("".join(it) for length in (2, 3, 4) for it in itertools.product(string.ascii_lowercase, repeat=length))
    merged = list(itertools.islice(words, size - 256))
    metadata = {
        "tokenizer.ggml.tokens": [*bytes_to_unicode().values(), *merged],
        "tokenizer.ggml.merges": [f"{word[:-1]} {word[-1]}" for word in merged],
    }
    gguf.rebuild(metadata, "qwen35").save(str(file))
    stores = [_store(bench, tokenizer=str(file)), _store(bench)]
    rounds = [
        [stopwatch.langquant(store, "add", "facts", f"Crate {n} is full.").seconds for store in stores]
        for n in range(bench.sizes.process_runs + 1)
    ]
    # The first round only brings the files into the system's cache.
    counted, estimated = map(list, zip(*rounds[1:], strict=True))
    return [slower(f"`add`, with a vocabulary of {size:,} tokens", counted, "with the estimate", estimated)]


def _store(bench: Bench, **settings: str) -> Path:
    folder = bench.folder()
    with contextlib.closing(bench.conversation(folder)) as conversation:
        conversation.choose(updater="rules", budget=bench.sizes.store_budget, **settings)
        for exchange in itertools.islice(synthetic.exchanges(briefing=0), bench.sizes.short):
            conversation.observe(exchange.user, exchange.assistant)
    return folder
