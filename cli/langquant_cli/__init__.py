"""The command line: the only code that prints or reads the environment."""

from langquant_cli.app import main

__all__ = ["main"]
