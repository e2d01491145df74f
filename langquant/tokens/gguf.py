"""Rebuilds a model's tokenizer from its GGUF metadata.

The metadata has the tokens and the merges, but the rule that splits text into words is written in the server. So a
rebuilt tokenizer is a guess until it has counted `PROBE` as the server does.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

#: Short, since a server must read it, and full of what the families below split in different ways.
PROBE = (
    "It's 20261225, and WE'LL pay $1,250.75 (don't ask)...\n\n"
    "def f(x):\n        return x.items[10] >= y_max  # it's done.\n"
    "他说：“好”。 नमस्ते cafe\u0301 🙂!\n\n\t-rule:   1000000 \nEnd"
    " हमारी बैठक सोमवार को होगी। พรุ่งนี้เราจะไปที่ตลาดน้ำ"
)

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _gpt4(letters: str, digits: str) -> str:
    return (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?[{letters}]+|{digits}"
        rf"| ?[^\s{letters}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


#: By llama.cpp's name for the family, the patterns that split a text, each applied to the pieces of the one before.
FAMILIES = {
    "smollm": (r"\p{N}", _GPT2),
    "gpt-2": (_GPT2,),
    "llama-bpe": (_gpt4(r"\p{L}", r"\p{N}{1,3}"),),
    "qwen2": (_gpt4(r"\p{L}", r"\p{N}"),),
    "qwen35": (_gpt4(r"\p{L}\p{M}", r"\p{N}"),),
    "default": (r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}"),
}

#: Ollama 0.24 splits these as it does Qwen 2, at every vowel sign. That counts higher, and so wins a tie.
_QWEN35 = ("qwen35", "qwen35moe", "qwen3next")

#: Other names, of pre-tokenizers and of architectures, for the same splitting.
_ALIASES = {
    "smollm": ("starcoder", "refact", "command-r"),
    "gpt-2": ("phi-2", "olmo", "mpt"),
    "llama-bpe": ("llama3", "llama-v3", "dbrx", "smaug-bpe"),
    "qwen2": ("qwen3", "qwen3moe", "qwen3vl", "qwen3vlmoe", "qwen25vl", "deepseek-r1-qwen", *_QWEN35),
    "qwen35": _QWEN35,
}

#: GGUF's names for the kinds of tokenizer that write a space as "▁" and split no words, and for the byte-level kind.
_SENTENCEPIECE = ("llama", "gemma4")
KINDS = ("gpt2", *_SENTENCEPIECE)

#: GGUF's token types that are cut out of a text before it is split.
CONTROL, USER_DEFINED = 3, 4


def candidates(metadata: Mapping[str, Any]) -> Iterator[Tokenizer]:
    """The tokenizers that the server may be using. Ollama's own engine goes by architecture, llama.cpp by `pre`."""
    kind, tokens, merges = (metadata.get(f"tokenizer.ggml.{key}") for key in ("model", "tokens", "merges"))
    if kind in _SENTENCEPIECE and tokens:
        yield from _sentencepiece(metadata)
    if not (kind == "gpt2" and tokens and merges):
        return
    names = (metadata.get("general.architecture"), metadata.get("tokenizer.ggml.pre") or "default")
    families = (family for name in names for family in FAMILIES if name in (family, *_ALIASES.get(family, ())))
    for family in dict.fromkeys(families):
        yield rebuild(metadata, family)


def rebuild(metadata: Mapping[str, Any], family: str) -> Tokenizer:
    tokens: list[str] = metadata["tokenizer.ggml.tokens"]
    merges = [merge.partition(" ")[::2] for merge in metadata["tokenizer.ggml.merges"]]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    # Taking a word whole when the vocabulary has it can only lower a count, so it is done only where every server does.
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_level=True, ignore_merges=family == "llama-bpe"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(rule)) for rule in FAMILIES[family]])
    return _with_added_tokens(tokenizer, metadata)


def _sentencepiece(metadata: Mapping[str, Any]) -> Iterator[Tokenizer]:
    """Gemma 4 lists its merges. Otherwise any two tokens that make a third merge, in the order of its score."""
    vocabulary = {token: number for number, token in enumerate(metadata["tokenizer.ggml.tokens"])}
    if listed := metadata.get("tokenizer.ggml.merges"):
        merges = [merge.partition(" ")[::2] for merge in listed]
    else:
        scores = metadata["tokenizer.ggml.scores"]
        merges = [
            (token[:cut], token[cut:])
            for token in sorted(vocabulary, key=lambda token: -scores[vocabulary[token]])
            for cut in range(1, len(token))
            if token[:cut] in vocabulary and token[cut:] in vocabulary
        ]
    # llama.cpp starts a text with a space unless the file forbids it. Ollama's own engine never does.
    for prefixed in (True, False) if metadata.get("tokenizer.ggml.add_space_prefix", True) else (False,):
        tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
        tokenizer.normalizer = normalizers.Sequence(
            [*[normalizers.Prepend(" ")] * prefixed, normalizers.Replace(" ", "▁")]
        )
        yield _with_added_tokens(tokenizer, metadata)


def _with_added_tokens(tokenizer: Tokenizer, metadata: Mapping[str, Any]) -> Tokenizer:
    kinds = zip(metadata["tokenizer.ggml.tokens"], metadata.get("tokenizer.ggml.token_type") or (), strict=False)
    tokenizer.add_tokens(
        [AddedToken(token, normalized=False) for token, kind in kinds if kind in (CONTROL, USER_DEFINED)]
    )
    return tokenizer


def probe(tokenizer: Tokenizer) -> list[int]:
    return list(tokenizer.compile().encode(PROBE, add_special_tokens=False, padding=None, truncation=None).ids)
