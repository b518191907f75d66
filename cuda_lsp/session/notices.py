"""Keeps messages few. The status of each file still tells its own trouble."""

import time
from collections.abc import Callable

_ONE_OUTAGE_SECONDS = 60


class Notices:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._told: set[str] = set()
        self._faults: dict[str, str] = {}  # by unit
        self._quiet_until = 0.0

    def once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._tell(message)

    def fault(self, unit: str, message: str) -> None:
        """Faults that begin close together, or read alike, are one outage and give one message."""
        if unit not in self._faults:
            if time.monotonic() >= self._quiet_until and message not in self._faults.values():
                self._tell(message)
            self._quiet_until = time.monotonic() + _ONE_OUTAGE_SECONDS
        self._faults[unit] = message

    def recovered(self, unit: str) -> None:
        self._faults.pop(unit, None)

    def reset(self) -> None:
        self._told, self._faults, self._quiet_until = set(), {}, 0.0
