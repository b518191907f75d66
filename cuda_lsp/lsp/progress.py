"""Progress reports: one for as long as anything compiles, and one for each slow command."""

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer


class Progress:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._tokens = itertools.count()
        self._running: tuple[asyncio.Task[None], asyncio.Event] | None = None
        self._reports: set[asyncio.Task[None]] = set()

    def begin(self, name: str) -> None:
        if self._running is None:
            ended, begin = asyncio.Event(), types.WorkDoneProgressBegin("Compiling", message=name)
            self._running = asyncio.create_task(self._show(begin, ended, None)), ended

    def end(self) -> None:
        if self._running:
            self._running[1].set()
            self._running = None

    async def during[T](self, title: str, work: Awaitable[T]) -> T:
        """The user can cancel it."""
        task, ended = asyncio.ensure_future(work), asyncio.Event()
        report = asyncio.create_task(
            self._show(types.WorkDoneProgressBegin(title, cancellable=True), ended, task)
        )
        self._reports.add(report)
        report.add_done_callback(self._reports.discard)
        try:
            return await task
        finally:
            ended.set()

    async def _show[T](
        self, begin: types.WorkDoneProgressBegin, ended: asyncio.Event, work: asyncio.Future[T] | None
    ) -> None:
        token, progress = f"cuda-lsp-{next(self._tokens)}", self._server.work_done_progress
        with contextlib.suppress(JsonRpcException):
            await progress.create_async(token)
            progress.begin(token, begin)
            if work:
                progress.tokens[token].add_done_callback(lambda _: work.cancel())
            await ended.wait()
            progress.end(token, types.WorkDoneProgressEnd())
        progress.tokens.pop(token, None)
