"""Keeps messages few. The status of each file still tells its own trouble."""

from collections.abc import Callable


class Notices:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._told: set[str] = set()
        self._faulty: set[str] = set()

    def once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._tell(message)

    def fault(self, unit: str, message: str) -> None:
        """One outage gives one message, however many units it hits and in whatever words."""
        if not self._faulty:
            self.once(message)
        self._faulty.add(unit)

    def recovered(self, unit: str) -> None:
        self._faulty.discard(unit)

    def reset(self) -> None:
        self._told.clear()
        self._faulty.clear()
