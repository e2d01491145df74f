"""The judge: a small fine-tuned cross-encoder that answers questions of language. It is loaded once in a process."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from langquant import downloads
from langquant.downloads import Progress
from langquant.errors import ModelError

if TYPE_CHECKING:
    from langquant.judge.model import Judge

REPO = "cross-encoder/nli-deberta-v3-xsmall"
FILES = ("model.safetensors", "tokenizer.json")
#: Changes with the adapter.
VERSION = "2"
#: Names a folder that holds `FILES`, for a machine that cannot reach the model hub.
FOLDER = "LANGQUANT_JUDGE"

_HOW = f"Put {' and '.join(FILES)} of {REPO}, from Hugging Face, in a folder, and set {FOLDER} to it."
#: By folder. A failure is remembered too, so that no turn waits for the network again.
_loaded: dict[str, "Judge | ModelError"] = {}


def load(progress: Progress | None = None) -> "Judge":
    """Downloads 290 MB the first time, and raises `ModelError` if the weights cannot be had."""
    folder = os.environ.get(FOLDER, "")
    if folder not in _loaded:
        try:
            _loaded[folder] = _opened(*stock_files(folder, progress))
        except ModelError as error:
            _loaded[folder] = ModelError(f"The judge's weights are missing. {error.message}", _HOW)
    if isinstance(found := _loaded[folder], ModelError):
        raise found.with_traceback(None)
    return found


def status() -> str:
    """Says where the weights are, without downloading them. Raises `ModelError` if a named folder is of no use."""
    if folder := os.environ.get(FOLDER):
        load()
        return f"{REPO}, from {folder}"
    here = all(downloads.local_file(REPO, name) for name in FILES)
    return f"{REPO}, {'on this machine' if here else 'to be downloaded at the first turn (290 MB)'}"


def stock_files(folder: str = "", progress: Progress | None = None) -> list[Path]:
    return [Path(folder, name).expanduser() if folder else downloads.fetch(REPO, name, progress) for name in FILES]


def _opened(weights: Path, vocabulary: Path) -> "Judge":
    from langquant.judge.model import Judge

    try:
        return Judge(weights, vocabulary)
    except Exception as error:  # Neither library has a base class for its errors.
        raise ModelError(f"The files in {weights.parent} cannot be read as those of {REPO}.") from error
