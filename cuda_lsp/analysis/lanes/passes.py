"""One run of a loop, and what is known of the lanes that have left it."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes.paths import Branch, Path
from cuda_lsp.analysis.lanes.predicates import judged
from cuda_lsp.analysis.lanes.values import BLOCK, DATA, Compared, Lanes, Table, splits_warps

_FEW_PASSES = 0.1  # as a share of the loop: so many with fewer lanes hardly move a mean


class Passes:
    def __init__(self, entry: Path, *, yields: bool) -> None:
        self._before, self._yields = entry.registers, yields
        self.has_unknown_exit = self.is_last = self.loses_lanes = False
        self._is_cut_short = self._is_uneven = False
        # The lanes that did not enter do not wait either.
        self._leave_apart = yields and bool(entry.doubts or splits_warps(entry.mask).any())
        # For each branch that leaves: what it compared in the last two passes, and its lanes.
        self._exits: dict[int, tuple[Compared | None, Compared | None, Table]] = {}

    def note_exit(self, block: int, branch: Branch, mask: Table) -> None:
        self.has_unknown_exit |= branch.is_open
        self._exits[block] = self._exits[block][1] if block in self._exits else None, branch.compared, mask
        if self._yields and not self._leave_apart:
            self._leave_apart = branch.rests_on_data or _parts_a_warp(branch, mask)

    def cut_short(self) -> None:
        """Judges the passes that are not run."""
        self._is_cut_short = True
        for earlier, later, mask in self._exits.values():
            if earlier and later and (share := _uneven_share(earlier, later, mask)):
                self._is_uneven = True
                self._leave_apart |= self._yields
                self.loses_lanes |= share > _FEW_PASSES

    def left(self, path: Path, needed: Iterable[int]) -> Path:
        """What a loop that was cut short changed would go on changing: alike, if lanes leave together."""
        registers = path.registers
        if self._is_cut_short:
            registers = {at: self._at_the_end(at, registers[at]) for at in needed if at in registers}
        return Path(registers, path.mask, path.doubts, path.is_apart or self._leave_apart)

    def _at_the_end(self, location: int, value: Lanes) -> Lanes:
        if value is self._before.get(location):
            return value
        if self._is_uneven:
            return Lanes(None, value.on | DATA)
        if value.bits is not None and value.bits.dtype == bool:
            return judged(value.bits, value.on | BLOCK)
        return replace(value, on=value.on | BLOCK, guarded=None)


def _parts_a_warp(branch: Branch, mask: Table) -> bool:
    sides = (mask & ~each for each in (branch.may_take, branch.may_skip))
    staying, going = (each.reshape(len(each), -1, WARP_SIZE).any(axis=2) for each in sides)
    return bool((staying & going).any())


def _uneven_share(earlier: Compared, later: Compared, mask: Table) -> float:
    """The share of the passes left that only some lanes make, in warps that are more than a pass apart."""
    if all(each.shape[1] == 1 for each in later):
        return 0
    before, after = ((a - b).astype(np.int32).astype(np.int64) for a, b in (earlier, later))
    gap, step, active = (
        each.reshape(-1, WARP_SIZE) for each in np.broadcast_arrays(after, abs(after - before), mask)
    )
    spread = gap.max(axis=1, where=active, initial=-(2**31)) - gap.min(axis=1, where=active, initial=2**31)
    furthest, longest = (each.max(axis=1, where=active, initial=0) for each in (abs(gap), step))
    return float(spread[(spread > longest) & (longest > 0)].sum() / max(1, furthest.sum()))
