"""Sums a function's SASS up by inline chain."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from cuda_lsp.analysis.code_digest import ConstantData, code_digest
from cuda_lsp.analysis.induction import counter_step
from cuda_lsp.analysis.ptx_facts import PtxFacts
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Frames, Instruction, Mnemonic
from cuda_lsp.isa.loops import find_loops, loop_blocks
from cuda_lsp.isa.opcode import Flow, Kind, Space
from cuda_lsp.isa.operands import Immediate, Symbol
from cuda_lsp.isa.routine import MachineRoutine
from cuda_lsp.model.code import Chain, Code, Cost, Listing, Loop, PtxBlocks, Routine, Tag, pack

_FP32 = {"FADD", "FMUL", "FFMA", "FADD2", "FMUL2", "FFMA2", "FADD32I", "FMUL32I", "FFMA32I", "FMNMX", "FSETP"}
_GLOBAL = {"LDG": Tag.GLOBAL_LOAD, "LDGSTS": Tag.GLOBAL_LOAD, "STG": Tag.GLOBAL_STORE}
_WORK = {"STG", "STS", "FFMA", "DFMA", "HMMA", "IMMA"}  # what unrolling copies and nothing adds
_WIDTH_OR_SHAPE = re.compile(r"[US]?(?:8|16)|\d{2,}|\d+x\d+x\d+")
_DIVISION_HELPER = re.compile(r"__cuda_sm\d+_(?:div|rem)_[su]\d+")


def summarize(
    function: MachineFunction,
    chain_of: Callable[[Frames], Chain],
    ptx: PtxBlocks,
    constants: Callable[[], ConstantData],
) -> Code:
    """Without PTX, nothing says why local memory or doubles are used."""
    instructions = function.instructions
    chains, callers = _chains(function, chain_of)
    loops = dict(sorted(_loop_bodies(function)))
    in_loop = {index for body in loops.values() for index in body}
    facts = PtxFacts(ptx) if ptx else None

    slots: dict[tuple[Chain, int], int] = {}
    cost_of: list[int] = []
    counts: list[dict[str, int]] = []
    routines = []
    for number, routine in enumerate(function.routines):
        spilled = 0
        for index in routine.span:
            chain, instruction = chains[index], instructions[index]
            slot = slots.setdefault((chain, number), len(slots))
            if slot == len(counts):
                counts.append({})
            cost_of.append(slot)
            if instruction.is_spill:
                tags = _spill_tags(instruction, index in in_loop)
                spilled += 0 if Tag.SPILL_TO_SHARED in tags else (instruction.access_bits or 32) // 8
            elif tag := _tag(instruction.mnemonic):
                tags = _tags(tag, instruction, chain, facts, is_helper=number > 0 and not instruction.frames)
            else:
                continue
            for tag in tags:
                counts[slot][tag] = counts[slot].get(tag, 0) + 1
        span = routine.span
        routines.append(
            Routine(routine.symbol, span.start, len(span), routine.register_count, spilled, callers[number])
        )

    sizes = Counter(cost_of)
    texts, labels = function.listing()
    addresses = [each.address for each in instructions]
    spills = [index for index, each in enumerate(instructions) if each.is_spill]
    return Code(
        routines=tuple(routines),
        costs=tuple(
            Cost(chain, routine, sizes[slot], counts[slot]) for (chain, routine), slot in slots.items()
        ),
        loops=tuple(_loop(instructions, branch, body, chains, cost_of) for branch, body in loops.items()),
        digest=code_digest("\n".join(texts), {each.symbol for each in routines}, constants),
        register_split=_register_split(instructions),
        packed_listing=pack(Listing(addresses, texts, cost_of, spills, labels, [])),
        packed_ptx=pack([block for block in ptx if block.text]),
    )


def with_live_registers(code: Code, live: list[int]) -> Code:
    listing = code.listing()
    if len(live) < len(listing.costs):
        return code
    peaks = [0] * len(code.costs)
    for slot, count in zip(listing.costs, live, strict=False):
        if count > peaks[slot]:
            peaks[slot] = count
    return replace(
        code,
        costs=tuple(replace(cost, live=peak) for cost, peak in zip(code.costs, peaks, strict=True)),
        packed_listing=pack(replace(listing, live=live[: len(listing.costs)])),
        has_live=True,
    )


def _spill_tags(instruction: Instruction, in_loop: bool) -> list[str]:
    tags: list[str] = [Tag.SPILL_STORE if instruction.opcode.kind is Kind.STORE else Tag.SPILL_LOAD]
    if in_loop:
        tags.append(Tag.SPILL_IN_LOOP)
    if instruction.opcode.space is Space.SHARED:
        tags.append(Tag.SPILL_TO_SHARED)
    return tags


@cache
def _tag(mnemonic: Mnemonic) -> str | None:
    opcode = mnemonic.opcode
    if opcode.name in _GLOBAL and mnemonic.widths:
        return f"{_GLOBAL[opcode.name]} {mnemonic.widths.access_bits}"
    if opcode.flow is Flow.CALL:
        return Tag.DIVISION_CALL  # until its target says otherwise
    match opcode.kind, opcode.space:
        case Kind.LOAD | Kind.STORE | Kind.ATOMIC, Space.SHARED:
            return Tag.SHARED
        case Kind.LOAD, Space.LOCAL:
            return Tag.LOCAL_LOAD
        case Kind.STORE, Space.LOCAL:
            return Tag.LOCAL_STORE
        case Kind.MMA, _:
            return Tag.TENSOR
        case Kind.FP64, _:
            return Tag.FP64
    return Tag.FP32 if opcode.name in _FP32 else None


def _tags(
    tag: str, instruction: Instruction, chain: Chain, facts: PtxFacts | None, is_helper: bool
) -> list[str]:
    if tag == Tag.DIVISION_CALL:
        target = instruction.target
        return [tag] if isinstance(target, Symbol) and _DIVISION_HELPER.search(target.name) else []
    if facts and tag in (Tag.LOCAL_STORE, Tag.LOCAL_LOAD):
        return [tag, Tag.SLOW_PATH if is_helper else facts.local_cause(chain, tag == Tag.LOCAL_STORE)]
    if facts and tag == Tag.FP64 and chain and chain[0] in facts.promoted:
        return [tag, Tag.PROMOTED]
    return [tag]


def _chains(
    function: MachineFunction, chain_of: Callable[[Frames], Chain]
) -> tuple[list[Chain], list[Chain]]:
    """Each instruction's chain, and each routine's first call site. A helper takes its caller's chain."""
    frames = [each.frames for each in function.instructions]
    known = {each: chain_of(each) for each in set(frames)}
    chains = [known[each] for each in frames]
    queue = function.routines[:1] if len(function.routines) > 1 else []
    callers: dict[MachineRoutine, Chain] = dict.fromkeys(queue, ())
    for routine in queue:
        for index in routine.span:
            chains[index] = chains[index] or callers[routine]
            if (callee := function.calls.get(index)) and callee not in callers:
                callers[callee] = chains[index] + callers[routine]
                queue.append(callee)
    return chains, [callers.get(routine, ()) for routine in function.routines]


def _register_split(instructions: Sequence[Instruction]) -> tuple[int, ...]:
    counts = (each.operands[-1] for each in instructions if each.mnemonic.opcode.name == "USETMAXREG")
    return tuple(dict.fromkeys(int(count.value) for count in counts if isinstance(count, Immediate)))


def _loop_bodies(function: MachineFunction) -> Iterator[tuple[int, list[int]]]:
    """Each branch backwards that closes a loop, with the instructions on the way to it."""
    for routine in function.routines:
        # Not `routine.loops`: a Code cannot say "unknown", and a loop that is left out reads as unrolled.
        graph = routine.graph
        for loop in find_loops(graph):
            for latch in loop.latches:
                block = graph.blocks[latch]
                is_branch = function.instructions[block.span[-1]].opcode.flow is Flow.BRANCH
                if is_branch and loop.header in block.taken and loop.header <= latch:
                    blocks = loop_blocks(graph, loop.header, [latch])
                    yield block.span[-1], [index for each in blocks for index in graph.blocks[each].span]


def _loop(
    instructions: Sequence[Instruction], branch: int, body: list[int], chains: list[Chain], cost_of: list[int]
) -> Loop:
    opcodes = Counter([instructions[index].mnemonic.opcode.name for index in body])
    work = math.gcd(*(opcodes[name] for name in _WORK)) or opcodes["LDG"] + opcodes["LDS"]
    step = counter_step([instructions[index] for index in body if index < branch], instructions[branch])
    costs = tuple(sorted({cost_of[index] for index in body}))
    mix = Counter([_mix_name(instructions[index].mnemonic) for index in body])
    return Loop(chains[branch], costs, dict(mix.most_common()), step.advance, step.strides, work)


@cache
def _mix_name(mnemonic: Mnemonic) -> str:
    opcode = mnemonic.opcode
    has_size = opcode.space is not None or opcode.kind is Kind.MMA
    sizes = (each for each in mnemonic.modifiers if has_size and _WIDTH_OR_SHAPE.fullmatch(each))
    return ".".join([opcode.name, *sizes])
