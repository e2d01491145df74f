"""What a new statement replaces. `find` and `partial` are the entries."""
