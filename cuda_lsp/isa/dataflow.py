"""What each instruction does to the registers, in the form that liveness and reaching definitions need.

A call's text does not say what it reads and writes, and a float division is enough to bring one in. So a
callee in the same section is summed up once, and each call of it acts as one instruction with that summary.

Sets of registers are bit masks. An instruction with unknown operands, a recursive call, and a call through a
pointer or out of the section may write anything. They also "use" a mark that nothing kills, which therefore
spreads to exactly the places where liveness is unknown.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from cuda_lsp.isa.instruction import Instruction, Mnemonic
from cuda_lsp.isa.opcode import Flow
from cuda_lsp.isa.operands import File, Operand, Predicate, Register, registers_in
from cuda_lsp.isa.routine import MachineRoutine

_FILES = (File.GENERAL, File.UNIFORM, File.PREDICATE, File.UNIFORM_PREDICATE)
_STRIDE = 257  # bits for each file: its registers, and then its mark
_FIRST_BITS = frozendict({file: at * _STRIDE for at, file in enumerate(_FILES)})
FILE_MASKS = frozendict({file: (1 << 256) - 1 << at * _STRIDE for at, file in enumerate(_FILES)})
MARKS = frozendict({file: 1 << at * _STRIDE + 256 for at, file in enumerate(_FILES)})
ALL_REGISTERS, ALL_MARKS = sum(FILE_MASKS.values()), sum(MARKS.values())


class Transfer(NamedTuple):
    uses: int
    kills: int  # written on every path through it, if its guard holds
    writes: int | None  # written on some path
    guard: Predicate | None = None


class Live(NamedTuple):
    before: int
    after: int


_UNKNOWN = Transfer(ALL_MARKS, 0, None)
UNKNOWN_LIVE = Live(ALL_MARKS, ALL_MARKS)


def bit_of(file: File, number: int) -> int:
    return _FIRST_BITS[file] + number


def mask_of(registers: Iterable[Register]) -> int:
    return sum([1 << _FIRST_BITS[file] + number for file, number in registers])


@lru_cache(maxsize=1 << 14)
def mask_in(operand: Operand | None) -> int:
    return mask_of(set(registers_in(operand)))


def registers_of(mask: int) -> Iterator[Register]:
    for bit in bits_of(mask):
        file, number = divmod(bit, _STRIDE)
        yield Register(_FILES[file], number)


def bits_of(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class Transfers:
    def __init__(
        self,
        instructions: Sequence[Instruction],
        routines: Sequence[MachineRoutine],
        calls: Mapping[int, MachineRoutine | None],
    ) -> None:
        self._instructions, self._routines, self.calls = instructions, routines, calls
        self._transfers: dict[MachineRoutine, dict[int, Transfer]] = {}
        self._summaries: dict[MachineRoutine, Transfer] = {}

    def routine_of(self, index: int) -> MachineRoutine:
        return self._routines[bisect_right(self._routines, index, key=lambda each: each.span.start) - 1]

    def of(self, routine: MachineRoutine) -> dict[int, Transfer]:
        """By instruction."""
        if routine not in self._transfers:
            self._transfers[routine] = {index: self._transfer(index) for index in routine.span}
        return self._transfers[routine]

    def live(self, routine: MachineRoutine, at_return: int) -> dict[int, Live]:
        """By instruction, given what is live where the routine returns."""
        graph, transfers = routine.graph, self.of(routine)
        if not graph.is_complete:
            return dict.fromkeys(routine.span, UNKNOWN_LIVE)
        unreachable = [number for number in range(len(graph.blocks)) if number not in graph.reachable]
        order = [*graph.reverse_postorder[::-1], *unreachable]
        live_in = [0] * len(graph.blocks)
        found: dict[int, Live] = {}
        pending = set(order)
        while pending:
            for number in filter(pending.__contains__, order):
                pending.remove(number)
                block = graph.blocks[number]
                live = at_return if self._instructions[block.span[-1]].opcode.flow is Flow.RETURN else 0
                for successor in block.successors:
                    live |= live_in[successor]
                found.update(_live_in_block(transfers, block.span, live))
                if found[block.span.start].before != live_in[number]:
                    live_in[number] = found[block.span.start].before
                    pending.update(graph.predecessors[number])
        return found

    def _transfer(self, index: int) -> Transfer:
        instruction = self._instructions[index]
        if callee := self.calls.get(index):
            uses, kills, writes, _ = self._summary(callee)
            conditions = {register for each in instruction.operands for register in registers_in(each)}
            return Transfer(uses | mask_of(conditions), 0 if conditions else kills, writes, instruction.guard)
        return _own_transfer(instruction.text, instruction.mnemonic)

    def _summary(self, routine: MachineRoutine) -> Transfer:
        if routine not in self._summaries:
            self._summaries[routine] = _UNKNOWN  # what a recursive call sees
            writes = 0
            for each in self.of(routine).values():
                if each.writes is None:
                    return _UNKNOWN
                writes |= each.writes
            if routine.span and routine.graph.is_complete:
                uses = self.live(routine, 0)[routine.span.start].before
                survivors = self.live(routine, ALL_REGISTERS)[routine.span.start].before
                self._summaries[routine] = Transfer(uses, writes & ~survivors, writes)
        return self._summaries[routine]


@lru_cache(maxsize=1 << 14)
def _own_transfer(text: str, mnemonic: Mnemonic) -> Transfer:
    instruction = Instruction(0, text, mnemonic)
    guard, _, results, sources = instruction.decoded
    if results is None or sources is None or instruction.is_call:
        return _UNKNOWN
    if "PR," in text:  # which predicates that stands for is in another operand
        defined, used = instruction.defs, instruction.uses
        if defined is None or used is None:
            return _UNKNOWN
        written, read = mask_of(defined), mask_of(used)
    else:
        written, read = (
            reduce(or_, map(mask_in, results), 0),
            reduce(or_, map(mask_in, sources), mask_in(guard)),
        )
    if instruction.has_hidden_descriptor:
        read |= MARKS[File.UNIFORM]
    return Transfer(read, written, written, guard)


def _live_in_block(transfers: Mapping[int, Transfer], span: range, after: int) -> Iterator[tuple[int, Live]]:
    """ptxas turns short branches into guards, so `@P0` writes and reads, or `@P0` and `@!P0` writes, pair up.

    Taking each guarded write as one that may not happen would keep such registers live back to the entry.
    """
    always = after
    only_if: dict[tuple[int, bool], int] = {}  # by a predicate's bit and its value
    for index in reversed(span):
        uses, kills, writes, guard = transfers[index]
        for condition in list(only_if):
            if writes is None or writes & condition[0]:
                always |= only_if.pop(condition)
            elif guard is None:
                only_if[condition] &= ~kills
        if guard is None:
            always = always & ~kills | uses
        else:
            bit = mask_in(guard)
            runs, skips = (bit, not guard.negated), (bit, guard.negated)
            only_if[runs] = only_if.get(runs, 0) & ~kills | uses
            only_if[skips] = only_if.get(skips, 0) | always & kills
            always = always & ~kills | bit
        before = reduce(or_, only_if.values(), always)
        yield index, Live(before, after)
        after = before
