"""Where the work runs, what it records of the run, and the controls."""
