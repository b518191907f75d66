"""Tests: for which lanes each may hold, and for which it may fail."""

import itertools
from collections.abc import Sequence

import numpy as np

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes.arithmetic import compare
from cuda_lsp.analysis.lanes.values import (
    ARGUMENT,
    DATA,
    EITHER,
    FALSE,
    LOADED,
    NO,
    PATTERN,
    QUOTIENT,
    TRUE,
    YES,
    ZERO,
    Lanes,
    Table,
    splits_warps,
    varies,
)
from cuda_lsp.isa.widths import Modifiers

# Functions of two predicates, as PLOP3 has them.
COMBINATIONS = frozendict(AND=0xC0, OR=0xFC, XOR=0x3C)
_MOST_UNROLLED = 16


def exact(bits: Table, on: int) -> Lanes:
    return Lanes(bits, on, bits, ~bits)


def judged(bits: Table | None, on: int) -> Lanes:
    """A bounds check is taken to go one way for a whole warp. `i % 2` splits it in every sample."""
    if bits is not None and (not on or _always_splits(bits)):
        return exact(bits, on)
    return Lanes(bits, on)


def _always_splits(bits: Table) -> bool:
    return 0 < int(np.count_nonzero(bits[0])) < bits.shape[1] and bool(splits_warps(bits).all())


def negated(test: Lanes) -> Lanes:
    bits = None if test.bits is None else ~test.bits
    return Lanes(bits, test.on, test.may_fail, test.may_hold, test.compared)


def is_same_test(one: Lanes, other: Lanes) -> bool:
    """Only `exact` shares those two tables: a combination of tests does not keep all that they compared."""
    if one is not other and one.compared and other.compared and one.may_hold is one.bits:
        return all(map(np.array_equal, one.compared, other.compared, strict=True))
    return one is other


def both(one: Table, other: Table) -> Table:
    if one is YES or other is NO:
        return other
    return one if other is YES or one is NO else one & other


def either(one: Table, other: Table) -> Table:
    if one is NO or other is YES:
        return other
    return one if other is NO or one is YES else one | other


def comparison(modifiers: Modifiers, a: Lanes, b: Lanes, low: Lanes | None = None) -> Lanes:
    """`low` is the result for the low words of 64-bit values."""
    on = a.on | b.on | (low.on if low else 0)
    bits = None if a.bits is None or b.bits is None else compare(modifiers, a.bits, b.bits)
    if low and bits is not None:
        bits = None if low.bits is None else np.where(a.bits == b.bits, low.bits, bits)
    if on & PATTERN and modifiers[0] == "GE" and b is ZERO:
        on &= ~PATTERN  # a signed division finds its sign by an XOR
    elif on & PATTERN and (varies(a) or varies(b)):
        return Lanes(None, on | DATA)
    if on and modifiers[0] in ("EQ", "NE") and (bits is None or not _always_splits(bits)):
        on |= EITHER if on & ARGUMENT else 0
        if not (b.on or varies(b)) and _is_trip_count(a):
            return Lanes(bits, on)
        # `lane == k` picks one lane, but it is not known which.
        if on & (ARGUMENT | LOADED) and not on & QUOTIENT and varies(a) != varies(b):
            on |= DATA
    test = judged(bits, on)
    if a.bits is not None and b.bits is not None:
        test.compared = low.compared if low else (a.bits, b.bits)
    return test


def _is_trip_count(value: Lanes) -> bool:
    """A warp has one for the lanes on each side of the loop's bound. A test of it is a bounds check."""
    if (bits := value.bits) is None or not value.on or bits.shape[1] == 1 or bits.dtype != np.uint32:
        return False
    warps = bits.view(np.int32).reshape(-1, WARP_SIZE)
    least, most = warps.min(axis=1, keepdims=True), warps.max(axis=1, keepdims=True)
    return bool(
        (most - least).view(np.uint32).max() <= _MOST_UNROLLED and ((warps == least) | (warps == most)).all()
    )


def combined(table: int, a: Lanes, b: Lanes, c: Lanes = TRUE) -> Lanes:
    """Bit 4a + 2b + c of the table is its result."""
    on = a.on | b.on | c.on
    if table == COMBINATIONS["AND"]:
        if b is TRUE:
            return a
        bits = None if a.bits is None or b.bits is None or c.bits is None else a.bits & b.bits
        return Lanes(bits, on, both(a.may_hold, b.may_hold), either(a.may_fail, b.may_fail), a.compared)
    if table == COMBINATIONS["OR"]:
        if b is FALSE:
            return a
        bits = None if a.bits is None or b.bits is None or c.bits is None else a.bits | b.bits
        return Lanes(bits, on, either(a.may_hold, b.may_hold), both(a.may_fail, b.may_fail), a.compared)
    outcomes, bits = [NO, NO], None
    sides = [enumerate((each.may_fail, each.may_hold)) for each in (a, b, c)]
    for (x, first), (y, second), (z, third) in itertools.product(*sides):
        outcome = table >> 4 * x + 2 * y + z & 1
        outcomes[outcome] = either(outcomes[outcome], both(both(first, second), third))
    if a.bits is not None and b.bits is not None and c.bits is not None:
        bits = table >> 4 * a.bits + 2 * b.bits + c.bits & 1 != 0
    return Lanes(bits, on, outcomes[1], outcomes[0])


def packed(numbers: Sequence[int], values: Sequence[Lanes]) -> list[Lanes]:
    """P2R: the first value, with the others as its bits of these numbers."""
    bits, on = values[0].bits, values[0].on
    for number, test in zip(numbers, values[1:], strict=True):
        bits = (
            None
            if bits is None
            else bits & ~np.uint32(1 << number) | test.may_hold.astype(np.uint32) << number
        )
        on |= test.on
    return [Lanes(None if on & DATA else bits, on)]


def unpacked(numbers: Sequence[int], values: Sequence[Lanes]) -> list[Lanes]:
    """R2P: a register's bits of these numbers."""
    bits, on = values[0].bits, values[0].on
    return [judged(None if bits is None else bits >> number & 1 != 0, on) for number in numbers]
