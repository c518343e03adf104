"""The one kind of failure that users see as a line of text, not as a traceback."""


class TrailcastError(Exception):
    """Something that the user can put right. The message names the cause and the place."""
