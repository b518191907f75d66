"""The commands, on the same features as the server."""

EXPECTATION_BROKEN, COULD_NOT_ANALYSE = 1, 2  # exit statuses
