"""What only the live page does: follow a chat, and change the memory."""

import pytest

from langquant import Keep, LangQuantSession, Proposal
from langquant.decide import edits
from langquant.state import AGENT
from serving import Served, items_in
from support import LITERAL, Literal, shelve_all

pytestmark = pytest.mark.live

LINES = "#view .row .text"
#: A page in a hidden tab stops polling in the same way.
FALL_BEHIND = "poll().then(() => clearTimeout(nextPoll))"


def origins(session):
    return [version.origin for version in reversed(session.log())]


def change(page, label, said, within="body"):
    page.click(label, within)
    page.reads("#toast", said)
    page.settle()


def test_it_follows_a_chat_from_its_start_and_the_chat_heeds_an_edit(served, live):
    page = live()
    assert page.texts("#view h1") == ["No sessions yet"]
    app = served.app().say("+The launch is on 3 May.", "Thanks.")
    page.reads("#view", "3 May")
    assert page.texts("h1") == page.texts("#sessions .text") == ["The launch is on 3 May."]
    page.click("3 May", "#view")
    page.click("Edit")
    page.type("dialog textarea", "The launch is on 17 May.")
    app.say("+Tea is at four.")
    page.reads("#view", "Tea is at four.")
    assert page.run("[document.activeElement.name, document.activeElement.value]") == [
        "text",
        "The launch is on 17 May.",
    ]
    change(page, "Save", "Saved.")
    assert page.texts(".story li") == ["Written by hand in turn 3", "It replaced “The launch is on 3 May.” in turn 3"]
    assert app.memory() == ["Tea is at four.", "The launch is on 17 May."]

    app.edit(3, "+Tea is at five.")  # While the edited line is still open.
    page.reads("#view", "Tea is at five.")
    assert page.run("$('.branch select').value") == "branch-2" and page.texts(".away") == []
    page.choose("Branch", "main")
    change(page, "Go on from here", "from this branch")
    app.say("?")
    assert "Tea is at four." in items_in(served.calls[-1].system)


def test_each_change_is_an_event_and_can_be_undone(session, live):
    page = live("item=1")
    change(page, "Pin", "Pinned", "#inspector")
    assert page.run("$$('#view .pin').length") == 1
    change(page, "Unpin", "Unpinned")
    change(page, "Drop", "Dropped")
    assert page.texts(LINES) == [] and page.texts(".tags") == ["No longer remembered"]
    change(page, "Restore", "Restored")
    assert page.texts(LINES) == ["The launch is on 3 May."] and page.texts(".tags") == ["In memory"]
    page.click("Add a line")
    page.choose("Under", "constraints")
    page.type("dialog textarea", "No Redis")
    change(page, "Add", "Added", "dialog")
    assert page.texts("#view h2") == ["Rules", "Facts"]
    assert origins(session)[2:] == ["pin", "unpin", "drop", "restore", "add"]

    change(page, "Undo", "Undone", "#toast")
    change(page, "Undo the last change", "Undid version 5")
    assert origins(session)[-1] == "drop" and page.texts(LINES) == []
    page.click("Branches")
    page.click("Version 6 · Added by hand")
    change(page, "Go on from here", "in a new branch")
    assert "No Redis" in session.show()


def test_the_page_is_busy_while_it_takes_no_other_change(session, live):
    page = live("item=1")
    assert page.run("named('Pin', 'aside').click(); named('Drop', 'aside').click(); $('#sheet').ariaBusy") == "true"
    page.settle()
    assert origins(session)[2:] == ["pin"]


def test_a_past_version_restores_into_the_present_and_another_branch_offers_nothing(session, live):
    session.branch("other")
    session.observe("+Only on the other branch", "Noted.")
    session.checkout("main")
    session.observe("The launch is on 3 May.>The launch is on 17 May.", "Noted.")
    page = live("branch=other&item=2")
    assert page.texts("#inspector .actions button") == ["Erase…"]
    page.run("location.hash = 'version=1&item=1'")
    change(page, "Restore", "Restored")
    assert page.texts(LINES) == ["The launch is on 3 May."] and page.texts(".away") == []


def test_a_stale_page_is_refused_and_keeps_what_was_typed(session, live):
    page = live("item=1")
    page.click("Edit")
    page.type("dialog textarea", "The launch is on 17 May.")
    page.run(FALL_BEHIND)
    session.observe("+Tea is at four.", "Noted.")
    page.click("Save")
    page.reads("dialog .notice", "Nothing was changed, because the memory has moved on: it is now at version 2.")
    assert "17 May" not in session.show() and page.reads("#view", "Tea is at four.")
    change(page, "Save", "Saved.")
    assert "17 May" in session.show()

    # The toast's Undo is for that edit alone.
    session.observe("+Tea is at five.", "Noted.")
    page.reads("#view", "Tea is at five.")
    change(page, "Undo", "Nothing was changed", "#toast")
    assert "Tea is at five." in session.show()


def test_an_edit_never_lands_on_another_item_with_the_same_id(session, live):
    page = live("item=1")
    page.click("Edit")
    page.type("dialog textarea", "The launch is on 17 May.")
    session.undo()
    session.observe("+Tea is at four.", "Noted.")
    page.reads("#view", "Tea is at four.")
    page.click("Save")
    page.reads("dialog .notice", "no longer has that line")
    change(page, "Add as a new line", "Added.")
    assert [item.text for item in session.blame()] == ["Tea is at four.", "The launch is on 17 May."]


def test_a_line_that_was_replaced_meanwhile_is_not_edited(session, live):
    page = live("item=1")
    page.click("Edit")
    page.type("dialog textarea", "The launch is on 17 May.")
    session.observe("The launch is on 3 May.>The launch is on 9 May.", "Noted.")
    page.reads("#view", "9 May")
    page.click("Save")
    page.reads("dialog .notice", "that line has been replaced")
    assert "17 May" not in session.show()
    assert page.wait("$('.story') && texts('#inspector .actions button')") == ["Restore", "Drop", "Erase…"]


def test_a_change_that_is_turned_down_or_finds_no_server_can_be_sent_again(session, served, live):
    page = live("item=1")
    page.click("Edit")
    page.type("dialog textarea", "word " * 999)
    page.click("Save")
    page.reads("dialog .notice", "Shorten it, or raise --budget")
    page.type("dialog textarea", "The launch is on 17 May.")
    served.stop()
    page.click("Save")
    page.reads("dialog .notice", "The server did not answer")
    assert page.reads(".status", "Not connected") and page.texts(LINES) == ["The launch is on 3 May."]
    served.start()
    page.reads(".status", "Following the chat")
    change(page, "Save", "Saved.")
    assert "17 May" in session.show()


def test_a_failed_update_is_retried_from_the_page(session, monkeypatch, live):
    session.observe("fail", "Noted.")
    page = live()
    assert page.texts("#view .notice") == ["The update failed, so nothing of turn 2 was kept."]
    change(page, "Try the update again", "The update failed again.")
    monkeypatch.setattr(Literal, "propose", lambda *_: Proposal((Keep("facts", "fail"),)))
    change(page, "Try the update again", "The update worked.")
    assert page.texts(LINES)[-1] == "fail" and page.texts("#inspector .notice") == []
    assert (origins(session)[-1], session.state.turn) == ("retry", 2)


def test_an_erasure_is_shown_and_confirmed_first(session, store, served, live):
    LangQuantSession(store=store, session="other", updater=LITERAL).add("facts", "Tea")
    session.observe("+The gate code is 4711.", "Noted.")
    page = live("item=2")
    page.click("Erase…")
    page.click("Show what would go")
    page.reads("dialog [type=submit]", "Erase for good")
    page.type("dialog textarea", "4711")
    assert page.texts("dialog [type=submit]") == ["Show what would go"]
    page.click("Show what would go")
    assert page.reads("dialog", "The gate code is ***.") and "4711" in session.show()
    change(page, "Erase for good", "Erased.")
    assert "4711" not in session.show() + page.run("document.body.innerHTML + location.href")

    page.click("More")
    page.click("Rename…")
    page.type("dialog input", "Launch plans")
    page.press("Enter")
    page.reads("h1", "Launch plans")
    page.click("More")
    page.click("Erase this session…")
    page.click("Show what would go")
    page.reads("dialog [type=submit]", "Erase for good")
    assert served.names() == ["Launch plans", "other"]
    page.click("Erase for good")
    assert page.reads("h1", "other") and served.names() == ["other"]


def test_an_erasure_elsewhere_leaves_the_page_too(session, live):
    page = live("view=history&version=1&item=1")
    assert "walruses" in page.texts("body")[0]
    session.erase(text="walruses")
    page.wait("texts('blockquote.assistant .text').join() === Array(2).fill('A reply about ********.').join()")


def test_a_message_shows_what_it_would_recall_and_stores_nothing(session, live):
    session.observe("+The gate code is 4711.", "Noted.")
    shelve_all(session)
    before, page = origins(session), live("view=recall")
    page.type("#message", "What is the gate code?")
    assert "The gate code is 4711." in page.texts("#recalled .text")
    assert page.texts("#scaffold") == [session.preview("What is the gate code?")]
    page.type("#message", "Thanks!")
    assert page.reads("#view", "needs nothing from the shelf") and origins(session) == before


def test_an_agents_line_says_so(session, served, live):
    talk = served.service.archive.conversation("trip", served.service.equipment, resume=True)
    talk.as_agent(lambda draft: edits.add(draft, "facts", "Tea", talk.counter, by=AGENT))
    page = live()
    assert page.texts("#origin")[0].startswith("An agent’s edit") and page.texts("#view .tag") == ["by an agent"]
    page.click("Tea", "#view")
    assert page.texts(".story li") == ["Written by an agent in turn 1"]


def test_it_asks_for_the_key_and_shows_only_that_keys_sessions(store, server, browser):
    for name in ("ann/trip", "bob/secret"):
        LangQuantSession(store=store, session=name, updater=LITERAL).add("facts", f"Of {name}")
    with Served(store, server, keys={"ann": "a" * 16, "bob": "b" * 16}) as served:
        browser.open(f"{served.url}/#session=trip&item=1")
        browser.wait("document.activeElement.type === 'password'")
        for key, answer in {"c" * 16: "That key is wrong.", "a" * 16: "Of ann/trip"}.items():
            browser.type("[type=password]", key)
            browser.press("Enter")
            browser.reads("#view", answer)
        assert browser.texts("#sessions .text") == ["trip"]
        change(browser, "Drop", "Dropped")
        browser.run("location.hash = 'session=bob/secret'")
        browser.reads("#view", "There is no such session")
