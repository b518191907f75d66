"""A routine's basic blocks, and the edges between them.

The edges are those of one thread. BSSY, BSYNC, BREAK and WARPSYNC only say where lanes wait for each other,
so they add none, even where they name a label. A call returns to the next instruction, and stays in its
block.

The graph is incomplete where a jump's targets are not known: an indirect branch that nvdisasm does not
annotate, a branch out of the routine, or an unknown opcode that names a label.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from msgspec import Struct

from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Flow
from cuda_lsp.isa.operands import Label


class BasicBlock(Struct, frozen=True):
    """Blocks are known by their index in the graph, and instructions by theirs in the function."""

    span: range
    taken: tuple[int, ...]  # where its last instruction can jump
    fallthrough: int | None

    @property
    def successors(self) -> tuple[int, ...]:
        if self.fallthrough is None or self.fallthrough in self.taken:
            return self.taken
        return (*self.taken, self.fallthrough)


class ControlFlowGraph:
    """The blocks are in the order of their addresses, and the first is the entry."""

    def __init__(self, blocks: Sequence[BasicBlock], is_complete: bool = True) -> None:
        self.blocks, self.is_complete = blocks, is_complete

    @cached_property
    def predecessors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.blocks]
        for number, block in enumerate(self.blocks):
            for successor in block.successors:
                found[successor].append(number)
        return found

    @cached_property
    def reverse_postorder(self) -> list[int]:
        """Of the blocks that can be reached."""
        order: list[int] = []
        seen = {0}
        stack = [(0, iter(self.blocks[0].successors))] if self.blocks else []
        while stack:
            block, successors = stack[-1]
            for successor in successors:
                if successor not in seen:
                    seen.add(successor)
                    stack.append((successor, iter(self.blocks[successor].successors)))
                    break
            else:
                order.append(block)
                stack.pop()
        return order[::-1]

    @cached_property
    def reachable(self) -> frozenset[int]:
        return frozenset(self.reverse_postorder)

    @cached_property
    def on_cycles(self) -> set[int]:
        """The blocks that can reach themselves, by Kosaraju's algorithm."""
        found: set[int] = set()
        left = set(self.reachable)
        for root in filter(left.__contains__, self.reverse_postorder):
            left.remove(root)
            for block in (component := [root]):
                new = left.intersection(self.predecessors[block])
                left -= new
                component += new
            if len(component) > 1 or root in self.predecessors[root]:
                found.update(component)
        return found

    @cached_property
    def _starts(self) -> list[int]:
        return [each.span.start for each in self.blocks]

    def block_of(self, index: int) -> int:
        """The block that holds an instruction."""
        return bisect_right(self._starts, index) - 1


def build_graph(
    instructions: Sequence[Instruction], labels: Mapping[str, int], span: range
) -> ControlFlowGraph:
    exits: dict[int, tuple[list[int], bool]] = {}  # by last instruction: its targets, and if it can go on
    is_complete = True
    straight = Flow.NEXT
    for index in [index for index in span if instructions[index].mnemonic.opcode.flow is not straight]:
        names, goes_on = _exits(instructions[index])
        targets = [labels[name] for name in names or () if labels.get(name, -1) in span]
        is_complete &= names is not None and len(targets) == len(names)
        if targets or not goes_on or instructions[index].opcode.flow in (Flow.EXIT, Flow.RETURN):
            exits[index] = targets, goes_on
    leaders = {target for targets, _ in exits.values() for target in targets}
    bounds = sorted({span.start, span.stop, *leaders, *(index + 1 for index in exits)})
    number_at = {start: number for number, start in enumerate(bounds[:-1])}
    blocks = []
    for start, stop in pairwise(bounds):
        targets, goes_on = exits.get(stop - 1, ([], True))
        taken = tuple(dict.fromkeys(number_at[target] for target in targets))
        blocks.append(BasicBlock(range(start, stop), taken, number_at.get(stop) if goes_on else None))
    return ControlFlowGraph(blocks, is_complete)


def _exits(instruction: Instruction) -> tuple[Sequence[str] | None, bool]:
    """The labels that it can jump to (None if unknown), and whether the next instruction can follow it."""
    named = [each.name for each in instruction.operands if isinstance(each, Label)]
    match instruction.opcode.flow:
        case Flow.BRANCH:
            return named or None, instruction.is_conditional
        case Flow.INDIRECT:
            return instruction.indirect_targets or None, instruction.is_conditional
        case Flow.EXIT | Flow.RETURN:
            return (), instruction.is_conditional
        case Flow.UNKNOWN:
            return None if named or instruction.indirect_targets else (), True
    return named, True  # a call, which ptxas also uses as a jump to a label
