"""The `experiment` command."""
