class UserError(Exception):
    """Something that the user can fix. The text names the cause and is shown as it is."""


class Fault(UserError):
    """A tool or the machine failed, and the source is not to blame. Trying again may work."""
