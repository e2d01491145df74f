"""`langquant serve` in a thread of the test, and a chat app to talk to it.

with Served(store, upstream, updater=LITERAL) as served:
    app = served.app()
    app.say("+tea")
    assert "tea" in app.memory()
"""

import itertools
import json
import threading
import time

import httpx

from langquant import LangQuantSession
from langquant.models.equipment import Equipment
from langquant.session.archive import Archive
from langquant_cli.flags import respelled
from langquant_serve import app as server_app
from langquant_serve.access import Keys
from langquant_serve.service import Service

MODEL = "tiny"


def is_warm_up(call):
    return call.prompt == "."


def counting():
    """A responder whose replies all differ."""
    numbers = itertools.count(1)
    return lambda call: "." if is_warm_up(call) else f"Reply {next(numbers)}."


class Served:
    """`upstream` is a `FakeServer`, or the `Endpoints` of a real one. `choices` are the settings of new sessions."""

    def __init__(self, store, upstream, *, keys=None, allowed=(), **choices):
        self.store, self.upstream, self.log = store, upstream, []
        self._given = Keys(keys), allowed, {"model": MODEL} | choices
        self.url = ""
        self.start()

    def start(self):
        keys, allowed, choices = self._given
        equipment = Equipment(getattr(self.upstream, "endpoints", self.upstream))
        self.service = Service(Archive(self.store, self.log.append), equipment, choices, respelled)
        listening = server_app.listener(self.url.removeprefix("http://") or "127.0.0.1:0", keys)
        self.url, self._server = server_app.url_of(listening), server_app.server(self.service, keys, allowed, listening)
        self._thread = threading.Thread(target=self._server.run, args=([listening],), daemon=True)
        self._thread.start()
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False, limits=httpx.Limits())

    def stop(self):
        self.http.close()
        until(lambda: self._server.started)
        self._server.should_exit = True
        self._thread.join()
        self.service.equipment.close()
        self.service.archive.store.close()

    def restart(self):
        self.stop()
        self.start()

    def settle(self):
        """Wait for the updates that are under way."""
        self._server.config.app.state.memory.wait()

    def app(self, **options):
        return App(self, **options)

    def session(self, name):
        self.settle()
        return LangQuantSession(store=self.store, session=name)

    def names(self):
        self.settle()
        return sorted(it.name for it in Archive(self.store, print).sessions())

    @property
    def calls(self):
        """What the upstream was asked, without the warm-ups."""
        return [call for call in self.upstream.calls if not is_warm_up(call)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class App:
    """Keeps a history and sends it, or its last `keep` messages, in OpenAI's or Ollama's protocol."""

    def __init__(self, served, *, headers=None, protocol="openai", stream=True, system="", keep=None, model=MODEL):
        self.served, self.headers, self.protocol, self.stream = served, headers or {}, protocol, stream
        self.system, self.keep, self.model = system, keep, model
        self.messages, self.name, self.version = [], None, None

    def post(self, messages, **fields):
        path = {"openai": "/v1/chat/completions", "ollama": "/api/chat"}[self.protocol]
        messages = [{"role": "system", "content": self.system}] * bool(self.system) + messages
        body = {"model": self.model, "messages": messages, "stream": self.stream} | fields
        return self.served.http.post(path, content=json.dumps(body), headers=self.headers)

    def ask(self, **fields):
        """The reply to the history as it is, which is not added to it."""
        response = self.post(self.messages[-self.keep :] if self.keep else self.messages, **fields)
        assert response.status_code == 200, response.text
        self.name = response.headers.get("X-LangQuant-Session")
        self.version = int(response.headers.get("X-LangQuant-Version", -1))
        chunks = chunks_of(response)
        assert not any("error" in chunk for chunk in chunks), chunks
        if self.protocol == "ollama":
            return "".join(chunk["message"]["content"] for chunk in chunks)
        parts = (it.get("delta", it.get("message")) for chunk in chunks for it in chunk["choices"])
        return "".join(part.get("content") or "" for part in parts)

    def say(self, *texts):
        for text in texts:
            self.messages.append({"role": "user", "content": text})
            self.messages.append({"role": "assistant", "content": self.ask()})
        return self

    def edit(self, turn, text):
        """Change the message of a turn, counted from 1, and drop all that followed."""
        del self.messages[2 * (turn - 1) :]
        return self.say(text)

    def regenerate(self):
        return self.edit(len(self.messages) // 2, self.messages[-2]["content"])

    def had(self, *texts):
        """Exchanges that were made somewhere else."""
        for text in texts:
            self.messages += [{"role": "user", "content": text}, {"role": "assistant", "content": f"Got {len(text)}."}]
        return self

    def memory(self):
        """The items that the next message is sent with. This is a turn too."""
        self.say("?")
        return items_in(self.served.calls[-1].system)

    @property
    def session(self):
        return self.served.session(self.name)


def items_in(system):
    return [line.partition(": ")[2] for line in system.splitlines() if line.startswith(("User: ", "Fact: ", "Rule: "))]


def chunks_of(response):
    lines = (line.removeprefix("data: ") for line in response.text.split("\n"))
    return [json.loads(line) for line in lines if line.startswith("{")]


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.005)
    raise AssertionError("It never came to be.")
