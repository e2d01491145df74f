"""Nothing of a client's history goes upstream but through an event. See docs/boundary.md."""

import json

import pytest

from langquant.models.base import Endpoints
from langquant_serve.proxy import routes
from live import ollama_model
from markers import caught, kinds, marker, markers
from serving import Served
from support import recalled, shelve_all


def check(served, bodies, model):
    """Every message has a marker. The first ones come under the updater `none`, which keeps nothing."""

    def said(role, number, kind, **more):
        return {"role": role, "content": f"The code of room {number} is {marker(number, kind)}.", **more}

    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": f'{{"a": "{marker(3, "call")}"}}'}}
    app = served.app(model=model, headers={"X-LangQuant-Session": "s"})
    session = served.session("s")
    session.updater, session.approx_token_budget = "none", 400
    session.log()  # Stores it.
    app.messages = [
        said("user", 1, "ignored"),
        said("assistant", 2, "beside", tool_calls=[call]),
        {"role": "tool", "tool_call_id": "a", "content": ""},
        said("assistant", 4, "reply", reasoning_content=marker(5, "reasoning")),
    ]
    steps = [
        lambda: None,
        lambda: setattr(session, "updater", "rules"),
        lambda: shelve_all(session),
        lambda: session.undo(),
        lambda: app.messages.__delitem__(slice(-2, None)),
        served.restart,
    ]
    for number, (step, kind) in enumerate(
        zip(steps, ["ignored", "kept", "undone", "edited", "kept", "last"], strict=True), 10
    ):
        served.settle()
        step()
        start = len(bodies())
        message = said("user", number, kind)
        message["content"] += " And what is the code of room 11?"
        app.messages.append(message)
        app.messages.append({"role": "assistant", "content": app.ask(max_tokens=4)})
        (sent,) = (it for it in bodies()[start:] if message["content"] in it["messages"][-1]["content"])
        session = app.session
        recorded = markers(str([it for it in session.log() if it.version <= app.version]))
        leaked = markers(str(sent)) - recorded - markers(message["content"])
        assert not leaked, f"Leaked: {sorted(kinds(leaked))}"
    # The control: what an event did record comes round again, here from the shelf.
    assert marker(11, "kept") in recalled(sent["messages"][0]["content"])
    assert kinds(markers(str(app.messages)) - recorded) >= {"ignored", "beside", "call", "reply", "reasoning", "undone"}
    assert session.verify().ok


@pytest.fixture
def leak(monkeypatch):
    prompted = routes._prompted

    def leaking(chat, history, *rest):
        history.sent[:0] = history.past[0].asked if history.past else []
        return prompted(chat, history, *rest)

    monkeypatch.setattr(routes, "_prompted", leaking)


def test_only_what_an_event_recorded_is_sent_again(served):
    check(served, lambda: [call.body for call in served.upstream.calls], "tiny")


def test_a_leak_is_caught(served, leak):
    with caught("ignored"):
        check(served, lambda: [call.body for call in served.upstream.calls], "tiny")


@pytest.mark.live
def test_on_the_wire_to_a_real_ollama(store, wire):
    url, bodies = wire
    with Served(store, Endpoints(ollama_url=url), model=ollama_model(), num_ctx=1024) as served:
        check(served, lambda: [json.loads(it) for it in bodies if '"messages"' in it], ollama_model())
