"""Runs the judge in this process, with numpy: the stock weights with the project's adapter merged into them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file

from langquant.english.sentences import spans
from langquant.judge import network
from langquant.judge.network import Array
from langquant.judge.questions import COLUMNS, LABELS, Input, Part, Writer, offered
from langquant.state import Span

ADAPTER = Path(__file__).with_name("adapter.safetensors")
#: A batch is padded to its longest input, and holds about this many tokens.
_BATCH_TOKENS = 768
_REMEMBERED = 512
#: A message is read in windows of whole sentences, of up to this many tokens. Of more windows, the middle is skipped.
_WINDOW, _MOST_WINDOWS = 100, 10
#: So many characters of its first sentence stand before each later window.
_OPENING = 90

#: The probability of each label.
Answer = dict[str, float]


class Judge:
    def __init__(self, weights: Path, vocabulary: Path, adapter: Path = ADAPTER) -> None:
        self.writer = Writer(vocabulary)
        self._layers = _Layers(weights, adapter)
        #: The logits of the last inputs. The updater and the reader ask about the same message.
        self.recent: dict[tuple[int, ...], Array] = {}

    def kinds(self, message: str, parts: Sequence[Span]) -> dict[Span, Answer]:
        """What each of the `parts` of a message is. Those in the middle of a very long one are left out."""
        inputs, asked = self._windowed(message, parts)
        return {
            places[part.span]: answer
            for it, places, answers in zip(inputs, asked, self.answers(inputs), strict=True)
            for part, answer in zip(it.parts, answers, strict=True)
        }

    def read_ahead(self, messages: Sequence[str]) -> None:
        """Reads several messages in one go, which is faster, so that `kinds` finds them read."""
        self.answers([it for message in messages for it in self._windowed(message, spans(message))[0]])

    def changes(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[Answer, dict[Span, float]]]:
        """What each message does to its item, and how likely each word of the item is to be out of date."""
        inputs = [self.writer.pair("change", message, item) for message, item in pairs]
        return [
            (answers[0], {part.span: word["outdated"] for part, word in zip(it.parts[1:], answers[1:], strict=True)})
            for it, answers in zip(inputs, self.answers(inputs), strict=True)
        ]

    def offers(self, message: str, options: Sequence[str]) -> list[Answer]:
        """Whether the message takes or turns down each option of one list."""
        shown = (offered(text, f"{n} of {len(options)}") for n, text in enumerate(options, 1))
        return [it[0] for it in self.answers([self.writer.pair("offer", message, text) for text in shown])]

    def refuses(self, message: str, reply: str) -> float:
        return self.answers([self.writer.pair("refusal", message, reply)])[0][0]["refuses"]

    def supports(self, said: str, paraphrase: str) -> float:
        return self.answers([self.writer.pair("support", said, paraphrase)])[0][0]["supported"]

    def answers(self, inputs: Sequence[Input]) -> list[list[Answer]]:
        """For each input, the answer to each of its parts."""
        rows = {it.ids: self.recent.get(it.ids) for it in inputs if it.parts}
        waiting = sorted((ids for ids, known in rows.items() if known is None), key=len, reverse=True)
        while waiting:
            size = _BATCH_TOKENS // len(waiting[0])
            batch, waiting = waiting[:size], waiting[size:]
            rows |= zip(batch, self._logits(batch), strict=True)
        self.recent = dict([*self.recent.items(), *rows.items()][-_REMEMBERED:])
        return [[self._answer(rows[it.ids], part) for part in it.parts] for it in inputs]

    def _windowed(self, message: str, parts: Sequence[Span]) -> tuple[list[Input], list[dict[Span, Span]]]:
        """An input for each window, and for each of its parts the place in the message."""
        # What a message opens with often says whose words follow.
        opening = "".join(message[a:b] for a, b in spans(message[:_OPENING])[:1])
        inputs, asked = [], []
        for start, end in _windows(self.writer, message):
            lead = f"{opening}\n" if start and opening else ""
            shift = start - len(lead)
            asked.append({(a - shift, b - shift): (a, b) for a, b in parts if start <= a < end})
            inputs.append(self.writer.kinds(lead + message[start:end], list(asked[-1])))
        return inputs, asked

    def _answer(self, rows: Array, part: Part) -> Answer:
        odds = self._layers.softmax(rows[part.start : part.end, COLUMNS[part.question]].mean(axis=0))
        return dict(zip(LABELS[part.question], odds.tolist(), strict=True))

    def _logits(self, batch: list[tuple[int, ...]]) -> Array:
        embedded = np.zeros((len(batch), max(map(len, batch)), network.WIDTH), np.float32)
        padding = np.full(embedded.shape[:2], -1e4, np.float32)
        for row, ids in enumerate(batch):
            embedded[row, : len(ids)] = [self._layers.table[it : it + 1][0] for it in ids]
            padding[row, : len(ids)] = 0
        return network.logits(self._layers, embedded, padding)


def _windows(writer: Writer, message: str) -> list[Span]:
    said = spans(message)
    ends = _MOST_WINDOWS * _WINDOW // 4
    windows: list[Span] = []
    room = 0
    for start, end in said if len(said) <= 2 * ends else said[:ends] + said[-ends:]:
        length = writer.length(message[start : min(end, start + 10 * _WINDOW)])
        if windows and length <= room and start - windows[-1][1] < _WINDOW:
            windows[-1], room = (windows[-1][0], end), room - length
        else:
            windows.append((start if windows or start > _WINDOW else 0, end))
            room = _WINDOW - length
    return windows if len(windows) <= _MOST_WINDOWS else windows[: _MOST_WINDOWS - 3] + windows[-3:]


class _Layers:
    def __init__(self, weights: Path, adapter: Path) -> None:
        self._positions: dict[str, Array] = {}
        file: Any = safe_open(weights, "numpy")
        #: Two thirds of the file. It stays on the disk, and a row is read for each token.
        self.table = file.get_slice(network.EMBEDDINGS)
        names = (name for name in file.keys() if name != network.EMBEDDINGS)  # noqa: SIM118
        learned = {name: it.astype(np.float32) for name, it in load_file(adapter).items()}
        self._weights = {name: file.get_tensor(name) for name in names} | learned
        for name in (name.removesuffix(".up") for name in learned if name.endswith(".up")):
            self._weights[f"{name}.weight"] += learned[f"{name}.up"] @ learned[f"{name}.down"]

    def linear(self, x: Array, name: str) -> Array:
        out = x.reshape(-1, x.shape[-1]) @ self._weights[f"{name}.weight"].T
        out += self._weights[f"{name}.bias"]
        return out.reshape(*x.shape[:-1], -1)

    def norm(self, x: Array, name: str) -> Array:
        x = x - x.mean(axis=-1, keepdims=True)
        x /= np.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-7)
        return x * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]

    def gelu(self, x: Array) -> Array:
        return (np.tanh(x * (0.7978846 + 0.03567741 * x * x)) + 1) * x * 0.5

    def softmax(self, x: Array) -> Array:
        x = np.exp(x - x.max(axis=-1, keepdims=True))
        return x / x.sum(axis=-1, keepdims=True)

    def positions(self, name: str, distances: range) -> Array:
        if name not in self._positions:
            self._positions[name] = self.linear(
                self.norm(self._weights[network.POSITIONS], network.POSITIONS_NORM), name
            )
        table = self._positions[name]
        return table[len(table) // 2 + np.array(distances)]
