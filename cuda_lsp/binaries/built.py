"""A cubin on disk as a Binary, with no source compiled and no PTX."""

import asyncio
import contextlib
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import batched

from msgspec.structs import replace

from cuda_lsp.analysis.architectures import RESERVED_SMEM, WARP_SIZE
from cuda_lsp.analysis.lines import stack_bytes
from cuda_lsp.analysis.summary import summarize, with_live_registers
from cuda_lsp.binaries import disassembler
from cuda_lsp.binaries.containers import DeviceCode, TritonLaunch
from cuda_lsp.binaries.cubin import Attribute, CubinFile
from cuda_lsp.binaries.disassembler import RunTool, Unreadable, disassemble, read_sections
from cuda_lsp.binaries.ptxas_log import parse_log
from cuda_lsp.host.cache import key_of
from cuda_lsp.host.files import is_within, parents, read_source, shown_path
from cuda_lsp.isa import nvdisasm
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Frames
from cuda_lsp.isa.opcode import Kind, Space
from cuda_lsp.isa.routine import MachineRoutine
from cuda_lsp.model.binary import (
    Assembled,
    Binary,
    Function,
    HostCode,
    Launch,
    LinkEffect,
    OptIn,
    Place,
    Sources,
    Stage,
)
from cuda_lsp.model.code import Chain, Tag
from cuda_lsp.model.command import Command
from cuda_lsp.model.errors import Fault
from cuda_lsp.model.figures import FunctionFigures, Resources
from cuda_lsp.syntax import source

_TARGET = re.compile(rb'\.target\s+sm_(\w+)|"[^"]*?\bEF_CUDA_SM(\d+)')
_BATCH_BYTES = 1 << 20  # of code; nvdisasm takes some 300 times as much memory
_FIRST_TO_MARK_SPILLS = 12, 9
_UNBOUNDED_STACK = 0xFFFFFFFF
_NO_LINES = "It has no line information. Build it with -lineinfo."
_UNMARKED = "Some spills are not known: a cubin marks none that a callee saves, nor any before CUDA 12.9."


async def read_cubin(
    code: DeviceCode,
    is_wanted: Callable[[str], bool],
    here: Callable[[str], str],
    programs: Sequence[str],
    scratch: str,
    run: RunTool,
    *,
    with_live: bool,
) -> Binary:
    """`here` gives this machine's path for a source. With sources, live registers are always read."""
    path, name = code.owner, shown_path(code.owner) + f" ({code.origin})" * (code.path != code.owner)
    cubin = await asyncio.to_thread(CubinFile, code.path, name)
    wanted, functions = set(filter(is_wanted, cubin.functions)), dict[str, Function]()
    command = Command(path, code.origin, relocatable=cubin.is_relocatable)
    if not cubin.symbol_indexes:
        raise Fault(f"{name} is not a whole cubin: it has no symbols.")
    if not wanted:
        return Binary(command, "", cubin.toolkit, Stage.COMPLETE, Sources({}, frozenset()), is_built=True)
    targets: list[str] = []

    def read_lines(symbol: str, text: str) -> None:
        if symbol in wanted:
            functions[symbol] = _function(cubin, symbol, nvdisasm.parse_function(text), path, here)

    def read_live(symbol: str, text: str) -> None:
        if (function := functions.get(names.get(symbol, symbol))) and function.code:
            code = with_live_registers(function.code, nvdisasm.parse_live(text))
            functions[function.symbol] = replace(function, assembled=replace(function.assembled, code=code))

    async def lines_of(chosen: list[str]) -> None:
        try:
            listing = await disassemble(programs, [*disassembler.LINES, *chosen, code.path], scratch, run)
        except (Unreadable, Fault) as error:
            raise Fault(f"nvdisasm cannot read {name}: {error}") from error
        with listing:
            listing.seek(0)
            if target := _TARGET.search(head := listing.read(4096)):
                targets.append((target[1] or target[2] + b"a" * (b"EF_CUDA_ACCELERATORS" in head)).decode())
            await read_sections(listing, read_lines)

    async def read_batch(symbols: Sequence[str]) -> None:
        indexes = ",".join(str(cubin.symbol_indexes[each]) for each in symbols)
        chosen = ["-fun", indexes] if len(symbols) < len(cubin.functions) else []
        lines = asyncio.create_task(lines_of(chosen))
        with contextlib.suppress(Unreadable, Fault):  # then live registers are not known
            if with_live:
                arguments = [*disassembler.LIVE_REGISTERS, *chosen, short]
                with await disassemble(programs, arguments, scratch, run) as listing:
                    await asyncio.wait([lines])
                    await read_sections(listing, read_live)
        await lines

    with_live, short = with_live or bool(cubin.size(".debug_line")), os.path.join(scratch, "short.cubin")
    names = await asyncio.to_thread(cubin.write_with_short_names, short) if with_live else {}
    for some in batched(_batches(cubin, wanted), 2, strict=False):
        await asyncio.gather(*map(read_batch, some))
    if not targets:
        raise Fault(f"nvdisasm names no architecture for {name}.")
    files = {place.file for each in functions.values() for place in each.places} - {path}
    system, arch = frozenset(filter(_is_system, files)), f"sm_{targets[0]}"
    found = _with_spills(
        [functions[each] for each in cubin.functions if each in functions], cubin, code.ptxas_log
    )
    return Binary(
        command=command,
        arch=arch,
        toolkit=cubin.toolkit,
        stage=Stage.COMPLETE,
        sources=Sources({file: source.digest(read_source(file) or "") for file in files - system}, system),
        functions=tuple(found),
        host=_as_launched(found, code.triton) if code.triton else None,
        is_built=True,
        remarks=(
            *[_NO_LINES] * (bool(functions) and not files),
            *[_UNMARKED] * any(not each.has_known_spills for each in found),
        ),
    )


def _batches(cubin: CubinFile, wanted: Collection[str]) -> Iterator[list[str]]:
    batch, size = list[str](), 0
    for symbol in filter(wanted.__contains__, cubin.functions):
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(symbol)
        size += cubin.size(f".text.{symbol}")
    yield batch


def _function(
    cubin: CubinFile, symbol: str, machine: MachineFunction, path: str, here: Callable[[str], str]
) -> Function:
    index: dict[Place, int] = {}

    def chain_of(frames: Frames) -> Chain:
        return tuple(index.setdefault(Place(here(file), line), len(index)) for file, line in frames if line)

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
        smem=max(0, smem - RESERVED_SMEM) if cubin.reserves_smem else smem,
        constant_banks=tuple(
            (bank, size) for bank in (0, 2) if (size := cubin.size(f".nv.constant{bank}.{symbol}"))
        ),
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
        # A cubin does not say, so occupancy is an upper bound for all code that could use it.
        dynamic_smem=any(each.opcode.space in (Space.SHARED, Space.GENERIC) for each in machine.instructions),
        link_effects=frozenset(LinkEffect if cubin.is_relocatable else ()),
        assembled=Assembled(resources, callees, code=code, virtual_resources=cubin.virtual_resources(symbol)),
        has_bounded_stack=total != _UNBOUNDED_STACK,
    )


def _with_spills(functions: Sequence[Function], cubin: CubinFile, log: str | None) -> list[Function]:
    """ptxas's log has them. Else they are known where there is no stack, or where all must be marked."""
    logged = {each.symbol: each for each in parse_log(log or "", relocatable=cubin.is_relocatable).functions}
    version = tuple(map(int, re.findall(r"\d+", cubin.toolkit)))
    has_marks = version >= _FIRST_TO_MARK_SPILLS or any(each.code and each.code.spills for each in functions)

    def complete(each: Function) -> Function:
        if found := logged.get(each.symbol):
            return replace(
                each, assembled=replace(each.assembled, resources=found.resources, callees=found.callees)
            )
        has_stack = stack_bytes(each) or not each.has_bounded_stack
        assert each.code
        saves = any(Tag.LOCAL_STORE in cost.counts for cost in each.code.costs if cost.routine)
        calls_out = not each.has_bounded_stack or stack_bytes(each) > each.resources.stack
        return replace(each, has_known_spills=not has_stack or (has_marks and not (saves or calls_out)))

    return list(map(complete, functions))


def _as_launched(functions: Sequence[Function], triton: TritonLaunch) -> HostCode:
    block, kernels = (triton.num_warps * WARP_SIZE, 1, 1), (each for each in functions if each.is_kernel)
    launches = tuple(
        Launch(each.place, each.symbol, (None, None, None), block, triton.shared) for each in kernels
    )
    return HostCode(launches, smem_opt_ins=(OptIn(None, None),))


def _spills(machine: MachineFunction, routine: MachineRoutine) -> Resources:
    """As ptxas counts them: bytes, in local memory."""
    sizes = Counter[Kind]()
    for each in machine.instructions[routine.span.start : routine.span.stop]:
        if each.is_spill and each.opcode.space is Space.LOCAL:
            sizes[each.opcode.kind] += (each.access_bits or 32) // 8
    return Resources(spill_stores=sizes[Kind.STORE], spill_loads=sizes[Kind.LOAD])


def _is_system(file: str) -> bool:
    """A header of the system, or of whichever toolkit built the cubin."""
    if not os.path.exists(file):
        return bool(re.search(r"/(?:usr|cuda[\w.-]*|cu1\d|targets/[\w-]+)/include/", file))
    return is_within(file, "/usr/include") or any(
        os.path.exists(os.path.join(folder, "cuda_runtime.h")) for folder in parents(file)
    )
