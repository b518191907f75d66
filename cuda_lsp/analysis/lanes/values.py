"""What a register or a predicate holds in every thread of every sample."""

from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct

from cuda_lsp.analysis.architectures import WARP_SIZE

# Sample by thread; an axis along which nothing changes has length 1. A register's are unsigned and 32 bits
# wide, so they wrap as the hardware's do. Those of a pair have 64 bits, and a predicate's are booleans.
type Table = np.ndarray[Any, Any]
type Compared = tuple[Table, Table]  # the two sides of a test

WORD = 0xFFFFFFFF
# What a value depends on, as bits. Plain integers, since each instruction combines them.
BLOCK = 1  # the block's index, or how often a loop has run
ARGUMENT = 2
QUOTIENT = 4  # a division by a variable
WINDOW = 8  # where shared memory lies among generic addresses
LOADED = 16  # memory, but the same for a whole warp
DATA = 32  # memory, and perhaps another value for each lane
STRIDE = 128  # an argument times something that differs between lanes
PATTERN = 256  # the bits of an argument, which is then no size: its samples would mislead
EITHER = 64  # a test of an argument for equality, whose samples all go one way
RECIPROCAL = 512  # the upper half of a product with an argument: a division that the host has prepared
CLEARED = 1024  # a constant shift or mask has just cleared some bits, so an OR with it serves as a sum
FIRST_WORD = 2048  # this bit and those above it tell which words of the arguments

YES, NO = np.ones((1, 1), bool), np.zeros((1, 1), bool)


class Lanes(Struct, eq=False, gc=False):
    """One object is one value, so results can be remembered by their sources' identity."""

    bits: Table | None
    on: int = 0
    # Of a predicate. A test that rests on an unknown may go either way, whatever its samples say.
    may_hold: Table = YES
    may_fail: Table = YES
    compared: Compared | None = None
    guarded: Guarded | None = None


class Guarded(Struct, gc=False):
    """What a guarded instruction wrote. One under the same guard sees that, whatever the other lanes hold."""

    predicate: Lanes
    negated: bool
    value: Lanes


type Registers = dict[int, Lanes]  # by location

TRUE, FALSE = Lanes(YES, 0, YES, NO), Lanes(NO, 0, NO, YES)
UNKNOWN = Lanes(None, DATA)


@lru_cache(maxsize=4096)
def constant(value: int, width: int = 1) -> Lanes:
    """`width` is in registers."""
    return Lanes(np.array([[value % (1 << 32 * width)]], np.uint32 if width == 1 else np.uint64))


ZERO = constant(0)


def joined(low: Lanes, high: Lanes) -> Lanes:
    return Lanes(
        None if low.bits is None or high.bits is None else long_table(low.bits, high.bits), low.on | high.on
    )


def long_table(low: Table, high: Table) -> Table:
    whole: Table = high.astype(np.uint64) << 32 | low
    return whole


def halves(pair: Lanes) -> list[Lanes]:
    if pair.bits is None:
        return [pair, pair]
    return [Lanes(pair.bits.astype(np.uint32), pair.on), Lanes((pair.bits >> 32).astype(np.uint32), pair.on)]


def splits_warps(bits: Table) -> Table:
    """For each sample, whether the lanes of some warp differ."""
    warps = bits.reshape(len(bits), -1, WARP_SIZE)
    found: Table = (warps != warps[:, :, :1]).any(axis=(1, 2))
    return found


def varies(value: Lanes) -> bool:
    """Between the lanes of a warp."""
    if value.on & DATA:
        return True
    if (bits := value.bits) is None or bits.shape[1] == 1:
        return False
    return bool(bits.item(0) != bits.item(WARP_SIZE - 1) or splits_warps(bits).any())


def chosen(where: Table, one: Lanes, other: Lanes, on: int = 0) -> Lanes:
    on |= one.on | other.on
    return Lanes(
        None
        if one.bits is None or other.bits is None or on & DATA
        else np.where(where, one.bits, other.bits),
        on,
        one.may_hold if one.may_hold is other.may_hold else np.where(where, one.may_hold, other.may_hold),
        one.may_fail if one.may_fail is other.may_fail else np.where(where, one.may_fail, other.may_fail),
    )
