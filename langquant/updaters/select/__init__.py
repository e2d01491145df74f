"""The `select` updater."""

from langquant.updaters.select.updater import Select

__all__ = ["Select"]
