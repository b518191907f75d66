"""A function's machine code, summed up.

Nothing here names a file or a line. A chain holds indexes into `Function.places`, innermost frame first,
so the same Code serves a kernel wherever its text has moved.
"""

import zlib
from enum import StrEnum
from typing import NamedTuple

import msgspec
from msgspec import Struct

Chain = tuple[int, ...]


class Tag(StrEnum):
    """What an instruction is counted as. Global accesses are counted by width, as `global load 128`."""

    SPILL_STORE = "spill store"
    SPILL_LOAD = "spill load"
    SPILL_IN_LOOP = "spill in loop"
    SPILL_TO_SHARED = "spill to shared"
    LOCAL_STORE = "local store"
    LOCAL_LOAD = "local load"
    ARRAY = "array"
    VARIABLE = "variable"
    CALL_FRAME = "call frame"
    PRINTF = "printf"
    SLOW_PATH = "slow path"
    GLOBAL_LOAD = "global load"
    GLOBAL_STORE = "global store"
    SHARED = "shared"
    FP32 = "FP32"
    FP64 = "FP64"
    TENSOR = "tensor"
    PROMOTED = "promoted"
    DIVISION_CALL = "division call"


class Cost(Struct, frozen=True, array_like=True, gc=False):
    """The instructions of one routine that share one inline chain."""

    chain: Chain
    routine: int
    instructions: int
    counts: dict[str, int]
    live: int = 0


class Routine(Struct, frozen=True):
    """The function itself (first), or a callee or compiler helper that shares its section."""

    symbol: str
    start: int  # index of its first instruction
    instructions: int
    registers: int  # one more than the highest register that it names
    marked_spill_bytes: int  # stores and loads, to local memory
    caller: Chain  # its first call site


class Loop(Struct, frozen=True):
    chain: Chain  # of the branch that closes it
    costs: tuple[int, ...]  # indexes of the costs with an instruction inside
    mix: dict[str, int]  # one pass's instructions, by opcode with its width or shape
    advance: int = 0  # what one trip adds to its counter, where that is a constant
    strides: int = 0  # how often one trip adds the same register to its counter
    work: int = 0  # a number that divides each count of stores and floating-point instructions


class Listing(Struct, frozen=True):
    """One entry per instruction."""

    addresses: list[int]
    texts: list[str]
    costs: list[int]
    spills: list[int]  # indexes of the marked instructions
    labels: dict[int, str]  # branch targets, by index
    live: list[int]  # empty where nvdisasm gives no life ranges


class PtxBlock(NamedTuple):
    chain: Chain
    text: str
    has_line: bool  # if not, the chain is that of the block before


PtxBlocks = list[PtxBlock]


class Code(Struct, frozen=True):
    routines: tuple[Routine, ...]
    costs: tuple[Cost, ...]
    loops: tuple[Loop, ...]
    digest: str  # equal for equal machine code
    register_split: tuple[int, ...]  # the counts that setmaxnreg really sets
    # Listings are read one kernel at a time, and a unit can have hundreds of kernels.
    packed_listing: bytes
    packed_ptx: bytes
    has_live: bool = False

    @property
    def instructions(self) -> int:
        return sum(routine.instructions for routine in self.routines)

    def listing(self) -> Listing:
        return msgspec.msgpack.decode(zlib.decompress(self.packed_listing), type=Listing)

    def ptx(self) -> PtxBlocks:
        return msgspec.msgpack.decode(zlib.decompress(self.packed_ptx), type=PtxBlocks)


def pack(value: object) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value), 1)
