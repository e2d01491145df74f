"""The event log and the transcript, in DuckDB. Its public face is the SQL views; the Python here is internal."""

__all__: list[str] = []
