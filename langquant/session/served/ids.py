"""The ids of exchanges that came through the server. One holds the exchange's key, and names the exchange before it.

So the events alone tell which histories a session has seen, after a replay, a retry or a recovery too.
"""

import hashlib
import re

#: The hex digits of a hash, and of a session's id. A key is two hashes: of what was asked, and of what was answered.
DIGITS = 12
#: Finds the exchange in an event's JSON, even if that is too damaged to be read. An item's own quotes are escaped.
EXCHANGE = '"exchange":"([^"]*)"'

_ID = re.compile(f"([0-9a-f]{{{2 * DIGITS}}})-[0-9a-f]{{{DIGITS}}}")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGITS]


def key_in(exchange_id: str) -> str:
    """Empty for an exchange that came some other way."""
    return found[1] if (found := _ID.fullmatch(exchange_id)) else ""
