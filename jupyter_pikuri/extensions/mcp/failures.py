"""Kept apart from the SDK, which is slow to import."""


class Gone(Exception):
    """The server did not start, or is no longer there. It may quote the server's own text."""
