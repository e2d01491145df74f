"""The judge's network: DeBERTa-v3 with one output layer over every token.

It is written once for two libraries. The arrays are numpy's when the judge runs, and torch's when it is trained.
"""

from typing import Any, Protocol

Array = Any

LAYERS, HEADS, WIDTH = 12, 6, 384
#: Up to this distance each relative position has an embedding of its own, so no input is longer.
MAX_TOKENS = 128
EMBEDDINGS = "deberta.embeddings.word_embeddings.weight"
POSITIONS = "deberta.encoder.rel_embeddings.weight"
POSITIONS_NORM = "deberta.encoder.LayerNorm"
#: A score has three parts: content to content, content to position, and position to content.
_SCALE = (3 * WIDTH / HEADS) ** -0.5


class Layers(Protocol):
    """The weights, with the steps that each library takes in its own way."""

    def linear(self, x: Array, name: str) -> Array: ...

    def norm(self, x: Array, name: str) -> Array: ...

    def gelu(self, x: Array) -> Array: ...

    def softmax(self, x: Array) -> Array: ...

    def positions(self, name: str, distances: range) -> Array:
        """The embeddings of relative positions, normed and then passed through the linear layer `name`."""


def logits(layers: Layers, embedded: Array, padding: Array) -> Array:
    """A row of logits for each token. `padding` is 0 at a real token, and far below 0 elsewhere."""
    length = embedded.shape[1]
    ahead, behind = range(1 - length, length + 1), range(length - 1, -length - 1, -1)
    x = layers.norm(embedded, "deberta.embeddings.LayerNorm")
    for number in range(LAYERS):
        at = f"deberta.encoder.layer.{number}"
        query, key, value = (f"{at}.attention.self.{part}_proj" for part in ("query", "key", "value"))
        queries, keys, values = (_heads(layers.linear(x, name)) for name in (query, key, value))
        to_position = _skewed(queries @ _heads(layers.positions(key, behind)).mT)
        to_content = _skewed(keys @ _heads(layers.positions(query, ahead)).mT).mT
        weights = layers.softmax((queries @ keys.mT + to_position + to_content) * _SCALE + padding[:, None, None, :])
        attended = layers.linear((weights @ values).swapaxes(1, 2).reshape(x.shape), f"{at}.attention.output.dense")
        x = layers.norm(x + attended, f"{at}.attention.output.LayerNorm")
        wide = layers.gelu(layers.linear(x, f"{at}.intermediate.dense"))
        x = layers.norm(x + layers.linear(wide, f"{at}.output.dense"), f"{at}.output.LayerNorm")
    return layers.linear(layers.gelu(layers.linear(x, "pooler.dense")), "answers")


def _heads(x: Array) -> Array:
    return x.reshape(*x.shape[:-1], HEADS, -1).swapaxes(-2, -3)


def _skewed(scores: Array) -> Array:
    """From a column for each distance to a column for each token: row `i` is moved left by `length - 1 - i`."""
    *lead, length, columns = scores.shape
    flat = scores.reshape(*lead, -1)[..., length - 1 : length - 1 + length * (columns - 1)]
    return flat.reshape(*lead, length, columns - 1)[..., :length]
