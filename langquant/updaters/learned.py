"""The `learned` updater. It proposes what `rules` does, and its sessions recall by meaning as well as by words."""

from langquant.updaters.rules import Rules


class Learned(Rules):
    name = "learned"
    version = f"1+rules.{Rules.version}"
