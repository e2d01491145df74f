"""HTTP to one model server. Whatever goes wrong leaves here as a `ModelError` with a cause and a next step."""

import contextlib
import ipaddress
import json
import re
import socket
import threading
import weakref
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import SplitResult, urlsplit

import msgspec

from langquant.errors import MissingModelError, ModelError
from langquant.text import printable

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

#: A server that is up accepts a connection at once, however busy its model is.
_CONNECT_SECONDS = 10.0

#: How Ollama, llama.cpp, vLLM and LM Studio word a prompt that does not fit.
_OVERFLOW = re.compile(r"context[ _](?:length|size|window)|maximum model length", re.IGNORECASE)

#: Servers append the prompt or the answer that they choked on after one of these. Errors are stored with the state,
#: so the quotation stops there.
_QUOTATION = re.compile(r"[:{\[\n]\s*['\"{\[]|\bat pos \d|\braw=|\n")
_QUOTED_CHARACTERS = 200


class Hints(msgspec.Struct, frozen=True, kw_only=True):
    """The next steps that differ from one kind of server to another."""

    down: str
    address: str
    key: str
    window: str
    missing: str


class RefusedError(ModelError):
    """The server answered, with an error. To a question that not every server knows, that only means no."""


class Connection:
    """Usable from any thread, and again after `close`. Pickling keeps the address and drops the sockets."""

    def __init__(self, label: str, url: str, hints: Hints, timeout: float, api_key: str = "") -> None:
        self.url = url
        self._arguments = (label, url, hints, timeout, api_key)
        self._hints = hints
        self._timeout = timeout
        self._api_key = api_key
        self._whom = f"{label} at {without_login(url)}"
        self._who = self._whom[0].upper() + self._whom[1:]
        self._client: httpx.Client | None = None
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, self._arguments

    def ask(self, url: str, shape: type[T], body: dict[str, Any] | None = None, *, model: str = "") -> T:
        """GET, or POST `body`. With `model`, a 404 means that the server does not have it."""
        with self._open(url, body, model) as response:
            return self.decode(response.read(), shape)

    def ask_if_known(self, url: str, shape: type[T], body: dict[str, Any] | None = None) -> T | None:
        try:
            return self.ask(url, shape, body)
        except RefusedError:
            return None

    def lines(self, url: str, body: dict[str, Any], *, model: str = "") -> Generator[bytes]:
        """The lines of a streamed answer. Closing this hangs up, which makes the server stop generating."""
        with self._open(url, body, model) as response:
            # httpx's own `iter_lines` also breaks at U+0085 and U+2028, which JSON leaves unescaped.
            pending = bytearray()
            for block in response.iter_bytes():
                pending += block
                if b"\n" in block:
                    *whole, pending = pending.split(b"\n")
                    yield from (bytes(line) for line in whole if line.strip())
            if pending.strip():
                yield bytes(pending)

    def decode(self, data: bytes, shape: type[T]) -> T:
        try:
            # Not msgspec's parser, which would refuse a whole answer for one lone surrogate.
            value = json.loads(data)
            if isinstance(value, dict) and value.get("error"):
                raise self._refusal(_error_text(value), "reported an error")
            return msgspec.convert(value, shape)
        except (ValueError, RecursionError, msgspec.ValidationError):
            raise RefusedError(f"{self._who} did not answer with the JSON expected.", self._hints.address) from None

    def stopped_early(self) -> ModelError:
        return ModelError(
            f"{self._who} stopped before the answer was complete: the model kept repeating itself, or the server died.",
            "Try again; if it happens again, reword the message or look at the server's log.",
        )

    def close(self) -> None:
        """Hang up. A call that another thread is waiting on fails there with a `ModelError`."""
        with self._lock:
            client, self._client = self._client, None
            sockets = list(self._sockets)
        # Merely closing a socket neither wakes the thread that reads it nor tells the server.
        for open_socket in sockets:
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
        if client is not None:
            client.close()

    @contextlib.contextmanager
    def _open(self, url: str, body: dict[str, Any] | None, model: str) -> Iterator["httpx.Response"]:
        import httpx

        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        try:
            with self._connect().stream(method, url, content=content, extensions={"trace": self._trace}) as response:
                if not response.is_success:
                    raise self._status_error(response.status_code, response.read(), model)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise ModelError(f"Cannot reach {self._whom} ({_brief(str(error))}).", self._hints.down) from error
        except httpx.TimeoutException as error:
            raise ModelError(
                f"{self._who} sent nothing for {self._timeout:g} seconds.",
                "It may be busy or short of memory. Try again, or use a smaller model or `approx_token_budget=`.",
            ) from error
        except (httpx.InvalidURL, UnicodeError) as error:
            raise ModelError(f"The address of {self._whom} cannot be used.", self._hints.address) from error
        except httpx.HTTPError as error:
            raise ModelError(
                f"The connection to {self._whom} broke before the answer was complete.",
                "Check that the server is still running, and try again.",
            ) from error

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._sockets.add(details["return_value"].get_extra_info("socket"))

    def _connect(self) -> "httpx.Client":
        import httpx

        with self._lock:
            if self._client is None:
                headers = {"Content-Type": "application/json"}
                if self._api_key:
                    headers["Authorization"] = f"Bearer {self._api_key}"
                timeout = httpx.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS))
                try:
                    # httpx would send even loopback traffic, and so every prompt, through HTTP_PROXY.
                    self._client = httpx.Client(headers=headers, timeout=timeout, trust_env=not _is_loopback(self.url))
                except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
                    raise ModelError(
                        f"The proxy or certificate settings do not allow a connection to {self._whom}.",
                        "Check ALL_PROXY, HTTP_PROXY, HTTPS_PROXY and SSL_CERT_FILE.",
                    ) from error
            return self._client

    def _status_error(self, status: int, content: bytes, model: str) -> ModelError:
        try:
            said = _error_text(json.loads(content))
        except (ValueError, RecursionError):
            said = ""
        if status in (401, 403):
            return ModelError(f"{self._who} refused access (HTTP {status}).", self._hints.key)
        if status == 404 and model and said:
            return MissingModelError(f"{self._who} has no model {model}.", self._hints.missing.format(model=model))
        if status < 400 or status in (404, 405):
            return RefusedError(f"{self._who} does not know this request (HTTP {status}).", self._hints.address)
        if status in (429, 503):
            return ModelError(f"{self._who} is busy or still loading (HTTP {status}).", "Try again in a moment.")
        return self._refusal(said, f"failed with HTTP {status}")

    def _refusal(self, said: str, what: str) -> RefusedError:
        if _OVERFLOW.search(said):
            return RefusedError(
                f"The request is too long for the model's window: {_brief(said)}.",
                f"Shorten the message, lower `approx_token_budget=`, or {self._hints.window}.",
            )
        cause = f": {_brief(said)}" if said else ""
        return RefusedError(f"{self._who} {what}{cause}.", "Try again; the server's log may say more.")


def split_address(url: str) -> SplitResult | None:
    """The parts of an HTTP address, or None if `url` is not one."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return parts if usable and url.isprintable() and not re.search(r"[\s?#]", url) else None


def without_login(url: str) -> str:
    return re.sub(r"^(\w+://)?[^/]*@", r"\1", url)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _error_text(value: object) -> str:
    """Servers send `{"error": TEXT}`, `{"error": {"message": TEXT}}` or `{"message": TEXT}`."""
    while isinstance(value, dict):
        value = value.get("error") or value.get("message")
    return value if isinstance(value, str) else ""


def _brief(said: str) -> str:
    return printable(_QUOTATION.split(said[:_QUOTED_CHARACTERS])[0]).strip(" .:")
