"""The two servers: the proxy with its page, and MCP on standard input and output."""

import gc
import importlib.util
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from langquant import LangQuantError
from langquant_cli import opening, out
from langquant_cli.flags import respelled
from langquant_cli.options import Choices, Folder, Place, Servers, switch

if TYPE_CHECKING:
    from langquant_serve.service import Service


def serve(
    choices: Choices,
    servers: Servers,
    store: Folder = None,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where to listen.")] = "127.0.0.1:11534",
    keys: Annotated[
        Path | None, Option(metavar="FILE.toml", help='API keys, as lines of NAME = "KEY". Needed beyond loopback.')
    ] = None,
    allow: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A further host name of this server, or a web app's origin. May be repeated."),
    ] = None,
    open_page: Annotated[bool, switch("--open", help="Open the memory page in a browser.")] = False,
) -> None:
    """Put this memory under any chat app: speak the OpenAI and Ollama protocols and MCP, and show the memory page.

    The settings are those of new sessions. The model that a client names is the one that answers.
    """
    progress = out.Progress()
    service = _service(Place(store), choices, servers, progress)
    from langquant_serve import access, app

    known = access.read_keys(keys) if keys else access.Keys()
    with closing(app.listener(listen, known)) as listening, closing(service.equipment):
        server, url = app.server(service, known, allow or (), listening), app.url_of(listening)
        progress.stop()
        gc.freeze()  # Or a request would now and then wait for a search through all that has been loaded.
        out.remark(
            ("LangQuant", "bold"), f" is at {url}", (f" · for OpenAI clients, {url}/v1 · Ctrl-C stops it", "dim")
        )
        if open_page:
            import webbrowser

            webbrowser.open(url)
        server.run([listening])


def mcp(place: Place, choices: Choices) -> None:
    """Give an MCP host this memory as tools, on standard input and output.

    A call that names no session uses that of -s, or else "agent". The settings are those of new sessions.
    """
    service = _service(place, choices, Servers(), None)
    from langquant_serve import access, agent

    agent.server(service, access.Keys(), place.session or agent.DEFAULT_SESSION).run()


def _service(place: Place, choices: Choices, servers: Servers, progress: out.Progress | None) -> "Service":
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn", "mcp"))):
        raise LangQuantError("The server is not installed.", 'In a clone of LangQuant, run: pip install ".[serve]"')
    from langquant_serve.service import Service

    return Service(opening.archive_at(place), servers.equipment(progress), choices.given(), respelled)
