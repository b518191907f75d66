"""Built files as binaries, on the sources that this machine has."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from functools import cache
from itertools import batched
from typing import IO

from cuda_lsp.backends.toolchain import find_disassemblers, find_tool
from cuda_lsp.binaries.containers import DeviceCode, Unpacker
from cuda_lsp.host.environment import safe_environment
from cuda_lsp.host.failures import Output
from cuda_lsp.host.files import same_file_among
from cuda_lsp.model.binary import Binary
from cuda_lsp.project.sources import CUDA_ENDINGS, HOST_ENDINGS, sources_under
from cuda_lsp.project.targets import configured_targets
from cuda_lsp.workspace.workspace import Workspace
lazy from cuda_lsp.binaries.built import read_cubin

_MAX_FOLDERS = 10_000


async def unpack(workspace: Workspace, path: str, new_folder: Callable[[], str]) -> list[DeviceCode]:
    """Of the architectures in the settings, else of all."""
    runner, settings, barred = (
        workspace.compiler.runner,
        workspace.settings,
        workspace.project.barred_folders(path),
    )

    async def run(tool: str, arguments: Sequence[str], folder: str) -> Output:
        argv = [find_tool(tool, settings.nvcc, barred), *arguments]
        return await runner.run(argv, folder, safe_environment(barred), rank=(0, 0))

    archs = [each.real for each in configured_targets(settings.archs, (), "--arch")]
    return await Unpacker(run, new_folder(), archs, settings.output_limit_mb << 20).unpack(path)


async def read(
    workspace: Workspace,
    code: DeviceCode,
    is_wanted: Callable[[str], bool],
    *,
    with_live: bool = True,
    meanwhile: Callable[[], object] | None = None,
) -> Binary:
    """With the functions whose symbols are wanted. `meanwhile` runs in a thread once nvdisasm has started."""
    runner, environment = (
        workspace.compiler.runner,
        safe_environment(workspace.project.barred_folders(code.owner)),
    )
    folder = runner.scratch.folder()

    @cache
    def here(built_as: str) -> str:
        """It may have been built on another machine, or in a sandbox."""
        beside = os.path.join(os.path.dirname(code.owner), built_as)
        if os.path.isfile(beside):
            return os.path.realpath(beside)
        is_library = "/include/" in built_as and any(each in built_as for each in ("/cuda", "/usr/include/"))
        return (None if is_library else same_file_among(built_as, _sources(os.getcwd()))) or os.path.normpath(
            beside
        )

    async def run(argv: Sequence[str], listing: IO[bytes]) -> Output:
        if meanwhile:
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.run_in_executor, None, meanwhile)
        return await runner.run(argv, folder, environment, rank=(0, 0), stdout=listing)

    binary = await read_cubin(
        code,
        is_wanted,
        here,
        find_disassemblers((), environment),
        folder,
        run,
        with_live=with_live,
    )
    shutil.rmtree(folder, ignore_errors=True)
    return workspace.with_blocks(binary, {})


async def binaries(
    workspace: Workspace, path: str, is_wanted: Callable[[str], bool]
) -> AsyncIterator[Binary]:
    """One after another, while the next few are being disassembled."""
    runner = workspace.compiler.runner
    for some in batched(await unpack(workspace, path, runner.scratch.folder), runner.jobs, strict=False):
        for binary in await asyncio.gather(*(read(workspace, each, is_wanted) for each in some)):
            if binary.functions:
                yield binary


@cache
def _sources(folder: str) -> list[str]:
    return list(sources_under(folder, _MAX_FOLDERS, endings=(*CUDA_ENDINGS, *HOST_ENDINGS, ".py")))
