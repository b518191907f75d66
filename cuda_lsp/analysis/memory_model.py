"""What is known of one global or shared access."""

from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct

from cuda_lsp.isa.opcode import Space


class AccessKind(StrEnum):
    LOAD = "load"
    STORE = "store"
    ATOMIC = "atomic"


class Site(Struct, frozen=True):
    """An instruction, or one side of a copy."""

    index: int
    operand: int
    space: Space
    kind: AccessKind
    size: int  # bytes for each thread
    is_matrix: bool = False


class Unknown(StrEnum):
    """Why there is no figure."""

    ADDRESS = "its address comes from memory, or from something else that is not followed"
    LANES = "it is decided at run time which lanes take part"
    VARIES = "it changes with the launch, or from pass to pass"
    COPY = "this copy can take more than its addresses say"
    SPACE = "its address is generic"
    NOT_REACHED = "no thread of this launch reaches it"
    FLOW = "the way to it is not followed"


class RequestCost(NamedTuple):
    """Sectors or wavefronts for one warp's request, on average."""

    cost: float
    ideal: float

    @property
    def ratio(self) -> float:
        return self.cost / self.ideal


class Stride(Struct, frozen=True):
    """A distance between lanes that was assumed to be large."""

    argument: int | None  # its offset among the arguments, if one alone gives it
    bytes_per_unit: int
    lanes: int  # how many neighbours lie side by side
    is_row_length: bool  # the address also walks along the row, so the stride is no mere element size


class Access(Struct, frozen=True, eq=False):
    site: Site
    figure: RequestCost | None = None  # where it varies, the mildest case
    unknown: Unknown | None = None
    stride: Stride | None = None
    rests_on_a_divisor: bool = False  # one that is an argument
    is_from_source: bool = False  # a copy's conflicts, which no layout of the shared array cures
    may_be_shared: bool = False  # a generic address that was made from a shared one
    is_invariant: bool = False  # its loop does not move it
    arguments: frozenset[int] = frozenset()  # the offsets of those that its address is made from
    warp: tuple[int | None, ...] = ()  # the addresses of a wasteful request, by lane
    first_address: int | None = None
    lane_step: int | None = None
    pattern: tuple[Any, int] | None = None  # for shared memory, all warps' addresses and their common offset

    @property
    def space(self) -> Space:
        return Space.SHARED if self.site.space is Space.GENERIC and self.figure else self.site.space

    @property
    def ratio(self) -> float:
        return self.figure.ratio if self.figure else 0

    @property
    def is_worst_case(self) -> bool:
        """Its waste comes from an argument that may well be one element."""
        return self.stride is not None and not (self.stride.is_row_length or self.unknown)

    @property
    def is_certain(self) -> bool:
        """Its waste is its own, and does not hang on the size of an argument."""
        return not (self.rests_on_a_divisor or self.is_from_source) and (
            self.stride is None or self.stride.is_row_length
        )
