"""What the page asks of the server, without a browser."""

import os

import pytest

from langquant import LangQuantSession
from serving import Served
from support import LITERAL, held

KEYS = {"ann": "a" * 16, "bob": "b" * 16}
CHANGES = [
    ("add", {"field": "facts", "text": "Tea"}),
    *(
        ("item", {"action": action, "id": 1, "was": "The launch is on 3 May.", "text": "Tea"})
        for action in ("edit", "drop", "pin", "unpin", "restore")
    ),
    ("undo", {}),
    ("checkout", {"rev": "0"}),
    ("retry", {}),
    ("rename", {"name": "other"}),
    ("erase", {"text": "launch", "confirmed": True}),
    ("erase", {"text": None, "confirmed": True}),
]
QUESTIONS = [
    ("moment", {"version": 1}),
    ("history", {"after": -1}),
    ("said", {"exchanges": []}),
    ("sizes", {"exchanges": []}),
    ("mentions", {"text": "launch"}),
    ("scores", {"revs": ["0", "1"]}),
    ("recall", {"version": 1, "message": "When?"}),
]
BAD_CALLS = [
    ("add", {"field": "factz", "text": "Tea"}, "Did you mean 'facts'"),
    ("add", {"field": "facts", "text": " "}, "The text is empty"),
    ("add", {"field": "facts", "text": "word " * 999}, "has room for"),
    ("add", {"field": "facts", "text": 3}, "Expected `str`"),
    ("item", {"action": "close", "id": 1, "was": ""}, "Invalid enum"),
    ("item", {"action": "drop", "id": 1, "was": "Another line"}, "no longer has that line"),
    ("item", {"action": "drop", "id": 10**30, "was": ""}, "not one of the page's"),
    ("checkout", {"rev": "nowhere"}, "no version 'nowhere'"),
    ("retry", {}, "no failed update"),
    ("rename", {"name": "taken"}, "already"),
    ("rename", {"name": "two\nlines"}, "cannot name"),
    ("erase", {"text": "", "confirmed": True}, "too short"),
    ("erase", {"confirmed": True}, "missing required field"),
    ("nothing", {}, "no such call"),
]


class Page:
    """Calls as a page does that was drawn once, and never again."""

    def __init__(self, served, **headers):
        self.http, self.headers = served.http, headers
        self.listing = self.post("sessions").json()
        opened = self.listing["open"]
        self.id = opened["id"]
        self.seen = {"version": opened["version"], "branch": opened["branch"], "erasures": self.listing["erasures"]}

    def post(self, call, **body):
        return self.http.post(f"/page/{call}", json=body, headers=self.headers)

    def ask(self, call, **body):
        return self.post(call, session=self.id, **body)

    def change(self, call, **body):
        return self.ask(call, seen=self.seen, **body)


def test_the_page_holds_no_session_and_cannot_be_framed(session, served):
    page = served.http.get("/")
    assert "<title>LangQuant" in page.text and "3 May" not in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    assert served.http.head("/").status_code == 200
    assert Page(served).ask("history", after=-1).headers["cache-control"] == "no-store"


@pytest.mark.parametrize("meanwhile", ["a turn", "an undo and another turn", "a branch", "an erasure"])
def test_a_stale_page_changes_nothing(session, served, meanwhile):
    session.observe("+The gate code is 4711.", "Noted.")
    page = Page(served)
    if meanwhile == "a branch":
        session.branch("other")
    elif meanwhile == "an erasure":
        session.erase(text="4711")
    else:
        if "undo" in meanwhile:
            session.undo()
        session.observe("+Coffee", "Noted.")
    before = page.post("sessions").json()
    for call, body in CHANGES:
        refused = page.change(call, **body)
        assert (refused.status_code, "Nothing was changed" in refused.text) == (409, True), call
    assert page.post("sessions").json() == before


def test_another_origin_changes_and_reads_nothing(session, store, server):
    with Served(store, server, allowed=["http://app.test"]) as served:
        page = Page(served)
        for origin in ("http://app.test", "http://other.test", "null"):
            page.headers = {"Origin": origin}
            assert {page.change(call, **body).status_code for call, body in CHANGES} == {403}
            assert {page.ask(call, **body).status_code for call, body in QUESTIONS} == {403}
        assert served.http.get("/page/undo").status_code == 405
    assert len(session.log(all=True)) == 2


def test_a_key_reaches_only_its_own_sessions(store, server):
    sessions = {name: LangQuantSession(store=store, session=f"{name}/trip", updater=LITERAL) for name in KEYS}
    for name, session in sessions.items():
        session.observe(f"+The launch is on 3 May.\n+Only {name} knows this.", "Noted.")
    with Served(store, server, keys=KEYS) as served:
        ann, bob = (Page(served, Authorization=f"Bearer {key}") for key in KEYS.values())
        assert [it["name"] for it in ann.listing["sessions"]] == ["trip"] and ann.id != bob.id
        assert [ann.post("sessions", open=it).json()["open"] for it in (bob.id, "bob/trip")] == [None, None]
        assert served.http.post("/page/sessions", json={}).status_code == 401
        (exchange,) = bob.ask("mentions", text="bob").json()
        assert (
            ann.ask("said", exchanges=[exchange]).json()
            == ann.ask("said", exchanges=[exchange, *"abcdefghijklm"]).json()
            == {}
        )

        own, ann.id = ann.id, bob.id
        assert {ann.change(call, **body).status_code for call, body in CHANGES} == {404}
        assert {ann.ask(call, **body).status_code for call, body in QUESTIONS} == {404}
        ann.id = own
        assert ann.change("erase", text="Only bob").json()["versions"] == 0
        assert ann.change("rename", name="mine").status_code == 200
        assert ann.change("erase", text="3 May", confirmed=True).json()["sessions"] == ["mine"]
        assert served.names() == ["ann/mine", "bob/trip"]
        assert ["3 May" in served.session(name).show() for name in served.names()] == [False, True]


def test_a_bad_call_gets_its_cause(session, store, served):
    page = Page(served)
    LangQuantSession(store=store, session="taken", updater=LITERAL).add("facts", "Tea")
    for call, body, cause in BAD_CALLS:
        refused = page.change(call, **body)
        assert 400 <= refused.status_code < 500 and cause in refused.json()["error"], cause
    assert len(session.log(all=True)) == 2


def test_retry_leaves_alone_an_exchange_whose_update_is_yet_to_come(session, served):
    session.observe("fail", "Noted.")
    talk = served.service.archive.conversation("trip", served.service.equipment, resume=True)
    talk.choose(model="tiny")
    talk.cut_short(talk.prepare("+Tea"), "Noted.")
    assert "no failed update" in Page(served).change("retry").text
    assert "Tea" not in session.show()


def test_half_an_emoji_is_replaced(session, served):
    answer = served.http.post("/page/sessions", content=rb'{"find": "\ud83d"}')
    assert answer.json()["found"] == 0


def test_polling_a_store_at_rest_takes_no_lock_and_misses_no_change(session, store, served):
    os.utime(store / "state.duckdb", (1, 1))
    page = Page(served)
    with held(store):
        assert served.http.post("/page/sessions", json={"tag": page.listing["tag"]}, timeout=20).json() is None
    session.add("facts", "Tea")
    assert page.post("sessions", tag=page.listing["tag"]).json()["open"]["version"] == 2


def test_a_title_follows_an_edit_a_drop_and_an_undo(session, served):
    served.app().say("+The launch is on 3 May.", "+The hall holds 80.")
    served.settle()
    page = Page(served)
    chat = LangQuantSession(store=served.store, session=page.listing["open"]["name"])

    def title():
        return page.post("sessions").json()["open"]["title"]

    page.change("item", action="edit", id=1, was=title(), text="The launch is on 17 May.")
    assert title() == "The launch is on 17 May."
    chat.drop(chat.blame("17 May")[0].id)
    assert title() == "The hall holds 80."
    chat.undo()
    assert title() == "The launch is on 17 May."


def test_a_session_that_nobody_named_gets_a_title_which_an_erasure_reaches(session, served):
    served.app().say("Hello", "+José is moving to Lyon.")
    served.settle()
    page = Page(served)
    assert [it["title"] for it in page.listing["sessions"]] == ["José is moving to Lyon.", ""]
    assert page.post("sessions", find="JOSE").json()["found"] == 1
    assert len(page.post("sessions", limit=1).json()["sessions"]) == 1
    page.change("erase", text="Lyon", confirmed=True)
    assert page.post("sessions").json()["open"]["title"] == "José is moving to ***."
