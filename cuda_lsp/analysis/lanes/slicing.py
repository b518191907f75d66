"""Which instructions can reach an address or a branch. Most of a kernel cannot, and is never run.

A location is a register's bit in dataflow.py's masks. A spill's slot gets one above those.
"""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from cuda_lsp.analysis.lanes.arithmetic import ARITHMETIC
from cuda_lsp.isa.dataflow import ALL_REGISTERS, FILE_MASKS, Transfer, bit_of, mask_in, mask_of
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Instruction, Mnemonic
from cuda_lsp.isa.opcode import Flow, Kind, Space
from cuda_lsp.isa.operands import File, Memory, Register

_FIRST_SLOT = ALL_REGISTERS.bit_length() + 1
_PREDICATES = FILE_MASKS[File.PREDICATE] | FILE_MASKS[File.UNIFORM_PREDICATE]
# The compiler keeps what it needs afterwards out of a callee's way, so only the results matter.
_CHANGED_BY_A_CALL = mask_of(Register(File.GENERAL, number) for number in range(4, 8))
_NEXT = Flow.NEXT
_TRACED_KINDS = frozenset({Kind.MOVE, Kind.PREDICATE})
_TRACED = frozenset({*ARITHMETIC, "ISETP", "FSETP", "SHFL"})


class AddressSlice(NamedTuple):
    steps: list[list[int]]  # for each block, its instructions that must be run
    needed: list[int]  # for each block, the locations that are needed at its start
    writes: dict[int, int]  # for those of the instructions whose results are needed


def slot_locations(spill: Instruction) -> list[tuple[int, int]]:
    """The location of each register that it moves, with that of its slot."""
    return [(bit_of(*each), _FIRST_SLOT + slot // 4) for each, slot in spill.spill_slots()]


@cache
def is_traced(mnemonic: Mnemonic) -> bool:
    """Whether its results are worked out from its sources."""
    opcode = mnemonic.opcode
    return (
        opcode.kind in _TRACED_KINDS
        or (opcode.uniform_of or opcode.name) in _TRACED
        or opcode.space is Space.CONSTANT
    )


def address_slice(function: MachineFunction, accesses: Collection[int]) -> AddressSlice:
    graph, transfers = function.routines[0].graph, function.transfers.of(function.routines[0])
    backwards = [
        [
            (index, *_effect(function.instructions[index], transfers[index], index in accesses))
            for index in reversed(block.span)
        ]
        for block in graph.blocks
    ]
    needed, written = [0] * len(graph.blocks), dict[int, int]()
    pending = set(graph.reachable)
    while pending:
        for number in filter(pending.__contains__, graph.reverse_postorder[::-1]):
            pending.remove(number)
            live = 0
            for successor in graph.blocks[number].successors:
                live |= needed[successor]
            for index, writes, kills, uses, always in backwards[number]:
                if wanted := writes & live:
                    written[index] = wanted
                    live = live ^ wanted & kills | uses
                if always:
                    live |= always
            if live != needed[number]:
                needed[number] = live
                pending.update(graph.reachable.intersection(graph.predecessors[number]))
    steps = [
        [index for index in block.span if index in written or index in accesses] for block in graph.blocks
    ]
    return AddressSlice(steps, needed, written)


def _effect(instruction: Instruction, transfer: Transfer, is_access: bool) -> tuple[int, int, int, int]:
    """What it writes, what it kills, what it reads for that, and what it always reads."""
    uses, kills, writes, guard = transfer
    always = 0
    if is_access:
        always = uses & _PREDICATES
        for each in instruction.operands:
            if isinstance(each, Memory):
                always |= mask_in(each.base) | mask_in(each.uniform)
    elif instruction.mnemonic.opcode.flow is not _NEXT and not instruction.is_call:
        always = uses & _PREDICATES
    if instruction.is_spill:
        pairs = slot_locations(instruction)
        registers, slots = (sum(1 << each[side] for each in pairs) for side in (0, 1))
        uses, kills = (slots, registers) if writes else (registers, slots)
        writes = kills
    else:
        uses = uses & ALL_REGISTERS if is_traced(instruction.mnemonic) else 0
    if writes is None:
        writes = _CHANGED_BY_A_CALL if instruction.is_call else ALL_REGISTERS
    return (writes, 0, uses | mask_in(guard), always) if guard else (writes, kills, uses, always)
