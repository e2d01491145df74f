"""Cases, keys and scores. Pure: no model and no store."""
