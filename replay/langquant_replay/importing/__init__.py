"""`import`: from a chat export to a session."""
