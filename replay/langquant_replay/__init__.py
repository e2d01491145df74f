"""Import, replay, scoring and comparison of conversations."""
