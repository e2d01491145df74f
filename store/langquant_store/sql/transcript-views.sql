-- The views that exist only when the transcript is asked for.

CREATE VIEW transcript AS
WITH turns AS (
    SELECT payload ->> 'exchange' AS exchange, min(turn) AS turn, bool_or(current) AS current FROM _versions GROUP BY ALL
)
SELECT n.name AS session, t.exchange, turns.turn, t.time, t.role, t.content, t.status,
       coalesce(turns.current, false) AS current
FROM _transcript t JOIN _names n USING (session) LEFT JOIN turns USING (exchange)
ORDER BY t.rowid;

-- A read-only file of format 1 lacks the column.
ALTER TABLE _calls ADD COLUMN IF NOT EXISTS recalled INTEGER[];

CREATE VIEW calls AS
SELECT n.name AS session, c.exchange, c.version, c.purpose, c.model, c.answer, c.prompt_tokens, c.answer_tokens, c.seconds,
       coalesce(c.recalled, []) AS recalled
FROM _calls c JOIN _names n USING (session)
ORDER BY c.rowid;
