"""Tiny GGUF models with random weights. They write nonsense, but servers cache, prompt and tokenize for them as they
do for the real architectures, whose weights are too large for a test."""

import collections
import itertools

import gguf
import numpy as np

#: What the vocabularies are learned from, and what their counts are checked on.
TEXTS = {
    "English": "User: The crate in room 12 holds the jars, and we'll move the others in the morning.\n",
    "Code": "You made: def total(rows):\n>     return sum(row.price for row in rows)\n> \n",
    "Hindi": "User: हमारी बैठक सोमवार को सुबह दस बजे दिल्ली में होगी, नमस्ते।\n",
    "Thai": "User: พรุ่งนี้เช้าเราจะไปที่ตลาดน้ำด้วยกัน\n",
    "Tamil": "User: நாளை காலை நாங்கள் சென்னைக்குப் போகிறோம்.\n",
    "Russian": "User: Завтра утром мы едем в Казань, а вечером обратно.\n",
    "Chinese": "User: 我们下个月十五号搬到成都。\n",
}

_CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n"
    "{% if enable_thinking is defined and enable_thinking is false %}{{ '\\n</think>\\n\\n' }}{% endif %}{% endif %}"
)
_WIDTH, _HEAD, _STATE = 32, 64, 32
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _BYTE = 1, 2, 3, 4, 6
_FEED_FORWARD = {f"ffn_{name}.weight": (_WIDTH, _WIDTH) for name in ("gate", "up", "down")}
_NORMS = {"attn_norm.weight": (_WIDTH,), "post_attention_norm.weight": (_WIDTH,)}
_ATTENTION = {
    **{f"attn_{name}.weight": (_HEAD, _WIDTH) for name in "qkv"},
    **{f"attn_{name}_norm.weight": (_HEAD,) for name in "qk"},
    "attn_output.weight": (_WIDTH, _HEAD),
}
_RECURRENT = {
    "attn_qkv.weight": (3 * _STATE, _WIDTH),
    "attn_gate.weight": (_STATE, _WIDTH),
    "ssm_conv1d.weight": (3 * _STATE, 4),
    "ssm_alpha.weight": (1, _WIDTH),
    "ssm_beta.weight": (1, _WIDTH),
    "ssm_a": (1,),
    "ssm_dt.bias": (1,),
    "ssm_norm.weight": (_STATE,),
    "ssm_out.weight": (_WIDTH, _STATE),
}


def qwen35(path):
    """One recurrent layer and one of attention, with a byte-level vocabulary."""
    alphabet = gguf.vocab.bytes_to_unicode()
    words = ["".join(alphabet[byte] for byte in word.encode()) for word in _words()]
    merges = _learn(words)
    plain = list(dict.fromkeys([*alphabet.values(), *map("".join, merges)]))
    special = {"<|endoftext|>": _CONTROL, "<|im_start|>": _CONTROL, "<|im_end|>": _CONTROL}
    special |= {"<think>": _USER_DEFINED, "</think>": _USER_DEFINED}
    vocabulary = {
        "model": "gpt2",
        "pre": "qwen35",
        "tokens": [*plain, *special],
        "token_type": [_NORMAL] * len(plain) + list(special.values()),
        "merges": list(map(" ".join, merges)),
        "eos_token_id": len(plain) + 2,
    }
    settings = {
        "full_attention_interval": 2,
        "rope.dimension_count": 16,
        "rope.dimension_sections": [3, 3, 2, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": _STATE,
        "ssm.inner_size": _STATE,
        "ssm.group_count": 1,
        "ssm.time_step_rank": 1,
    }
    gated = _ATTENTION | {"attn_q.weight": (2 * _HEAD, _WIDTH)}
    return _write(path, "qwen35", settings, vocabulary, [_RECURRENT, gated])


def gemma(path, generation):
    """Gemma 3 ranks its merges by the tokens' scores, and Gemma 4 lists them. Both fall back on bytes."""
    words = [word.replace(" ", "▁") for word in _words()]
    # As in Gemma, any two runs of blanks merge, so the order in which a server merges them does not matter.
    blanks = [("▁" * left, "▁" * (length - left)) for length in range(16, 1, -1) for left in range(1, length)]
    merges = [*blanks, ("\n", "\n"), *_learn(words)]
    special = {"<pad>": _CONTROL, "<eos>": _CONTROL, "<bos>": _CONTROL, "<unk>": _UNKNOWN}
    special |= {f"<0x{byte:02X}>": _BYTE for byte in range(256)}
    plain = list(dict.fromkeys([*map("".join, merges), *sorted(set("".join(words)))]))
    vocabulary = {
        "model": "llama",
        "tokens": [*special, *plain],
        "token_type": list(special.values()) + [_NORMAL] * len(plain),
        "scores": [0.0] * len(special) + [-float(rank) for rank in range(len(plain))],
        "eos_token_id": 1,
        "bos_token_id": 2,
        "unknown_token_id": 3,
        "add_bos_token": True,
        "add_space_prefix": False,
    }
    norms = {f"{name}.weight": (_WIDTH,) for name in ("ffn_norm", "post_ffw_norm")}
    settings = {"attention.sliding_window": 512}
    if generation == 4:
        vocabulary |= {"pre": "gemma4", "merges": list(map(" ".join, merges))}
    # Every sixth layer sees the whole window, and llama.cpp needs one that does.
    return _write(path, f"gemma{generation}", settings, vocabulary, [_ATTENTION | norms] * 6)


def _words():
    return [f" {word}" if place else word for text in TEXTS.values() for place, word in enumerate(text.split(" "))]


def _learn(words):
    """Byte-pair merges, until each word is one token."""
    words, merges = [list(word) for word in words], []
    while pairs := collections.Counter(pair for word in words for pair in itertools.pairwise(word)):
        merges.append(best := pairs.most_common(1)[0][0])
        for word in words:
            for place in range(len(word) - 1):
                if tuple(word[place : place + 2]) == best:
                    word[place : place + 2] = ["".join(best)]
    return merges


def _write(path, architecture, settings, vocabulary, layers):
    settings = settings | {
        "context_length": 16384,
        "block_count": len(layers),
        "embedding_length": _WIDTH,
        "feed_forward_length": _WIDTH,
        "attention.head_count": 1,
        "attention.head_count_kv": 1,
        "attention.key_length": _HEAD,
        "attention.value_length": _HEAD,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 10000.0,
    }
    metadata = {f"{architecture}.{key}": value for key, value in settings.items()}
    metadata |= {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    shapes = {"token_embd.weight": (len(vocabulary["tokens"]), _WIDTH), "output_norm.weight": (_WIDTH,)}
    for number, layer in enumerate(layers):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in (layer | _NORMS | _FEED_FORWARD).items()}
    writer, dice = gguf.GGUFWriter(path, architecture), np.random.default_rng(0)
    for key, value in (metadata | {"tokenizer.chat_template": _CHATML}).items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)
    for name, shape in shapes.items():
        values = dice.normal(0, 0.1, shape).astype(np.float32)
        writer.add_tensor(name, -abs(values) if name.endswith("ssm_a") else values)
    # Only letters are ever written, since llama.cpp refuses an answer that is not UTF-8.
    letters = np.array([[token.isascii() and token.isalpha()] for token in vocabulary["tokens"]])
    writer.add_tensor("output.weight", (dice.normal(0, 1, shapes["token_embd.weight"]) * letters).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
