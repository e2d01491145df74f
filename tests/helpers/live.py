"""The real models that live tests use. Each function skips the calling test where its model cannot be had."""

import functools
import os

import pytest

from langquant.errors import ModelError
from langquant.models import open_model
from langquant.models.base import Endpoints
from langquant.models.ollama import parse_host

OLLAMA_MODEL = "smollm2:135m"
EMBEDDED_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def ollama_url():
    """The server at OLLAMA_HOST, which has `OLLAMA_MODEL`."""
    _require(OLLAMA_MODEL, 'Run: eval "$(scripts/ollama-up)"')
    return parse_host(os.environ.get("OLLAMA_HOST", ""))


def ollama_model():
    ollama_url()
    return OLLAMA_MODEL


def embedded_model():
    """The first call on a machine downloads 270 MB and converts it."""
    _require(EMBEDDED_MODEL, "")
    return EMBEDDED_MODEL


def _require(spec, advice):
    if problem := _problem(spec):
        pytest.skip(f"{problem} {advice}")


@functools.cache
def _problem(spec):
    model = open_model(spec, Endpoints(ollama_url=os.environ.get("OLLAMA_HOST", "")), window=2048)
    try:
        model.info()
    except ModelError as error:
        return str(error)
    finally:
        model.close()
    return ""
