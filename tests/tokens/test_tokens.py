import base64
import pickle
import random
import runpy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langquant.errors import LangQuantError
from langquant.tokens import ESTIMATOR, estimate, load, load_counter, named_counter
from langquant.tokens.estimate import COMMON_WORDS
from langquant.tokens.gguf import FAMILIES, rebuild

ROOT = Path(__file__).parents[2]

METADATA = {
    "tokenizer.ggml.tokens": [*map(chr, range(33, 127)), "Ġ", "Ċ", "ĠĊ", "12", "123", "1234", "'s"],
    "tokenizer.ggml.merges": ["Ġ Ċ", "1 2", "12 3", "123 4", "' s"],
}

UNUSUAL = [
    "Huomenna menemme ystävien kanssa kauppaan ostamaan ruokaa",
    "Nataka kusafiri kwenda Mombasa kesho asubuhi pamoja na familia yangu",
    "Завтра утром мы едем в Казань, а вечером — обратно.",
    "The patient is on hydrochlorothiazide and levetiracetam for now.",
    "ACGTTGCAAGCTAGCTAGGATCCGATCG",
    base64.b64encode(random.Random(1).randbytes(90)).decode(),
    random.Random(2).randbytes(32).hex(),
    "\t\t        x = {}\n\n\n",
]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "langquant"


@pytest.fixture
def file(tmp_path, cache):
    path = tmp_path / "my tokenizer.json"
    rebuild(METADATA, "gpt-2").save(path)
    return path


def test_a_counter_is_found_again_by_a_name_that_holds_no_path(file):
    counter = named_counter(str(file))
    assert counter.name.startswith("my-tokenizer.json@")
    file.unlink()
    for found in (load_counter(counter.name), pickle.loads(pickle.dumps(counter))):
        assert (found.name, found.count("it's 1234"), found.additive) == (counter.name, 5, True)


def test_a_byte_order_mark_and_crlf_give_the_same_counter(file):
    name = named_counter(str(file)).name
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert named_counter(str(file)).name == name


def test_a_damaged_cache_is_not_believed(file, cache):
    name = named_counter(str(file)).name
    [kept] = cache.rglob("*.json")
    rebuild(METADATA, "smollm").save(kept)
    load._loaded.cache_clear()
    assert load_counter(name) is None


def test_a_cache_that_cannot_be_written_does_not_stop_counting(file, cache):
    cache.touch()
    assert named_counter(str(file)).count("1234") == 1


@pytest.mark.parametrize("name", ["", "gone@0123456789abcdef", "a@../../my tokenizer", "../my tokenizer.json", "a\0@b"])
def test_an_unknown_or_forged_name_finds_nothing(file, name):
    assert load_counter(name) is None


@pytest.mark.parametrize("content", [None, b"", b"{}", b"\xff\xfe{\0}\0", b"[" * 100_000])
def test_a_bad_tokenizer_file_is_named(file, content):
    file.unlink()
    if content is not None:
        file.write_bytes(content)
    with pytest.raises(LangQuantError, match=r"(?s)my tokenizer\.json.*`tokenizer=`"):
        named_counter(str(file))


def test_truncation_saved_in_a_tokenizer_does_not_cap_its_counts(file):
    from tokenizers import Truncation

    tokenizer = rebuild(METADATA, "gpt-2")
    tokenizer.truncation = Truncation(max_length=4)
    tokenizer.save(file)
    assert named_counter(str(file)).count("abcdefgh") == 8


def test_any_text_can_be_counted(file):
    count = named_counter(str(file)).count
    assert 1_200_000 <= count(" " * 1_200_000) < 1_200_100
    assert count("a\ud800") == count("a\ufffd")
    assert count("") == 0


def test_lines_that_end_in_blanks_do_not_add_up_to_less_than_the_whole(file):
    counter, lines = named_counter(str(file)), ["a \n", "b \n", "c\n"]
    assert sum(map(counter.count, lines)) < counter.count("".join(lines)) == sum(map(counter.count_line, lines))


def test_each_family_splits_in_its_own_way():
    counts = {family: len(rebuild(METADATA, family).compile().encode("1234's")) for family in FAMILIES}
    assert counts == {"gpt-2": 2, "llama-bpe": 3, "default": 4, "smollm": 5, "qwen2": 5, "qwen35": 5}


@given(st.lists(st.text(st.characters() | st.sampled_from("the rain\n"))))
def test_the_estimate_adds_up_over_lines(texts):
    lines = [f"{text}\n" for text in texts]
    assert sum(map(ESTIMATOR.count_line, lines)) == estimate("".join(lines))


def test_the_estimator_is_always_there():
    assert load_counter(ESTIMATOR.name) is ESTIMATOR
    assert pickle.loads(pickle.dumps(ESTIMATOR)).count("So we can go.") == 5


@pytest.mark.live
@pytest.mark.parametrize("repo", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_the_estimate_is_never_under_a_real_tokenizer(repo):
    try:
        count = named_counter(repo).count
    except LangQuantError as error:
        pytest.skip(str(error))
    samples = runpy.run_path(str(ROOT / "benchmarks" / "token_counts.py"))["SAMPLES"]
    lines = [line for sample in samples.values() for line in sample]
    texts = [
        *lines,
        *UNUSUAL,
        *(f" {word}" for word in COMMON_WORDS),
        (ROOT / "langquant" / "text.py").read_text("utf-8"),
    ]
    assert [text for text in texts if estimate(text) < count(text)] == []
    english = "".join(samples["English"])
    assert estimate(english) < 1.7 * count(english)
