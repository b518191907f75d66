"""One progress report for as long as anything compiles."""

import asyncio
import contextlib
import itertools

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer


class Progress:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._tokens = itertools.count()
        self._running: tuple[asyncio.Task[None], asyncio.Event] | None = None

    def begin(self, name: str) -> None:
        if self._running is None:
            ended = asyncio.Event()
            self._running = asyncio.create_task(self._show(name, ended)), ended

    def end(self) -> None:
        if self._running:
            self._running[1].set()
            self._running = None

    async def _show(self, name: str, ended: asyncio.Event) -> None:
        token, progress = f"cuda-lsp-{next(self._tokens)}", self._server.work_done_progress
        with contextlib.suppress(JsonRpcException):
            await progress.create_async(token)
            progress.begin(token, types.WorkDoneProgressBegin("Compiling", message=name))
            await ended.wait()
            progress.end(token, types.WorkDoneProgressEnd())
        progress.tokens.pop(token, None)
