import pytest

from serving import Served, counting
from support import LITERAL


@pytest.fixture
def served(store, server):
    """Its updater takes `+text` as a fact, and no two of its replies are the same."""
    server.responder = counting()
    with Served(store, server, updater=LITERAL) as running:
        yield running
    assert not [line for line in running.log if "A request failed" in line]
