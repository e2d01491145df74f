"""The shelf, and the search that brings back what a message needs. It reads events, never the transcript."""

from langquant.recall.lookup import Consulted, Recall
from langquant.recall.shelf import Shelf

__all__ = ["Consulted", "Recall", "Shelf"]
