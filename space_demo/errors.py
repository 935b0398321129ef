"""The one kind of failure that users see."""


class SpaceError(Exception):
    """A failure whose message is plain enough to show as it is."""
