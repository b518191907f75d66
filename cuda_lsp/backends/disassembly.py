"""From an assembly's cubins to machine code by line, and then to live registers."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import IO

from msgspec.structs import replace

from cuda_lsp.analysis.architectures import MAX_REGISTERS_PER_THREAD
from cuda_lsp.analysis.summary import summarize, with_live_registers
from cuda_lsp.backends.assembly import Assembly, Cubin
from cuda_lsp.backends.job import Job, Step, together
from cuda_lsp.backends.plan import CUBIN
from cuda_lsp.binaries import disassembler
from cuda_lsp.binaries.disassembler import Unreadable, read_sections
from cuda_lsp.isa import nvdisasm
from cuda_lsp.isa.instruction import Frames
from cuda_lsp.isa.ptx import Slice
from cuda_lsp.model.binary import Place
from cuda_lsp.model.code import Chain, Code
from cuda_lsp.model.errors import Fault

_SHORT = "short.cubin"
_NOTHING_BY_LINE = "so nothing is known about single lines"


class Disassembly:
    """Adds code to the assembly's results."""

    def __init__(self, job: Job, assembly: Assembly) -> None:
        self._job, self._assembly, self._results = job, assembly, assembly.results
        self.limitations: list[str] = []

    async def run(self, on_lines: Callable[[], None], on_done: Callable[[Cubin], None]) -> None:
        """`on_done` is called off the event loop."""
        if not self._job.tools.disassemblers:
            self.limitations.append(f"nvdisasm was not found, {_NOTHING_BY_LINE}.")
            return
        cubins = self._assembly.cubins
        lines = [asyncio.ensure_future(self._read_lines(cubin)) for cubin in cubins]

        async def announce() -> None:
            await together(*lines)
            on_lines()

        async def complete(cubin: Cubin, its_lines: Awaitable[None]) -> None:
            await self._read_live(cubin, its_lines)
            await asyncio.to_thread(add_checksums, self._assembly, cubin)
            await asyncio.to_thread(on_done, cubin)

        await together(*lines, announce(), *map(complete, cubins, lines, strict=True))

    async def _read_lines(self, cubin: Cubin) -> None:
        tools, slices = self._job.tools, {each.symbol: each for each in cubin.slices}

        def read(symbol: str, text: str) -> None:
            if each := slices.pop(symbol, None):
                self._results[symbol] = replace(self._results[symbol], code=_code(each, text, cubin))

        programs = disassembler.by_spill_marks(tools.disassemblers, tools.version[0])
        try:
            with await self._nvdisasm(programs, disassembler.LINES, cubin, Step.LINES) as listing:
                await read_sections(listing, read)
        except Unreadable as why:
            self.limitations.append(f"nvdisasm cannot read this code, {_NOTHING_BY_LINE}: {why}")
            return
        if any(each.function.is_kernel for each in slices.values()):
            raise Fault("nvdisasm printed no code for a kernel that ptxas assembled.")

    async def _read_live(self, cubin: Cubin, lines: Awaitable[None]) -> None:
        symbols = {each.symbol for each in cubin.slices}

        names = await asyncio.to_thread(
            lambda: cubin.file.write_with_short_names(os.path.join(cubin.folder, _SHORT))
        )

        def read(listed: str, text: str) -> None:
            if (symbol := names.get(listed, listed)) in symbols and (code := self._results[symbol].code):
                code = with_live_registers(code, nvdisasm.parse_live(text))
                self._results[symbol] = replace(self._results[symbol], code=code)

        with contextlib.suppress(Unreadable), await self._live_listing(cubin) as listing:
            await asyncio.shield(lines)
            await read_sections(listing, read)
        await asyncio.shield(lines)

    async def _live_listing(self, cubin: Cubin) -> IO[bytes]:
        programs, flags = self._job.tools.disassemblers, disassembler.LIVE_REGISTERS
        try:
            return await self._nvdisasm(programs, flags, cubin, Step.LIVE)
        except Unreadable:
            # CUDA 12's nvdisasm gives up on a whole cubin for one kernel that has all registers.
            indexes = cubin.file.symbol_indexes
            others = [
                str(indexes[each.symbol])
                for each in cubin.slices
                if self._results[each.symbol].resources.registers != MAX_REGISTERS_PER_THREAD
                and each.symbol in indexes
            ]
            if not others:
                raise
            return await self._nvdisasm(programs, [*flags, "-fun", ",".join(others)], cubin, Step.LIVE)

    async def _nvdisasm(
        self, programs: Sequence[str], flags: Sequence[str], cubin: Cubin, step: Step
    ) -> IO[bytes]:
        return await disassembler.disassemble(
            programs,
            [*flags, _SHORT if step is Step.LIVE else CUBIN],
            cubin.folder,
            lambda argv, listing: self._job.run(argv, cubin.folder, step, listing),
        )


def add_checksums(assembly: Assembly, cubin: Cubin) -> None:
    for each in cubin.slices:
        assembly.results[each.symbol] = replace(
            assembly.results[each.symbol], checksum=cubin.file.checksum(each.symbol)
        )


def _code(each: Slice, text: str, cubin: Cubin) -> Code:
    def chain_of(frames: Frames) -> Chain:
        places = (Place(each.module.file_named(file), line) for file, line in frames)
        return tuple(each.index[place] for place in places if place in each.index)

    return summarize(
        nvdisasm.parse_function(text), chain_of, each.blocks(), lambda: cubin.file.constants(each.symbol)
    )
