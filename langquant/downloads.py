"""Files from the Hugging Face Hub, the user's cache folder for what is made from them, and how a file is written.

A file that is already on this machine costs no network access. One that is written here is either whole or absent.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from langquant.errors import ModelError

PathLike = str | os.PathLike[str]
#: Told of long work: what is being done, how many bytes or steps are done, and the total if known.
Progress = Callable[[str, int, int | None], None]


def local_file(repo: str, name: str, revision: str | None = None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with _explained(repo, name):
        found = try_to_load_from_cache(repo, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def fetch(repo: str, name: str, progress: Progress | None = None, revision: str | None = None) -> Path:
    if found := local_file(repo, name, revision):
        return found
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    class Reporter(tqdm):
        """The Hub's client reports only to a progress bar, so this is one that draws nothing."""

        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.n += int(n or 0)
            if progress:
                progress(f"Downloading {repo}/{name}", self.n, self.total)

        def update_transfer(self, n: float | None = 1) -> None:
            """Having this keeps the client from opening a second bar, for the compressed bytes."""

        def set_transfer_postfix_str(self, *_: Any, **__: Any) -> None:
            pass

    with _explained(repo, name):
        return Path(hf_hub_download(repo, name, revision=revision, tqdm_class=Reporter))


def size(repo: str, name: str, revision: str | None = None) -> int:
    """The bytes that `fetch` would download."""
    if local_file(repo, name, revision):
        return 0
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    with _explained(repo, name):
        return get_hf_file_metadata(hf_hub_url(repo, name, revision=revision), timeout=30).size or 0


def list_files(repo: str) -> list[str]:
    from huggingface_hub import model_info

    with _explained(repo, "the list of files"):
        return [file.rfilename for file in model_info(repo, timeout=30).siblings or ()]


@contextlib.contextmanager
def _explained(repo: str, name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError as error:
        raise ModelError(f"{repo!r} is not a Hugging Face name.", "Write it as OWNER/REPO.") from error
    except errors.RemoteEntryNotFoundError as error:
        raise ModelError(f"{repo} has no file {name}.", "Check the repository's list of files.") from error
    except errors.RepositoryNotFoundError as error:
        raise ModelError(
            f"Hugging Face has no repository {repo} that you may read.",
            "Check the name; for a private or gated one, run `hf auth login`.",
        ) from error
    # The client passes on the errors of whichever HTTP library and download engine its version uses.
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:160].rstrip(" .") or type(error).__name__
        raise ModelError(
            f"Could not download {name} of {repo}: {cause}.",
            "Check the name, the network and the free disk space, and try again.",
        ) from error


def cached(*parts: str) -> Path:
    import platformdirs

    return platformdirs.user_cache_path("langquant").joinpath(*parts)


@contextlib.contextmanager
def writing(path: Path, *, make_folder: bool = True) -> Iterator[Path]:
    """A private place to write to, which becomes `path` only if the block ends without an error."""
    if make_folder:
        path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        partial = Path(folder, f"{path.name}.partial")
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if path.is_file():
            shutil.copymode(path, partial)
        partial.replace(path)
