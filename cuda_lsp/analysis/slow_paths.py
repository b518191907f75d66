"""Code that the compiler adds for unusual operands, and that a usual run never reaches.

A float division is a few instructions, and a hundred more in a helper for denormals and the like. Taken at
face value, that helper would be the kernel's largest line.
"""

import re
from collections.abc import Iterator

from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Flow
from cuda_lsp.isa.operands import FloatImmediate, Predicate, registers_in
from cuda_lsp.isa.routine import MachineRoutine

_HELPER = re.compile(r"__(?:cuda_sm\w+|internal_\w+)(?:slowpath|mediumpath|_f64_full)|__cuda_sm\d+_\w*sync")
# For these the compiler first tries whether 32 bits will do.
WIDE_DIVISION = re.compile(r"__cuda_sm\d+_(?:div|rem)_[su]\d+")
# Past these, as float and as double, sin, cos and tan reduce their argument the slow way.
_TRIG_LIMITS = (FloatImmediate(105615.0), FloatImmediate(2147483648.0))


def slow_paths(function: MachineFunction, *, has_short_division: bool) -> set[int]:
    """The indexes of their instructions. `has_short_division` is by the PTX; ptxas can also add one."""
    long_divisions = {index for index in function.calls if _is_long_division(function, index)}
    has_short_division |= bool(long_divisions)
    helpers = {
        each
        for each in function.routines[1:]
        if _HELPER.search(each.symbol) or (has_short_division and WIDE_DIVISION.search(each.symbol))
    }
    found: set[int] = set()
    for routine in function.routines:
        entries = set(_tested_entries(function, routine))
        for index, callee in function.calls.items():
            if callee in helpers and index in routine.span:
                found.add(index)
                block = routine.graph.block_of(index)
                if block and (index in long_divisions or _only_calls(function, routine, block)):
                    found.update(routine.graph.blocks[block].span)
        if routine in helpers and all(_is_skipped(function, routine)):
            found.update(routine.span)
        elif entries and (dominators := routine.dominators):
            for number, each in enumerate(routine.graph.blocks):
                if any(dominators.dominates(entry, number) for entry in entries):
                    found.update(each.span)
    return found


def _is_skipped(function: MachineFunction, helper: MachineRoutine) -> Iterator[bool]:
    """For each call of it. One in a routine's first block is made on every run."""
    for index, callee in function.calls.items():
        if callee is helper:
            routine = next(each for each in function.routines if index in each.span)
            yield routine.graph.block_of(index) > 0 or function.instructions[index].guard is not None


def _only_calls(function: MachineFunction, routine: MachineRoutine, block: int) -> bool:
    """The block moves arguments and results, and does no more."""
    span = routine.graph.blocks[block].span
    return all(
        each.opcode.flow is not Flow.NEXT
        or "MOV" in each.mnemonic.text
        or each.opcode.name in ("BSSY", "LEPC")
        for each in function.instructions[span.start : span.stop]
    )


def _is_long_division(function: MachineFunction, call: int) -> bool:
    """The other way of the branch before it divides in 32 bits."""
    if not ((callee := function.calls[call]) and WIDE_DIVISION.search(callee.symbol)):
        return False
    graph = next(each for each in function.routines if call in each.span).graph
    block = graph.block_of(call)
    return len(graph.predecessors[block]) == 1 and any(
        function.instructions[index].mnemonic.text.endswith(("IMAD.HI.U32", "I2F.U32.RP"))
        for other in graph.blocks[graph.predecessors[block][0]].successors
        if other != block and len(graph.predecessors[other]) == 1
        for index in graph.blocks[other].span
    )


def _tested_entries(function: MachineFunction, routine: MachineRoutine) -> Iterator[int]:
    """Blocks that are entered only for a diverged warp, or for a huge angle."""
    graph, instructions = routine.graph, function.instructions
    limits = [
        at
        for at in routine.span
        if "105615" in instructions[at].text or "2.147483648" in instructions[at].text
    ]
    entries = [
        block.taken[0]
        for block in graph.blocks
        if block.taken and "DIV" in instructions[block.span[-1]].modifiers
    ]
    for index in limits:
        block = graph.blocks[graph.block_of(index)]
        test, branch = instructions[index], instructions[block.span[-1]]
        if (if_taken := _is_huge_if_taken(test, branch)) is not None and block.taken:
            between = instructions[index + 1 : block.span[-1]]
            if not any(
                each.may_write(register) for each in between for register in registers_in(branch.guard)
            ):
                entries += filter(None, [block.taken[0] if if_taken else block.fallthrough])
    return (each for each in entries if len(graph.predecessors[each]) == 1)


def _is_huge_if_taken(test: Instruction, branch: Instruction) -> bool | None:
    match test.opcode.name, test.operands, branch.guard:
        case "FSETP" | "DSETP", [
            Predicate() as result,
            _,
            _,
            limit,
            Predicate(number=None),
        ], Predicate() as guard:
            if limit in _TRIG_LIMITS and (result.file, result.number) == (guard.file, guard.number):
                return test.modifiers[0].startswith("G") != guard.negated
    return None
