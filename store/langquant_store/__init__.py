"""The event log and the transcript, in DuckDB."""
