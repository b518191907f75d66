"""From cubins to machine code by line, and then to live registers."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import IO

from msgspec.structs import replace

from cuda_lsp.analysis.summary import summarize, with_live_registers
from cuda_lsp.backends.assembler import Assembler, Batch
from cuda_lsp.backends.job import Job, Step, together
from cuda_lsp.backends.plan import CUBIN
from cuda_lsp.host import system
from cuda_lsp.isa import nvdisasm
from cuda_lsp.isa.instruction import Frames
from cuda_lsp.isa.ptx import Slice
from cuda_lsp.model.binary import Place
from cuda_lsp.model.code import Chain, Code
from cuda_lsp.model.errors import Fault

_NOTHING_BY_LINE = "so nothing is known about single lines"
_CEILING = 255


class Disassembler:
    """Adds code to the assembler's results."""

    def __init__(self, job: Job, assembler: Assembler) -> None:
        self._job, self._assembler, self._results = job, assembler, assembler.results
        self.limitations: list[str] = []

    async def run(self, on_lines: Callable[[], None]) -> None:
        if not self._job.tools.disassemblers:
            self.limitations.append(f"nvdisasm was not found, {_NOTHING_BY_LINE}.")
            return
        batches = list(self._assembler.batches)
        lines = [asyncio.ensure_future(self._read_lines(batch)) for batch in batches]

        async def announce() -> None:
            await together(*lines)
            on_lines()

        async def complete(batch: Batch, its_lines: Awaitable[None]) -> None:
            await self._read_live(batch, its_lines)
            await asyncio.to_thread(self._assembler.save, batch)

        await together(*lines, announce(), *map(complete, batches, lines, strict=False))

    async def _read_lines(self, batch: Batch) -> None:
        # A newer nvdisasm shows the spill marks of a CUDA 12 cubin, and the toolkit's own does not.
        programs = self._job.tools.disassemblers
        order = (*programs[1:], programs[0]) if self._job.tools.version < (13,) else programs
        slices = {each.symbol: each for each in batch.slices if each.symbol in self._results}
        with system.output_file(batch.folder) as listing:
            if failure := await self._nvdisasm(order, ["-gi"], batch, listing, Step.LINES):
                self.limitations.append(f"nvdisasm cannot read this code, {_NOTHING_BY_LINE}: {failure}")
                return
            for symbol, text in _sections(listing):
                if each := slices.pop(symbol, None):
                    code = await asyncio.to_thread(_code, each, text)
                    self._results[symbol] = replace(self._results[symbol], code=code)
        if any(each.function.is_kernel for each in slices.values()):
            raise Fault("nvdisasm printed no code for a kernel that ptxas assembled.")

    async def _read_live(self, batch: Batch, lines: Awaitable[None]) -> None:
        programs, flags = self._job.tools.disassemblers, ["-plr", "-lrm", "count"]
        with system.output_file(batch.folder) as listing:
            failure = await self._nvdisasm(programs, flags, batch, listing, Step.LIVE)
            await asyncio.shield(lines)
            for symbol, text in () if failure else _sections(listing):
                if (result := self._results.get(symbol)) and result.code:
                    code = await asyncio.to_thread(_with_live, result.code, text)
                    self._results[symbol] = replace(result, code=code)
        if failure and self._assembler.can_cut:
            # CUDA 12's nvdisasm gives up on a whole cubin for one kernel at the register ceiling.
            others = [
                each for each in batch.slices if self._results[each.symbol].resources.registers != _CEILING
            ]
            if 0 < len(others) < len(batch.slices):
                folder, _, _ = await self._assembler.ptxas(others, Step.LIVE)
                await self._read_live(Batch(others, folder), lines)

    async def _nvdisasm(
        self, programs: Sequence[str], flags: list[str], batch: Batch, listing: IO[bytes], step: Step
    ) -> str:
        """Why none of the programs could do it, or nothing."""
        for program in programs:
            listing.seek(0)
            listing.truncate()
            output = await self._job.run([program, "-c", *flags, CUBIN], batch.folder, step, listing)
            if output.status == 0:
                return ""
            if output.blames_the_machine or "nvdisasm" not in output.log:
                raise Fault(f"nvdisasm failed: {output.summary}")
        return output.summary


def _code(each: Slice, text: str) -> Code:
    def chain_of(frames: Frames) -> Chain:
        places = (Place(each.module.file_named(file), line) for file, line in frames)
        return tuple(each.index[place] for place in places if place in each.index)

    return summarize(nvdisasm.parse_function(text), chain_of, each.blocks())


def _with_live(code: Code, text: str) -> Code:
    return with_live_registers(code, nvdisasm.parse_live(text))


def _sections(listing: IO[bytes]) -> Iterator[tuple[str, str]]:
    listing.seek(0)
    text = io.TextIOWrapper(listing, encoding="latin-1")
    return nvdisasm.sections(iter(partial(text.read, 1 << 19), ""))
