"""How the page looks and handles: keyboard, touch, scroll, contrast, and text in any script."""

import pytest

from langquant import LangQuantSession
from support import shelve_all

pytestmark = pytest.mark.live

#: Each visible text that is under 4.5:1 against the colours behind it.
FAINT = """
    const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const light = (colours) => {
      for (const colour of colours) (pen.fillStyle = colour), pen.fillRect(0, 0, 1, 1);
      const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data]
        .map((it) => (it / 255 <= 0.04045 ? it / 255 / 12.92 : ((it / 255 + 0.055) / 1.055) ** 2.4));
      return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (it) => (it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : []);
    const worded = (it) => [...it.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
    $$("body *").filter((it) => it.checkVisibility() && (it.placeholder || worded(it))).filter((it) => {
      const ink = getComputedStyle(it, it.placeholder && !it.value ? "::placeholder" : null).color;
      const ratio = light(behind(it)) / light([...behind(it), ink]);
      return Math.max(ratio, 1 / ratio) < 4.5;
    }).map((it) => it.outerHTML)"""
NAMELESS = """$$("a, button, input, select, textarea, summary")
    .filter((it) => !(it.ariaLabel || it.textContent.trim() || it.labels?.[0]?.textContent))
    .map((it) => it.outerHTML)"""
#: The left edge of the first letter of each of some words of an element.
LEFT_EDGES = """((element, words) => words.map((word) => {
    const walk = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
    while (!walk.nextNode().data.includes(word));
    range.setStart(walk.currentNode, walk.currentNode.data.indexOf(word));
    range.setEnd(walk.currentNode, range.startOffset + 1);
    return range.getBoundingClientRect().left;
}))"""


@pytest.fixture
def long(session, store):
    with LangQuantSession(store=store, session=session.name, approx_token_budget=7000) as made:
        for start in range(0, 120, 30):
            made.observe("\n".join(f"+Crate {start + number}" for number in range(30)), "Noted.")
        yield made


@pytest.mark.parametrize(("width", "scheme"), [(1440, "light"), (390, "dark")])
def test_every_view_fits_and_has_contrast_and_names(session, live, width, scheme):
    session.observe("The launch is on 3 May.>The launch is on 17 May.", "Noted.")
    shelve_all(session)
    session.add("goal", "long" * 30)
    session.branch("a-branch-with-a-rather-long-name")
    session.observe("+Tea is at four. When is the launch?", "Noted.")
    session.add("constraints", "No Redis")
    session.observe("fail", "Noted.")
    page = live(width=width, scheme=scheme)

    def check():
        for _ in range(2):
            assert page.run(FAINT) == []
            page.run("$('.status button').click()")  # Light or dark.
        assert page.run(NAMELESS) == []
        assert page.run("document.documentElement.scrollWidth") <= width

    for place in ("", "item=5", "view=shelf&item=1", "view=history&version=3", "view=history&version=7", "view=recall"):
        page.run(f"location.hash = '{place}'")
        page.settle()
        check()
    page.click("Branches")
    check()
    assert page.run("$$('#scores td, #left, #right').every((it) => it.getBoundingClientRect().right <= innerWidth)")
    assert (
        page.run("new Set($$('#branches .key').map((it) => getComputedStyle(it, '::before').backgroundColor)).size")
        == 2
    )
    page.type("#search", "reykjavik")
    check()
    page.click("for good")
    page.click("Show what would go")
    page.reads("dialog [type=submit]", "Erase for good")
    check()
    page.run("localStorage.clear()")


def test_a_line_is_found_and_mended_by_keyboard_alone(long, live):
    page = live()
    page.press("Tab", "Enter", "Tab")
    assert page.run("document.activeElement.textContent").startswith("Show earlier")
    page.press("/", *"e 11")
    page.reads("#view", "Crate 119")
    page.settle()
    page.press("ArrowDown", "ArrowDown", "Enter")
    page.reads(".story", "Said by you")
    page.press("Tab", "Enter", "End", "!", "Tab", "Tab", "Enter")
    page.reads("#toast", "Saved.")
    assert "Crate 118!" in long.show()
    page.reads(".subject", "Crate 118!")
    page.settle()
    page.wait("$('#inspector').contains(document.activeElement)")
    page.press("Escape")
    assert page.wait("!$('.chosen') && document.activeElement.textContent").startswith("Crate 118!")

    page.run("named('History', '#top').focus()")
    page.press("Enter")
    page.reads("#place", "Version")
    page.press("Tab", "Tab", "Tab", "Tab", "Tab", "Home", "ArrowRight")
    page.reads("#place", "Version 1 · turn 1 of 5")
    assert page.run("document.activeElement.id") == "slider"


def test_a_pane_scrolls_only_when_its_subject_changes(long, live):
    page = live("view=history&version=5")
    top = "$('#scaffold').scrollTop"
    assert page.run(top) > 500  # At the version's first new line.
    page.run(f"{top} = 20; scrollTo(0, 300)")
    long.observe("+Tea", "Noted.")
    page.reads("#place", "of 6")
    page.screen(width=1300)
    page.choose("Which items", "all")
    assert page.run(f"[{top}, scrollY]") == [20, 300]
    page.run("named('Later version', '#view').click()")
    page.reads("#place", "Version 6")
    assert page.run(top) > 500 and page.run("scrollY") == 300
    page.run("named('Memory', '#top').click()")
    page.wait("$('.columns') && scrollY === 0")
    page.run("history.back()")
    assert page.wait("$('#lives') && scrollY") == 300
    assert len(page.texts("#lives li")) == 80


def test_on_a_phone_a_swipe_over_the_chart_scrolls_and_a_tap_picks(long, offline):
    page = offline("view=history", width=390, height=700)
    middle = "const box = $('#chart').getBoundingClientRect(); ({x: box.x + box.width * 0.4, y: box.y + 100})"
    spot = page.run(middle)
    page.touch(**spot)
    picked = page.reads("#place", "turn 2 of 5")
    page.touch(spot["x"] + 120, spot["y"], rise=120)
    assert page.wait("scrollY") > 0 and page.texts("#place") == [picked]


def test_arabic_keeps_its_order_and_code_its_shape(session, offline):
    session.add("facts", "الخادم atlas سريع")
    session.add("artifacts", "def f(x):\n    return x")
    page = offline()
    for view, css in {"Memory": "#view", "History": "#scaffold"}.items():
        page.click(view)
        first, latin, last, outer, inner = page.run(
            f"{LEFT_EDGES}($('{css}'), ['الخادم', 'atlas', 'سريع', 'def', 'return'])"
        )
        assert first > latin > last
        assert view == "History" or 20 < inner - outer < 40
    assert page.run(f"{LEFT_EDGES}($('#scaffold .marked'), ['> ', 'return']).reduce((a, b) => b - a)") > 35
