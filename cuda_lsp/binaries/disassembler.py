"""Runs nvdisasm. No single version does every job for every toolkit, so each that was found is tried."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import IO

from cuda_lsp.host import system
from cuda_lsp.host.failures import Output
from cuda_lsp.isa.nvdisasm import sections
from cuda_lsp.model.errors import Fault

LINES, LIVE_REGISTERS = ("-gi",), ("-plr", "-lrm", "count")

type RunTool = Callable[[Sequence[str], IO[bytes]], Awaitable[Output]]


class Unreadable(Exception):
    """No nvdisasm can read the cubin. The text is what the last one said."""


async def disassemble(
    programs: Sequence[str], arguments: Sequence[str], scratch: str, run: RunTool
) -> IO[bytes]:
    """The listing, for the caller to close."""
    summary = "it was not found"
    for program in programs:
        listing = system.output_file(scratch)
        try:
            output = await run([program, "-c", *arguments], listing)
        except BaseException:
            listing.close()
            raise
        if output.status == 0:
            return listing
        listing.close()
        if output.blames_the_machine or "nvdisasm" not in output.log:
            raise Fault(f"nvdisasm failed: {output.summary}")
        summary = output.summary
    raise Unreadable(summary)


async def read_sections(listing: IO[bytes], read: Callable[[str, str], None]) -> None:
    """Calls `read` with each function's symbol and text, off the event loop."""
    listing.seek(0)
    text = io.TextIOWrapper(listing, encoding="latin-1")
    for symbol, section in sections(iter(partial(text.read, 1 << 19), "")):
        await asyncio.to_thread(read, symbol, section)


def by_spill_marks(programs: Sequence[str], major_version: int) -> Sequence[str]:
    """A newer nvdisasm shows the spill marks of a CUDA 12 cubin. The toolkit's own, the first, does not."""
    return (*programs[1:], *programs[:1]) if major_version < 13 else programs
