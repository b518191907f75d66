"""Follows a block of threads through a kernel's control flow.

Each path has its own registers and its own active lanes, and paths are joined where they meet. A branch that
rests on an unknown is taken both ways. Where that unknown is each lane's own data, it is not known which
lanes are active until all ways from the branch have met again.

A loop is run to its end where that is known and near, and else for a few passes: fewer still if its
arithmetic is linear and each pass makes the same requests as the one before.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from cuda_lsp.analysis.lanes.control import Control, Way
from cuda_lsp.analysis.lanes.decoding import Decoder
from cuda_lsp.analysis.lanes.execution import Operation
from cuda_lsp.analysis.lanes.passes import Passes
from cuda_lsp.analysis.lanes.paths import Path, branch_on, merged, narrowed
from cuda_lsp.analysis.lanes.predicates import is_same_test
from cuda_lsp.analysis.lanes.reading import Inputs, Reader
from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.slicing import address_slice
from cuda_lsp.analysis.lanes.values import Lanes
from cuda_lsp.isa.dataflow import bits_of
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.loops import NaturalLoop
from cuda_lsp.isa.operands import Predicate

_STEPS_PER_LOOP = 1500  # with all its passes and inner loops; it bounds the time
_STEPS_PER_BRANCH = 4
_LEAST_PASSES, _UNKNOWN_PASSES, _MOST_PASSES = 2, 8, 64

type OnAccess = Callable[[int, Path, Passes | None], bool]  # whether its requests differ


class _Block(NamedTuple):
    steps: list[tuple[int, bool, Operation | None]]  # with whether each is an access
    ways: Sequence[Way]
    tests: Inputs | None


class Interpreter:
    def __init__(
        self,
        function: MachineFunction,
        control: Control,
        samples: Samples,
        reader: Reader,
        accesses: Collection[int],
    ) -> None:
        self._instructions, self._routine, self._control = (
            function.instructions,
            function.routines[0],
            control,
        )
        self._samples, self._reader, self._accesses = samples, reader, accesses
        self._decoder, self._slice = Decoder(samples, reader), address_slice(function, accesses)
        self._blocks: dict[int, _Block] = {}  # those that were reached
        self._passes: dict[int, int] = {}  # the most for each loop, by its header
        steps: dict[int, int] = {}
        for header in reversed(control.loops):
            size = sum(
                steps.get(each) or len(self._slice.steps[each]) + _STEPS_PER_BRANCH
                for each in control.bodies[header]
            )
            self._passes[header] = max(_LEAST_PASSES, min(_MOST_PASSES, _STEPS_PER_LOOP // size))
            steps[header] = size * self._passes[header]
        self._budget = 8 * _STEPS_PER_LOOP + 4 * len(self._slice.writes)
        needed = self._slice.needed
        self._needed = cache(lambda block: [*bits_of(needed[block])])
        self._changes = 0
        self._steady: set[int] = set()  # headers of loops whose passes all make the same requests
        self._tested: dict[int, list[Lanes]] = {}  # by block, the words that its branch read at first
        self._retested: set[int] = set()  # blocks whose branches read others later
        self.cut_short: set[int] = set()  # the blocks of loops that were not run to their end
        self.unjudged: set[int] = set()  # blocks for which the first passes cannot stand for the others

    def run(self, on_access: OnAccess) -> None:
        self._on_access = on_access
        self._run_body(None, {0: Path({}, self._samples.mask)}, None)
        self.unjudged |= self._control.beyond(self._retested & self.cut_short, self._blocks)
        # Most tables are reached from these, and must not wait for the collector of cycles.
        del self._on_access, self._blocks, self._tested

    def _run_body(self, loop: NaturalLoop | None, waiting: dict[int, Path], passes: Passes | None) -> None:
        """Afterwards `waiting` has the paths that go round again, or leave."""
        for block in self._control.bodies[loop.header if loop else None]:
            if (path := waiting.pop(block, None)) is None:
                continue
            if path.doubts:
                met = self._routine.reconvergence
                path = replace(
                    path, doubts=frozenset(each for each in path.doubts if met.get(each[0]) != block)
                )
            inner = self._control.loops.get(block)
            if inner and inner is not loop:
                leaving = self._run_loop(inner, path)
            else:
                leaving = self._run_block(block, path, passes)
            for target, each in leaving:
                if other := waiting.get(target):
                    waiting[target] = merged(
                        other, each, self._needed(target), self._samples.alternating(target)
                    )
                else:
                    waiting[target] = each

    def _run_loop(self, loop: NaturalLoop, path: Path) -> Iterable[tuple[int, Path]]:
        waiting, most = {loop.header: path}, self._passes[loop.header]
        passes, at_first = Passes(path, yields=self._control.yields(loop)), self._changes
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
            passes.cut_short()
            self.cut_short.update(loop.blocks)
            self.unjudged.update(loop.blocks if passes.loses_lanes or number < _LEAST_PASSES else ())
        return [(target, passes.left(each, self._needed(target))) for target, each in waiting.items()]

    def _run_block(self, number: int, path: Path, passes: Passes | None) -> Iterable[tuple[int, Path]]:
        steps, ways, tests = self._blocks.get(number) or self._decode(number)
        barrier = self._control.first_barrier(number) if path.is_apart else None
        path = Path(path.registers.copy() if steps else path.registers, path.mask, path.doubts, path.is_apart)
        self._budget -= len(steps) + _STEPS_PER_BRANCH
        for index, is_access, operation in steps:
            if is_access:
                path.is_apart &= barrier is None or index < barrier
                self._changes += self._on_access(index, path, passes)
            if operation:
                self._changes += operation.run(path.registers)
        path.is_apart &= barrier is None
        if tests is None:
            return [(each.target, path) for each in ways]
        first = self._tested.setdefault(number, words := tests.words(path.registers))
        if number not in self._retested and not all(map(is_same_test, first, words, strict=True)):
            self._retested.add(number)
        branch, found = branch_on(tests.values(words)), []
        for target, is_taken, leaves, closes in ways:
            if passes and leaves:
                passes.note_exit(number, branch, path.mask)
            mask = path.mask
            # The last pass lets all lanes out, so that what follows the loop is reached.
            if not (closes and passes and passes.is_last):
                mask = narrowed(mask, branch.may_take if is_taken else branch.may_skip)
            if mask is path.mask or mask.any():
                doubts = path.doubts | {(number, is_taken)} if branch.rests_on_data else path.doubts
                found.append((target, Path(path.registers, mask, doubts, path.is_apart)))
        return found

    def _decode(self, number: int) -> _Block:
        writes, decode, source = self._slice.writes, self._decoder.decode, self._reader.source
        steps = [
            (at, at in self._accesses, decode(self._instructions[at], writes[at]) if at in writes else None)
            for at in self._slice.steps[number]
        ]
        (ways, is_conditional), tests = self._control.ways_out(number), None
        if is_conditional:
            last = self._instructions[self._control.graph.blocks[number].span[-1]]
            own = [source(each) for each in last.operands if isinstance(each, Predicate)]
            tests = Inputs.of(own, source(last.guard) if last.guard else None)
        return self._blocks.setdefault(number, _Block(steps, ways, tests))
