"""A way through the control flow, with its own registers and its own active lanes."""

from collections.abc import Iterable

from msgspec import Struct

from cuda_lsp.analysis.lanes.predicates import both, either
from cuda_lsp.analysis.lanes.values import BLOCK, DATA, NO, YES, Compared, Lanes, Registers, Table, chosen


class Path(Struct):
    registers: Registers
    mask: Table
    doubts: frozenset[tuple[int, bool]] = frozenset()  # branches on data, each with the way that was taken
    is_apart: bool = False  # the lanes of a warp may run one group after another, until a barrier


class Branch(Struct):
    """What a branch's tests come to."""

    may_take: Table
    may_skip: Table
    is_open: bool  # some lane may go either way
    rests_on_data: bool
    compared: Compared | None


def branch_on(tests: Iterable[Lanes]) -> Branch:
    holds, fails, on, compared = YES, NO, 0, None
    for each in tests:
        holds, fails, on = both(holds, each.may_hold), either(fails, each.may_fail), on | each.on
        compared = each.compared or compared
    is_open = bool(on) and ((overlap := both(holds, fails)) is YES or bool(overlap.any()))
    return Branch(holds, fails, is_open, is_open and bool(on & DATA), compared)


def narrowed(mask: Table, to: Table) -> Table:
    """The same object where no lane drops out, so that what was worked out for it is found again."""
    return mask if to is YES or to.all() else mask & to


def merged(one: Path, other: Path, needed: Iterable[int], half: Table) -> Path:
    """A lane that may have come either way has the other path's values in this half of the samples."""
    mask, is_other = one.mask, half
    if one.mask is not other.mask:
        mask, is_other = one.mask | other.mask, other.mask & (half | ~one.mask)
    doubts = one.doubts | other.doubts
    rests_on_data = one.doubts != other.doubts or any((branch, not way) in doubts for branch, way in doubts)
    is_shared = one.mask is other.mask or bool((one.mask & other.mask).any())
    on = 0 if not is_shared else DATA if rests_on_data else BLOCK
    registers: Registers = {}
    firsts, seconds = one.registers.get, other.registers.get
    for location in needed:
        first, second = firsts(location), seconds(location)
        if first is not second and first is not None and second is not None:
            registers[location] = chosen(is_other, second, first, on)
        elif value := first or second:
            registers[location] = value
    return Path(registers, mask, doubts, one.is_apart or other.is_apart)
