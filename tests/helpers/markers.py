"""The marker check of docs/boundary.md, a model that every updater can work with, and leaks to try the check on."""

import json
import re
import zlib

import pytest
from msgspec.structs import replace

from fake_server import Reply
from langquant.models.ollama import OllamaModel

MODEL_UPDATERS = ("select", "generate", "summary")
UPDATERS = ("rules", *MODEL_UPDATERS)


def marker(number, kind):
    return f"zq{number}{kind}xj"


def markers(text, kind="[a-z]+"):
    return set(re.findall(marker(r"\d+", kind), text))


def kinds(found):
    return {re.sub(r"zq\d+|xj", "", it) for it in found}


def statement(number, kind):
    return f"The code of room {number} is {marker(number, kind)}."


def respond(call):
    """A function of the request alone. Every answer has a marker of its own, which a state model puts after its JSON.

    A `breaking` marker makes the reply break off, and a `failed` one the update unreadable.
    A model that writes its own text keeps only the `kept` ones.
    """
    number = zlib.crc32(call.raw)
    if call.schema is None:
        if markers(call.prompt, "breaking"):
            return Reply(f"Thanks for {marker(number, 'broken')}!", error="out of memory")
        return Reply(f"Thanks for {marker(number, 'reply')}!")
    if markers(call.prompt.rpartition("User: ")[2], "failed"):
        return Reply(f"I cannot. {marker(number, 'raw')}")
    facts = [f"A code is {it}." for it in sorted(markers(call.prompt, "kept"))[-2:]] or ["No code is known."]
    (key,) = call.schema["properties"]
    answers = {
        "a": ["2 outdated", *(f"{line} facts" for line in re.findall(r"^(\d+) User:", call.prompt, re.MULTILINE))],
        "changes": [{"key": "add_facts", "text": fact} for fact in facts],
        "summary": facts,
    }
    return Reply(f"{json.dumps({key: answers[key]})} {marker(number, 'raw')}")


class Watch:
    """Checks a conversation's requests turn by turn, and notes what the check has had to go on."""

    def __init__(self):
        self._said = set()
        #: The kinds of marker that no event held when a later request was made, and of those that were sent again.
        self.withheld, self.carried = set(), set()

    def check(self, calls, recorded, exchange=""):
        """`calls` may hold the markers in the events `recorded` before them, in `exchange`, and in their own reply."""
        sent, known = markers(" ".join(call.raw.decode() for call in calls)), markers(recorded)
        answers = markers(" ".join(respond(call).text for call in calls))
        own = markers(exchange) | markers(" ".join(answers), "reply")
        leaked = sent - known - own
        assert not leaked, f"Leaked: {sorted(kinds(leaked))}"
        if calls:
            self.withheld |= kinds(self._said - known)
            self.carried |= kinds(sent - own)
        self._said |= own | answers


def plant(monkeypatch, into, leak=None):
    """Adds `leak()` to each "reply", "update" or "warm-up" request; by default, all that the model was sent before."""
    stream = OllamaModel.stream

    def leaking(model, request):
        earlier = vars(model).setdefault("earlier", [])
        kind = "update" if request.schema else "warm-up" if request.max_tokens == 1 else "reply"
        extra = "" if kind != into else leak() if leak else " ".join(earlier)
        earlier.append(request.prompt)
        for piece in stream(model, replace(request, system=request.system + extra)):
            earlier += [piece] * (isinstance(piece, str) and "broken" in piece)
            yield piece

    monkeypatch.setattr(OllamaModel, "stream", leaking)


def caught(kind=""):
    return pytest.raises(AssertionError, match=f"^Leaked: .*{kind}")
