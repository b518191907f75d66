"""Follows a block of threads through a kernel's control flow.

Each path has its own registers and its own active lanes, and paths are joined where they meet. A branch that
rests on an unknown is taken both ways. Where that unknown is each lane's own data, it is not known which
lanes are active until the two ways have met again.

A loop is run to its end where that is known and near, and else for a few passes: fewer still if its
arithmetic is linear and each pass makes the same requests as the one before.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from cuda_lsp.analysis.lanes.decoding import Decoder
from cuda_lsp.analysis.lanes.execution import Operation
from cuda_lsp.analysis.lanes.passes import Passes
from cuda_lsp.analysis.lanes.paths import Path, branch_on, merged, narrowed
from cuda_lsp.analysis.lanes.reading import Reader, Sources
from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.slicing import address_slice
from cuda_lsp.isa.dataflow import bits_of
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.loops import NaturalLoop, find_loops
from cuda_lsp.isa.opcode import Flow
from cuda_lsp.isa.operands import Predicate

_STEPS_PER_LOOP = 1500  # with all its passes and inner loops; it bounds the time
_LEAST_PASSES, _UNKNOWN_PASSES, _MOST_PASSES = 2, 8, 64


class _Way(NamedTuple):
    target: int
    is_taken: bool = True
    leaves: bool = False  # the innermost loop
    closes: bool = False  # it leaves by the loop's own test


class _Block(NamedTuple):
    steps: list[tuple[int, bool, Operation | None]]  # with whether each is an access
    ways: Sequence[_Way]
    tests: Sources | None


type OnAccess = Callable[[int, Path, Passes | None], bool]  # whether its requests differ


class Interpreter:
    def __init__(
        self,
        function: MachineFunction,
        samples: Samples,
        reader: Reader,
        accesses: Collection[int],
        slow: Collection[int],
    ) -> None:
        """`slow` has the instructions on slow paths, which are not followed."""
        self._instructions, self._routine = function.instructions, function.routines[0]
        self._graph = self._routine.graph
        self._samples, self._accesses, self._reader = samples, accesses, reader
        self._decoder = Decoder(samples, reader)
        self._blocks: dict[int, _Block] = {}  # those that were reached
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
        needed = self._slice.needed
        self._needed = cache(lambda block: [*bits_of(needed[block])])
        self._changes = 0
        self._steady: set[int] = set()  # headers of loops whose passes all make the same requests
        self._cut_short: set[int] = set()  # blocks

    @property
    def can_run(self) -> bool:
        """Every cycle is a natural loop, and every jump's targets are known."""
        return self._graph.is_complete and all(
            self._rank[target] > rank or (target in self._loops and block in self._loops[target].blocks)
            for block, rank in self._rank.items()
            for target in self._graph.blocks[block].successors
        )

    def is_cut_short(self, index: int) -> bool:
        """Whether the instruction is in a loop that was not run to its end."""
        return bool(self._cut_short) and self._graph.block_of(index) in self._cut_short

    def run(self, on_access: OnAccess) -> None:
        self._on_access = on_access
        self._run_body(None, {0: Path({}, self._samples.mask)}, None)
        # Most tables are reached from these, and must not wait for the collector of cycles.
        del self._on_access, self._blocks

    def _run_body(self, loop: NaturalLoop | None, waiting: dict[int, Path], passes: Passes | None) -> None:
        """Afterwards `waiting` has the paths that go round again, or leave."""
        for block in self._bodies[loop.header if loop else None]:
            if (path := waiting.pop(block, None)) is not None:
                if path.doubts:
                    met = self._routine.reconvergence
                    path = replace(
                        path, doubts=frozenset(each for each in path.doubts if met.get(each[0]) != block)
                    )
                inner = self._loops.get(block)
                leaving = (
                    self._run_loop(inner, path)
                    if inner and inner is not loop
                    else self._run_block(block, path, passes)
                )
                for target, each in leaving:
                    if other := waiting.get(target):
                        half = self._samples.alternating(target)
                        waiting[target] = merged(other, each, self._needed(target), half)
                    else:
                        waiting[target] = each

    def _run_loop(self, loop: NaturalLoop, path: Path) -> Iterable[tuple[int, Path]]:
        waiting, passes, most = {loop.header: path}, Passes(path.registers), self._passes[loop.header]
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
            self._cut_short.update(loop.blocks)
            for target, each in waiting.items():
                waiting[target] = passes.cut_short(each, self._needed(target))
        return waiting.items()

    def _run_block(self, number: int, path: Path, passes: Passes | None) -> Iterable[tuple[int, Path]]:
        if number not in self._blocks:
            self._blocks[number] = _Block(self._decoded(number), *self._ways_out(number))
        steps, ways, tests = self._blocks[number]
        if steps:
            path = Path(path.registers.copy(), path.mask, path.doubts)
        self._budget -= len(steps) + 4
        for index, is_access, operation in steps:
            if is_access:
                self._changes += self._on_access(index, path, passes)
            if operation:
                self._changes += operation.run(path.registers)
        if tests is None:
            return [(each.target, path) for each in ways]
        branch, found = branch_on(tests.values(tests.words(path.registers))), []
        for target, is_taken, leaves, closes in ways:
            if passes and leaves:
                passes.note_exit(number, branch, path.mask)
            mask = path.mask
            # The last pass lets all lanes out, so that what follows the loop is reached.
            if not (closes and passes and passes.is_last):
                mask = narrowed(mask, branch.may_take if is_taken else branch.may_skip)
            if mask is path.mask or mask.any():
                doubts = path.doubts | {(number, is_taken)} if branch.rests_on_data else path.doubts
                found.append((target, Path(path.registers, mask, doubts)))
        return found

    def _decoded(self, block: int) -> list[tuple[int, bool, Operation | None]]:
        writes, decode = self._slice.writes, self._decoder.decode
        return [
            (
                index,
                index in self._accesses,
                decode(self._instructions[index], writes[index]) if index in writes else None,
            )
            for index in self._slice.steps[block]
        ]

    def _ways_out(self, number: int) -> tuple[Sequence[_Way], Sources | None]:
        """With the tests that decide between them, if any do."""
        block, loop = self._graph.blocks[number], self._innermost.get(number)
        last = self._instructions[block.span[-1]]
        flow, targets = last.opcode.flow, [(each, True) for each in block.taken]
        if block.fallthrough is not None:
            if (flow in (Flow.NEXT, Flow.CALL) or "DIV" in last.modifiers) and not (
                flow is Flow.CALL and targets
            ):
                return [_Way(block.fallthrough)], None
            targets.append((block.fallthrough, False))
        usual = [each for each in targets if each[0] not in self._skipped] or targets
        if len(usual) == 1 < len(targets) or not last.is_conditional:
            return [_Way(target) for target, _ in usual], None
        ways, source = [], self._reader.source
        for target, is_taken in usual:
            leaves = loop is not None and target not in loop.blocks
            ways.append(_Way(target, is_taken, leaves, leaves and self._closes(loop, number)))
        tests = [source(each) for each in last.operands if isinstance(each, Predicate)]
        return ways, Sources.of(tests, source(last.guard) if last.guard else None)

    def _closes(self, loop: NaturalLoop | None, block: int) -> bool:
        """Whether its branch is the loop's own test."""
        successors = self._graph.blocks[block].successors
        return loop is not None and (
            block in (loop.header, *loop.latches) or any(each in loop.latches for each in successors)
        )
