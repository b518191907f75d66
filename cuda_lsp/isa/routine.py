"""A stretch of a function's section with an entry of its own."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from cuda_lsp.isa.cfg import ControlFlowGraph, build_graph
from cuda_lsp.isa.dominators import Dominators, immediate_post_dominators
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.loops import NaturalLoop, find_loops
from cuda_lsp.isa.opcode import Flow, Kind, Space
from cuda_lsp.isa.operands import File, registers_in

_GENERAL_REGISTER = re.compile(r"R(?<!\wR)(\d+)")


class MachineRoutine:
    """The function itself, or a callee or compiler helper that shares its section."""

    def __init__(
        self, symbol: str, span: range, instructions: Sequence[Instruction], labels: Mapping[str, int]
    ) -> None:
        self.symbol = symbol
        self.span = span  # indexes into the function's instructions
        self._instructions, self._labels = instructions, labels

    @cached_property
    def graph(self) -> ControlFlowGraph:
        return build_graph(self._instructions, self._labels, self.span)

    @cached_property
    def dominators(self) -> Dominators | None:
        return Dominators(self.graph) if self.graph.is_complete else None

    @cached_property
    def reconvergence(self) -> dict[int, int]:
        """By block: where the ways from it have all met again."""
        lasts = (self._instructions[each.span[-1]] for each in self.graph.blocks)
        exits = (at for at, each in enumerate(lasts) if each.opcode.flow in (Flow.EXIT, Flow.RETURN))
        return immediate_post_dominators(self.graph, exits)

    @cached_property
    def loops(self) -> list[NaturalLoop] | None:
        return find_loops(self.graph) if self.graph.is_complete else None

    @cached_property
    def register_count(self) -> int:
        """One more than the highest general register that it names, or that a wide data operand spans."""
        own = self._instructions[self.span.start : self.span.stop]
        named = _GENERAL_REGISTER.findall("\n".join([each.text for each in own]))
        count = max(map(int, set(named)), default=-1) + 1
        # Only a wide operand reaches higher. Outside tensor instructions it has at most four registers, so
        # few instructions need decoding.
        a, b, c = (f"R{count - below}" for below in (1, 2, 3))
        wide = {each.text: each for each in own if not each.mnemonic.names_all_registers}
        operands = {
            operand
            for text, each in wide.items()
            if (a in text or b in text or c in text or _is_tensor(each))
            and each.opcode.kind is not Kind.CONTROL
            for operand in each.operands
        }
        touched = (register for operand in operands for register in registers_in(operand))
        return max([count, *(number + 1 for file, number in touched if file is File.GENERAL)])


def _is_tensor(instruction: Instruction) -> bool:
    opcode = instruction.opcode
    return opcode.kind is Kind.MMA or opcode.space is Space.TENSOR
