"""A function's machine code, summed up.

Nothing here names a file or a line. A chain holds indexes into `Function.places`, innermost frame first,
so the same Code serves a kernel wherever its text has moved.
"""

import zlib
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct

Chain = tuple[int, ...]


class Tag(StrEnum):
    """What an instruction is counted as."""

    SPILL_STORE = "spill store"
    SPILL_LOAD = "spill load"
    SPILL_IN_LOOP = "spill in loop"
    SPILL_TO_SHARED = "spill to shared"
    LOCAL_STORE = "local store"
    LOCAL_LOAD = "local load"
    ARRAY = "array"
    VARIABLE = "variable"
    PRINTF = "printf"
    SLOW_PATH = "slow path"
    FP64 = "FP64"
    SAVED = "saved"  # a register that a callee keeps for its caller, or an argument on the stack
    DIVISION_CALL = "division call"


class Cost(Struct, frozen=True, array_like=True, gc=False):
    """The instructions of one routine that share one inline chain."""

    chain: Chain
    routine: int
    instructions: int
    counts: dict[str, int]
    live: int = 0
    is_slow_path: bool = False  # they run only for unusual operands


class Routine(Struct, frozen=True):
    """The function itself (first), or a callee or compiler helper that shares its section."""

    symbol: str
    start: int  # index of its first instruction
    instructions: int
    registers: int  # one more than the highest register that it names
    marked_spill_bytes: int  # stores and loads, to local memory
    caller: Chain  # its first call site


class Loop(Struct, frozen=True):
    """Counts are for one pass, with each inner loop taken once."""

    chain: Chain  # of the branch that closes it
    costs: tuple[int, ...]  # indexes of the costs with an instruction inside
    mix: dict[str, int]  # by opcode, with its width or its shape and types
    first: int  # the indexes of its first and last instruction
    last: int
    depth: int = 1
    inner_loops: int = 0
    spills: int = 0
    has_call: bool = False  # in a usual pass
    slow_path: int = 0  # instructions that a usual pass skips
    is_slow_path: bool = False  # all of it is
    advance: int = 0  # what one trip adds to its counter, where that is a constant
    strides: int = 0  # how often one trip adds the same register to its counter
    work: int = 0  # a number that divides each line's count of stores and floating-point instructions
    operations: int = 0  # one thread's share of the floating-point and tensor arithmetic
    global_bytes: int | None = None  # that one thread loads
    shared_bytes: int | None = None

    @property
    def instructions(self) -> int:
        return sum(self.mix.values())

    @property
    def span(self) -> range:
        return range(self.first, self.last + 1)


class LocalCause(StrEnum):
    """Why an object cannot stay in registers."""

    INDEXED = "indexed"
    ESCAPES = "escapes"
    CHOSEN = "chosen"  # a pointer leads to it or to something else
    WALKED = "walked"  # a loop moves a pointer through it
    UNKNOWN = "unknown"


class LocalObject(Struct, frozen=True):
    """Something in a function's stack frame, as its PTX lays that out."""

    function: str
    offset: int
    size: int  # up to the next object, so with any padding
    kind: Tag
    cause: LocalCause
    cause_chain: Chain
    uses: tuple[Chain, ...]
    parameter: int | None = None  # it is the copy of this one
    is_written: bool = False  # besides by that copy


class Division(Struct, frozen=True):
    """A 64-bit one. The compiler splits it into two paths and drops its line, which lies between these."""

    after: Chain
    before: Chain


class Peak(Struct, frozen=True):
    """The instruction at which most registers are live, apart from slow paths and calls."""

    index: int
    cost: int
    live: int


class Stub(StrEnum):
    EMPTY = "does nothing"
    TRAP = "only traps"


class Listing(Struct, frozen=True):
    """One entry per instruction."""

    addresses: list[int]
    texts: list[str]
    costs: list[int]
    spills: list[int]  # indexes of the marked instructions
    labels: dict[int, str]  # branch targets, by index
    live: list[int]  # empty where nvdisasm gives no life ranges
    indirect: dict[int, list[int]]  # the targets of each indirect branch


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
    locals: tuple[LocalObject, ...] = ()
    divisions: tuple[Division, ...] = ()
    promotions: tuple[Chain, ...] = ()  # statements that compute floats as doubles
    stub: Stub | None = None
    thread_axes: int = 1  # up to the last of threadIdx.x, y and z that it reads
    has_ptx: bool = True
    has_known_flow: bool = True  # every jump's targets are known
    peak: Peak | None = None

    @property
    def spills(self) -> bool:
        return any(Tag.SPILL_STORE in each.counts or Tag.SPILL_LOAD in each.counts for each in self.costs)

    @property
    def has_live(self) -> bool:
        return self.peak is not None

    @property
    def instructions(self) -> int:
        return sum(routine.instructions for routine in self.routines)

    def listing(self) -> Listing:
        return _listing(self.packed_listing)

    def ptx(self) -> PtxBlocks:
        return msgspec.msgpack.decode(zlib.decompress(self.packed_ptx), type=PtxBlocks)


@lru_cache(maxsize=1)  # one analysis after another asks for it
def _listing(packed: bytes) -> Listing:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=Listing)


def pack(value: object) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value), 1)
