"""The page and its calls. Every call is a POST, so that no search is in an address and every origin is declared."""

import json

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from langquant.session.overview import Overview
from langquant.text import storable
from langquant_serve.access import Refused
from langquant_serve.guard import read_json
from langquant_serve.page import changing, document, reading
from langquant_serve.page.desk import Desk
from langquant_serve.service import Service

_CALLS: dict[str, type[reading.Call]] = {it.__name__.lower(): it for it in (*reading.CALLS, *changing.CALLS)}


def routes(service: Service) -> list[Route]:
    overview = Overview(service.archive.store.log)
    headers = {
        "Content-Security-Policy": document.policy("'self'") + "; frame-ancestors 'none'",
        "X-Frame-Options": "DENY",
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cache-Control": "no-cache",
    }

    async def home(request: Request) -> Response:
        return HTMLResponse(document.live() if request.method == "GET" else "", headers=headers)

    async def call(request: Request) -> Response:
        request.state.headers["Cache-Control"] = "no-store"
        if not (kind := _CALLS.get(request.path_params["name"])):
            raise Refused(404, "The page has no such call.", "Reload the page.")
        try:
            # By way of JSON, so that half an emoji is replaced wherever it stands.
            asked = msgspec.json.decode(storable(json.dumps(await read_json(request), ensure_ascii=False)), type=kind)
        except msgspec.DecodeError as error:
            raise Refused(400, f"The request is not one of the page's: {error}.", "Reload the page.") from None
        desk = Desk(service, overview, request.state.caller)
        body = await service.run(lambda: msgspec.json.encode(asked.answer(desk)))
        return Response(body, media_type="application/json")

    return [Route("/", home), Route("/page/{name}", call, methods=["POST"])]
