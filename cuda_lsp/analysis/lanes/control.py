"""A kernel's blocks and loops, in the order in which they are run."""

from collections.abc import Collection, Container, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.loops import NaturalLoop
from cuda_lsp.isa.opcode import Flow


class Way(NamedTuple):
    target: int
    is_taken: bool = True
    leaves: bool = False  # the innermost loop
    closes: bool = False  # it leaves by the loop's own test


class Control:
    def __init__(self, function: MachineFunction, slow: Collection[int]) -> None:
        """`slow` has the instructions on slow paths, which are not followed."""
        self._instructions, self._slow = function.instructions, slow
        self.graph = function.routines[0].graph
        self.loops = {each.header: each for each in function.routines[0].loops or ()}  # outer ones first
        self._innermost = {block: each for each in self.loops.values() for block in each.blocks}
        # By header, or None for the kernel: its own blocks, and its inner loops' headers.
        self.bodies: dict[int | None, list[int]] = {}
        for block in self.graph.reverse_postorder:
            loop = self._innermost.get(block)
            for each in [loop, loop.parent] if loop and loop.header == block else [loop]:
                self.bodies.setdefault(each.header if each else None, []).append(block)

    @property
    def can_run(self) -> bool:
        """Every cycle is a natural loop, and every jump's targets are known."""
        ranks = {block: rank for rank, block in enumerate(self.graph.reverse_postorder)}
        return self.graph.is_complete and all(
            ranks[target] > rank or (target in self.loops and block in self.loops[target].blocks)
            for block, rank in ranks.items()
            for target in self.graph.blocks[block].successors
        )

    def ways_out(self, number: int) -> tuple[Sequence[Way], bool]:
        """With whether the predicates of the block's last instruction decide between them."""
        block, loop = self.graph.blocks[number], self._innermost.get(number)
        last = self._instructions[block.span[-1]]
        flow, targets = last.opcode.flow, [(each, True) for each in block.taken]
        if block.fallthrough is not None:
            is_jump = flow is Flow.CALL and bool(targets)
            if (flow in (Flow.NEXT, Flow.CALL) or "DIV" in last.modifiers) and not is_jump:
                return [Way(block.fallthrough)], False
            targets.append((block.fallthrough, False))
        usual = [each for each in targets if not self._is_slow(each[0])] or targets
        if len(usual) == 1 < len(targets) or not last.is_conditional:
            return [Way(target) for target, _ in usual], False
        ways = []
        for target, is_taken in usual:
            if loop and target not in loop.blocks:
                ways.append(Way(target, is_taken, leaves=True, closes=self._closes(loop, number)))
            else:
                ways.append(Way(target, is_taken))
        return ways, True

    def beyond(self, starts: Iterable[int], reached: Container[int]) -> set[int]:
        """The blocks that were not reached, but that these lead to."""
        found, pending = set[int](), [*starts]
        while pending:
            targets = {way.target for way in self.ways_out(pending.pop())[0] if way.target not in reached}
            pending += targets - found
            found |= targets
        return found

    def yields(self, loop: NaturalLoop) -> bool:
        """Lanes that leave such a loop early need not wait for the others, in case those wait for them."""
        return not self._yielding.isdisjoint(loop.blocks)

    def first_barrier(self, block: int) -> int | None:
        """The first instruction of the block at which a warp's lanes wait for each other in any case."""
        for index in self.graph.blocks[block].span:
            mnemonic = self._instructions[index].mnemonic
            if mnemonic.opcode.name in ("BAR", "WARPSYNC") or "DIV" in mnemonic.modifiers:
                return index
        return None

    @cached_property
    def _yielding(self) -> set[int]:
        own = self._instructions[: self.graph.blocks[-1].span.stop]
        return {self.graph.block_of(at) for at, each in enumerate(own) if each.mnemonic.text == "YIELD"}

    def _is_slow(self, block: int) -> bool:
        span = self.graph.blocks[block].span
        return span[0] in self._slow and span[-1] in self._slow

    def _closes(self, loop: NaturalLoop, block: int) -> bool:
        """Whether its branch is the loop's own test."""
        successors = self.graph.blocks[block].successors
        return block in (loop.header, *loop.latches) or any(each in loop.latches for each in successors)
