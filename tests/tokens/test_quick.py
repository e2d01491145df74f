"""Counting without compiling the tokenizer gives the library's own counts."""

import functools
import json
import pickle

import pytest
from gguf import GGUFReader
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers

import stand_ins
from langquant import LangQuantSession
from langquant.tokens import gguf, load, load_counter, named_counter, quick

WORDS = [*"".join(stand_ins.TEXTS.values()).split(" "), *" \n\t#é", "  ", "<think>", "<bos>", "aaa", "e\u0301"]


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabularies")

    def first(path, **changes):
        fields = GGUFReader(path).fields
        return next(gguf.candidates({key: field.contents() for key, field in fields.items()} | changes))

    made = {kind: first(stand_ins.qwen35(folder / kind)) for kind in ("qwen", "normalised")}
    made["normalised"].normalizer = normalizers.NFC()
    made["gemma"] = first(stand_ins.gemma(folder / "gemma", 3))
    made["gemma"].add_tokens(["\n", "\n\n"])
    made["llama"] = first(folder / "gemma", **{"tokenizer.ggml.add_space_prefix": True})
    return made


@pytest.fixture
def file(tmp_path, monkeypatch, tokenizers):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    tokenizers["qwen"].save(tmp_path / "tokenizer.json")
    return str(tmp_path / "tokenizer.json")


def restart():
    load._loaded.cache_clear()
    load._compiled.cache_clear()


@functools.cache
def both(content):
    return quick.QuickCount(quick.table(content.encode())), Tokenizer.from_str(content).compile().encode


@pytest.mark.parametrize("kind", ["qwen", "normalised", "gemma", "llama"])
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3)).map("".join))
@example(gguf.PROBE + "".join(stand_ins.TEXTS.values()))
def test_the_counts_are_the_librarys(tokenizers, kind, text):
    count, encode = both(tokenizers[kind].to_str())
    assert count(text) == len(encode(text))


def test_a_file_that_leaves_out_options_counts_the_same(tokenizers):
    older = json.loads(tokenizers["qwen"].to_str())
    for option in ("byte_fallback", "ignore_merges"):
        del older["model"][option]
    count, encode = both(json.dumps(older))
    assert count(gguf.PROBE) == len(encode(gguf.PROBE))


def test_other_kinds_of_tokenizer_are_left_to_the_library(tokenizers):
    whole_words = Tokenizer.from_str(tokenizers["qwen"].to_str())
    whole_words.model.ignore_merges = True
    others = whole_words, Tokenizer(models.WordLevel({"a": 0}, "a")), Tokenizer(models.BPE({"a": 0}, []))
    assert [quick.table(other.to_str().encode()) for other in others] == [None] * 3


def test_a_hand_edit_compiles_nothing_and_a_long_run_compiles_once(file, store, cli):
    with LangQuantSession(store=store, session="s", tokenizer=file, updater="rules") as session:
        session.add("facts", "The crate holds the jars.")
    restart()
    assert cli("add", "facts", "We move in the morning.").err.endswith(" 100/7,000 tokens\n")
    counter = named_counter(file)
    assert load._compiled.cache_info().misses == 0
    assert {counter.count(" the" * 20_000) for _ in range(4)} == {20_000}
    assert load._compiled.cache_info().misses == 1


def test_a_tokenizer_is_loaded_once_a_process(file):
    sessions = [LangQuantSession(tokenizer=file, updater="rules") for _ in range(2)]
    first, second = (session._conversation.counter for session in sessions)
    assert first is second is load_counter(first.name)


def test_a_damaged_table_is_made_again_and_a_pickled_counter_needs_none(file, tmp_path):
    counter = named_counter(file)
    [table] = tmp_path.rglob("*.table-*")
    whole = table.read_bytes()
    table.write_bytes(whole[:-4000] + bytes(4000))
    restart()
    for found in (load_counter(counter.name), pickle.loads(pickle.dumps(counter))):
        assert found.count(" the crate") == 2
    assert table.read_bytes() == whole
