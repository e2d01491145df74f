"""What a new statement or version replaces."""
