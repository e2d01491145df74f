"""HTTP to one model server. Whatever goes wrong leaves here as a `ModelError` with a cause and a next step."""

import contextlib
import ipaddress
import itertools
import json
import logging
import re
import socket
import threading
import time
import weakref
from collections.abc import AsyncGenerator, Callable, Collection, Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import SplitResult, urlsplit

import msgspec

from langquant.errors import MissingModelError, ModelError
from langquant.models import reasons

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

#: A server that is up accepts a connection at once, however busy its model is.
_CONNECT_SECONDS = 10.0

#: How Ollama, llama.cpp, vLLM and LM Studio word a prompt that does not fit.
_OVERFLOW = re.compile(r"context[ _](?:length|size|window)|maximum model length", re.IGNORECASE)

#: A 429 that no waiting mends, as OpenAI words it.
_NO_CREDIT = b"insufficient_quota"
#: A rate limit is waited out this many times. If the server names no time, the waits are 1, 2, 4 … seconds.
_WAITS = 6


class Hints(msgspec.Struct, frozen=True, kw_only=True):
    """The next steps that differ from one kind of server to another."""

    down: str
    address: str
    key: str
    window: str
    missing: str


class RefusedError(ModelError):
    """The server answered, with an error. To a question that not every server knows, that only means no."""


class DeniedError(ModelError):
    """The server wants another key or login."""


class Connection:
    """Usable from any thread, and again after `close`. Pickling keeps the address and drops the sockets."""

    def __init__(self, label: str, url: str, hints: Hints, timeout: float, api_key: str = "") -> None:
        self.url = url
        self._arguments = (label, url, hints, timeout, api_key)
        self._hints = hints
        self._timeout = min(timeout, 2e6)  # A socket takes no more than 24 days.
        self._api_key = api_key
        self._whom = f"{label} at {without_login(url)}"
        self._who = self._whom[0].upper() + self._whom[1:]
        self._client: httpx.Client | None = None
        self._async_client: httpx.AsyncClient | None = None
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._hung_up = threading.Event()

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

    def lines(self, url: str, body: dict[str, Any] | None, *, model: str = "") -> Generator[bytes]:
        """The lines of a streamed answer. Closing this hangs up, which makes the server stop generating."""
        with self._open(url, body, model) as response:
            pending = bytearray()
            for block in response.iter_bytes():
                yield from _whole_lines(pending, block)
            yield from _whole_lines(pending, b"\n")

    async def relayed(self, url: str, body: dict[str, Any] | None, *, model: str = "") -> AsyncGenerator[bytes]:
        """`lines`, for one event loop. A rate limit is not waited out: whoever made the request decides that."""
        import httpx

        if self._async_client is None:
            self._async_client = self._made(httpx.AsyncClient, httpx.AsyncHTTPTransport)
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        with self._explained():
            async with self._async_client.stream(method, url, content=content) as response:
                if not response.is_success:
                    await response.aread()
                    error = self._status_error(response, body or (), model)
                    # The key that was refused is ours, not the caller's.
                    if response.status_code >= 400 and not isinstance(error, DeniedError):
                        error.status = response.status_code
                        error.reason = self._without_key(reasons.of_body(response.content))
                    raise error
                pending = bytearray()
                async for block in response.aiter_bytes():
                    for line in _whole_lines(pending, block):
                        yield line
                for line in _whole_lines(pending, b"\n"):
                    yield line

    def decode(self, data: bytes, shape: type[T]) -> T:
        try:
            # Not msgspec's parser, which would refuse a whole answer for one lone surrogate.
            value = json.loads(data)
            if isinstance(value, dict) and value.get("error"):
                raise self._refusal(reasons.of_value(value), "reported an error")
            return msgspec.convert(value, shape)
        except (ValueError, RecursionError, msgspec.ValidationError):
            raise self.garbled() from None

    def garbled(self) -> RefusedError:
        return RefusedError(f"{self._who} did not answer with the JSON expected.", self._hints.address)

    def said_nothing(self) -> ModelError:
        return ModelError(
            f"{self._who} sent an empty answer, as some servers do when the request is too long for the window.",
            f"Try again, lower `approx_token_budget=`, or {self._hints.window}.",
        )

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
            self._hung_up.set()
            self._hung_up = threading.Event()
        # Merely closing a socket neither wakes the thread that reads it nor tells the server.
        for open_socket in sockets:
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
        if client is not None:
            client.close()

    @contextlib.contextmanager
    def _open(self, url: str, body: dict[str, Any] | None, model: str) -> Iterator["httpx.Response"]:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        hung_up, patience = self._hung_up, self._timeout
        with self._explained():
            for waits in itertools.count():
                with self._connect().stream(
                    method, url, content=content, extensions={"trace": self._trace}
                ) as response:
                    if response.is_success:
                        yield response
                        return
                    response.read()
                seconds = _wait_asked(response, 2.0**waits)
                if seconds is None or seconds > patience or waits == _WAITS:
                    raise self._status_error(response, body or (), model)
                logging.getLogger("langquant").warning(f"{self._who} is busy; trying again in {seconds:.3g} s.")
                patience -= seconds
                if _pause(hung_up, seconds):
                    raise ModelError("The call was interrupted.")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        import httpx

        try:
            yield
        except KeyboardInterrupt:
            self._client = None  # Its pool may have been left locked, and would hang the next call or `close`.
            raise
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise ModelError(f"Cannot reach {self._whom} ({reasons.brief(str(error))}).", self._hints.down) from error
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
                self._client = self._made(httpx.Client, httpx.HTTPTransport)
            return self._client

    def _made(self, client: Callable[..., T], transport: Callable[..., object]) -> T:
        import httpx

        # llama.cpp's router at times drops a connection that it has offered to keep, failing the next call.
        headers = {"Content-Type": "application/json", "Connection": "close"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        timeout = httpx.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS))
        limits = httpx.Limits(max_connections=None)
        try:
            # httpx would send even loopback traffic, and so every prompt, through HTTP_PROXY.
            trusted = not is_loopback(self.url)
            # A client that is given its transport uses no proxy.
            direct = transport(limits=limits) if trusted and _in_no_proxy_range(self.url) else None
            return client(headers=headers, timeout=timeout, limits=limits, trust_env=trusted, transport=direct)
        except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
            raise ModelError(
                f"The proxy or certificate settings do not allow a connection to {self._whom}.",
                "Check ALL_PROXY, HTTP_PROXY, HTTPS_PROXY and SSL_CERT_FILE.",
            ) from error

    def _status_error(self, response: "httpx.Response", fields: Collection[str], model: str) -> ModelError:
        status, reason = response.status_code, reasons.of_body(response.content)
        http = f"(HTTP {status}){self._because(reason, fields)}"
        if status in (401, 403):
            return DeniedError(f"{self._who} refused access {http}.", self._hints.key)
        if status == 402 or _NO_CREDIT in response.content:
            return ModelError(f"{self._who} says that the account is out of credit {http}.", "Check its billing.")
        if status == 404 and model and reason and response.content.lstrip().startswith((b"{", b"[")):
            hint = self._hints.missing.format(model=model)
            return MissingModelError(f"{self._who} has no model {model}{self._because(reason)}.", hint)
        if status < 400 or status in (404, 405):
            return RefusedError(f"{self._who} does not know this request {http}.", self._hints.address)
        if status in (429, 503):
            when = f"{seconds:.0f} seconds" if (seconds := _wait_asked(response, 0)) else "a moment"
            return ModelError(f"{self._who} is busy or still loading {http}.", f"Try again in {when}.")
        return self._refusal(reason, f"failed with HTTP {status}", fields)

    def _refusal(self, reason: str, what: str, fields: Collection[str] = ()) -> RefusedError:
        message, hint = f"{self._who} {what}", "Try again; the server's log may say more."
        if _OVERFLOW.search(reason):
            message = "The request is too long for the model's window"
            hint = f"Shorten the message, lower `approx_token_budget=`, or {self._hints.window}."
        error = RefusedError(f"{message}{self._because(reason, fields)}.", hint)
        error.reason = self._without_key(reason)
        return error

    def _because(self, reason: str, fields: Collection[str] = ()) -> str:
        return f": {brief}" if (brief := reasons.brief(self._without_key(reason), fields)) else ""

    def _without_key(self, reason: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(self._api_key)}(?!\w)", "…", reason) if self._api_key else reason


def _whole_lines(pending: bytearray, block: bytes) -> list[bytes]:
    """Adds `block`, and takes out the lines that are whole.

    httpx's own `iter_lines` also breaks at U+0085 and U+2028, which JSON leaves unescaped.
    """
    pending += block
    if b"\n" not in block:
        return []
    *whole, pending[:] = pending.split(b"\n")
    return [bytes(line) for line in whole if line.strip()]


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


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _in_no_proxy_range(url: str) -> bool:
    """httpx reads NO_PROXY's names and addresses, but not a range such as 192.168.0.0/16."""
    from urllib.request import getproxies

    for entry in getproxies().get("no", "").split(","):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(urlsplit(url).hostname or "") in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False


def _wait_asked(response: "httpx.Response", unsaid: float) -> float | None:
    """The seconds until a refused request may be sent again, or None if waiting will not help."""
    from email.utils import mktime_tz, parsedate_tz

    if response.status_code not in (429, 503) or _NO_CREDIT in response.content:
        return None
    after = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", after):
        return float(after)
    with contextlib.suppress(ValueError, OverflowError):
        if date := parsedate_tz(after):
            return max(0.0, mktime_tz(date) - time.time())
    return unsaid if response.status_code == 429 else None


def _pause(hung_up: threading.Event, seconds: float) -> bool:
    """Whether the wait was cut short."""
    return hung_up.wait(seconds)
