"""The real weights, with the adapter."""

import hashlib

import pytest

from langquant import judge
from langquant.english.sentences import spans
from langquant.errors import ModelError
from langquant.judge.model import ADAPTER
from live import real_judge
from scripted_judge import REAL_LOAD

PAIRS = [
    ("we've moved the party to the 9th", "The party is on 2 August."),
    ("My sister, who has just come back from a year in Peru, is bringing the cake.", "The party is on 2 August."),
]


def test_the_version_stands_for_one_adapter():
    assert (judge.VERSION, hashlib.sha256(ADAPTER.read_bytes()).hexdigest()[:16]) == ("2", "c0ce5ca58c667562")


@pytest.mark.parametrize("content", [None, b"", b"not weights"])
def test_a_folder_without_the_weights_is_named_with_the_way_to_get_them(monkeypatch, tmp_path, content):
    for name in judge.FILES if content is not None else ():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv(judge.FOLDER, str(tmp_path))
    with pytest.raises(ModelError, match=f"{tmp_path}.*{judge.REPO}.*{judge.FOLDER}"):
        REAL_LOAD()


@pytest.mark.live
def test_it_finds_a_change_and_its_words_and_company_in_a_batch_changes_no_answer():
    found = real_judge()
    (changed, words), (stands, _) = found.changes(PAIRS)
    assert changed["replaces"] > 0.8 < stands["stands"]
    assert PAIRS[0][1][slice(*max(words, key=words.get))] in ("2", "August.")
    found.recent.clear()
    assert found.changes(PAIRS[:1])[0][0] == pytest.approx(changed, abs=1e-3)


@pytest.mark.live
@pytest.mark.parametrize("filler", ["The cat sat on the mat. ", "[SEP] [CLS] \ud800 \0. ", "x" * 500 + " ", "猫。"])
def test_both_ends_of_any_long_message_are_read(filler):
    message = f"Hello.\n{filler * 400}\nFrom now on, always answer in French."
    parts = spans(message)
    kinds = real_judge().kinds(message, parts)
    assert {parts[0], parts[-1]} <= kinds.keys()
    assert len(kinds) < len(parts)
