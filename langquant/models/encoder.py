"""The small sentence encoder that recall searches by meaning with. It runs in this process, on one thread."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from langquant import downloads
from langquant.downloads import Progress
from langquant.errors import ModelError
from langquant.text import storable

#: A row for each text: its unit vector times `SCALE`, rounded.
Vectors = NDArray[np.int8]
#: No component of a real sentence's unit vector comes near 127 / 400.
SCALE = 400

REPO = "Xenova/all-MiniLM-L6-v2"
#: An item is known by its opening. The model was trained on 128 tokens, and its time grows with the length.
_MAX_TOKENS = 128
#: Fewer texts than this are encoded without a word of progress.
_QUIET = 200


class Encoder(Protocol):
    @property
    def name(self) -> str: ...

    def encode(self, texts: Sequence[str]) -> Vectors: ...


class MiniLM:
    """all-MiniLM-L6-v2, at 8 bits. Making one downloads 23 MB the first time, and raises `ModelError` if it cannot."""

    name = f"{REPO}@{SCALE}"

    def __init__(self, progress: Progress | None = None) -> None:
        weights, vocabulary = (
            downloads.fetch(REPO, name, progress) for name in ("onnx/model_quantized.onnx", "tokenizer.json")
        )
        self._session, self._tokenizer = _opened(weights, vocabulary)
        self._progress = progress

    def encode(self, texts: Sequence[str]) -> Vectors:
        """One text at a time: the model scales its 8-bit numbers by the batch, so company would change a vector."""
        vectors = []
        for done, text in enumerate(texts, 1):
            vectors.append(self._encode(text))
            if self._progress and len(texts) >= _QUIET:
                self._progress("Indexing the shelf", done, len(texts))
        return np.array(vectors, np.int8)

    def _encode(self, text: str) -> Vectors:
        opening = storable(text[: _MAX_TOKENS * 8])
        ids = list(self._tokenizer.encode(opening, padding=None, truncation=None).ids)
        tokens = np.array([ids[:-1][: _MAX_TOKENS - 1] + ids[-1:]], np.int64)
        inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return np.asarray(np.clip(np.round(mean / np.linalg.norm(mean) * SCALE), -127, 127), np.int8)


@functools.cache
def _opened(weights: Path, vocabulary: Path) -> tuple[Any, Any]:
    """Recall and the `learned` updater share one copy."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, when the library loads.
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    try:
        session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        return session, Tokenizer.from_file(str(vocabulary)).compile()
    except Exception as error:  # Neither library has a base class for its errors.
        raise ModelError(f"The files of {REPO} cannot be loaded.", f"Delete {vocabulary.parents[2]}.") from error
