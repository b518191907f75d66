"""Which registers hold a value that may still be read.

Inside a callee, what any of its callers needs afterwards is live too. The answer is None wherever control can
go on to something unknown: see dataflow.py. The counts that the product shows are nvdisasm's, which are
higher: they include an instruction's results, the stack pointer, and at a call all that the ABI lets a callee
change.
"""

from cuda_lsp.isa.dataflow import ALL_MARKS, FILE_MASKS, MARKS, UNKNOWN_LIVE, Live, Transfers, registers_of
from cuda_lsp.isa.operands import File, Register
from cuda_lsp.isa.routine import MachineRoutine


class Liveness:
    def __init__(self, transfers: Transfers) -> None:
        self._transfers = transfers
        self._solutions: dict[MachineRoutine, dict[int, Live]] = {}
        self._call_sites: dict[MachineRoutine | None, list[int]] = {}
        for index, callee in transfers.calls.items():
            self._call_sites.setdefault(callee, []).append(index)

    def before(self, index: int, file: File = File.GENERAL) -> frozenset[Register] | None:
        return _registers(self._live(index).before, file)

    def after(self, index: int, file: File = File.GENERAL) -> frozenset[Register] | None:
        return _registers(self._live(index).after, file)

    def known_before(self, index: int) -> frozenset[Register]:
        """The general registers that known instructions may still read. Unknown ones can add to them."""
        return frozenset(registers_of(self._live(index).before & FILE_MASKS[File.GENERAL]))

    def _live(self, index: int) -> Live:
        routine = self._transfers.routine_of(index)
        if routine not in self._solutions:
            self._solutions[routine] = dict.fromkeys(routine.span, UNKNOWN_LIVE)  # what a recursive call sees
            sites = self._call_sites.get(routine, [])
            at_return = 0 if sites else ALL_MARKS
            for site in sites:
                at_return |= self._live(site).after
            self._solutions[routine] = self._transfers.live(routine, at_return)
        return self._solutions[routine][index]


def _registers(mask: int, file: File) -> frozenset[Register] | None:
    return None if mask & MARKS[file] else frozenset(registers_of(mask & FILE_MASKS[file]))
