"""Sessions whose client holds the history: which exchanges each has seen, and how it takes in the next."""
