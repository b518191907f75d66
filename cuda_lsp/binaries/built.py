"""A cubin on disk as a Binary, with no source compiled and no PTX."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from cuda_lsp.analysis.summary import summarize, with_live_registers
from cuda_lsp.binaries import disassembler
from cuda_lsp.binaries.cubin import Attribute, CubinFile
from cuda_lsp.binaries.disassembler import RunTool, Unreadable, disassemble, read_sections
from cuda_lsp.host.cache import key_of
from cuda_lsp.host.files import is_within, parents, read_source
from cuda_lsp.isa import nvdisasm
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Frames
from cuda_lsp.isa.opcode import Kind, Space
from cuda_lsp.isa.routine import MachineRoutine
from cuda_lsp.model.binary import Assembled, Binary, Function, Place, Sources, Stage
from cuda_lsp.model.code import Chain
from cuda_lsp.model.command import Command
from cuda_lsp.model.errors import Fault
from cuda_lsp.model.figures import FunctionFigures, Resources
from cuda_lsp.syntax import source

_TARGET = re.compile(rb"\.target\s+(sm_\w+)")
_RESERVED_SMEM = 1024  # the driver's, which newer architectures count into a kernel's section
_UNBOUNDED_STACK = 0xFFFFFFFF
_NO_LINES = "The cubin has no line information. Build it with -lineinfo."
_UNMARKED_SAVES = (
    "A cubin does not mark the registers that a called function saves, so spills leave them out."
)


async def read_cubin(path: str, programs: Sequence[str], scratch: str, run: RunTool) -> Binary:
    cubin = await asyncio.to_thread(CubinFile, path)
    functions: dict[str, Function] = {}

    def read_lines(symbol: str, text: str) -> None:
        functions[symbol] = _function(cubin, symbol, nvdisasm.parse_function(text), path)

    def read_live(symbol: str, text: str) -> None:
        if (function := functions.get(symbol)) and function.code:
            code = with_live_registers(function.code, nvdisasm.parse_live(text))
            functions[symbol] = replace(function, assembled=replace(function.assembled, code=code))

    lines, live = await asyncio.gather(
        disassemble(programs, [*disassembler.LINES, path], scratch, run),
        disassemble(programs, [*disassembler.LIVE_REGISTERS, path], scratch, run),
        return_exceptions=True,
    )
    if isinstance(lines, BaseException):
        raise (
            Fault(f"nvdisasm cannot read {path}: {lines}") if isinstance(lines, Unreadable | Fault) else lines
        )
    with lines:
        lines.seek(0)
        target = _TARGET.search(lines.read(4096))
        await read_sections(lines, read_lines)
    if not isinstance(live, BaseException):
        with live:
            await read_sections(live, read_live)
    files = {place.file for each in functions.values() for place in each.places} - {path}
    system = frozenset(filter(_is_system, files))
    has_callees = any(each.assembled.callees for each in functions.values())
    return Binary(
        command=Command(path, "the cubin itself", relocatable=cubin.is_relocatable),
        arch=target[1].decode() if target else "an unknown architecture",
        toolkit=cubin.toolkit,
        stage=Stage.COMPLETE,
        sources=Sources({file: source.digest(read_source(file) or "") for file in files - system}, system),
        functions=tuple(functions.values()),
        remarks=(*[_NO_LINES] * (bool(functions) and not files), *[_UNMARKED_SAVES] * has_callees),
    )


def _function(cubin: CubinFile, symbol: str, machine: MachineFunction, path: str) -> Function:
    index: dict[Place, int] = {}
    real = cache(lambda file: os.path.realpath(os.path.join(os.path.dirname(path), file)))

    def chain_of(frames: Frames) -> Chain:
        return tuple(index.setdefault(Place(real(file), line), len(index)) for file, line in frames if line)

    def first_place(routine: MachineRoutine) -> Chain:
        """A routine starts with its prologue, which is on the line of its name."""
        own = machine.instructions[routine.span.start : routine.span.stop]
        return chain_of(next((each.frames[-1:] for each in own if each.frames), ()))

    starts = {
        routine.symbol.removeprefix(f"${symbol}$"): first_place(routine) for routine in machine.routines
    }
    code = summarize(machine, chain_of, [], lambda: cubin.constants(symbol))
    own, *called = [_spills(machine, routine) for routine in machine.routines] or [Resources()]
    stack, total = (
        cubin.attribute(kind, symbol) or 0 for kind in (Attribute.FRAME_SIZE, Attribute.MIN_STACK_SIZE)
    )
    smem = cubin.size(f".nv.shared.{symbol}")
    resources = replace(
        own,
        registers=cubin.attribute(Attribute.REGCOUNT, symbol) if cubin.is_kernel(symbol) else None,
        stack=stack,
        cumulative_stack=total if 0 < total < _UNBOUNDED_STACK else None,
        smem=max(0, smem - _RESERVED_SMEM) if cubin.reserves_smem else smem,
        barriers=cubin.attribute(Attribute.NUM_BARRIERS, symbol) or 0,
    )
    callees = tuple(
        FunctionFigures(name, None, False, figures)
        for (name, start), figures in zip(list(starts.items())[1:], called, strict=False)
        if start
    )
    return Function(
        symbol=symbol,
        is_kernel=cubin.is_kernel(symbol),
        key=key_of(cubin.checksum(symbol), resources),
        places=tuple(index) or (Place(path, 0),),
        definitions={name: start[0] for name, start in starts.items() if start},
        max_threads=cubin.attribute(Attribute.MAX_THREADS, symbol)
        or cubin.attribute(Attribute.REQNTID, symbol),
        dynamic_smem=True,  # a cubin does not say, so occupancy is an upper bound
        assembled=Assembled(resources, callees, code=code, virtual_resources=cubin.virtual_resources(symbol)),
        has_bounded_stack=total != _UNBOUNDED_STACK,
    )


def _spills(machine: MachineFunction, routine: MachineRoutine) -> Resources:
    """As ptxas counts them: bytes, in local memory."""
    sizes = Counter[Kind]()
    for each in machine.instructions[routine.span.start : routine.span.stop]:
        if each.is_spill and each.opcode.space is Space.LOCAL:
            sizes[each.opcode.kind] += (each.access_bits or 32) // 8
    return Resources(spill_stores=sizes[Kind.STORE], spill_loads=sizes[Kind.LOAD])


def _is_system(file: str) -> bool:
    """A header of the system, or of whichever toolkit built the cubin."""
    return is_within(file, "/usr/include") or any(
        os.path.exists(os.path.join(folder, "cuda_runtime.h")) for folder in parents(file)
    )
