-- Format 2 of state.duckdb. The tables are unchanged, but events now name recalled items and retire shelved ones.
-- A release that knows no shelf must refuse the file: its `erase` would leave the text in the index.

SELECT 1;
