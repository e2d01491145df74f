import pytest

from browser import Browser
from langquant import LangQuantSession
from support import LITERAL

HOSTILE = [
    "</script><script>document.title = 'run'</script>",
    "<!-- <script>",
    "<img src=x onerror=\"document.title = 'run'\"> &amp; $script ${data}",
    "one\u2028two",
    "nul\x00byte",
]
EVERY_SCAFFOLD = """
    const $ = (id) => document.getElementById(id), seen = [];
    for (const option of $("branch").options) {
      $("branch").value = option.value;
      $("branch").dispatchEvent(new Event("change"));
      const places = [...Array(+$("slider").max + 1).keys()];
      for (const place of [...places, ...places.map((at) => (at * 37) % places.length)]) {
        $("slider").value = place;
        $("slider").dispatchEvent(new Event("input"));
        seen.push([+$("place").textContent.split(" ")[1], $("scaffold").textContent]);
      }
    }
    seen"""
ROWS = "[...document.querySelectorAll('.row .text')].map((row) => row.textContent)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("profile"))
    yield opened
    opened.close()


@pytest.fixture
def session(store):
    with LangQuantSession(store=store, session="<b>$data", updater=LITERAL, approx_token_budget=400) as made:
        made.observe("+The launch is on 3 May.\nAn aside about Reykjavik.", "A reply about walruses.")
        yield made


@pytest.fixture
def written(cli, tmp_path):
    def write(*flags):
        assert cli("report", "-o", tmp_path / "r.html", *flags).code == 0
        return tmp_path / "r.html"

    return write


def test_the_transcript_is_included_only_when_asked(session, written):
    session.branch("other")
    page = written().read_text("utf-8")
    assert "3 May" in page and "Reykjavik" not in page and "walruses" not in page
    page = written("--transcript").read_text("utf-8")
    assert "Reykjavik" in page and "walruses" in page


def test_a_bad_path_is_refused(session, store, cli, tmp_path):
    assert "Cannot write" in cli("report", "-o", tmp_path / "absent" / "r.html").err
    assert ".html" in cli("report", "-o", store / "state.duckdb").err
    assert "3 May" in session.show()


@pytest.mark.live
def test_the_slider_shows_the_exact_scaffold_of_every_version(session, store, written, browser):
    session.configure(goal="Launch", constraints=["No Redis"])
    session.add("vocabulary", "cut: two\nlines")
    session.add("decisions", "Twice")
    session.add("artifacts", "Twice")
    for number in range(50):
        session.observe(f"+Crate {number} weighs {number * 7} kg.\n-Crate {number - 9} weighs 63 kg.", "Noted.")
    session.branch("headed", 8)
    with LangQuantSession(store=store, session=session.name, layout="sections") as other:
        for message in ("The launch is on 3 May.>The launch is on 17 May.", "fail", *(f"+{it}" for it in HOSTILE)):
            other.observe(message, "Noted.")
        other.configure(goal="Land")
    browser.open(written())
    expected = {version.version: session.show(version.version) for version in session.log(all=True)}
    seen = browser.run(EVERY_SCAFFOLD)
    assert {version for version, _ in seen} == set(expected)
    assert [version for version, text in seen if text != expected[version]] == []
    assert browser.run("byId('right').textContent") == session.show(15)  # turn 11, as on the left
    assert browser.complaints == []


@pytest.mark.live
def test_it_shows_the_shelf_at_each_version_and_what_a_turn_recalled(session, written, browser):
    session.observe("The launch is on 3 May.>The launch is on 17 May.\n+The gate code is 4711.", "Noted.")
    for start in range(0, 60, 20):
        session.observe("\n".join(f"+Crate {start + number}" for number in range(20)), "Noted.")
    session.observe("What is the gate code?", "4711.")
    (asked,) = session.log(1)
    shelved = [life for life in session.blame("") if life.place not in ("state", "gone")]
    session.drop(session.blame("gate code")[0].id)
    browser.open(written())

    def listed(kind, version):
        browser.run(f"byId('fate').value = '{kind}'; lives.filter(); goTo(versions.get({version}))")
        return browser.run("lives.shown.map((life) => life.text)")

    assert [listed("shelf", 1), listed("shelf", 2)] == [[], ["The launch is on 3 May."]]
    assert len(listed("shelf", asked.version + 1)) == len(shelved) - 1
    assert listed("shelf", asked.version) == [life.text for life in shelved]
    assert "The gate code is 4711." in listed("recalled", asked.version)
    assert "4711. facts · recalled · was on the shelf" in browser.run("byId('changes').textContent")
    life = browser.run(
        "lives.choose(lives.shown.findIndex((it) => it.text.includes('4711'))); byId('life').textContent"
    )
    assert life.endswith("retired in turn 6 (by hand); recalled in turn 6; gone at the end")
    assert browser.complaints == []


@pytest.mark.live
def test_users_text_stays_text_and_nothing_loads(session, written, browser):
    session.branch("<i>branch")
    session.observe("\n".join(f"+{text}" for text in HOSTILE), " ".join(HOSTILE))
    browser.open(path := written("--transcript"))
    assert browser.run(ROWS)[1:] == [text.replace("\x00", "␀") for text in HOSTILE]
    assert HOSTILE[0] in browser.run("byId('exchange').textContent")
    assert browser.run("document.title") == "<b>$data · LangQuant"
    assert browser.run("[document.scripts.length, document.querySelectorAll('img, i, h1 b').length]") == [2, 0]
    assert [sent["request"]["url"] for sent in browser.seen("Network.requestWillBeSent")] == [path.as_uri()]
    assert browser.complaints == []
    assert browser.run("fetch('data:,x').then(() => 'loaded', () => 'refused')") == "refused"


@pytest.mark.live
def test_it_works_by_keyboard_and_draws_only_the_rows_in_view(session, store, written, browser):
    session.observe("\n".join(f"+Crate {number}" for number in range(300)), "Noted.")
    (store / "transcript.duckdb").unlink()
    browser.open(written(), scheme="dark")
    assert 5 < len(browser.run(ROWS)) < 20
    browser.press("Tab", "Tab", "Tab", "Tab", "Home", "ArrowRight")
    assert browser.run("byId('place').textContent") == "Version 1 · turn 1"
    browser.press("/", *"e 299")
    assert browser.run(ROWS) == ["Crate 299"]
    browser.press("Tab", "Tab", "ArrowDown", "Enter")
    assert "added in turn 2" in browser.run("byId('life').textContent")
    assert browser.run("byId('place').textContent") == "Version 2 · turn 2"
    assert browser.complaints == []
