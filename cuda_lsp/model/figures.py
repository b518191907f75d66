"""What `ptxas -v` says. Sizes are bytes."""

from enum import StrEnum

from msgspec import Struct


class Severity(StrEnum):
    """The gravest first."""

    ERROR = "error"
    WARNING = "warning"
    INFORMATION = "information"
    HINT = "hint"


class Resources(Struct, frozen=True):
    """One function's figures. None means that ptxas did not print the field."""

    registers: int | None = None
    stack: int = 0
    spill_stores: int = 0
    spill_loads: int = 0
    smem: int = 0
    barriers: int | None = None
    cumulative_stack: int | None = None
    constant_banks: tuple[tuple[int, int], ...] = ()  # (bank, bytes)
    other: tuple[str, ...] = ()  # fields of the `Used` line that have no name here, as printed


class FunctionFigures(Struct, frozen=True):
    """A kernel or a `__device__` function as the log reports it."""

    symbol: str
    arch: str | None
    is_kernel: bool
    resources: Resources
    # The functions that ptxas compiled into this kernel. Empty under separate compilation.
    callees: tuple[FunctionFigures, ...] = ()
    is_linked: bool = False  # the figures are nvlink's, which says nothing of spills


class PtxasMessage(Struct, frozen=True):
    severity: Severity
    text: str
    symbol: str | None = None
    ptx_line: int | None = None


class ModuleFigures(Struct, frozen=True):
    """Memory that all kernels of a unit share."""

    gmem: int = 0
    constant_banks: tuple[tuple[int, int], ...] = ()


class PtxasLog(Struct, frozen=True):
    functions: tuple[FunctionFigures, ...]
    messages: tuple[PtxasMessage, ...]
    module: ModuleFigures
    interleaved: tuple[str, ...] = ()  # kernels that are left out, since their lines are mixed with others'
