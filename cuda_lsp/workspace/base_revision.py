"""The project as a git revision had it, for `diff`."""

import os
from collections.abc import Iterable

from cuda_lsp.host.files import is_within, read_source
from cuda_lsp.project.sources import sources_under
from cuda_lsp.workspace import batch
from cuda_lsp.workspace.dependencies import files_behind
from cuda_lsp.workspace.git import Revision
from cuda_lsp.workspace.workspace import Workspace


class BaseRevision:
    def __init__(self, workspace: Workspace, folder: str, name: str) -> None:
        self._workspace, self._project = workspace, workspace.project
        self.revision = Revision(folder, name, self._project.barred_folders(os.path.join(folder, "unit.cu")))
        self._texts = {
            path: text for path, text in self.revision.sources().items() if text != read_source(path)
        }
        self._links = self.revision.turned_links()

    def units(self, paths: Iterable[str]) -> list[str]:
        """A file that is named is compared; under a folder, only the units that a change can reach."""
        units: set[str] = set()
        for path in paths:
            if os.path.isdir(path):
                units |= self._reached_under(path)
            else:
                units.update(
                    [path] if self._project.is_unit(path) else self._project.includers(path) or [path]
                )
        return sorted(units)

    async def analyse(self, unit: str, now: batch.Analysed) -> batch.Analysed:
        """Without the files that are new, unless it needs them: then they were only never committed."""
        sought = {
            path for binary in now.binaries for path in files_behind(binary, ()) - {*binary.command.inputs}
        }
        new = dict.fromkeys(path for path in sought if os.path.lexists(path) and self.revision.lacks(path))
        then = await batch.analyse(self._workspace, unit, unit=unit, texts=self._texts, layout=self._links)
        found = {path for binary in then.binaries for path in files_behind(binary, ())}
        if found.isdisjoint(new):
            return then
        without = await batch.analyse(
            self._workspace, unit, unit=unit, texts=self._texts, layout=new | self._links
        )
        return then if without.errors else without

    def _reached_under(self, folder: str) -> set[str]:
        project, units = self._project, set(self._project.units(folder))
        gone = {path for path in self._texts if path.endswith(".cu") and not os.path.exists(path)}
        changed = {*self._texts, *filter(self.revision.lacks, {*units, *sources_under(folder)})}
        if not self._links:  # which can lead any unit elsewhere
            units &= changed.union(
                *(project.includers(path) for path in changed if not project.is_unit(path))
            )
        return units | {path for path in gone if is_within(path, folder)}
