"""Stands before every route: checks Host, Origin, key and the limits, and words each error in the caller's protocol."""

import asyncio
import json
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from langquant.errors import LangQuantError, MissingModelError, ModelError, StoreError
from langquant.models.transport import is_loopback, split_address
from langquant_serve.access import Keys, Refused
from langquant_serve.service import MOST_REQUESTS, Service

LARGEST_BODY = 32 * 2**20
DEEPEST_NESTING = 64
#: A sender that stalls must not keep one of the places for ever.
BODY_SECONDS = 60

#: How a container reaches its host. Nobody can register a name under .internal.
_HOSTS = ("host.docker.internal", "host.containers.internal")
#: All that an allowed web app may call. The memory page's own routes are for the page alone.
_FOR_APPS = ("/v1/", "/api/", "/mcp")


class Guard:
    """`allowed` are further host names and origins. A server that is not `local` has keys, and any name will do."""

    def __init__(self, app: ASGIApp, service: Service, keys: Keys, allowed: Sequence[str], *, local: bool) -> None:
        self._app, self._service, self._keys, self._local = app, service, keys, local
        self._allowed = {it.lower().rstrip("/") for it in (*allowed, *_HOSTS)}
        self._running = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, added, started = Headers(scope=scope), dict[str, str](), False

        async def sending(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message).update(added | {"X-Content-Type-Options": "nosniff"})
            await send(message)

        # A route adds to these what every answer of its own must carry, an error too.
        scope["state"] = {**scope.get("state", {}), "headers": added}
        self._running += 1
        try:
            self._check_host(headers)
            added |= self._check_origin(headers, scope["path"])
            if scope["method"] == "OPTIONS":
                await Response(status_code=204)(scope, receive, sending)
                return
            if scope["path"] != "/":  # The page is the same for everybody, and asks for the key itself.
                scope["state"]["caller"] = self._keys.caller(headers)
            if self._running > MOST_REQUESTS:
                added["Retry-After"] = "1"
                raise Refused(429, f"The server is answering {MOST_REQUESTS} requests already.", "Try again shortly.")
            body = await _body(headers, receive)
            if scope["path"] == "/mcp" and body:
                _parsed(body)  # The SDK reads it by itself, and has no limit on nesting.
            await self._app(scope, _replaying(body, receive), sending)
        except ClientDisconnect:
            pass
        except Exception as error:
            status, text = described(self._service, error)
            if not started:
                await json_response(error_body(scope["path"], status, text), status)(scope, receive, sending)
        finally:
            self._running -= 1

    def _check_host(self, headers: Headers) -> None:
        """A web page can point a name of its own at 127.0.0.1, and would then count as the same origin."""
        address = f"http://{headers.get('host', 'localhost')}"
        name = parts.hostname if (parts := split_address(address)) else None
        if self._local and not (name and (is_loopback(address) or name in self._allowed)):
            raise Refused(403, "The Host header is not a name of this server.", "Allow the name with --allow NAME.")

    def _check_origin(self, headers: Headers, path: str) -> dict[str, str]:
        origin = headers.get("origin")
        if origin is None or (split_address(origin) and urlsplit(origin).netloc == headers.get("host")):
            return {}
        if origin.lower() not in self._allowed or not path.startswith(_FOR_APPS):
            hint = "Allow a chat app's origin with --allow, as in --allow http://localhost:3000."
            raise Refused(403, "The request comes from a web page of another origin.", hint)
        return {
            "Access-Control-Allow-Origin": origin,
            "Access-Control-Allow-Methods": "GET, POST, DELETE",
            "Access-Control-Allow-Headers": headers.get("access-control-request-headers", ""),
            "Access-Control-Expose-Headers": "X-LangQuant-Session, X-LangQuant-Version",
            "Vary": "Origin",
        }


async def _body(headers: Headers, receive: Receive) -> bytes:
    too_large = Refused(
        413, f"The request is over {LARGEST_BODY // 2**20} MB.", "Send fewer or smaller images or files."
    )
    if int(headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while more:
                if (message := await receive())["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > LARGEST_BODY:
                    raise too_large
    except TimeoutError:
        raise Refused(408, f"The request did not arrive within {BODY_SECONDS} seconds.", "Try again.") from None
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again


async def read_json(request: Request) -> dict[str, Any]:
    return _parsed(await request.body())


def _parsed(body: bytes) -> dict[str, Any]:
    too_deep = Refused(400, f"The request is nested more than {DEEPEST_NESTING} levels deep.", "Flatten it.")
    try:
        # Not msgspec's parser, which would refuse a whole history for half an emoji.
        value = json.loads(body, parse_constant=_no_number)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise Refused(400, f"The request is not JSON: {cause}.", "Send one JSON object.") from None
    if not isinstance(value, dict):
        raise Refused(400, "The request is not a JSON object.", "Send one JSON object.")
    level: list[Any] = [value]
    for _ in range(DEEPEST_NESTING):
        inside = (it.values() if type(it) is dict else it for it in level)
        if not (level := [it for values in inside for it in values if type(it) is dict or type(it) is list]):
            return value
    raise too_deep


def _no_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def json_response(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


def described(service: Service, error: Exception) -> tuple[int, str]:
    """The status and the words for the caller. What the operator can mend is logged too, without any user's text."""
    if isinstance(error, HTTPException):
        return error.status_code, f"{error.detail}. The routes are listed in docs/serve.md."
    if not isinstance(error, LangQuantError):
        # An exception's own words may quote the conversation.
        places = "".join(traceback.format_tb(error.__traceback__))
        service.archive.notify(f"A request failed with {type(error).__name__}, at:\n{places}")
        return 500, f"LangQuant failed with {type(error).__name__}. Its log says where."
    text = service.spelled(str(error))
    if isinstance(error, ModelError | StoreError):
        service.archive.notify(str(error))
    if isinstance(error, ModelError):
        return error.status or (404 if isinstance(error, MissingModelError) else 502), error.reason or text
    return error.status if isinstance(error, Refused) else 500 if isinstance(error, StoreError) else 400, text


def error_body(path: str, status: int, text: str) -> dict[str, Any]:
    """In OpenAI's shape under /v1, and otherwise in Ollama's."""
    if not path.startswith("/v1/"):
        return {"error": text}
    kinds = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}
    kind = kinds.get(status, "invalid_request_error" if status < 500 else "server_error")
    return {"error": {"message": text, "type": kind, "param": None, "code": None}}
