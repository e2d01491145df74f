-- Format 2 of transcript.duckdb. A reply that broke off has no event to name the items that it was sent with.

ALTER TABLE calls ADD COLUMN recalled INTEGER[];
