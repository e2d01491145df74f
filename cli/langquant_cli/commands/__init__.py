"""One module a group of commands. Each imports what it needs late, so that the others start quickly."""
