"""`recover`: keeps what verifies of a damaged store, and rebuilds the rest as a replay does."""
