"""Trains the judge's adapter on benchmarks/cases, calibrates it, writes it, and scores what was written.

pip install torch && python benchmarks/judge/train.py
"""

import argparse
import random
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from cases import Example, examples, focused
from safetensors.numpy import load_file, save_file
from torch.nn import functional

from langquant import judge
from langquant.judge import network
from langquant.judge.model import ADAPTER, Judge
from langquant.judge.questions import COLUMNS, LABELS, Writer

RANK, LORA_SCALE = 16, 2.0
RATE, BATCH, WARM_UP = 6e-4, 16, 0.06
#: The output layer starts from almost nothing, so it learns this many times as fast.
HEAD_RATE = 5
#: How often an epoch shows a case. The stock model knows nothing of these questions, and their cases are few.
REPEATS = {"kind": 2, "offer": 2, "refusal": 2}
#: Which of the stock model's outputs (contradiction, entailment, neutral) a label starts from.
STARTS_AS = {
    "change": ((0, 0.4, 0.6), (1, 0, 0), (0.3, 0, 0), (0.3, 0, 0)),
    "support": ((0.5, 0, 0.5), (0, 1, 0)),
}


class Trained:
    """`network.Layers` in torch: the stock weights stay fixed, and each linear layer gains a low-rank term."""

    def __init__(self, weights: Path) -> None:
        self.stock = {name: torch.from_numpy(it) for name, it in load_file(weights).items()}
        self.learned = {}
        for name, weight in self.stock.items():
            if name.endswith(("_proj.weight", "dense.weight")):
                outs, ins = weight.shape
                self.learned[name.replace(".weight", ".down")] = (torch.rand(RANK, ins) * 2 - 1) / ins**0.5
                self.learned[name.replace(".weight", ".up")] = torch.zeros(outs, RANK)
        answers = torch.randn(sum(map(len, LABELS.values())), network.WIDTH) * 0.02
        for question, mix in STARTS_AS.items():
            answers[COLUMNS[question]] = torch.tensor(mix) @ self.stock["classifier.weight"] / 2
        self.learned |= {"answers.weight": answers, "answers.bias": torch.zeros(len(answers))}
        for it in self.learned.values():
            it.requires_grad_()

    def linear(self, x: torch.Tensor, name: str) -> torch.Tensor:
        if name == "answers":
            return functional.linear(x, self.learned["answers.weight"], self.learned["answers.bias"])
        rows = x.reshape(-1, x.shape[-1])
        out = functional.linear(rows, self.stock[f"{name}.weight"], self.stock[f"{name}.bias"])
        out = out.addmm_(rows @ self.learned[f"{name}.down"].T, self.learned[f"{name}.up"].T, alpha=LORA_SCALE)
        return out.reshape(*x.shape[:-1], -1)

    def norm(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[-1:], self.stock[f"{name}.weight"], self.stock[f"{name}.bias"], 1e-7)

    def gelu(self, x: torch.Tensor) -> torch.Tensor:
        return functional.gelu(x)

    def softmax(self, x: torch.Tensor) -> torch.Tensor:
        return x.softmax(-1)

    def positions(self, name: str, distances: range) -> torch.Tensor:
        table = self.stock[network.POSITIONS]
        return self.linear(self.norm(table[[len(table) // 2 + it for it in distances]], network.POSITIONS_NORM), name)

    @torch.no_grad()
    def resume(self, adapter: Path, share: float = 1) -> None:
        """Moves the weights this share of the way to those of `adapter`."""
        for name, it in load_file(adapter).items():
            self.learned[name].lerp_(torch.from_numpy(it).float() / (LORA_SCALE if name.endswith(".up") else 1), share)

    def save(self, out: Path) -> None:
        merged = {name: it.detach() * (LORA_SCALE if name.endswith(".up") else 1) for name, it in self.learned.items()}
        save_file({name: it.half().numpy() for name, it in merged.items()}, out)

    def answers(self, batch: list[Example]) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
        """For each question in the batch, the logits of its labelled parts, and their labels."""
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(it.input.ids) for it in batch], batch_first=True)
        logits = network.logits(self, self.stock[network.EMBEDDINGS][ids], (ids == 0) * -1e4)
        labelled = [(n, *it) for n, each in enumerate(batch) for it in zip(each.input.parts, each.labels, strict=True)]
        for question, columns in COLUMNS.items():
            if asked := [(n, part, label) for n, part, label in labelled if part.question == question and label >= 0]:
                means = torch.zeros(len(asked), *ids.shape)
                for row, (n, part, _) in enumerate(asked):
                    means[row, n, part.start : part.end] = 1 / (part.end - part.start)
                pooled = means.flatten(1) @ logits[..., columns].flatten(0, 1)
                yield question, pooled, torch.tensor([label for *_, label in asked])


def batches(found: list[Example]) -> list[list[Example]]:
    """In random order, each of inputs that are about equally long."""
    ordered = sorted(found, key=lambda it: len(it.input.ids) + random.random() * 3)
    cut = [ordered[at : at + BATCH] for at in range(0, len(ordered), BATCH)]
    return random.sample(cut, len(cut))


def train(model: Trained, found: list[Example], epochs: int, rate: float, out: Path) -> None:
    epoch = [it for it in found for _ in range(REPEATS.get(it.input.parts[0].question, 1))]
    steps = [batch for _ in range(epochs) for batch in batches(epoch)]
    groups = [
        {"params": it, "lr": rate * (HEAD_RATE if name[:7] == "answers" else 1)} for name, it in model.learned.items()
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (WARM_UP * len(steps)), (1 - step / len(steps)) / (1 - WARM_UP))
    )
    started, losses = time.monotonic(), []
    for step, batch in enumerate(steps, 1):
        # An item has many words, which together must not outweigh what is asked of the whole.
        loss = sum(
            functional.cross_entropy(logits, labels, reduction="sum") * (0.15 if question == "outdated" else 1)
            for question, logits, labels in model.answers(batch)
        )
        (loss / BATCH).backward()
        torch.nn.utils.clip_grad_norm_(model.learned.values(), 2.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.item() / BATCH)
        if step % 50 == 0:
            model.save(out)
            print(
                f"{step}/{len(steps)}  loss {np.mean(losses[-50:]):.3f}  {time.monotonic() - started:.0f} s", flush=True
            )


@torch.no_grad()
def calibrate(model: Trained, checked: list[Example]) -> None:
    """Divides each question's output layer by the temperature that fits the checked cases best."""
    found = [it for batch in batches(checked) for it in model.answers(batch)]
    for question, columns in COLUMNS.items():
        logits, labels = (torch.cat([it[n] for it in found if it[0] == question]) for n in (1, 2))
        best = min(np.arange(1, 3, 0.1), key=lambda it: functional.cross_entropy(logits / it, labels))
        for name in ("answers.weight", "answers.bias"):
            model.learned[name][columns] /= best


def report(written: Judge, checked: list[Example]) -> None:
    """The calibration error is the gap between confidence and accuracy, averaged over five bins of confidence."""
    rows: dict[str, list[tuple[float, bool]]] = {}
    for example, answers in zip(checked, written.answers([it.input for it in checked]), strict=True):
        for part, label, answer in zip(example.input.parts, example.labels, answers, strict=True):
            odds = list(answer.values())
            name = part.question + ", not English" * (example.lang != "en" and part.question in ("change", "kind"))
            rows.setdefault(name, []).extend([(max(odds), np.argmax(odds) == label)] * (label >= 0))
    print("| Question | Answers | Right | Calibration error |\n|---|---|---|---|")
    for name, row in sorted(rows.items()):
        sure, right = np.array(row).T
        bins = np.digitize(sure, (0.6, 0.7, 0.8, 0.9))
        error = sum(abs((sure - right)[bins == it].sum()) for it in range(5)) / len(row)
        print(f"| {name} | {len(row)} | {right.mean():.2f} | {error:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--out", type=Path, default=ADAPTER)
    parser.add_argument("--resume", type=Path, help="an adapter to go on from")
    parser.add_argument("--rate", type=float, default=RATE)
    parser.add_argument("--focus", type=Path, nargs="+", help="files of new cases, to dwell on")
    parser.add_argument("--keep", type=float, default=0, help="the resumed adapter's share in the written one")
    options = parser.parse_args()
    if options.keep and (options.resume or options.out).resolve() == options.out.resolve():
        parser.error("--keep mixes in the resumed adapter at the end, so give --resume a copy of it")
    random.seed(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    weights, vocabulary = judge.stock_files()
    training, checked = examples(writer := Writer(vocabulary))
    training = focused(writer, training, options.focus) if options.focus else training
    print(f"{len(training)} inputs of {sum(len(it.input.ids) for it in training)} tokens, {len(checked)} to check on")
    model = Trained(weights)
    if options.resume:
        model.resume(options.resume)
    train(model, training, options.epochs, options.rate, options.out)
    calibrate(model, checked)
    if options.keep:
        model.resume(options.resume, options.keep)
    model.save(options.out)
    report(Judge(weights, vocabulary, options.out), checked)


if __name__ == "__main__":
    main()
