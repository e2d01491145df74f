import asyncio

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from langquant import LangQuantSession
from langquant.models.equipment import Endpoints, Equipment
from langquant.session.archive import Archive
from langquant_replay import replay
from langquant_serve import agent
from langquant_serve.access import Keys
from langquant_serve.service import Service
from serving import Served


def call(server, tool, **arguments):
    """The tool's answer, or the text of its error."""

    async def main():
        async with mcp.Client(server() if callable(server) else server) as client:
            if tool.startswith("langquant://"):
                return (await client.read_resource(tool)).contents[0].text
            result = await client.call_tool(tool, arguments)
            return result.content[0].text if result.is_error else result.structured_content

    return asyncio.run(main())


@pytest.fixture
def tools(store):
    return agent.server(Service(Archive(store, print), Equipment(Endpoints()), {"updater": "rules"}), Keys())


def test_an_agent_remembers_finds_corrects_and_forgets_and_each_change_says_so(tools, store, cli):
    assert call(tools, "search", query="launch") == {"items": []}
    assert not (store / "state.duckdb").exists()
    (added,) = call(tools, "remember", text="The launch is on 3 May.")["changes"]
    assert call(tools, "search", query="When is the launch?")["items"][0]["id"] == added["id"]
    (new,) = call(tools, "correct", id=added["id"], text="The launch is on 17 May.")["changes"]
    assert "has been replaced" in call(tools, "correct", id=added["id"], text="The launch is on 9 May.")
    origin = call(tools, "why", id=new["id"])
    assert (origin["from"], origin["replaces"]) == ("an agent", "The launch is on 3 May.")
    assert "17 May" in call(tools, "langquant://scaffold/agent")
    assert "written by an agent" in cli("blame").out
    call(tools, "forget", id=new["id"])
    assert call(tools, "search", query="launch") == {"items": []}
    session = LangQuantSession(store=store, session="agent")
    assert ([it.origin for it in session.log()], session.verify().ok) == (["agent"] * 3 + ["create"], True)


def test_pins_stay_the_humans(tools, store):
    session = LangQuantSession(store=store, session="our plan", updater="rules")
    session.configure(goal="Launch", constraints=["No paid advertising"])
    goal, rule = session.blame()
    session.pin(goal.id)
    for tool, arguments in [
        ("forget", {"id": rule.id}),
        ("correct", {"id": rule.id, "text": "Advertise"}),
        ("remember", {"field": "goal", "text": "Something else"}),
    ]:
        assert "has pinned item" in call(tools, tool, session="our plan", **arguments)
    call(tools, "remember", session="our plan", field="constraints", text="Write in French")
    held = [(it.text, it.pinned) for it in session.blame()]
    assert held == [("Launch", True), ("No paid advertising", True), ("Write in French", False)]
    assert call(tools, "langquant://scaffold/our%20plan") == session.show_state()
    session.observe("Hello", "Hello.")
    session.checkout(replay(["none"], store=store, session="our plan")[0].branch)
    assert [(it.text, it.pinned) for it in session.blame()] == held


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("remember", {"text": " "}, "The text is empty"),
        ("remember", {"text": "Tea", "field": "fact"}, "Did you mean 'facts'"),
        ("remember", {"text": "word " * 20_000}, "has room for"),
        ("search", {"query": "Tea", "session": "typo"}, "no session named 'typo'"),
        ("forget", {"id": 9}, "no item 9"),
        ("why", {"id": 9}, "no item 9"),
    ],
)
def test_a_mistake_is_explained_and_stores_nothing(tools, store, tool, arguments, cause):
    assert cause in call(tools, tool, **arguments)
    assert call(tools, "search", query="Tea word") == {"items": []}


def test_over_http_a_key_sees_only_its_own_sessions(store, server):
    with Served(store, server, keys={"ann": "a" * 20, "ben": "b" * 20}, updater="rules") as served:

        def holder(letter, **headers):
            headers["Authorization"] = f"Bearer {letter * 20}"
            url = f"{served.url}/mcp"
            return lambda: streamable_http_client(url, http_client=httpx2.AsyncClient(headers=headers, trust_env=False))

        ann, ben = holder("a", **{"X-LangQuant-Session": "plan"}), holder("b")
        call(ann, "remember", text="The launch is on 3 May.")
        assert [it["name"] for it in call(ann, "sessions")["sessions"]] == ["plan"]
        assert "3 May" in call(ann, "langquant://scaffold/plan")
        assert call(ben, "sessions") == {"sessions": []}
        for name in ("plan", "ann/plan"):
            assert "no session named" in call(ben, "search", query="launch", session=name)
        with pytest.raises(ExceptionGroup) as raised:
            call(ben, "langquant://scaffold/ann%2Fplan")
        assert raised.group_contains(mcp.MCPError)
