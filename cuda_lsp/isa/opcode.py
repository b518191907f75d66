"""What an entry of the opcode table says. The entries are in `table/`."""

from collections.abc import Callable
from enum import Enum, StrEnum, auto

from msgspec import Struct

from cuda_lsp.isa.widths import Modifiers, Widths, single


class Kind(Enum):
    FP16 = auto()
    FP32 = auto()
    FP64 = auto()
    SPECIAL_FUNCTION = auto()
    INTEGER = auto()
    CONVERSION = auto()
    MOVE = auto()
    PREDICATE = auto()
    MMA = auto()
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    ASYNC_COPY = auto()  # memory to memory, with an address for each lane
    BULK_COPY = auto()  # memory to memory, once for the warp: TMA and its relatives
    CACHE = auto()
    TEXTURE = auto()
    WARP = auto()  # exchanges between lanes
    BARRIER = auto()  # waits and fences
    CONTROL = auto()
    OTHER = auto()
    UNKNOWN = auto()


class Space(StrEnum):
    """The memory that is accessed. For a copy between global and shared memory, it is GLOBAL."""

    GENERIC = auto()
    GLOBAL = auto()
    SHARED = auto()
    DISTRIBUTED_SHARED = auto()
    LOCAL = auto()
    CONSTANT = auto()
    TENSOR = auto()
    TEXTURE = auto()
    SURFACE = auto()


class Flow(Enum):
    """Where control goes, if the instruction's conditions hold."""

    NEXT = auto()
    BRANCH = auto()  # to its label
    INDIRECT = auto()  # to one of the targets that nvdisasm lists
    CALL = auto()
    RETURN = auto()
    EXIT = auto()
    UNKNOWN = auto()


class Writes(Enum):
    """Which operands are results. They always come first, and all the others are read."""

    NOTHING = auto()
    FIRST = auto()
    FIRST_TWO = auto()
    # The first register, and the predicates next to it: `IADD3 R0, P0, ...`, `SHFL P0, R0, ...`
    VALUE = auto()
    BEFORE_ADDRESS = auto()
    ALL_BUT_LAST = auto()
    TEXELS = auto()  # two groups of registers, after an optional predicate
    UNKNOWN = auto()  # not established, so neither are the reads


type WidthRule = Callable[[Modifiers], Widths | None]


class Opcode(Struct, frozen=True):
    name: str
    kind: Kind
    writes: Writes
    widths: WidthRule = single
    space: Space | None = None
    flow: Flow = Flow.NEXT
    help: str = ""
    uniform_of: str = ""  # the opcode that does the same for each lane


def family(
    kind: Kind,
    writes: Writes,
    widths: WidthRule = single,
    space: Space | None = None,
    flow: Flow = Flow.NEXT,
    **helps: str,
) -> list[Opcode]:
    """Entries that differ only in name and help."""
    return [Opcode(name, kind, writes, widths, space, flow, text) for name, text in helps.items()]
