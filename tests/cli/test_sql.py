import csv
import io
import re
from pathlib import Path

import duckdb
import pytest

from langquant import LangQuantSession
from support import LITERAL

DOC = (Path(__file__).parents[2] / "docs" / "sql.md").read_text("utf-8")


@pytest.fixture
def made(store, server, fill_store):
    server.responder = lambda call: "Noted."

    def write():
        session = LangQuantSession(ollama_url=server.url, store=store, session="trip", updater=LITERAL)
        session.configure(constraints=["No flights"])
        session.chat("+Leave on 3 May\n+Take the tent\n+Made up by the updater")
        session.observe("Leave on 3 May>Leave on 17 May", "Only the human reads this.")
        session.observe("fail", "")
        session.approx_token_budget = session.log(1)[0].tokens - 1
        session.approx_token_budget = 300
        session.observe("Tell me about the tent. Do I leave on 17 May?", "")
        session.checkout("turn:1")
        session.observe("+Go by train", "")
        session.checkout("main")

    fill_store(write)
    return LangQuantSession(ollama_url=server.url, store=store, session="trip")


@pytest.mark.parametrize("query", re.findall(r"```sql\n(.*?)```", DOC, re.DOTALL))
def test_each_worked_query_finds_something(made, query):
    assert made.sql(query, transcript=True)


@pytest.mark.parametrize("view", ["history", "changes", "items", "shelf", "branches", "transcript", "calls"])
def test_the_documented_columns_are_the_real_ones(made, view):
    section = DOC.split(f"### `{view}`")[1].split("\n#")[0]
    rows = re.findall(r"^\| (`.*?) \| (\S+) \|", section, re.MULTILINE)
    documented = {name: kind for names, kind in rows for name in re.findall(r"`(\w+)`", names)}
    assert {
        row["column_name"]: row["column_type"] for row in made.sql(f"DESCRIBE {view}", transcript=True)
    } == documented


def test_items_agree_with_blame(made):
    columns = ("id", "field", "text", "speaker", "added", "removed", "reason", "pinned")
    lives = [{column: getattr(life, column) for column in columns} for life in made.blame("")]
    assert made.sql(f"SELECT {', '.join(columns)} FROM items") == lives
    assert {life["reason"] for life in lives} == {None, "replaced", "evicted"}


def test_history_and_changes_agree_with_the_log(made):
    versions = made.log(all=True)[::-1]
    columns = ("version", "parent", "turn", "origin", "tokens", "budget")
    assert made.sql(f"SELECT {', '.join(columns)} FROM history") == [
        {c: getattr(v, c) for c in columns} for v in versions
    ]
    changes = [(v.version, c.op, c.id, c.text, c.old_text) for v in versions for c in v.changes if c.op != "set"]
    rows = made.sql("SELECT version, op, id, text, old_text FROM changes WHERE op != 'set'")
    assert [tuple(row.values()) for row in rows] == changes


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM _events",
        "CREATE TABLE t AS SELECT 1",
        "/* a comment */ CREATE TABLE t AS SELECT 1; SELECT 1",
        "COPY (SELECT 1) TO '{tmp}/out.csv'",
        "WITH x AS (COPY (SELECT 1) TO '{tmp}/out.csv') SELECT 1",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{tmp}/out.csv'",
        "FROM read_blob('{tmp}/store/transcript.duckdb')",
        "FROM glob('{tmp}/*')",
        "ATTACH '{tmp}/store/transcript.duckdb' AS t; FROM t.transcript",
        "SET enable_external_access = true",
        "FROM transcript",
        "FROM _transcript",
        "",
    ],
)
def test_a_query_cannot_write_or_read_files(made, cli, tmp_path, query):
    result = cli("sql", query.format(tmp=tmp_path))
    assert (result.code, result.out, "hint: " in result.err) == (1, "", True)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_the_transcript_is_there_only_when_asked_for(made, cli):
    assert "--transcript" in cli("sql", "FROM transcript").err
    assert "Only the human" in cli("sql", "FROM transcript", "--transcript").out


def test_table_json_and_pivot(made, cli):
    query = "SELECT id, text, id FROM items WHERE id < 3"
    assert cli("sql", query).out == "id  text            id\n 1  No flights       1\n 2  Leave on 3 May   2\n"
    assert cli("sql", query, "--json").json[0] == {"id": 1, "text": "No flights", "id_1": 1}
    assert cli("sql", "PIVOT changes ON op USING count(*) GROUP BY session", "--json").json[0]["replace"] == 1


def test_a_session_flag_narrows_the_views(made, cli):
    cli("add", "-s", "other", "facts", "x")
    query = "SELECT count(DISTINCT session) AS n FROM history"
    assert (cli("sql", query, "--json").json, cli("sql", query, "--json", "-s", "trip").json) == (
        [{"n": 2}],
        [{"n": 1}],
    )


def test_in_csv_a_formula_stays_text(store, cli):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", 'plain, "quoted"\nand on']
    session = LangQuantSession(store=store)
    session.state.facts.extend(texts)
    session.close()
    rows = list(csv.reader(io.StringIO(cli("sql", 'SELECT text AS "=t", -1 AS n FROM items', "--csv").out)))
    assert rows == [["'=t", "n"], *([f"'{text}", "-1"] for text in texts[:-1]), [texts[-1], "-1"]]


def test_export_writes_the_views_as_parquet(made, cli, tmp_path):
    cli("export", folder := tmp_path / "it's out")
    assert sorted(path.stem for path in folder.iterdir()) == ["branches", "changes", "history", "items", "shelf"]
    exported = duckdb.read_parquet(str(folder / "items.parquet")).fetchall()
    assert exported == [tuple(row.values()) for row in made.sql("FROM items")]
    assert (folder / "transcript.parquet") in made.export(folder, transcript=True)
