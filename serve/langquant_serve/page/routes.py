"""The page's routes."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from langquant_serve.service import Service


def routes(service: Service) -> list[Route]:
    async def home(request: Request) -> Response:
        return PlainTextResponse("LangQuant is running.")

    return [Route("/", home)]
