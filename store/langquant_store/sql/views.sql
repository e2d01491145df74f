-- The public views, made anew for each query over a copy of the store. docs/sql.md is their contract.
-- Names that start with an underscore are private.
--
-- _tree numbers each session's versions in depth-first order, so that a is v or an ancestor of v exactly when
-- v.enter lies between a.enter and a.leave. Item ids are unique along a line, not across branches.

CREATE VIEW branches AS
SELECT session, branch, version, current FROM _branches ORDER BY session, branch;

CREATE VIEW _versions AS
SELECT n.name AS session, e.version, e.parent, e.turn, e.time, e.origin, e.payload, e.hash,
       t.enter, t.leave, t.current
FROM _events e JOIN _names n USING (session) JOIN _tree t USING (session, version);

CREATE VIEW _ops AS
SELECT session, version, turn, time, origin, enter, leave, current, position::INTEGER AS position, unnest(op)
FROM (
    SELECT * EXCLUDE (ops), unnest(ops) AS op, generate_subscripts(ops, 1) AS position
    FROM (
        SELECT * EXCLUDE (payload), from_json(payload -> 'ops', '[{
            "op": "VARCHAR", "id": "INTEGER", "reason": "VARCHAR", "settings": {"budget": "BIGINT"},
            "item": {
                "id": "INTEGER", "field": "VARCHAR", "text": "VARCHAR", "term": "VARCHAR", "value": "DOUBLE",
                "pinned": "BOOLEAN", "expires": "BIGINT", "day": "VARCHAR", "root": "INTEGER",
                "sources": [{"turn": "BIGINT", "speaker": "VARCHAR", "updater": "VARCHAR",
                             "spans": [["INTEGER"]], "supported": "BOOLEAN"}]
            }
        }]') AS ops
        FROM _versions
    )
);

CREATE VIEW _births AS
SELECT session, item.id AS id, item.field AS field, item.text AS text, item.term AS term,
       item.sources[1].speaker AS speaker, item.sources[1].updater AS updater, item.sources[1].turn AS said_turn,
       coalesce(item.sources[1].spans, []) AS spans, coalesce(item.sources[1].supported, true) AS supported,
       try_cast(item.day AS DATE) AS day, coalesce(item.value, 1.0) AS value,
       coalesce(item.pinned, false) AS pinned, item.expires AS expires, _ops.id AS replaces,
       coalesce(item.root, item.id) AS root, version, position, turn, time, enter, leave
FROM _ops WHERE op IN ('add', 'replace');

-- The life of every item born on the way to a version, as seen from there.
CREATE MACRO _lives(tips) AS TABLE
WITH
    born AS (SELECT b.* FROM _births b JOIN query_table(tips) t ON b.session = t.session AND t.enter BETWEEN b.enter AND b.leave),
    later AS (SELECT o.* FROM _ops o JOIN query_table(tips) t ON o.session = t.session AND t.enter BETWEEN o.enter AND o.leave),
    pins AS (
        SELECT session, id, arg_max(op, (version, position)) = 'pin' AS pinned
        FROM later WHERE op IN ('pin', 'unpin') GROUP BY ALL
    ),
    ends AS (
        FROM later WHERE op IN ('replace', 'retire', 'evict', 'expire')
        QUALIFY row_number() OVER (PARTITION BY session, id ORDER BY version, position) = 1
    )
SELECT b.session, b.id, b.field, b.text, b.term, b.speaker, b.updater, b.said_turn, b.spans, b.supported, b.day,
       b.value, coalesce(p.pinned, b.pinned) AS pinned, b.expires, b.replaces,
       b.version AS added, b.turn AS added_turn, b.time AS added_time,
       e.version AS removed, e.turn AS removed_turn, e.time AS removed_time,
       CASE e.op WHEN 'evict' THEN 'evicted' ELSE e.op || 'd' END AS reason,
       e.reason AS detail, e.item.id AS replaced_by
FROM born b LEFT JOIN pins p USING (session, id) LEFT JOIN ends e USING (session, id);

CREATE VIEW _heads AS SELECT session, max(enter) AS enter FROM _versions WHERE current GROUP BY session;

CREATE VIEW items AS FROM _lives('_heads') ORDER BY session, id;

-- `standing_after` in langquant/events.py and `Shelf` in langquant/recall/shelf.py say the same in Python.
CREATE VIEW shelf AS
WITH
    born AS (
        SELECT b.*, concat_ws(': ', b.term, b.text) AS full_text
        FROM _births b JOIN _heads h ON b.session = h.session AND h.enter BETWEEN b.enter AND b.leave
    ),
    ends AS (FROM _ops WHERE current AND op IN ('replace', 'retire', 'evict', 'expire')),
    latest AS (FROM ends QUALIFY row_number() OVER (PARTITION BY session, id ORDER BY version DESC, position DESC) = 1),
    dropped AS (
        SELECT session, id, b.root, b.text, e.version, e.position FROM ends e JOIN born b USING (session, id)
        WHERE e.op = 'retire' AND e.reason IN ('by hand', 'withdrawn by the user')
    )
SELECT session, id, b.field, b.text, b.term, b.speaker, b.said_turn,
       CASE WHEN e.op IN ('evict', 'expire') THEN 'shelved' WHEN b.field = 'artifacts' THEN 'earlier' ELSE 'outdated'
       END AS standing,
       e.version AS since, e.turn AS since_turn
FROM born b JOIN latest e USING (session, id)
WHERE CASE e.op
          WHEN 'replace' THEN concat_ws(': ', e.item.term, e.item.text) != b.full_text
          WHEN 'retire' THEN starts_with(e.reason, 'superseded by item ')
          ELSE b.value > 0 OR b.expires IS NULL
      END
  AND NOT EXISTS (
      FROM dropped d
      WHERE d.session = b.session AND (b.version, b.position) < (d.version, d.position)
        AND ((d.root = b.root AND b.id < d.id) OR contains(b.text, d.text))
  )
ORDER BY session, id;

CREATE MACRO state_at(session_name, version_number) AS TABLE
WITH _tip AS (SELECT session, enter FROM _versions WHERE session = session_name AND version = version_number)
SELECT * EXCLUDE (removed, removed_turn, removed_time, reason, detail, replaced_by)
FROM _lives('_tip') WHERE removed IS NULL ORDER BY id;

CREATE VIEW changes AS
SELECT o.session, o.version, o.turn, o.time, o.origin, o.position, o.op,
       coalesce(o.item.id, o.id) AS id,
       coalesce(o.item.field, b.field) AS field,
       coalesce(o.item.text, b.text) AS text,
       CASE WHEN o.item IS NULL THEN b.term ELSE o.item.term END AS term,
       coalesce(o.item.sources[1].speaker, b.speaker) AS speaker,
       CASE o.op WHEN 'replace' THEN b.id END AS old_id,
       CASE o.op WHEN 'replace' THEN b.text END AS old_text,
       o.reason, o.current
FROM _ops o LEFT JOIN _births b ON o.session = b.session AND o.id = b.id AND o.enter BETWEEN b.enter AND b.leave
ORDER BY o.session, o.version, o.position;

CREATE VIEW history AS
WITH
    budgets AS (
        SELECT v.session, v.version, arg_max(s.settings.budget, s.version) AS budget
        FROM _versions v JOIN (FROM _ops WHERE op = 'set') s ON v.session = s.session AND v.enter BETWEEN s.enter AND s.leave
        GROUP BY ALL
    ),
    counts AS (
        SELECT session, version, count(*) FILTER (op = 'add') AS added, count(*) FILTER (op = 'replace') AS replaced,
               count(*) FILTER (op IN ('retire', 'evict', 'expire')) AS removed
        FROM _ops GROUP BY ALL
    ),
    holders AS (
        SELECT v.session, v.version, list(b.branch ORDER BY b.branch) AS branches
        FROM _versions v JOIN (SELECT session, branch, enter FROM _branches JOIN _versions USING (session, version)) b
            ON v.session = b.session AND b.enter BETWEEN v.enter AND v.leave
        GROUP BY v.session, v.version
    )
SELECT session, version, parent, turn, time, origin, payload ->> 'updater' AS updater,
       try_cast(payload ->> '$.scaffold.tokens' AS BIGINT) AS tokens, budget,
       coalesce(added, 0) AS added, coalesce(replaced, 0) AS replaced, coalesce(removed, 0) AS removed,
       coalesce(json_array_length(payload, '$.refused'), 0)::BIGINT AS refused,
       payload ->> 'failure' AS failure, payload ->> 'stand_in' AS stand_in,
       try_cast(payload ->> 'seconds' AS DOUBLE) AS seconds, payload ->> 'exchange' AS exchange,
       current, coalesce(branches, []) AS branches, hash,
       coalesce(try_cast(payload -> 'recalled' AS INTEGER[]), []) AS recalled,
       coalesce(try_cast(payload -> 'related' AS INTEGER[]), []) AS related
FROM _versions LEFT JOIN budgets USING (session, version) LEFT JOIN counts USING (session, version)
     LEFT JOIN holders USING (session, version)
ORDER BY session, version;
