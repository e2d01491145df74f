"""Puts the routes together behind the guard, and listens."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from langquant.errors import LangQuantError
from langquant.models.ollama import parse_host
from langquant.models.transport import is_loopback, split_address
from langquant_serve import agent
from langquant_serve.access import Keys
from langquant_serve.guard import LARGEST_BODY, Guard
from langquant_serve.page import routes as page
from langquant_serve.proxy.routes import Proxy
from langquant_serve.service import Service

#: After Ctrl-C, replies that are under way get this long to end.
_GRACE_SECONDS = 3


def listener(address: str, keys: Keys) -> socket.socket:
    """A socket at HOST:PORT. Port 0 takes any that is free."""
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port[:6]) < 2**16 and split_address(f"http://{host}")):
        raise LangQuantError(f"Cannot listen on {address!r}.", "Give --listen a HOST:PORT, such as 127.0.0.1:11534.")
    try:
        family, *_, place = socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM)[0]
        if not (keys or _is_local(str(place[0]))):
            raise LangQuantError(
                f"Other machines could reach {address}, and read and change every session.",
                "Name a file of API keys with --keys, or listen on 127.0.0.1.",
            )
        return socket.create_server(place, family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        raise LangQuantError(f"Cannot listen on {address}: {error}.", "Give --listen another address.") from None


def application(service: Service, keys: Keys, allowed: Sequence[str], *, local: bool) -> Starlette:
    def to_the_guard(request: Request, error: Exception) -> Response:
        raise error

    proxy, tools = Proxy(service), agent.server(service, keys)
    # The guard checks Host and Origin, for these routes as for all.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    mcp = tools.streamable_http_app(
        stateless_http=True, json_response=True, transport_security=unchecked, max_request_body_size=LARGEST_BODY
    )
    proxy.prepare()

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with tools.session_manager.run():
            yield
        await asyncio.to_thread(proxy.memory.wait)

    app = Starlette(
        routes=[*proxy.routes(), Route("/mcp", mcp, methods=["POST"]), *page.routes(service)],
        lifespan=lifespan,
        middleware=[Middleware(Guard, service, keys, allowed, local=local)],
        exception_handlers={HTTPException: to_the_guard},
    )
    app.state.memory = proxy.memory
    return app


def server(service: Service, keys: Keys, allowed: Sequence[str], listening: socket.socket) -> uvicorn.Server:
    endpoints, port = service.equipment.endpoints, listening.getsockname()[1]
    for url in (parse_host(endpoints.ollama_url), *filter(None, [endpoints.base_url])):
        if (
            (parts := split_address(url if "://" in url else f"http://{url}"))
            and parts.port == port
            and is_loopback(parts.geturl())
        ):
            hint = "Point --host or OLLAMA_HOST, and --base-url, at the model's own server."
            raise LangQuantError(f"The server would send its requests to itself, at port {port}.", hint)
    app = application(service, keys, allowed, local=_is_local(listening.getsockname()[0]))
    # No access log: an address may hold a search or a session's name.
    config = uvicorn.Config(
        app, ws="none", log_level="critical", access_log=False, timeout_graceful_shutdown=_GRACE_SECONDS
    )
    return uvicorn.Server(config)


def url_of(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _is_local(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
