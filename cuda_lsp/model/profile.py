"""What Nsight Compute measured. Counts are for one launch, over all its warps."""

from msgspec import Struct


class MeasuredInstruction(Struct, frozen=True, array_like=True, gc=False):
    offset: int
    text: str
    file: str  # as on the machine that built it; empty without line information
    line: int
    executed: int | None
    samples: int | None
    stalls: dict[str, int]  # samples by reason
    sectors: tuple[int, int]  # and their ideal
    wavefronts: tuple[int, int]


class MeasuredLaunch(Struct, frozen=True):
    symbol: str
    gpu: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    nanoseconds: float | None
    occupancy: float | None  # achieved, in percent
    launches: int  # in the report; this is the longest
    instructions: tuple[MeasuredInstruction, ...]


class Profile(Struct, frozen=True, eq=False):
    path: str
    recorded_ns: int
    kernels: tuple[MeasuredLaunch, ...]
    sources: dict[str, str]  # those that were imported
