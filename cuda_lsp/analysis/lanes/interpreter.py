"""Follows a block of threads through a kernel's control flow.

Each path has its own registers and its own active lanes, and paths are joined where they meet. A branch that
rests on an unknown is taken both ways. Where that unknown is each lane's own data, it is not known which
lanes are active until the two ways have met again.

A loop is run to its end where that is known and near, and else for a few passes: fewer still if its
arithmetic is linear and each pass makes the same requests as the one before.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cache

from msgspec import Struct

from cuda_lsp.analysis.lanes.execution import Executor, Operation
from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.slicing import address_slice
from cuda_lsp.analysis.lanes.values import BLOCK, DATA, TRUE, Registers, Table, Truth, as_truth, chosen
from cuda_lsp.isa.dataflow import bits_of
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.loops import NaturalLoop, find_loops
from cuda_lsp.isa.opcode import Flow
from cuda_lsp.isa.operands import Predicate

_STEPS_PER_LOOP = 1500  # with all its passes and inner loops; it bounds the time
_LEAST_PASSES, _UNKNOWN_PASSES, _MOST_PASSES = 2, 8, 64


class Path(Struct):
    registers: Registers
    mask: Table
    doubts: frozenset[tuple[int, bool]] = frozenset()  # branches on data, each with the way that was taken


class Passes(Struct, eq=False):
    """One run of a loop."""

    has_unknown_exit: bool = False
    is_last: bool = False


type OnAccess = Callable[[int, Path, Passes | None], bool]  # whether its requests differ


class Interpreter:
    def __init__(
        self, function: MachineFunction, samples: Samples, accesses: Collection[int], slow: Collection[int]
    ) -> None:
        """`slow` has the instructions on slow paths, which are not followed."""
        self._instructions, self._graph = function.instructions, function.routines[0].graph
        self._samples, self._accesses, self._executor = samples, accesses, Executor(samples)
        self.reader = self._executor.reader
        self._operation = cache(self._decode)
        self._slice = address_slice(function, accesses)
        self._skipped = {
            at for at, each in enumerate(self._graph.blocks) if each.span[0] in slow and each.span[-1] in slow
        }
        self._rank = {block: rank for rank, block in enumerate(self._graph.reverse_postorder)}
        loops = find_loops(self._graph)
        self._loops = {each.header: each for each in loops}
        self._innermost = {block: each for each in loops for block in each.blocks}
        self._bodies: dict[
            int | None, list[int]
        ] = {}  # by header: its own blocks, and its inner loops' headers
        for block in self._graph.reverse_postorder:
            loop = self._innermost.get(block)
            owners = [loop, loop.parent] if loop and loop.header == block else [loop]
            for each in owners:
                self._bodies.setdefault(each.header if each else None, []).append(block)
        self._passes: dict[int, int] = {}
        steps: dict[int, int] = {}
        for loop in reversed(loops):
            own = self._bodies[loop.header]
            size = sum(steps.get(block) or len(self._slice.steps[block]) + 4 for block in own)
            self._passes[loop.header] = max(_LEAST_PASSES, min(_MOST_PASSES, _STEPS_PER_LOOP // size))
            steps[loop.header] = size * self._passes[loop.header]
        self._budget = 8 * _STEPS_PER_LOOP + 4 * len(self._slice.writes)
        self._needed = cache(lambda block: [*bits_of(self._slice.needed[block])])
        self._changes = 0
        self._steady: set[int] = set()  # headers of loops whose passes all make the same requests
        self.cut_short: set[int] = set()  # blocks of loops that were not run to their end

    @property
    def can_run(self) -> bool:
        """Every cycle is a natural loop, and every jump's targets are known."""
        return self._graph.is_complete and all(
            self._rank[target] > rank or (target in self._loops and block in self._loops[target].blocks)
            for block, rank in self._rank.items()
            for target in self._graph.blocks[block].successors
        )

    def run(self, on_access: OnAccess) -> None:
        self._on_access = on_access
        self._run_body(None, {0: Path({}, self._samples.mask)}, None)

    def _decode(self, index: int) -> Operation:
        return self._executor.decode(self._instructions[index], self._slice.writes[index])

    def _run_body(self, loop: NaturalLoop | None, waiting: dict[int, Path], passes: Passes | None) -> None:
        """Afterwards `waiting` has the paths that go round again, or leave."""
        for block in self._bodies[loop.header if loop else None]:
            if (path := waiting.pop(block, None)) is not None:
                inner = self._loops.get(block)
                leaving = (
                    self._run_loop(inner, path)
                    if inner and inner is not loop
                    else self._run_block(block, path, passes)
                )
                for target, each in leaving:
                    waiting[target] = (
                        self._joined(waiting[target], each, target) if target in waiting else each
                    )

    def _run_loop(self, loop: NaturalLoop, path: Path) -> Iterator[tuple[int, Path]]:
        waiting, passes, most = {loop.header: path}, Passes(), self._passes[loop.header]
        at_first = self._changes
        for number in range(1, most + 1):
            enough = _LEAST_PASSES if loop.header in self._steady else min(most, _UNKNOWN_PASSES)
            passes.is_last = number >= (enough if passes.has_unknown_exit else most) or self._budget < 0
            changes = self._changes
            self._run_body(loop, waiting, passes)
            if changes != self._changes:
                self._steady.discard(loop.header)
            elif number == 2 and changes == at_first:
                self._steady.add(loop.header)
            if loop.header not in waiting or passes.is_last:
                break
        if waiting.pop(loop.header, None):
            self.cut_short.update(loop.blocks)
            for each in waiting.values():
                for location, value in each.registers.items():
                    if value is not path.registers.get(location) and not isinstance(value, Truth):
                        each.registers[location] = type(value)(value.bits, value.on | BLOCK)
        yield from waiting.items()

    def _run_block(self, number: int, path: Path, passes: Passes | None) -> Iterator[tuple[int, Path]]:
        block, steps = self._graph.blocks[number], self._slice.steps[number]
        path = Path(dict(path.registers), path.mask, path.doubts)
        self._budget -= len(steps) + 4
        for index in steps:
            if index in self._accesses:
                self._changes += self._on_access(index, path, passes)
            if index in self._slice.writes:
                self._changes += self._executor.run(self._operation(index), path.registers)
        last = self._instructions[block.span[-1]]
        if (
            block.fallthrough is not None
            and (last.opcode.flow in (Flow.NEXT, Flow.CALL) or "DIV" in last.modifiers)
            and not (last.opcode.flow is Flow.CALL and block.taken)
        ):
            yield block.fallthrough, path
            return
        self.reader.enter(last.guard, path.registers)
        tests = [
            self.reader.truth(each, path.registers)
            for each in (last.guard, *last.operands)
            if isinstance(each, Predicate)
        ]
        ways = [(target, True) for target in block.taken] + [(block.fallthrough, False)] * (
            block.fallthrough is not None
        )
        usual = [each for each in ways if each[0] not in self._skipped]
        loop = self._innermost.get(number)
        for target, is_taken in usual or ways:
            assert target is not None
            if len(usual) == 1 < len(ways) or not last.is_conditional:
                yield target, path
                continue
            mask, on, is_open = self._way(tests, is_taken)
            leaves = passes is not None and loop is not None and target not in loop.blocks
            if passes and leaves:
                passes.has_unknown_exit |= is_open
            # The last pass lets all lanes out, so that what follows the loop is reached.
            is_forced = passes is not None and leaves and passes.is_last and self._closes(loop, number)
            mask = path.mask if is_forced or mask.all() else path.mask & mask
            if mask is path.mask or mask.any():
                doubts = path.doubts | {(number, is_taken)} if on & DATA and is_open else path.doubts
                if leaves and loop and self._closes(loop, number):  # each lane leaves sooner or later
                    doubts = frozenset(each for each in doubts if each[0] != number)
                yield target, Path(path.registers, mask, doubts)

    def _closes(self, loop: NaturalLoop | None, block: int) -> bool:
        """Whether its branch is the loop's own test."""
        successors = self._graph.blocks[block].successors
        return loop is not None and (
            block in (loop.header, *loop.latches) or any(each in loop.latches for each in successors)
        )

    def _way(self, tests: list[Truth], is_taken: bool) -> tuple[Table, int, bool]:
        """The lanes that may go this way, what that rests on, and whether they may go the other as well."""
        holds, fails, on = TRUE.may_hold, TRUE.may_fail, 0
        for each in tests:
            holds, fails, on = holds & each.may_hold, fails | each.may_fail, on | each.on
        return holds if is_taken else fails, on, bool(on) and bool((holds & fails).any())

    def _joined(self, one: Path, other: Path, block: int) -> Path:
        mask, is_other = one.mask, self._samples.alternating(block)
        if one.mask is not other.mask:
            mask, is_other = one.mask | other.mask, other.mask & (is_other | ~one.mask)
        doubts = one.doubts | other.doubts
        settled = {(branch, way) for branch, way in doubts if (branch, not way) in doubts}
        is_shared = one.mask is other.mask or bool((one.mask & other.mask).any())
        on = 0 if not is_shared else DATA if one.doubts != other.doubts else BLOCK
        registers: Registers = {}
        for location in self._needed(block):
            first, second = one.registers.get(location), other.registers.get(location)
            if first is None or second is None or first is second:
                if value := first or second:
                    registers[location] = value
            elif isinstance(first, Truth) or isinstance(second, Truth):
                registers[location] = chosen(is_other, as_truth(second), as_truth(first), on)
            else:
                registers[location] = chosen(is_other, second, first, on)
        return Path(registers, mask, doubts - settled)
