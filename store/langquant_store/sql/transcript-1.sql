-- Format 1 of transcript.duckdb. A released script never changes: a later format adds a script of its own.

CREATE TABLE transcript (
    session  VARCHAR NOT NULL,
    exchange VARCHAR NOT NULL,
    version  INTEGER NOT NULL,
    time     TIMESTAMP NOT NULL,
    day      VARCHAR NOT NULL,
    role     VARCHAR NOT NULL,
    content  VARCHAR NOT NULL,
    status   VARCHAR NOT NULL
);

CREATE TABLE calls (
    session        VARCHAR NOT NULL,
    exchange       VARCHAR NOT NULL,
    version        INTEGER NOT NULL,
    purpose        VARCHAR NOT NULL,
    position       INTEGER NOT NULL,
    model          VARCHAR NOT NULL,
    request_hash   VARCHAR NOT NULL,
    prompt_version VARCHAR NOT NULL,
    answer         VARCHAR,
    prompt_tokens  INTEGER,
    answer_tokens  INTEGER,
    seconds        DOUBLE NOT NULL
);
