"""What a register or a predicate holds in every thread of every sample."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from cuda_lsp.analysis.architectures import WARP_SIZE

type Table = np.ndarray[Any, Any]  # sample by thread; an axis along which nothing changes has length 1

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
FIRST_WORD = 512  # this bit and those above it tell which words of the arguments


class Lanes(Struct, gc=False):
    bits: Table | None
    on: int = 0
    guarded: Guarded | None = None


class Truth(Struct, gc=False):
    """A test that rests on an unknown may go either way, whatever its samples say."""

    bits: Table | None
    on: int
    may_hold: Table
    may_fail: Table
    guarded: Guarded | None = None

    def negated(self) -> Truth:
        return Truth(None if self.bits is None else ~self.bits, self.on, self.may_fail, self.may_hold)


type Value = Lanes | Truth
type Registers = dict[int, Value]  # by location; one that is missing is unknown


class Guarded(NamedTuple):
    """What a guarded instruction wrote. One under the same guard sees that, whatever the other lanes hold."""

    predicate: Value | None
    negated: bool
    value: Value


YES, NO = np.ones((1, 1), bool), np.zeros((1, 1), bool)
TRUE = Truth(YES, 0, YES, NO)
FALSE = TRUE.negated()
UNKNOWN = Lanes(None, DATA)


@lru_cache(maxsize=4096)
def constant(value: int) -> Lanes:
    return Lanes(np.full((1, 1), value, np.int64))


ZERO = constant(0)


def exact(bits: Table, on: int) -> Truth:
    return Truth(bits, on, bits, ~bits)


def judged(bits: Table | None, on: int) -> Truth:
    """A bounds check is taken to go one way for a whole warp. `i % 2` splits it in every sample."""
    if bits is not None and (not on or splits_warps(bits).all()):
        return exact(bits, on)
    return Truth(bits, on, YES, YES)


def splits_warps(bits: Table) -> Table:
    """For each sample, whether the lanes of some warp differ."""
    if bits.shape[1] == 1:
        return NO[0]
    warps = bits.reshape(len(bits), -1, WARP_SIZE)
    found: Table = (warps != warps[:, :, :1]).any(axis=(1, 2))
    return found


def varies(value: Lanes) -> bool:
    return bool(value.on & DATA) or (value.bits is not None and bool(splits_warps(value.bits).any()))


def chosen(where: Table, one: Value, other: Value, on: int = 0) -> Value:
    on |= one.on | other.on
    bits = (
        None if one.bits is None or other.bits is None or on & DATA else np.where(where, one.bits, other.bits)
    )
    if isinstance(one, Truth) and isinstance(other, Truth):
        may_hold = np.where(where, one.may_hold, other.may_hold)
        return Truth(bits, on, may_hold, np.where(where, one.may_fail, other.may_fail))
    return Lanes(bits, on)


def as_truth(value: Value) -> Truth:
    return value if isinstance(value, Truth) else Truth(None, value.on, YES, YES)
