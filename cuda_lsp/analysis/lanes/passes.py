"""One run of a loop, and what is known afterwards if it is not run to its end."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes.paths import Branch, Path
from cuda_lsp.analysis.lanes.values import BLOCK, DATA, Lanes, Registers, Table

type _Compared = tuple[Table, Table]


class Passes:
    def __init__(self, before: Registers) -> None:
        self._before = before
        self.has_unknown_exit = self.is_last = False
        # For each branch that leaves: what it compared in the last two passes, and its lanes.
        self._exits: dict[int, tuple[_Compared | None, _Compared | None, Table]] = {}

    def note_exit(self, block: int, branch: Branch, mask: Table) -> None:
        self.has_unknown_exit |= branch.is_open
        self._exits[block] = self._exits[block][1] if block in self._exits else None, branch.compared, mask

    def cut_short(self, path: Path, needed: Iterable[int]) -> Path:
        """What the loop changed would have gone on changing: alike in a warp whose lanes leave together."""
        is_uneven = any(
            one and other and _is_uneven(one, other, mask) for one, other, mask in self._exits.values()
        )
        registers: Registers = {}
        for location in needed:
            if (value := path.registers.get(location)) is None:
                continue
            if value is not self._before.get(location):
                value = (
                    Lanes(None, value.on | DATA)
                    if is_uneven
                    else replace(value, on=value.on | BLOCK, guarded=None)
                )
            registers[location] = value
        return replace(path, registers=registers)


def _is_uneven(earlier: _Compared, later: _Compared, mask: Table) -> bool:
    """Whether some lanes of a warp are more than a pass further from the end than others."""
    before, after = ((a - b).astype(np.int32).astype(np.int64) for a, b in (earlier, later))
    if after.shape[1] == 1:
        return False
    gap, step, active = (
        each.reshape(-1, WARP_SIZE) for each in np.broadcast_arrays(after, abs(after - before), mask)
    )
    spread = gap.max(axis=1, where=active, initial=-(2**31)) - gap.min(axis=1, where=active, initial=2**31)
    longest = step.max(axis=1, where=active, initial=0)
    return bool(((spread > longest) & (longest > 0)).any())
