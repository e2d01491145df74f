"""`eval`: updaters and controls against answer keys."""
