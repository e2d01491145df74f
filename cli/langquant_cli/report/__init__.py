"""A session as one HTML page that needs nothing but a browser."""
