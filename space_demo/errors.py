"""The one kind of failure that users see."""


class SpaceError(Exception):
    """A failure whose message is plain enough to show as it is."""


def explained(message: str, cause: Exception) -> SpaceError:
    """Our message, and then the first line of a library's."""
    reason = str(cause).strip().partition("\n")[0]
    return SpaceError(f"{message} ({reason})")
