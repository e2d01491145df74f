"""Converts a Llama-architecture model with a byte-level tokenizer from safetensors to GGUF."""

import json
from pathlib import Path
from typing import Any

import gguf
import msgspec
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from tokenizers import Tokenizer

from langquant.downloads import Progress
from langquant.tokens.gguf import CONTROL, FAMILIES, USER_DEFINED, probe, rebuild

#: At four bits a weight, even SmolLM2-1.7B confuses who said what in a scaffold. Q8_0 works in blocks of 32 weights.
_QUANTISED, _BLOCK = gguf.GGMLQuantizationType.Q8_0, 32
_NORMAL_TOKEN, _UNUSED_TOKEN = 1, 5


class Config(msgspec.Struct):
    """The part of config.json that is used. Decoding fails for a model of another shape."""

    model_type: str
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    max_position_embeddings: int
    rms_norm_eps: float
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    rope_theta: float = 10000.0
    rope_scaling: None = None
    rope_parameters: None = None
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    def __post_init__(self) -> None:
        if self.model_type != "llama":
            raise ValueError(f"its architecture is {self.model_type}, not llama")


def describe(config_file: Path, tokenizer_file: Path, template_file: Path) -> tuple[Config, dict[str, Any]]:
    """All but the weights, so that a model that cannot be converted raises ValueError before they are downloaded."""
    config = msgspec.json.decode(config_file.read_bytes(), type=Config)
    template = template_file.read_text("utf-8")
    if template_file.suffix == ".json":
        template = json.loads(template).get("chat_template")
    if not isinstance(template, str):
        raise ValueError("it has no chat template")
    return config, _vocabulary(tokenizer_file, config.vocab_size) | {"tokenizer.chat_template": template}


def convert(config: Config, metadata: dict[str, Any], weights: list[Path], target: Path, progress: Progress) -> None:
    tensors = {name: tensor for file in weights for name, tensor in SafetensorsLocal(file).tensors.items()}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    writer = gguf.GGUFWriter(target, "llama")
    _add_settings(writer, config, metadata)
    for done, (name, tensor) in enumerate(tensors.items()):
        progress("Converting to GGUF", done, len(tensors))
        if name.endswith("inv_freq"):
            continue
        if (renamed := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
            raise ValueError(f"its tensor {name} is not one of Llama's")
        values = _floats(tensor)
        if ".q_proj." in name:
            values = _interleave(values, config.num_attention_heads)
        elif ".k_proj." in name:
            values = _interleave(values, config.num_key_value_heads or config.num_attention_heads)
        kind = _QUANTISED if values.ndim == 2 and values.shape[1] % _BLOCK == 0 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(renamed, gguf.quantize(values, kind), raw_dtype=kind)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
    progress("Converting to GGUF", len(tensors), len(tensors))


def _vocabulary(file: Path, size: int) -> dict[str, Any]:
    original = Tokenizer.from_file(file)
    # Written out again, every edition of the file format reads the same.
    saved = json.loads(original.to_str())
    if not saved["model"].get("byte_level"):
        raise ValueError("its tokenizer is not byte-level BPE")
    known = {number: (token, _NORMAL_TOKEN) for token, number in saved["model"]["vocab"].items()}
    for added in saved["added_tokens"]:
        known[added["id"]] = added["content"], CONTROL if added["special"] else USER_DEFINED
    entries = [known.get(number, (f"[PAD{number}]", _UNUSED_TOKEN)) for number in range(size)]
    metadata = {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.tokens": [token for token, _ in entries],
        "tokenizer.ggml.token_type": [kind for _, kind in entries],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in saved["model"]["merges"]],
    }
    expected = probe(original)
    for family in FAMILIES:
        if probe(rebuild(metadata, family)) == expected:
            return metadata | {"tokenizer.ggml.pre": family}
    raise ValueError("its tokenizer splits words in an unknown way")


def _add_settings(writer: gguf.GGUFWriter, config: Config, metadata: dict[str, Any]) -> None:
    head = config.head_dim or config.hidden_size // config.num_attention_heads
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads or config.num_attention_heads)
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_rope_dimension_count(head)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if config.bos_token_id is not None:
        writer.add_bos_token_id(config.bos_token_id)
    if (end := config.eos_token_id) is not None:
        writer.add_eos_token_id(end if isinstance(end, int) else end[-1])
    for key, value in metadata.items():
        (writer.add_string if isinstance(value, str) else writer.add_array)(key, value)


def _floats(tensor: LocalTensor) -> np.ndarray:
    data = np.asarray(tensor.mmap_bytes())
    if tensor.dtype == "BF16":
        # NumPy has no bfloat16, which is the upper half of a float32.
        return (data.view("<u2").astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape)
    if tensor.dtype not in ("F16", "F32"):
        raise ValueError(f"its weights are stored as {tensor.dtype}")
    return data.view("<f2" if tensor.dtype == "F16" else "<f4").astype(np.float32).reshape(tensor.shape)


def _interleave(values: np.ndarray, heads: int) -> np.ndarray:
    """Rotary embedding pairs the two halves of a head in Transformers, and neighbouring rows in llama.cpp."""
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
