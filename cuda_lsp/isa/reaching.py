"""Which instructions may have written the value that a register holds.

Solving for all definitions at once takes blocks × definitions. There are only a few hundred registers, so
each is solved alone, when it is first asked about. A guarded write hides no earlier one. A call stands for
all that its callee writes. The answer is None where an unknown instruction may have written the value: see
dataflow.py.
"""

from bisect import bisect_left
from collections import defaultdict
from heapq import merge

from cuda_lsp.isa.dataflow import Transfers, bits_of, mask_of, registers_of
from cuda_lsp.isa.operands import Register
from cuda_lsp.isa.routine import MachineRoutine

ENTRY = -1  # stands for the value that a register had when its routine was entered


class ReachingDefinitions:
    def __init__(self, transfers: Transfers) -> None:
        self._transfers = transfers
        self._writers: dict[MachineRoutine, dict[Register | None, list[int]]] = {}
        self._solutions: dict[tuple[MachineRoutine, Register], _Solution] = {}

    def at(self, index: int, register: Register) -> frozenset[int] | None:
        """The definitions that reach an instruction, before it runs."""
        routine = self._transfers.routine_of(index)
        found, transfers = self.candidates(index, register), self._transfers.of(routine)
        is_unknown = any(site != ENTRY and transfers[site].writes is None for site in found)
        return found if routine.graph.is_complete and not is_unknown else None

    def candidates(self, index: int, register: Register) -> frozenset[int]:
        """With the unknown instructions on the way, and by the jumps that are known."""
        routine = self._transfers.routine_of(index)
        transfers = self._transfers.of(routine)
        if (routine, register) not in self._solutions:
            writers, bit = self._writers_in(routine), mask_of([register])
            sites = [ENTRY, *merge(writers[register], writers[None])]
            kills = [
                site == ENTRY or (transfers[site].guard is None and transfers[site].kills & bit != 0)
                for site in sites
            ]
            self._solutions[routine, register] = _Solution(routine, sites, kills)
        return self._solutions[routine, register].at(index)

    def _writers_in(self, routine: MachineRoutine) -> dict[Register | None, list[int]]:
        """Under None are the instructions that may write anything."""
        if routine not in self._writers:
            writers = self._writers[routine] = defaultdict(list)
            for index, transfer in self._transfers.of(routine).items():
                for register in [None] if transfer.writes is None else registers_of(transfer.writes):
                    writers[register].append(index)
        return self._writers[routine]


class _Solution:
    """For one register. A set of definitions is a bit mask over `sites`, which are in order."""

    def __init__(self, routine: MachineRoutine, sites: list[int], kills: list[bool]) -> None:
        graph = self._graph = routine.graph
        self._sites, self._kills = sites, kills
        self._entering = [1] + [0] * (len(graph.blocks) - 1)
        pending = set(graph.reachable)
        while pending:
            for number in filter(pending.__contains__, graph.reverse_postorder):
                pending.remove(number)
                block = graph.blocks[number]
                leaving = self._reaching(number, block.span.stop)
                for successor in block.successors:
                    if leaving & ~self._entering[successor]:
                        self._entering[successor] |= leaving
                        pending.add(successor)

    def at(self, index: int) -> frozenset[int]:
        mask = self._reaching(self._graph.block_of(index), index)
        return frozenset(self._sites[bit] for bit in bits_of(mask))

    def _reaching(self, block: int, index: int) -> int:
        start, mask = self._graph.blocks[block].span.start, 0
        bit = bisect_left(self._sites, index) - 1
        while self._sites[bit] >= start:
            mask |= 1 << bit
            if self._kills[bit]:
                return mask
            bit -= 1
        return mask | self._entering[block]
