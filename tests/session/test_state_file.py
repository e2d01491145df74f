import json

import pytest

from langquant import LangQuantError, LangQuantSession

CLEAN = json.dumps(
    {"goal": "Café 青鸟", "facts": ["One", "Two"], "vocabulary": {"a": "b"}}, indent=2, ensure_ascii=False
)


def loaded(tmp_path, data):
    (path := tmp_path / "state.json").write_bytes(data)
    session = LangQuantSession()
    session.load_state(path)
    return session.state


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_crlf_are_fine(tmp_path, encoding):
    state = loaded(tmp_path, CLEAN.replace("\n", "\r\n").encode(encoding))
    assert (state.goal, state.facts, state.vocabulary) == ("Café 青鸟", ["One", "Two"], {"a": "b"})


def test_a_lone_surrogate_is_replaced(tmp_path):
    state = loaded(tmp_path, rb'{"goal": "a\ud800", "facts": ["b\udfff"], "vocabulary": {"\ud800": "\ud800"}}')
    assert (state.goal, state.facts, state.vocabulary) == ("a\ufffd", ["b\ufffd"], {"\ufffd": "\ufffd"})


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b'{"facts": ["a", 3]}', r"`\$\.facts\[1\]`: Expected `str`, got `int`"),
        (b'{"facts": "a"}', r"`\$\.facts`: Expected `array`"),
        (b'{"vocabulary": {"x": null}}', r"`\$\.vocabulary\.x`"),
        (b'{"turn": -1}', r"`\$\.turn`"),
        (b'{"fact": []}', r"unknown key at `\$\.fact`"),
        (b'{"goal": "a", "goal": "b"}', "`goal` twice"),
        (b'{\n"goal": "a",\n}', "line 3"),
        (b"[]", "not a JSON object"),
        (b"", "not valid JSON"),
        (b'{"goal": "caf\xe9"}', "not UTF-8"),
        pytest.param(b"[" * 200_000, "nested too deeply", id="nested"),
        pytest.param(b" " * (16 * 2**20 + 1), "over 16 MB", id="large"),
    ],
)
def test_a_fault_is_named(tmp_path, data, named):
    with pytest.raises(LangQuantError, match=named):
        loaded(tmp_path, data)


def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "state.json").write_text("old")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(LangQuantError, match="No space left"):
        LangQuantSession().save_state(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("state.json", "old")]
