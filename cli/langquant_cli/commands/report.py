"""The command that writes a session as one page."""


def report() -> None:
    """Write the session as one HTML page that works offline."""
