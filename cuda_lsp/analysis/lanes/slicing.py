"""Which instructions can reach an address or a branch. Most of a kernel cannot, and is never run.

A location is a register's bit in dataflow.py's masks. A spill's slot gets one above those.
"""

from collections.abc import Collection
from typing import NamedTuple

from cuda_lsp.analysis.lanes.arithmetic import SEMANTICS
from cuda_lsp.isa.dataflow import ALL_MARKS, ALL_REGISTERS, FILE_MASKS, bit_of, mask_of
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Flow, Kind, Space
from cuda_lsp.isa.operands import File, Memory, Register, registers_in

_FIRST_SLOT = ALL_REGISTERS.bit_length() + 1
_PREDICATES = FILE_MASKS[File.PREDICATE] | FILE_MASKS[File.UNIFORM_PREDICATE]
# The compiler keeps what it needs afterwards out of a callee's way, so only the results matter.
_CHANGED_BY_A_CALL = mask_of(Register(File.GENERAL, number) for number in range(4, 8))
_TRACED_KINDS = frozenset({Kind.MOVE, Kind.PREDICATE})
_TRACED = frozenset({*SEMANTICS, "ISETP", "FSETP", "SHFL"})


class AddressSlice(NamedTuple):
    steps: list[list[int]]  # for each block, its instructions that must be run
    needed: list[int]  # for each block, the locations that are needed at its start
    writes: dict[int, int]  # for those of the instructions whose results are needed


def slot_locations(spill: Instruction) -> list[tuple[int, int]]:
    """The location of each register that it moves, with that of its slot."""
    return [(bit_of(*each), _FIRST_SLOT + slot // 4) for each, slot in spill.spill_slots()]


def is_traced(instruction: Instruction) -> bool:
    """Whether its results are worked out from its sources."""
    opcode = instruction.opcode
    return (
        opcode.kind in _TRACED_KINDS
        or (opcode.uniform_of or opcode.name) in _TRACED
        or opcode.space is Space.CONSTANT
    )


def address_slice(function: MachineFunction, accesses: Collection[int]) -> AddressSlice:
    routine = function.routines[0]
    graph, transfers = routine.graph, function.transfers.of(routine)
    effects: dict[
        int, tuple[int, int, int, int]
    ] = {}  # what it writes, kills, reads for that, and always reads
    for index in routine.span:
        instruction, (uses, kills, writes, guard) = function.instructions[index], transfers[index]
        condition = mask_of(registers_in(guard)) if guard else 0
        always = 0
        if index in accesses:
            addresses = (each for each in instruction.operands if isinstance(each, Memory))
            always = condition | mask_of(
                {r for each in addresses for r in registers_in(each.base) + registers_in(each.uniform)}
            )
            always |= uses & _PREDICATES
        elif instruction.opcode.flow is not Flow.NEXT and not instruction.is_call:
            always = uses & _PREDICATES
        if instruction.is_spill:
            registers, slots = (
                sum(1 << each for each in side)
                for side in zip(*slot_locations(instruction) or [(0, 0)], strict=True)
            )
            uses, kills = (slots, registers) if writes else (registers, slots)
            writes = kills
        elif not is_traced(instruction):
            uses = 0
        if writes is None:
            writes = _CHANGED_BY_A_CALL if instruction.is_call else ALL_REGISTERS
        effects[index] = writes, 0 if guard else kills, uses & ~ALL_MARKS | condition, always

    needed, written = [0] * len(graph.blocks), dict[int, int]()
    pending = set(graph.reachable)
    while pending:
        for number in filter(pending.__contains__, graph.reverse_postorder[::-1]):
            pending.remove(number)
            live = 0
            for successor in graph.blocks[number].successors:
                live |= needed[successor]
            for index in reversed(graph.blocks[number].span):
                writes, kills, uses, always = effects[index]
                if writes & live:
                    written[index] = writes & live
                    live = live & ~kills | uses
                live |= always
            if live != needed[number]:
                needed[number] = live
                pending.update(graph.reachable.intersection(graph.predecessors[number]))
    steps = [
        [index for index in block.span if index in written or index in accesses] for block in graph.blocks
    ]
    return AddressSlice(steps, needed, written)
