"""The user's cache folder. Anything in it can be made again, and a file there is either whole or absent."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path


def cached(*parts: str) -> Path:
    import platformdirs

    return platformdirs.user_cache_path("langquant").joinpath(*parts)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    """A place to write to, which becomes `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
