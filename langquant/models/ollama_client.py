"""The `ollama` package's client, sending through a `Connection`.

So it keeps the proxy rule, the timeout and the errors of every other server, and its own headers, which would show
OLLAMA_API_KEY to any host, are never sent.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

import httpx

from langquant.models.transport import Connection, without_login

try:
    from ollama import Client
except (ImportError, ValueError, OSError, httpx.InvalidURL):
    # On import, the package builds a client from the environment. We never use that one, so a SOCKS proxy or an
    # OLLAMA_HOST that it cannot read must not stop us.
    _names = [name for name in os.environ if name.upper().endswith(("_PROXY", "OLLAMA_HOST", "SSL_CERT_FILE"))]
    _hidden = {name: os.environ.pop(name) for name in _names}
    try:
        from ollama import Client
    finally:
        os.environ.update(_hidden)

__all__ = ["Client", "client"]


@contextlib.contextmanager
def client(server: Connection, added: dict[str, Any], model: str) -> Iterator[Client]:
    """A client whose requests also have the fields `added`. Leaving the block hangs up."""
    with contextlib.ExitStack() as calls:

        def send(request: httpx.Request) -> httpx.Response:
            body = json.loads(request.content) | added if request.content else None
            url = f"{server.url}/api/{request.url.path.rpartition('/')[2]}"
            lines = calls.enter_context(contextlib.closing(server.lines(url, body, model=model)))
            # Written again as ASCII, because the package would also end a line at U+0085.
            return httpx.Response(
                200, content=(f"{json.dumps(server.decode(line, dict))}\n".encode() for line in lines)
            )

        try:
            # Despite its name, this is simply httpx's transport that calls a function.
            yield Client(without_login(server.url), transport=httpx.MockTransport(send), trust_env=False)
        except ValueError:
            # The package's complaint would quote the answer.
            raise server.garbled() from None
