import pytest

from given import Chat
from langquant.errors import LangQuantError
from langquant.proposal import Keep
from langquant.scaffold import render
from langquant.settings import MAX_BYTES, read_schema
from langquant.state import BUILTIN_FIELDS, Field

GOOD = """\
[[fields]]
name = "risks"
description = '''What could
go wrong'''
rank = 2

[[fields]]
name = "cast_members"
description = "Qui est là"
"""


def read(tmp_path, data):
    path = tmp_path / "fields.toml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_schema(path)


@pytest.mark.parametrize("text", [GOOD, "\ufeff" + GOOD, GOOD.replace("\n", "\r\n"), GOOD.rstrip()])
def test_fields_are_read_however_the_file_was_saved(tmp_path, text):
    assert read(tmp_path, text) == (Field("risks", "What could go wrong", 2), Field("cast_members", "Qui est là", 1))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (GOOD.replace("rank = 2", 'rank = "high"'), "$.fields[0].rank"),
        (GOOD.replace("rank = 2", "rank = -1"), "$.fields[0].rank"),
        (GOOD.replace("rank", "rnak"), "rnak"),
        (GOOD.replace("Qui est là", "x" * 201), "$.fields[1].description"),
        (GOOD.replace("cast_members", "risks"), "`$.fields[1].name` is 'risks' a second time"),
        (GOOD.replace("[[fields]]", "[[fields]"), "line 1"),
        (GOOD * 9, "$.fields"),
        ("", "fields"),
        ("a = " + "[" * 20_000, "is not a schema"),
        (GOOD.encode("utf-16"), "not UTF-8"),
        ("#" * (MAX_BYTES + 1), "too large"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, cause):
    with pytest.raises(LangQuantError) as caught:
        read(tmp_path, data)
    assert cause in caught.value.message
    assert "fields.toml" in caught.value.message
    assert caught.value.hint


@pytest.mark.parametrize("name", ["turn", "outdated", "Risks", "a b", "2nd", "a_", "x" * 33, "a\\n", *BUILTIN_FIELDS])
def test_an_unsafe_name_is_refused(tmp_path, name):
    with pytest.raises(LangQuantError, match=r"fields\[0\]\.name"):
        read(tmp_path, GOOD.replace("risks", name))


def test_no_label_of_the_journal_can_be_a_name(tmp_path):
    chat = Chat()
    for speaker in ("user", "assistant"):
        said = [f"{speaker}1 {field}" for field in BUILTIN_FIELDS]
        terms = ["t" + speaker if field == "vocabulary" else "" for field in BUILTIN_FIELDS]
        keeps = [Keep(field, text, term=term) for field, text, term in zip(BUILTIN_FIELDS, said, terms, strict=True)]
        texts = {"user": "", "assistant": ""} | {speaker: ". ".join(said)}
        chat.turn(texts["user"], *keeps, Keep("facts", "Penguins"), reply=texts["assistant"])
    labels = {line.partition(":")[0] for line in render(chat.state).splitlines()[1:]}
    assert len(labels) > 15
    for label in labels:
        with pytest.raises(LangQuantError, match="a label has"):
            read(tmp_path, GOOD.replace("risks", label.lower().replace(" ", "_")))


@pytest.mark.parametrize("name", ["missing.toml", "."])
def test_a_path_that_is_no_file_is_named(tmp_path, name):
    with pytest.raises(LangQuantError, match="could not be read"):
        read_schema(tmp_path / name)
