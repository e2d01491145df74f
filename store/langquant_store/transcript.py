"""The human's record: every message, and each model call's hash, raw answer and cost. No request is built from it."""

from collections.abc import Sequence

from msgspec.structs import astuple

from langquant_store.database import Database
from langquant_store.records import CallRow, MessageRow


class Transcript:
    def __init__(self, database: Database) -> None:
        self.database = database

    def open_for_writing(self) -> None:
        with self.database.attached(write=True):
            pass

    def write(self, messages: Sequence[MessageRow] = (), calls: Sequence[CallRow] = ()) -> None:
        if messages and not calls:
            self.database.add("transcript", [astuple(row) for row in messages])
        elif calls:
            with self.database.transaction(write=True):
                self.database.add("transcript", [astuple(row) for row in messages])
                self.database.add("calls", [astuple(row) for row in calls])

    def messages(self, session: str | None = None) -> list[MessageRow]:
        """In the order they were written; of every session if none is given."""
        rows = self.database.rows("FROM transcript WHERE session = coalesce(?, session) ORDER BY rowid", session)
        return [MessageRow(*row) for row in rows]

    def exchange(self, exchange: str) -> list[MessageRow]:
        rows = self.database.rows("FROM transcript WHERE exchange = ? ORDER BY rowid", exchange)
        return [MessageRow(*row) for row in rows]

    def last_answered(self, session: str, versions: Sequence[int]) -> str | None:
        """The newest exchange with a whole reply that was made on one of `versions`."""
        rows = self.database.rows(
            """SELECT exchange FROM transcript
               WHERE session = ? AND list_contains(?, version) AND role = 'assistant' AND status != 'partial'
               ORDER BY rowid DESC LIMIT 1""",
            session,
            list(versions),
        )
        return rows[0][0] if rows else None

    def last_exchanges(self) -> list[tuple[str, str]]:
        """Each session, with the exchange that was written last."""
        return self.database.rows("SELECT session, arg_max(exchange, rowid) FROM transcript GROUP BY session")

    def models(self) -> list[str]:
        """The chat models that have been asked for a reply in any session."""
        return [row[0] for row in self.database.rows("SELECT DISTINCT model FROM calls WHERE purpose = 'reply'")]

    def calls(self, session: str | None = None) -> list[CallRow]:
        rows = self.database.rows("FROM calls WHERE session = coalesce(?, session) ORDER BY rowid", session)
        return [CallRow(*row) for row in rows]
