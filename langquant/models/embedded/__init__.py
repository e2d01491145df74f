"""A model that runs in this process: its weights, their conversion, and its server."""
