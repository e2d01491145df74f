-- Format 1 of state.duckdb. A released script never changes: a later format adds a script of its own.
-- There are no keys or indexes. Writers hold the store's lock and check their parent, and an index doubles
-- the cost of a commit.

CREATE TABLE events (
    session VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    parent  INTEGER,
    depth   INTEGER NOT NULL,
    base    INTEGER NOT NULL,
    turn    BIGINT NOT NULL,
    time    TIMESTAMP NOT NULL,
    origin  VARCHAR NOT NULL,
    payload VARCHAR NOT NULL USING COMPRESSION zstd,
    hash    VARCHAR NOT NULL
);

CREATE TABLE moves (
    seq      BIGINT NOT NULL,
    session  VARCHAR NOT NULL,
    time     TIMESTAMP NOT NULL,
    kind     VARCHAR NOT NULL,
    branch   VARCHAR,
    previous INTEGER,
    version  INTEGER NOT NULL,
    checkout BOOLEAN NOT NULL
);

CREATE TABLE names (seq BIGINT NOT NULL, session VARCHAR NOT NULL, time TIMESTAMP NOT NULL, name VARCHAR NOT NULL);

CREATE TABLE snapshots (session VARCHAR NOT NULL, version INTEGER NOT NULL, payload BLOB NOT NULL);

CREATE TABLE erasures (time TIMESTAMP NOT NULL, kind VARCHAR NOT NULL, versions BIGINT NOT NULL, messages BIGINT NOT NULL);

CREATE TABLE _guard (never INTEGER);
CREATE TRIGGER events_no_update BEFORE UPDATE ON events FOR EACH STATEMENT
    INSERT INTO _guard SELECT error('events are immutable');
CREATE TRIGGER events_no_delete BEFORE DELETE ON events FOR EACH STATEMENT
    INSERT INTO _guard SELECT error('events are immutable');
CREATE TRIGGER moves_no_update BEFORE UPDATE ON moves FOR EACH STATEMENT
    INSERT INTO _guard SELECT error('moves are immutable');
CREATE TRIGGER moves_no_delete BEFORE DELETE ON moves FOR EACH STATEMENT
    INSERT INTO _guard SELECT error('moves are immutable');
CREATE TRIGGER names_no_update BEFORE UPDATE ON names FOR EACH STATEMENT
    INSERT INTO _guard SELECT error('names are immutable');
CREATE TRIGGER names_no_delete BEFORE DELETE ON names FOR EACH STATEMENT
    INSERT INTO _guard SELECT error('names are immutable');
CREATE TRIGGER erasures_no_update BEFORE UPDATE ON erasures FOR EACH STATEMENT
    INSERT INTO _guard SELECT error('erasures are immutable');
CREATE TRIGGER erasures_no_delete BEFORE DELETE ON erasures FOR EACH STATEMENT
    INSERT INTO _guard SELECT error('erasures are immutable');
