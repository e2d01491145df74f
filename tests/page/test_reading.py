"""What the page shows. Most of it is tested both live and as a file."""

import json
import shlex

import pytest

from langquant import Drop, Keep, LangQuantSession, Proposal
from langquant.text import plain
from support import LITERAL, Literal, shelve_all

pytestmark = pytest.mark.live

HOSTILE = [
    "</script><script>document.title = 'run'</script>",
    "<!-- <script>",
    "<img src=x onerror=\"document.title = 'run'\"> &amp; $script ${data}",
    "one\u2028two",
    "nul\x00byte",
    "__proto__",
]
EVERY_SCAFFOLD = """(async () => {
    const seen = [], places = [...Array(+$("#slider").max + 1).keys()];
    for (const place of places.map((at) => (at * 37) % places.length)) {
      $("#slider").value = place;
      $("#slider").dispatchEvent(new Event("input"));
      await until(() => !$("[aria-busy=true]"));
      seen.push([+$("#place").textContent.split(" ")[1], $("#scaffold").textContent]);
    }
    return seen;
})()"""


def proposing(monkeypatch, *changes):
    monkeypatch.setattr(Literal, "propose", lambda *_: Proposal(changes))


def found(page, text):
    """The headings of a search's answer."""
    page.type("#search", text)
    return page.texts("#view h2")


def test_the_slider_shows_the_exact_scaffold_of_every_version(session, store, either, request):
    session.configure(goal="Launch", constraints=["No Redis"])
    session.add("vocabulary", "cut: two\nlines")
    session.add("decisions", "Twice")
    session.add("artifacts", "Twice")
    # The file keeps a whole scaffold every 50 versions.
    for number in range(50 if "offline" in request.node.name else 8):
        session.observe(f"+Crate {number} weighs {number * 7} kg.\n-Crate {number - 9} weighs 63 kg.", "Noted.")
    session.branch("headed", 8)
    with LangQuantSession(store=store, session=session.name, layout="sections") as other:
        for message in ("The launch is on 3 May.>The launch is on 17 May.", "fail", "\n+".join(["", *HOSTILE])):
            other.observe(message, "Noted.")
        other.configure(goal="Land")
    page, seen = either("view=history"), []
    for branch in ("headed", "main"):
        page.choose("Branch", branch)
        seen += page.run(EVERY_SCAFFOLD)
    expected = {version.version: session.show(version.version) for version in session.log(all=True)}
    assert {version for version, _ in seen} == set(expected)
    assert [version for version, text in seen if text != expected[version]] == []

    page.run("location.hash = 'view=branches&branch=main&version=9'")
    page.settle()
    assert page.texts("#left, #right") == [session.show(9), session.show("headed~3")]  # Both at turn 5.
    marked = "".join(page.texts("#left .marked"))
    assert "Crate 3" in marked and "Crate 2" not in marked
    assert page.texts("#scores thead th") == ["main", "headed"]


def test_the_shelf_at_each_version_and_what_a_turn_recalled(session, either):
    session.observe("The launch is on 3 May.>The launch is on 17 May.\n+The gate code is 4711.", "Noted.")
    session.observe("+Ann said: The gate code is 4711.", "Noted.")
    shelve_all(session)
    session.observe("What is the gate code?", "4711.")
    (asked,) = session.log(1)
    session.drop(3)
    page = either(f"view=shelf&version={asked.version}")
    assert page.texts("#view h2") == ["Set aside", "Outdated"]
    assert len(page.texts("#view .row")) == 4 and "4 on the shelf" in page.texts(".figures")[0]
    assert page.texts(".figures > span")[-1] == "133 kept for recall"
    page.click("History")
    assert "Recalled from the shelf" in page.texts("#changes")[0]
    page.choose("Which items", "recalled")
    assert page.texts("#lives .text") == [it.text for it in asked.recalled] != []

    page.click("Back to the present")
    page.choose("Which items", "shelf")
    assert page.texts("#lives .text") == [it.text for it in session.blame("") if it.place not in ("state", "gone")]
    assert found(page, "gate") == ["No longer remembered", "Also said, and not kept from that turn"]
    page.click("Ann said", "#view")
    assert "because it repeats a line that was dropped" in page.texts(".story")[0]


def test_users_text_stays_text_and_nothing_else_loads(store, either):
    with LangQuantSession(store=store, session="<b>$data", updater=LITERAL) as session:
        session.add("goal", "<u>")
        session.branch("<i>branch")
        session.observe("\n".join(f"+{text}" for text in HOSTILE), " ".join(HOSTILE))
    page = either()
    assert page.texts(".columns .text") == [text.replace("\x00", "␀") for text in HOSTILE]
    assert HOSTILE[0] in page.texts("blockquote.assistant")[0]
    for show in (lambda: page.click("History"), lambda: page.click("Branches"), lambda: found(page, "<script>")):
        show()
        assert page.run("[document.scripts.length, $$('img, i, u, h1 b').length]") == [2, 0]
    assert page.run("document.title") == "<b>$data · LangQuant"
    own = page.run("location.href.split('#')[0]")
    loaded = [sent["request"]["url"] for sent in page.seen("Network.requestWillBeSent")]
    assert [url for url in loaded if not url.startswith((own, "data:"))] == []
    assert page.complaints == []
    assert page.run("fetch('data:,x').then(() => 'loaded', () => 'refused')") == "refused"
    page.events.clear()


def test_search_finds_what_blame_finds_and_what_was_never_kept(session, monkeypatch, either):
    session.branch("other")
    session.observe("+Only on the other branch", "Noted.")
    session.checkout("main")
    proposing(monkeypatch, Keep("facts", "José asked about the Straße.", lifetime=1))
    session.observe("José asked about the Straße.", "Noted.")
    proposing(monkeypatch)
    session.observe("Thanks.", "Noted.")
    page = either(width=390, height=700)
    assert found(page, "strasse JOSE") == ["On the shelf"]
    assert "Expired: it was kept only for the next few messages (turn 3)" in page.texts("#view .row")[0]
    assert page.run("$('#view .row').getBoundingClientRect().bottom < innerHeight")
    assert found(page, "reykjavik") == ["Said, but never kept"]
    assert page.texts("#view mark") == ["Reykjavik"] and page.texts(".mention .note") == ["In turn 1"]
    assert found(page, "penguins") == ["No item has these words"]
    assert page.texts(".verdict p") == ["Nor does any message."]
    assert found(page, "only other") == ["No item of this branch has these words", "Not on this branch"]
    page.click("Only on", "#view")
    assert page.texts(".subject") == ["Only on the other branch"]
    samples = ["Æsir’s ﬁne Łódź", "İSTANBUL ıssız", "ΟΔΥΣΣΕΥΣ", "zero\u200bwidth – ＡＢＣ ẞ", "مَرحبا がぎ"]
    assert page.run(f"{json.dumps(samples)}.map(plain)") == [plain(text) for text in samples]


def test_a_file_without_the_messages_does_not_claim_that_nothing_was_said(session, store, offline):
    page = offline(flags=())
    assert found(page, "reykjavik") == ["No item has these words"]
    assert "cannot tell whether that was said" in page.texts(".verdict p")[0]
    (store / "transcript.duckdb").unlink()
    assert "Transcript" not in offline("view=history").texts(".legend")[0]


def test_each_fate_has_its_reason_and_leads_to_the_other_item(session, monkeypatch, either):
    session.observe("+Tea is at four.\n+Tea is at five.\n+Use Postgres.\n+The van is red.", "Noted.")
    session.observe("-The van is red.", "Noted.")
    tea, rule = Keep("facts", "Tea is at six.", replaces=(2, 3)), Keep("decisions", "Use Postgres.", replaces=(4,))
    proposing(monkeypatch, tea, rule, Drop(1, shelve=True))
    session.observe("Tea is at six. Use Postgres.", "Noted.")
    page = either("item=3")
    assert page.texts(".story li") == ["Said by you in turn 2", "Replaced in turn 4 by “Tea is at six.”"]
    assert page.texts("#inspector mark") == ["Tea is at five."]
    page.click("Tea is at six.", ".story")
    assert page.texts(".story li")[1:] == ["It replaced “Tea is at four.”", "It replaced “Tea is at five.”"]
    for item, words in {
        4: "Moved from Facts to Decisions in turn 4. It goes on as item 7",
        7: "Moved from Facts to Decisions in turn 4. It was item 4",
        5: "Retired in turn 3: the updater “support:Literal” took it to be no longer true",
        1: "Left the memory in turn 4: the updater set it aside",
    }.items():
        page.run(f"location.hash = 'item={item}'")
        page.settle()
        assert page.texts(".story li")[-1] == words


def test_a_failed_a_refused_and_a_retried_update(session, monkeypatch, either):
    session.pin(1)
    session.observe("-The launch is on 3 May.", "Noted.")
    session.observe("fail", "Noted.")
    monkeypatch.setattr(Literal, "propose", lambda *_: Proposal((Keep("facts", "fail"),), "the model was away"))
    session.retry()
    page = either("view=history")
    assert page.texts("#origin")[0].startswith("The update, tried again")
    assert page.texts(".pane .notice") == ["The rules stood in for the updater. the model was away"]
    transcript = page.wait("texts('.key.transcript')[0]")
    page.click("Earlier version")
    assert page.texts(".pane .notice")[0].startswith("The update failed, so nothing of this turn was kept.")
    assert page.texts(".key.transcript") == [transcript]  # The exchange counts once.
    page.click("Earlier version")
    assert page.texts(".pane .notice") == ["A change was refused: a pinned item is changed by hand only (item 1)"]


def test_the_address_holds_the_place_through_back_and_a_reload(session, either):
    session.branch("other")
    session.observe("+Only on the other branch", "Noted.")
    session.checkout("main")
    page = either()
    shown = "[$('.branch select').value, texts('.tabs [aria-current], #place, .subject, .columns .text')]"
    places = [page.run(shown)]
    for step in (lambda: page.choose("Branch", "other"), lambda: page.click("Only on"), lambda: page.click("History")):
        step()
        places.append(page.run(shown))
    assert places[-1] == ["other", ["History", "Version 2 · turn 2 of 2", "Only on the other branch"]]
    page.reload()
    assert page.run(shown) == places.pop()
    for place in reversed(places):
        page.run("history.back()")
        page.wait(f"JSON.stringify({shown}) === JSON.stringify({json.dumps(place)})")
    assert places[0] == ["main", ["Memory", "The launch is on 3 May."]]

    for place, cause in {"branch=x": "no branch “x”", "version=99": "no version", "version=x": "no version"}.items():
        page.run(f"location.hash = '{place}'")
        page.reads("#view", cause)
        page.click("Go to the present")


def test_the_command_to_copy_is_right_for_its_branch(store, offline, cli):
    name = "-it's $(odd)"
    with LangQuantSession(store=store, session=name, updater=LITERAL) as session:
        session.add("goal", "Launch")
        session.branch("it's;odd")
        session.add("facts", "Only on the other branch")
        session.checkout("main")
        session.add("facts", "Only on main")
    page = offline("item=2")
    on_main = page.texts(".command code")[-1]
    page.choose("Branch", "it's;odd")
    page.click("Only on", "#view")
    checkout, drop = (shlex.split(it)[1:] for it in page.texts(".command code")[-1].split(" && "))
    page.click("Copy the command to drop it")
    assert page.wait("$('.toast') && getSelection().toString()") == page.texts(".command code")[-1]

    assert cli(*drop).code == 1
    assert [cli(*checkout).code, cli(*drop).code, cli(*shlex.split(on_main)[1:]).code] == [0, 0, 1]
    with LangQuantSession(store=store, session=name) as session:
        assert "Only on" not in session.show() and "Only on main" in session.show("main")


def test_many_branches_have_names_and_the_file_says_which_it_scores(session, offline):
    for number in range(2, 12):
        session.branch(f"branch-{number}", 1)
        session.add("facts", f"Crate {number}")
    page = offline("view=history")
    assert page.texts("a.key") == [f"branch-{number}" for number in range(10, 3, -1)]
    assert "3 older branches are not drawn" in page.texts(".legend")[0]
    page.click("Branches")
    assert len(page.texts("#branches li")) == 11 and page.texts("#scores thead th")[:2] == ["branch-11", "branch-10"]
    page.choose("The other branch", "main")
    assert page.texts("#scores") == [] and "scores only the latest branches" in page.texts("#view")[0]


def test_an_empty_session_counts_no_turn(store, either):
    LangQuantSession(store=store, session="new", updater=LITERAL).add("facts", "Tea")
    LangQuantSession(store=store, session="new").undo()
    page = either()
    assert page.texts("#view h2") == ["Nothing is in memory yet"] and page.texts(".figures span")[0] == "No turns yet"
    page.click("History")
    assert page.texts("#place") == ["Version 0 · before the first turn"]
    for view in ("Shelf", "Branches"):
        page.click(view)
        assert page.texts(".notice") == []
