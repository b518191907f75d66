"""From a file to the requests that compile it. The server and the commands share this."""

import asyncio
import os
import re
from collections.abc import Collection, Mapping, Sequence

from cuda_lsp.backends.compiler import Compiler
from cuda_lsp.backends.job import Request
from cuda_lsp.host.files import with_real_folder
from cuda_lsp.project.project import Project
from cuda_lsp.project.sources import HOST_ENDINGS
from cuda_lsp.project.targets import configured_targets
from cuda_lsp.project.trust import Trust
from cuda_lsp.settings import Settings
from cuda_lsp.syntax import source

_MAX_TRIED = 3


class Workspace:
    def __init__(self, roots: Sequence[str], settings: Settings) -> None:
        self.trust = Trust()
        self._links: dict[str, str] = {}
        self.compiler = Compiler(settings)
        self.configure(roots, settings)

    def configure(self, roots: Sequence[str], settings: Settings) -> None:
        self.roots, self.settings = roots, settings
        self.project = Project(roots, settings, self.trust)
        self.compiler.configure(settings)

    def real_path(self, given: str) -> str:
        """Of a file that the user names. A link is remembered, since nvcc would be given that."""
        named, real = with_real_folder(given), os.path.realpath(given)
        if os.path.islink(named):
            self._links[real] = named
        else:
            self._links.pop(real, None)
        return real

    async def requests(
        self, unit: str, texts: Mapping[str, str], shown_arch: str | None = None
    ) -> list[Request]:
        """One for each architecture, the shown one first."""
        command = await asyncio.to_thread(self.project.command_for, unit, self._links.get(unit))
        targets, _ = await self.compiler.finder.targets(command)
        shown = configured_targets([shown_arch], targets, "The chosen architecture") if shown_arch else ()
        return [Request(command, target, texts) for target in dict.fromkeys((*shown, *targets))]

    def candidates(self, path: str, text: str, preferred: Collection[str] = ()) -> list[str]:
        """The units to try for a file, best first. Empty for plain C++. This reads the disk."""
        masked = source.mask(text)
        if self.project.is_unit(path) or (path.endswith(".cu") and re.search(r"\bint\s+main\s*\(", masked)):
            return [path]
        if path.endswith(HOST_ENDINGS):
            return []
        includers = self.project.includers(path)
        ordered = [unit for unit in includers if unit in preferred] + includers[:_MAX_TRIED]
        is_cuda = path.endswith((".cu", ".cuh")) or re.search(r"\b__(?:global|device)__\b", masked)
        return list(dict.fromkeys([*ordered, path] if is_cuda else ordered))
