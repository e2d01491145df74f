"""The proxy: from a request to the session and version that it goes on from, to the model, and back."""
