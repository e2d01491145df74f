"""Removes a text or a session from a store for good, with every hash that was made from it, and the index."""

from langquant.session.erase.eraser import Erasure, erase
from langquant.session.erase.sought import MASK

__all__ = ["MASK", "Erasure", "erase"]
