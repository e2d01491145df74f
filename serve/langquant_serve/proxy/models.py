"""The models that clients may name, and the window that a request needs."""

import hashlib
import json
from pathlib import Path

from msgspec.structs import replace

from langquant.models import is_embedded, is_ollama, ollama, openai
from langquant.models.base import Model
from langquant.models.transport import Connection
from langquant.settings import chosen
from langquant.state import Settings
from langquant_serve.access import Refused
from langquant_serve.protocols.chat import Chat, Json, checked
from langquant_serve.service import Service

#: A model's name with this before it gets the client's messages as they are, and no memory.
DIRECT = "direct/"
#: A window grows by itself up to this. Beyond it the client must ask, since a window costs the server memory.
WIDEST = 65_536
#: The window's room for a reply whose length the client leaves open, and for an image.
_REPLY_TOKENS, _IMAGE_TOKENS = 2048, 1500
#: Few texts have fewer bytes to a token. Counting would delay the reply.
_BYTES_A_TOKEN = 3
#: Clients choose features by Ollama's version. This one has all that the proxy translates.
_VERSION = "0.24.0"


class Models:
    """The server's own model decides the back end. A client can name no file, no download and no other server."""

    def __init__(self, service: Service) -> None:
        self._equipment, endpoints = service.equipment, service.equipment.endpoints
        self._run = service.run
        self.settings = chosen(None, service.choices)
        own = self.settings.model
        self._embedded = is_embedded(own)
        self._is_ollama = is_ollama(own) and ("model" in service.choices or not endpoints.base_url)
        self._own_name = (Path(own).stem if own.lower().endswith(".gguf") else own.rpartition("/")[2]) * self._embedded
        self._server: Connection | None = None
        if not self._embedded:
            self._server = (ollama if self._is_ollama else openai).connect(endpoints)

    def spec(self, name: str) -> str:
        own, name = self.settings.model, name.removeprefix(DIRECT)
        if not name.isprintable() or len(name) > 300:
            raise Refused(400, "That is not a model's name.", "Choose one from the server's list.")
        if name in ("", own) or (self._embedded and name.removesuffix(":latest") == self._own_name):
            return own if self._embedded or self._is_ollama else f"openai:{own.removeprefix('openai:')}"
        if self._embedded or (self._is_ollama and not is_ollama(name)):
            hint = f"It runs only {self._own_name}." if self._embedded else "Choose one from its list."
            raise Refused(404, f"This server has no model {name}.", hint)
        return name if self._is_ollama else f"openai:{name}"

    def sized(self, settings: Settings, chat: Chat, memory: tuple[str, int] = ("", 0)) -> Model:
        """The model, reached, with a window that holds `chat`. Of that, the text `memory` has been counted already."""
        info = self._equipment.chat_model(settings).info()
        if settings.model.startswith("openai:"):  # Its window was set when its server started.
            return self._equipment.chat_model(settings)
        texts = [json.dumps(chat.options.get("tools", ""), ensure_ascii=False), *(it.text for it in chat.messages)]
        texts += (call.function.text for it in chat.messages for call in it.tool_calls or ())
        size = sum(len(text.encode(errors="replace")) for text in texts) - len(memory[0].encode())
        images = sum(1 for it in chat.messages for _ in it.attachments)
        reply = chat.options.get("max_completion_tokens") or chat.options.get("max_tokens") or _REPLY_TOKENS
        needed = memory[1] + size // _BYTES_A_TOKEN + images * _IMAGE_TOKENS + min(reply, 4 * _REPLY_TOKENS)
        asked = int(max(0, min((chat.native or {}).get("options", {}).get("num_ctx") or 0, 10**7)))
        window = min(max(min(needed, WIDEST), asked), info.longest or WIDEST)
        model = self._equipment.widened(settings, window if window > info.window else 0)
        model.info()
        return model

    def for_side_request(self, spec: str) -> Settings:
        """It gets the window of the chats, or Ollama would load the model anew for each title."""
        return replace(self.settings, model=spec)

    async def tags(self) -> Json:
        if self._is_ollama:
            listed = await self._ask("/api/tags")
            return {"models": [it for it in listed.get("models") or () if not it.get("remote_host")]}
        names = (
            [it["id"] for it in (await self._ask("/models")).get("data") or ()] if self._server else [self._own_name]
        )
        details = {"format": "", "family": "", "families": [], "parameter_size": "", "quantization_level": ""}
        about = {"modified_at": "2000-01-01T00:00:00Z", "size": 0, "details": details}
        return {
            "models": [
                {"name": it, "model": it, "digest": hashlib.sha256(it.encode()).hexdigest(), **about} for it in names
            ]
        }

    async def listed(self) -> Json:
        names = (it.get("model") or it.get("name") for it in (await self.tags())["models"])
        return {
            "object": "list",
            "data": [{"id": it, "object": "model", "created": 0, "owned_by": "langquant"} for it in names],
        }

    async def show(self, name: str, verbose: bool) -> Json:
        spec = self.spec(name)
        if self._is_ollama:
            return await self._ask("/api/show", {"model": spec, "verbose": verbose}, spec)
        # The other servers do not say what a model can do. It is theirs to refuse.
        return {"capabilities": ["completion", "tools", "vision"], "details": {}, "model_info": {}, "template": ""}

    async def embed(self, path: str, body: Json) -> Json:
        """An app that has one address for its models asks there for its documents' vectors too."""
        if not (self._is_ollama or (self._server and path.startswith("/v1/"))):
            raise Refused(
                404, "This server's back end has no such route.", "Give the app another address for embeddings."
            )
        model = self._equipment.chat_model(self.for_side_request(self.spec(checked(body.get("model", ""), str))))
        await self._run(model.info)  # It refuses a model that would run on another machine.
        name = model.route()[1]
        return await self._ask(path if self._is_ollama else "/embeddings", body | {"model": name}, name)

    async def running(self) -> Json:
        return await self._ask("/api/ps") if self._is_ollama else {"models": []}

    async def version(self) -> Json:
        return await self._ask("/api/version") if self._is_ollama else {"version": _VERSION}

    async def _ask(self, path: str, body: Json | None = None, model: str = "") -> Json:
        server = self._server
        assert server
        lines = [line async for line in server.relayed(server.url + path, body, model=model)]
        return server.decode(b"\n".join(lines), dict)
