"""Keeps messages few. The status of each file still tells its own trouble."""

import time
from collections.abc import Callable

_ONE_OUTAGE_SECONDS, _SAME_WORDS_SECONDS = 60, 3600


class Notifications:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._told: set[str] = set()
        self._faulty: set[str] = set()
        self._last_seen: dict[str, float] = {}  # by message
        self._quiet_until = 0.0

    def once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._tell(message)

    def fault(self, unit: str, message: str) -> None:
        """Faults that begin close together, or read alike, are one outage and give one message."""
        now = time.monotonic()
        recent = {text: at for text, at in self._last_seen.items() if now - at < _SAME_WORDS_SECONDS}
        if unit not in self._faulty:
            if now >= self._quiet_until and message not in recent:
                self._tell(message)
            self._quiet_until = now + _ONE_OUTAGE_SECONDS
        self._faulty.add(unit)
        self._last_seen = recent | {message: now}

    def recovered(self, unit: str) -> None:
        self._faulty.discard(unit)

    def reset(self) -> None:
        self._told, self._faulty, self._last_seen, self._quiet_until = set(), set(), {}, 0.0
