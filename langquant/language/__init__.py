"""What can be read from text without a model. Cue words are English; other languages pass through whole."""
