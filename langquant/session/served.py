"""The ids of exchanges that came through the server. They hold the exchange's key, and say which exchange it follows.

So the events alone tell which histories a session has seen, after a replay, a retry or a recovery too.
"""

import re

from langquant_store.records import EventRow

#: The hex digits of a hash. A key is two of them: of what was asked, and of what was answered.
DIGITS = 12

_ID = re.compile(f"([0-9a-f]{{{2 * DIGITS}}})-[0-9a-f]{{{DIGITS}}}")
_EXCHANGE = re.compile(r'"exchange":"([^"]*)"')


def key_in(exchange_id: str) -> str:
    """Empty for an exchange that came some other way."""
    return found[1] if (found := _ID.fullmatch(exchange_id)) else ""


def exchange_of(row: EventRow) -> str:
    """Found even in an event that is too damaged to be read."""
    return found[1] if (found := _EXCHANGE.search(row.payload)) else ""
