"""Stands in for the sentence encoder, which only live tests may download or load."""

import zlib

import numpy as np


class ScriptedEncoder:
    """Texts are alike if they share runs of four letters."""

    name = "scripted"

    def __init__(self, progress=None):
        pass

    def encode(self, texts):
        from langquant.models.encoder import SCALE

        vectors = np.zeros((len(texts), 384))
        for vector, text in zip(vectors, texts, strict=True):
            data = text[:1024].lower().encode(errors="replace")
            for at in range(len(data) - 3):
                code = zlib.crc32(data[at : at + 4])
                vector[code % 384] += 1 if code >> 31 else -1
        lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
        return np.clip(np.round(vectors / lengths * SCALE), -127, 127).astype(np.int8)
