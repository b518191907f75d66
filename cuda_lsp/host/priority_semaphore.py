"""A bounded number of turns, given to the most urgent first."""

import asyncio
import contextlib
import heapq
import itertools
from collections.abc import AsyncIterator, Iterator

_serial = itertools.count()


class PrioritySemaphore:
    def __init__(self, count: int) -> None:
        self.count = count
        self._taken = self._reserved = 0
        self._waiting: list[tuple[tuple[int, int], int, asyncio.Future[None]]] = []

    @contextlib.asynccontextmanager
    async def take(self, rank: tuple[int, int]) -> AsyncIterator[None]:
        """The lowest rank goes first."""
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (rank, next(_serial), turn))
        self._admit()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._taken -= 1
                self._admit()

    @contextlib.contextmanager
    def reserve(self) -> Iterator[None]:
        """For work that does not wait for a turn. One turn is always left."""
        self._reserved += 1
        try:
            yield
        finally:
            self._reserved -= 1
            self._admit()

    def _admit(self) -> None:
        while self._waiting and self._taken < max(1, self.count - self._reserved):
            turn = heapq.heappop(self._waiting)[2]
            if not turn.cancelled():
                self._taken += 1
                turn.set_result(None)
