"""Model back ends, chosen by the form of a model's name. Opening a model reaches no server and reads no file."""

from langquant.downloads import Progress
from langquant.errors import ModelError
from langquant.models.base import Endpoints, Model


def is_embedded(spec: str) -> bool:
    return spec.startswith("hf:") or (spec.lower().endswith(".gguf") and not spec.startswith(("openai:", "hf.co/")))


def is_ollama(spec: str) -> bool:
    return not (spec.startswith("openai:") or is_embedded(spec))


def open_model(spec: str, endpoints: Endpoints, *, window: int, progress: Progress | None = None) -> Model:
    """The model that `spec` names. `window` is the context size wanted; `info().window` is the one it gets."""
    if not spec.removeprefix("openai:").strip() or not spec.isprintable():
        raise ModelError(f"{spec!r} is not a model's name.", "Give one such as qwen3.5:9b, openai:NAME or PATH.gguf.")
    if window < 1:
        raise ModelError(f"A window of {window} tokens holds nothing.", "Give `num_ctx=` a positive number.")
    if is_embedded(spec):
        from langquant.models.embedded.server import EmbeddedModel

        return EmbeddedModel(spec, window, endpoints.timeout, progress)
    if is_ollama(spec):
        from langquant.models.ollama import OllamaModel

        return OllamaModel(spec, endpoints, window)
    from langquant.models.openai import OpenAIModel, connect

    return OpenAIModel(spec.removeprefix("openai:"), connect(endpoints), window)
