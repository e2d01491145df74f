"""Finds the GGUF file that an embedded model's name stands for. Once it is on this machine, no network is used."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from langquant import downloads
from langquant.downloads import Progress, cached, writing
from langquant.errors import MissingModelError, ModelError

_HUB_NAME = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)(?:/((?:\w[\w.-]*/)*\w[\w.+-]*\.gguf))?", re.ASCII)
_SHARD = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")

#: The usual balance of size and quality, and what Ollama's library gives by default.
_PREFERRED = "q4_k_m"

#: By model, a ready Q8_0 edition: its repository, file and commit. The starter's publisher offers only four bits a
#: weight. This one is somebody else's, so it is pinned.
_READY = {
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": (
        "bartowski/SmolLM2-1.7B-Instruct-GGUF",
        "SmolLM2-1.7B-Instruct-Q8_0.gguf",
        "1f03464768bfcc0319fc50da8ff5fb20b6417ba2",
    )
}

#: Goes up when the converter would write another file for the same weights.
_CONVERSION = 1

#: Hashing gigabytes would add seconds to each start. The header and samples of the weights tell files apart as well.
_SAMPLES, _SAMPLE_BYTES = 64, 65536


def locate(spec: str, progress: Progress) -> Path:
    if not spec.startswith("hf:"):
        return Path(os.path.expanduser(spec)).absolute()
    if not (match := _HUB_NAME.fullmatch(spec)):
        raise ModelError(f"{spec} is not a model's name.", "Write hf:OWNER/REPO or hf:OWNER/REPO/FILE.gguf.")
    repo, name = match.groups()
    if name:
        return _fetch_gguf(repo, name, progress)
    converted = cached("models", repo, f"converted-{_CONVERSION}.gguf")
    choice = converted.with_name("choice.txt")
    if converted.exists():
        return converted
    if choice.exists():
        return _fetch_gguf(repo, choice.read_text("utf-8"), progress)
    if repo in _READY and (ready := _fetch_ready(*_READY[repo], progress)):
        return ready
    files = downloads.list_files(repo)
    if name := _choose_gguf(repo, files):
        with writing(choice) as partial:
            partial.write_text(name, "utf-8")
        return _fetch_gguf(repo, name, progress)
    _convert(repo, files, converted, progress)
    return converted


def fingerprint(path: Path) -> str:
    """What identifies the weights. Also refuses a file that is missing or is not GGUF."""
    if not path.is_file():
        raise MissingModelError(f"There is no model file {path}.", "Check the path given to `main_model=`.")
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ModelError(
                f"{path} is not a GGUF file.", "Download it again: it may be a web page or a Git LFS stub."
            )
        for sample in range(_SAMPLES):
            file.seek(size * sample // _SAMPLES)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _choose_gguf(repo: str, files: list[str]) -> str | None:
    models = sorted(name for name in files if name.endswith(".gguf") and "mmproj" not in name)
    models = [name for name in models if not _SHARD.search(name) or "-00001-of-" in name]
    if preferred := [name for name in models if len(models) == 1 or _PREFERRED in name.lower()]:
        return preferred[0]
    if models:
        raise ModelError(f"{repo} has {len(models)} GGUF files.", f"Name one, such as hf:{repo}/{models[0]}.")
    return None


def _fetch_gguf(repo: str, name: str, progress: Progress) -> Path:
    """llama.cpp is given the first part of a split model, and looks for the others beside it."""
    names = [name]
    if shard := _SHARD.search(name):
        names = [f"{name[: shard.start()]}-{part + 1:05}-of-{shard[1]}.gguf" for part in range(int(shard[1]))] or names
    return _announce(repo, names, f"of {repo}/{name}", progress)()[0]


def _fetch_ready(repo: str, name: str, commit: str, progress: Progress) -> Path | None:
    """None if the hub does not offer it. A download that breaks off is an error, and no reason for a larger one."""
    try:
        download = _announce(repo, [name], f"of {repo}", progress, commit)
    except ModelError:
        return None
    return download()[0]


def _announce(
    repo: str, names: list[str], what: str, progress: Progress, commit: str | None = None
) -> Callable[[], list[Path]]:
    """Say how much is to be downloaded. Gives the download, which reports all the files as one job."""
    sizes = [downloads.size(repo, name, commit) for name in names]
    total = sum(sizes)
    job = f"Downloading {f'{total / 1e9:.1f} GB' if total >= 1e9 else f'{total / 1e6:.0f} MB'} {what}"
    if total:
        progress(job, 0, total)

    def fetch(place: int) -> Path:
        return downloads.fetch(
            repo, names[place], lambda _, n, __: progress(job, sum(sizes[:place]) + n, total), commit
        )

    return lambda: [fetch(place) for place in range(len(names))]


def _convert(repo: str, files: list[str], target: Path, progress: Progress) -> None:
    template = "chat_template.jinja" if "chat_template.jinja" in files else "tokenizer_config.json"
    shards = [name for name in files if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", name)]
    try:
        if not shards:
            raise ValueError("it has no safetensors weights")
        download = _announce(repo, shards, f"to convert once: {repo}", progress)
        from langquant.models.embedded.convert import convert, describe

        config, metadata = describe(
            *(downloads.fetch(repo, name) for name in ("config.json", "tokenizer.json", template))
        )
        weights = download()
        with writing(target) as partial:
            convert(config, metadata, weights, partial, progress)
    except ValueError as error:
        raise ModelError(
            f"{repo} has no GGUF file, and only plain Llama models can be converted: {error}.",
            "Name a GGUF edition of it, as hf:OWNER/REPO/FILE.gguf.",
        ) from error
