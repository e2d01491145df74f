"""The routes of the two protocols, and a request's way through them.

The model is sent the client's system text, the scaffold and the current exchange. That request is made in `_prompted`.
"""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from langquant.errors import LangQuantError
from langquant.models import base, is_embedded
from langquant.models.prefix import WARM_TOKENS
from langquant.session.served.turns import Shown
from langquant.text import promptable
from langquant_serve import access
from langquant_serve.access import Refused
from langquant_serve.guard import described, error_body, json_response, read_json
from langquant_serve.protocols import ollama, openai, responses, upstream
from langquant_serve.protocols.chat import Chat, Json, Message, Reply, Writer, checked
from langquant_serve.proxy.history import History, is_side_request, split, without_reasoning
from langquant_serve.proxy.memory import Memory
from langquant_serve.proxy.models import DIRECT, Models
from langquant_serve.proxy.seats import Ids, Turn
from langquant_serve.service import Service

Read = Callable[[Json], tuple[Chat, Writer]]

#: How the ids of Open WebUI's temporary chats start. It has promised its user that those are not kept.
_TEMPORARY = ("temporary:", "local:")


class Proxy:
    def __init__(self, service: Service) -> None:
        self._service, self.models, self.memory = service, Models(service), Memory(service)
        self._running = 0
        #: The warm-up that waits for the model server to be idle, and the one that is under way.
        self._next_warm_up: Callable[[], Awaitable[None]] | None = None
        self._warming: asyncio.Future[None] | None = None

    def prepare(self) -> None:
        """Load what the first request would wait for, and finish what a crash left."""
        equipment, settings = self._service.equipment, self.models.settings
        if is_embedded(settings.model):
            equipment.fitted(settings)
        equipment.judge(settings)
        self.memory.resume()

    def routes(self) -> list[Route]:
        def getter(path: str, get: Callable[[], Awaitable[Json]]) -> Route:
            async def endpoint(request: Request) -> Response:
                return json_response(await get())

            return Route(path, endpoint)

        async def show(request: Request) -> Response:
            body = await read_json(request)
            name = checked(body.get("model") or body.get("name") or "", str)
            return json_response(await self.models.show(name, bool(body.get("verbose"))))

        async def embed(request: Request) -> Response:
            return json_response(await self.models.embed(request.url.path, await read_json(request)))

        async def one_model(request: Request) -> Response:
            name = request.path_params["name"]
            if found := next((it for it in (await self.models.listed())["data"] if it["id"] == name), None):
                return json_response(found)
            raise Refused(404, "This server has no such model.", "Choose one from its list.")

        readers: dict[str, Read] = {
            "/v1/chat/completions": openai.read,
            "/v1/responses": responses.read,
            "/api/chat": ollama.read,
            "/api/generate": functools.partial(ollama.read, bare=True),
        }
        return [
            *(
                Route(path, _Cancelling(functools.partial(self._answer, it)), methods=["POST"])
                for path, it in readers.items()
            ),
            getter("/v1/models", self.models.listed),
            Route("/v1/models/{name:path}", one_model),
            getter("/api/tags", self.models.tags),
            getter("/api/ps", self.models.running),
            getter("/api/version", self.models.version),
            *(Route(it, embed, methods=["POST"]) for it in ("/v1/embeddings", "/api/embed", "/api/embeddings")),
            Route("/api/show", show, methods=["POST"]),
        ]

    async def _answer(self, read: Read, request: Request, body: Json, send: Send) -> None:
        chat, writer = read(body)
        self._running += 1
        turn = None
        try:
            spec = self.models.spec(chat.model)
            turn = _turn(request, chat, spec)
            if turn is not None and await self._service.run(self.memory.begin, turn):
                await self._with_memory(turn, chat, writer, request, send)
            else:
                model = await self._service.run(self.models.sized, self.models.for_side_request(spec), chat)
                await self._relay(model, chat, writer, request, send)
        finally:
            if turn:
                turn.over = True
            self._running -= 1
            self._warm_if_idle()

    async def _with_memory(self, turn: Turn, chat: Chat, writer: Writer, request: Request, send: Send) -> None:
        shown, loop, self._next_warm_up = turn.shown, asyncio.get_running_loop(), None
        # HTTP's headers are Latin-1, and a name is sent as the bytes of its UTF-8.
        name = turn.ids.caller.shown(turn.seat.name).encode().decode("latin-1")
        request.state.headers |= {"X-LangQuant-Session": name, "X-LangQuant-Version": str(shown.version)}
        chat = _prompted(chat, turn.history, shown.text, self._service.choices)
        model = await self._service.run(self.models.sized, shown.settings, chat, (shown.text, shown.tokens))

        def updated(after: Shown) -> None:
            warm_up = functools.partial(self._warm_up, model, chat, _system(turn.history, after.text))
            with suppress(RuntimeError):  # The server has stopped.
                loop.call_soon_threadsafe(self._warm_if_idle, warm_up)

        async def store(reply: Reply) -> None:
            choice, usage = reply.choice(), reply.usage
            # Of several answers, and of one that is not sure to be a reply, the next history says which was kept.
            if len(reply.choices) == 1 and without_reasoning(choice.text).strip() and not choice.calls:
                ending = base.Ending(
                    choice.finish == "length", usage.get("prompt_tokens"), usage.get("completion_tokens")
                )
                if not turn.history.unconfirmed:
                    await self._service.run(self.memory.finish, turn, choice.text, ending, updated)

        await self._relay(model, chat, writer, request, send, store)

    async def _relay(
        self,
        model: base.Model,
        chat: Chat,
        writer: Writer,
        request: Request,
        send: Send,
        store: Callable[[Reply], Awaitable[None]] | None = None,
    ) -> None:
        """The status waits for the model's first words, so that a refusal has its own. The end waits for `store`."""
        reply, begun = Reply(), False

        async def write(text: str, *, more: bool = True) -> None:
            nonlocal begun
            if not begun:
                headers = [(b"content-type", writer.media_type.encode()), (b"cache-control", b"no-cache")]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
            begun = True
            await send({"type": "http.response.body", "body": text.encode(), "more_body": more})

        try:
            if chat.messages or model.info().server.startswith("ollama"):
                async with aclosing(upstream.stream(model, chat, reply)) as pieces:
                    async for piece in pieces:
                        if chat.stream:
                            await write(writer.piece(piece))
            else:
                reply.choice().finish = "load"
            if store:
                await store(reply)
        except (Exception, asyncio.CancelledError) as cause:
            # Unless the client has hung up, only a shutdown cancels a reply.
            stopped = Refused(503, "The server was stopped during the reply.", "Send the message again once it runs.")
            error = cause if isinstance(cause, Exception) else stopped
            if not begun:
                raise error from None
            await write(writer.error(error_body(request.url.path, *described(self._service, error))), more=False)
            return
        if chat.stream:
            await write(writer.end(reply), more=False)
        else:
            await json_response(writer.whole(reply))(request.scope, request.receive, send)

    def _warm_if_idle(self, warm_up: Callable[[], Awaitable[None]] | None = None) -> None:
        """Only the chat that spoke last is warmed up, and only while it keeps nobody waiting."""
        self._next_warm_up = warm_up or self._next_warm_up
        if self._next_warm_up and not self._running and not (self._warming and not self._warming.done()):
            self._warming, self._next_warm_up = asyncio.ensure_future(self._next_warm_up()), None
            self._warming.add_done_callback(lambda done: None if done.cancelled() else self._warm_if_idle())

    async def _warm_up(self, model: base.Model, chat: Chat, system: str) -> None:
        """A server that fails here fails the next turn too, and is reported then."""
        native = chat.native or {}
        options = native.get("options", {})
        if not model.warms() or native.get("keep_alive") in (0, "0", "0s", "0m"):
            return
        with suppress(LangQuantError):
            known = {*ollama.SAMPLING, *ollama.SAMPLING_BEYOND, "num_ctx", "num_predict"}
            if not (chat.options.get("tools") or "keep_alive" in native or options.keys() - known):
                request = base.Request(system=system, prompt=".", max_tokens=1, temperature=0.0)
                await self._service.run(model.warm, request)
                return
            # Tools are part of the prompt's start, and Ollama loads a model anew for other options.
            kept = {name: chat.options[name] for name in ("tools",) if name in chat.options}
            chat = replace(chat, messages=[Message("system", system), Message("user", ".")])
            chat.options = kept | {"max_tokens": WARM_TOKENS}
            chat.native = chat.native and native | {"options": options | {"num_predict": WARM_TOKENS}, "format": ""}
            async for _ in upstream.stream(model, chat, Reply()):
                pass


class _Cancelling:
    """Runs an endpoint until it ends or the client hangs up."""

    def __init__(self, answer: Callable[[Request, Json, Send], Awaitable[None]]) -> None:
        self._answer = answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        work = asyncio.ensure_future(self._answer(request, await read_json(request), send))
        hung_up = asyncio.ensure_future(receive())  # The body has been read, so nothing else can come.
        hung_up.add_done_callback(lambda _: work.cancel())
        try:
            await work
        except asyncio.CancelledError:
            if not hung_up.done():
                raise
        finally:
            hung_up.cancel()


def _turn(request: Request, chat: Chat, model: str) -> Turn | None:
    """None for what passes through as it is."""
    header = functools.partial(access.header, request.headers)
    ids = Ids(
        request.state.caller,
        user=header("X-LangQuant-User", "X-OpenWebUI-User-Id"),
        session=header("X-LangQuant-Session"),
        chat=header("X-LangQuant-Chat", "X-OpenWebUI-Chat-Id"),
        retried=header("X-Stainless-Retry-Count") not in ("", "0"),
    )
    native = chat.native or {}
    if chat.native is not None and not chat.messages:
        return None
    history = split(chat.messages)
    if chat.bare and (not ids.session or any(native.get(it) for it in ("raw", "suffix", "template"))):
        return None
    if chat.model.startswith(DIRECT) or header("X-LangQuant-Task") or ids.chat.startswith(_TEMPORARY):
        return None
    if not history.sent or is_side_request(chat, history, named=bool(ids.session)):
        return None
    return Turn(ids, history, model, streamed=chat.stream)


def _system(history: History, memory: str) -> str:
    """The client's text comes first: it seldom changes, so the server's cache keeps it."""
    return f"{history.system}\n\n{memory}" if history.system else memory


def _prompted(chat: Chat, history: History, memory: str, choices: Json) -> Chat:
    """The operator's temperature and seed hold where the client gives none."""
    messages = [Message("system", _system(history, memory)), *map(_as_text, history.sent)]
    defaults = {name: choices[name] for name in ("temperature", "seed") if name in choices}
    native = chat.native and chat.native | {"options": defaults | chat.native.get("options", {})}
    return replace(chat, messages=messages, options=defaults | chat.options, native=native, bare=False)


def _as_text(message: Message) -> Message:
    """What a user or a tool says is never a control token. The system's text is the app's own, and may name them."""
    if message.role not in ("user", "tool", "function"):
        return message
    if not isinstance(content := message.content, list):
        return replace(message, content=promptable(content or ""))
    parts = [it | {"text": promptable(it["text"])} if isinstance(it.get("text"), str) else it for it in content]
    return replace(message, content=parts)
