import pytest

from browser import Browser
from langquant import LangQuantSession
from support import LITERAL


@pytest.fixture(autouse=True)
def _real_models_if_live():
    """These tests need a real browser, but no real model."""


@pytest.fixture(scope="package")
def _chromium(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("profile"))
    yield opened
    opened.close()


@pytest.fixture
def browser(_chromium):
    yield _chromium
    complaints = _chromium.complaints
    _chromium.leave()
    assert complaints == []


@pytest.fixture
def session(store):
    with LangQuantSession(store=store, session="trip", updater=LITERAL, approx_token_budget=400) as made:
        made.observe("+The launch is on 3 May.\nAn aside about Reykjavik.", "A reply about walruses.")
        yield made


@pytest.fixture
def offline(browser, cli, tmp_path):
    def show(place="", flags=("--transcript",), **screen):
        assert cli("report", "-o", tmp_path / "r.html", *flags).code == 0
        browser.open(f"{(tmp_path / 'r.html').as_uri()}#{place}", **screen)
        return browser

    return show


@pytest.fixture
def live(browser, served):
    def show(place="", **screen):
        browser.open(f"{served.url}/#{place}", **screen)
        return browser

    return show


@pytest.fixture(params=["live", "offline"])
def either(request):
    return request.getfixturevalue(request.param)
