"""Asks before a build file is read, since that runs the project's code."""

import asyncio
import os
import shlex
from collections.abc import Awaitable, Callable, Sequence

from cuda_lsp.host.cache import key_of
from cuda_lsp.ide.provenance import unread_note
from cuda_lsp.model.command import UnreadBuild
from cuda_lsp.model.errors import UserError
from cuda_lsp.project import build_files
from cuda_lsp.workspace import capture
from cuda_lsp.workspace.workspace import Workspace

_RUN = "Run it"


class BuildQuestions:
    def __init__(
        self,
        workspace: Workspace,
        ask: Callable[[str, Sequence[str]], Awaitable[str | None]],
        tell: Callable[[str], None],
        recompile: Callable[[str], None],
    ) -> None:
        self._workspace, self._ask, self._tell, self._recompile = workspace, ask, tell, recompile
        self._asked: dict[str, asyncio.Task[None]] = {}

    def suggest(self, build: UnreadBuild) -> None:
        """Once for each text of the file, also across sessions."""
        key, cache = key_of("asked", build, build_files.digest(build.file)), self._workspace.compiler.cache

        async def suggesting() -> None:
            try:
                await self.read(build)
            except UserError as error:
                self._tell(str(error))

        if key not in self._asked and not cache.get(key, bool):
            cache.put(key, True)
            self._asked[key] = asyncio.create_task(suggesting())

    async def read(self, build: UnreadBuild) -> None:
        if (reading := build_files.reading_of(build.file)) is None:
            return self._tell(unread_note(build))
        folder, name = os.path.split(build.file)
        state = "has changed since it was read" if build.has_changed else "has not been read"
        question = (
            f"{name} {state}, so the figures may not be the build's. To get its flags, run "
            f"`{shlex.join(reading.argv)}` in {folder}? That runs the project's code."
        )
        if await self._ask(question, [_RUN, "Not now"]) != _RUN:
            return None
        found = await capture.read_build(self._workspace, build.file)
        if not found.entries:
            raise UserError(
                f"As it is, {name} compiles no CUDA file. Run `cuda-lsp capture -- COMMAND` with your own "
                "build command."
            )
        await asyncio.to_thread(capture.keep, self._workspace, found)
        return self._recompile(f"{name} was read")

    def close(self) -> None:
        for task in self._asked.values():
            task.cancel()
