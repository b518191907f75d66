"""The project as a git revision had it. Its files reach the compiler through an overlay."""

import os
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property

from msgspec.structs import replace

from cuda_lsp.host.files import is_within, read_source
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.sources import CUDA_ENDINGS, HOST_ENDINGS
from cuda_lsp.workspace import batch
from cuda_lsp.workspace.revision import Revision
from cuda_lsp.workspace.workspace import Workspace


class BaseRevision:
    def __init__(self, workspace: Workspace, folder: str, name: str) -> None:
        self._workspace, self._project = workspace, workspace.project
        self.revision = Revision(folder, name, self._project.barred_folders(os.path.join(folder, "unit.cu")))
        self._links = self.revision.turned_links()
        self._includers = cache(self._project.units.includers)
        self._compared: set[str] = set()
        self._texts: dict[str, str] = {}  # of the files that have changed or are gone
        self._compare(self.revision.named(lambda name: name.endswith((*CUDA_ENDINGS, *HOST_ENDINGS))))

    def units_under(self, folder: str) -> list[str]:
        gone = (path for path in self._texts if path.endswith(".cu") and not os.path.exists(path))
        return [
            *self._project.units.contents(folder).units,
            *(path for path in gone if is_within(path, folder)),
        ]

    async def is_reached(self, unit: str, through: Collection[str] | None) -> bool:
        """Whether the unit reads anything else than it did, or reads one of these files on either side."""
        if through is None and (unit in self._texts or self.revision.lacks(unit)):
            return True
        try:
            inputs = await self._workspace.inputs(unit, {})
            now = await batch.files_read(self._workspace, inputs) if os.path.exists(unit) else None
            files = now.files if now else set()
            self._compare(files)
            # Only a file or a link that is gone can lead the base to where the present does not go.
            if not self.revision.lacks(unit) and (through or self._links or self._gone_namesakes(files)):
                files |= await self._files_read_then(inputs, self._links)
        except UserError:
            return True  # the compile reports it
        if now and not now.is_whole and unit in self._includers_of_changes(through):
            return True
        return not files.isdisjoint(self._changed(files) if through is None else through)

    async def analyse(self, unit: str, now: batch.Analysed) -> batch.Analysed:
        """Without the files that are new, unless it needs them: then they were only never committed."""
        try:
            inputs = await self._workspace.inputs(unit, {})
            self._compare(path for binary in now.binaries for path in binary.sources.own)
            files = await self._files_read_then(inputs, self._links)
            if new := dict.fromkeys(path for path in files if self._is_new(path)):
                await self._files_read_then(inputs, new | self._links)
                without = await batch.compile_all(
                    self._workspace, unit, self._then(inputs, new | self._links)
                )
                if not without.errors:
                    return without
        except UserError as error:
            return batch.Analysed(unit, [], [str(error)])
        return await batch.compile_all(self._workspace, unit, self._then(inputs, self._links))

    async def _files_read_then(
        self, inputs: list[CompileInput], layout: Mapping[str, str | None]
    ) -> set[str]:
        """An old text can include a file of any name, whose own old text is then needed too."""
        while True:
            known = len(self._texts)
            files = (await batch.files_read(self._workspace, self._then(inputs, layout))).files
            self._compare([*files, *self._gone_namesakes(files)])
            if len(self._texts) == known:
                return files

    def _then(self, inputs: list[CompileInput], layout: Mapping[str, str | None]) -> list[CompileInput]:
        return [replace(each, texts=dict(self._texts), layout=layout) for each in inputs]

    def _compare(self, paths: Iterable[str]) -> None:
        fresh = set(filter(self.revision.has, paths)) - self._compared
        self._compared |= fresh
        texts = self.revision.texts(fresh) if fresh else {}
        self._texts |= {path: text for path, text in texts.items() if text != read_source(path)}

    def _changed(self, files: Iterable[str]) -> set[str]:
        return {path for path in files if path in self._texts or path in self._links or self._is_new(path)}

    def _is_new(self, path: str) -> bool:
        return self.revision.lacks(path) and os.path.lexists(path)

    def _gone_namesakes(self, files: Iterable[str]) -> list[str]:
        names = set(map(os.path.basename, files))
        return [path for path in self._gone if os.path.basename(path) in names]

    @cached_property
    def _gone(self) -> list[str]:
        return [path for path in self.revision.named(bool) if not os.path.lexists(path)]

    def _includers_of_changes(self, through: Collection[str] | None) -> set[str]:
        """By the text of `#include` lines, for units on which the preprocessor stops early."""
        return {unit for path in through or self._texts for unit in self._includers(path)}
