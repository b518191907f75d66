"""The profile that the editor shows, kept current with its file."""

import asyncio
import os
from collections.abc import Callable

from cuda_lsp.model.errors import UserError
from cuda_lsp.workspace.profiles import load_profile
from cuda_lsp.workspace.workspace import Workspace

_WRITING_SECONDS = 0.3  # the profiler writes its report bit by bit


class WatchedProfile:
    def __init__(
        self, workspace: Workspace, on_change: Callable[[], None], tell: Callable[[str], None]
    ) -> None:
        self._workspace, self._on_change, self._tell = workspace, on_change, tell
        self.path: str | None = None
        self.loading: asyncio.Task[None] | None = None

    async def use(self, given: str | None) -> None:
        """None shows no profile. A file that is not there yet is awaited."""
        self.choose(given)
        if self.loading:
            await asyncio.wait([self.loading])

    def choose(self, given: str | None) -> None:
        start = next(iter(self._workspace.roots), "")
        self.path = os.path.realpath(os.path.join(start, os.path.expanduser(given))) if given else None
        self.reload(delay=0)

    def reload(self, delay: float = _WRITING_SECONDS) -> None:
        self.close()
        self.loading = asyncio.create_task(self._load(delay))

    def close(self) -> None:
        if self.loading:
            self.loading.cancel()

    async def _load(self, delay: float) -> None:
        await asyncio.sleep(delay)
        try:
            runner = self._workspace.compiler.runner
            self._workspace.profile = await load_profile(runner, self.path) if self.path else None
        except UserError as error:
            self._workspace.profile = None
            if not delay:  # a later change may be a run in progress
                self._tell(str(error))
        self._on_change()
