"""Reads chat exports. A format is told by the shape of a conversation, never by the name of its file."""
