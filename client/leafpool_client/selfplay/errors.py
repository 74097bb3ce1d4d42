"""What self-play raises besides a `ServiceError`."""


class SelfPlayError(Exception):
    """A file or a setting cannot be used. The message names it and the cause."""


class NoServerError(SelfPlayError):
    """Every server has failed or stalled for too long. Another one could play the games."""
