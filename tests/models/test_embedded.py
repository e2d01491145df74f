"""Finding and converting weights, with a folder standing in for the Hub. test_live.py runs the result."""

import json
import os
import subprocess
import sys

import pytest

from langquant import downloads
from langquant.errors import MissingModelError, ModelError
from langquant.models import open_model
from langquant.models.base import Endpoints
from langquant.models.embedded import weights

pytest.importorskip("xllamacpp")
gguf = pytest.importorskip("gguf")
np = pytest.importorskip("numpy")

CONFIG = {
    "model_type": "llama",
    "vocab_size": 4,
    "hidden_size": 4,
    "intermediate_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
}


@pytest.fixture
def repo(tmp_path, monkeypatch, private_cache):
    """The files of hf:owner/repo, which start as a one-tensor Llama."""
    from tokenizers import Tokenizer, models

    folder = tmp_path / "repo"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "tokenizer_config.json").write_text('{"chat_template": "{{ messages }}"}')
    Tokenizer(models.BPE({"i": 0, "t": 1, "it": 2}, [("i", "t")], byte_level=True)).save(folder / "tokenizer.json")
    tensor = {"dtype": "F32", "shape": [4, 1], "data_offsets": [0, 16]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": tensor}).encode()
    content = len(header).to_bytes(8, "little") + header + np.arange(4, dtype="<f4").tobytes()
    (folder / "model.safetensors").write_bytes(content)
    monkeypatch.setattr(downloads, "list_files", lambda _: [file.name for file in folder.iterdir()])
    monkeypatch.setattr(downloads, "fetch", lambda _, name, *rest: folder / name)
    monkeypatch.setattr(downloads, "size", lambda *_: 0)
    return folder


def locate(spec="hf:owner/repo", progress=lambda *_: None):
    return weights.locate(spec, progress)


def test_safetensors_are_converted_once(repo, monkeypatch):
    steps = []
    path = locate(progress=lambda *step: steps.append(step))
    [tensor] = gguf.GGUFReader(path).tensors
    assert (tensor.name, tensor.data.ravel().tolist()) == ("blk.0.attn_q.weight", [0, 2, 1, 3])
    assert steps[-1] == ("Converting to GGUF", 1, 1)
    monkeypatch.delattr(downloads, "list_files")
    monkeypatch.delattr(downloads, "fetch")
    assert locate() == path


def test_an_interrupted_conversion_leaves_nothing(repo, private_cache):
    def interrupt_at_the_end(_, done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        locate(progress=interrupt_at_the_end)
    assert [file for file in private_cache.rglob("*") if file.is_file()] == []


@pytest.mark.parametrize(
    ("change", "cause"), [({"model_type": "gemma"}, "gemma"), ({"rope_scaling": {"factor": 8}}, "rope_scaling")]
)
def test_another_kind_of_model_is_refused_before_its_weights_are_read(repo, change, cause):
    (repo / "config.json").write_text(json.dumps(CONFIG | change))
    (repo / "model.safetensors").write_bytes(b"")
    with pytest.raises(ModelError, match=f"{cause}.*FILE.gguf"):
        locate()


def test_a_repository_of_gguf_files_gives_its_usual_one_and_is_listed_once(repo, monkeypatch):
    for name in ("m-Q8_0.gguf", "m-F16.gguf", "a-mmproj-Q4_K_M.gguf"):
        (repo / name).touch()
    with pytest.raises(ModelError, match=r"2 GGUF files.*hf:owner/repo/m-F16\.gguf"):
        locate()
    (repo / "m-Q4_K_M.gguf").touch()
    assert locate().name == "m-Q4_K_M.gguf"
    monkeypatch.delattr(downloads, "list_files")
    assert locate().name == "m-Q4_K_M.gguf"


def test_every_part_of_a_split_model_is_fetched(monkeypatch):
    fetched, steps = [], []

    def fetch(repo, name, progress, commit):
        progress(name, 5, None)
        fetched.append(name)
        return name

    monkeypatch.setattr(downloads, "fetch", fetch)
    monkeypatch.setattr(downloads, "size", lambda *_: 900_000_000)
    first = locate("hf:owner/repo/q4/m-00002-of-00002.gguf", lambda *step: steps.append(step))
    assert [first, *fetched] == ["q4/m-00001-of-00002.gguf"] * 2 + ["q4/m-00002-of-00002.gguf"]
    assert [done for _, done, _ in steps] == [0, 5, 900_000_005]
    assert all(job.startswith("Downloading 1.8 GB of owner/repo") for job, _, _ in steps)


@pytest.mark.parametrize("spec", ["hf:", "hf:repo", "hf:../..", "hf:a/b/../c.gguf", "hf:a/b/notes.txt"])
def test_a_malformed_name_is_refused(spec):
    with pytest.raises(ModelError, match="OWNER/REPO"):
        locate(spec)


@pytest.mark.parametrize(
    ("content", "error", "cause"),
    [
        (None, MissingModelError, "no model file"),
        (b"<html>", ModelError, "not a GGUF file"),
        (b"GGUF\3\0\0\0", ModelError, "could not load"),
    ],
)
def test_a_bad_file_is_named_and_llama_cpp_stays_quiet(tmp_path, capfd, content, error, cause):
    path = tmp_path / "model.gguf"
    if content:
        path.write_bytes(content)
    with pytest.raises(error, match=cause):
        open_model(str(path), Endpoints(), window=256).info()
    assert capfd.readouterr() == ("", "")


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelError, match=r'pip install "\.\[embedded\]"'):
        open_model("hf:owner/repo", Endpoints(), window=256).info()


def test_a_download_that_fails_says_what_was_wanted(server, tmp_path):
    program = """
from langquant import downloads
for attempt in (lambda: downloads.list_files("owner/repo"), lambda: downloads.fetch("owner/repo", "m.gguf")):
    try:
        attempt()
    except downloads.ModelError as error:
        print(error)
"""
    # The Hub's client reads its address once, on import.
    environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    listing, file = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).splitlines()
    assert listing.startswith("Could not download the list of files of owner/repo: Client error '404")
    assert file.startswith("Could not download m.gguf of owner/repo: Client error '404")
