"""The original's entry point."""

from langquant_cli import main

__all__ = ["main"]
