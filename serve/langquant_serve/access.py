"""Who is calling, and which sessions are theirs. A key's sessions are those whose names start with its holder's."""

import hmac
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from langquant.errors import LangQuantError

SHORTEST_KEY = 16
_LARGEST_FILE = 2**20
_HOLDER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}")
_EXAMPLE = 'Write one line for each key, such as: laptop = "a long random text".'


class Refused(LangQuantError):
    """An error with the HTTP status to answer it with."""

    def __init__(self, status: int, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.status = status


class Caller(Struct, frozen=True):
    """Without keys there is no `holder`, and every session is the caller's."""

    holder: str = ""

    def owns(self, stored_name: str) -> bool:
        return stored_name.startswith(self.stored(""))

    def stored(self, name: str) -> str:
        """The store's name for the session that the caller knows as `name`."""
        return f"{self.holder}/{name}" if self.holder else name

    def shown(self, stored_name: str) -> str:
        return stored_name.removeprefix(self.stored(""))


def header(headers: Mapping[str, str], *names: str) -> str:
    """The first of these that is not empty. Clients send UTF-8, which HTTP takes for Latin-1."""
    value = next(filter(None, (headers.get(name.lower(), "").strip(" \t") for name in names)), "")
    return value.encode("latin-1").decode(errors="replace")


class Keys:
    def __init__(self, by_holder: Mapping[str, str] | None = None) -> None:
        self._by_holder = {holder: key.encode() for holder, key in (by_holder or {}).items()}

    def __bool__(self) -> bool:
        return bool(self._by_holder)

    def caller(self, headers: Mapping[str, str]) -> Caller:
        if not self:
            return Caller()
        scheme, _, given = headers.get("authorization", "").partition(" ")
        for holder, key in self._by_holder.items():
            if hmac.compare_digest(key, given.strip().encode()) and scheme.lower() == "bearer":
                return Caller(holder)
        raise Refused(401, "The API key is missing or wrong.", "Send it in the header Authorization: Bearer KEY.")


def read_keys(path: Path) -> Keys:
    """No error quotes a key."""

    def wrong(cause: str, hint: str = _EXAMPLE) -> LangQuantError:
        return LangQuantError(f"{path} is not a file of keys: {cause}.", hint)

    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise wrong("it is over 1 MB")
        keys = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise LangQuantError(
            f"{path} could not be read: {error.strerror}.", "Check the path given to --keys."
        ) from None
    except UnicodeDecodeError:
        raise wrong("it is not UTF-8 text", "Save it as UTF-8, as TOML requires.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise wrong(f"it is not TOML {''.join(re.findall(r'[(]at .*[)]', str(error)))}".strip()) from None
    for number, (holder, key) in enumerate(keys.items(), 1):
        if not _HOLDER.fullmatch(holder):
            raise wrong(f"name {number} is not up to 40 letters, digits, dots, dashes and underscores")
        if not (isinstance(key, str) and re.fullmatch(f"[!-~]{{{SHORTEST_KEY},}}", key)):
            raise wrong(f"key {number} is not a text of {SHORTEST_KEY} or more ASCII characters without spaces")
    if not keys or len(set(keys.values())) < len(keys):
        raise wrong("two names have the same key" if keys else "it has none")
    return Keys(keys)
