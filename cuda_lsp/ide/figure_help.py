"""What each of ptxas's figures means, in plain text."""

from collections.abc import Iterator

from msgspec import Struct

from cuda_lsp.analysis.architectures import KB
from cuda_lsp.analysis.occupancy import allocated_registers
from cuda_lsp.model.figures import ModuleFigures, Resources

_REGISTERS = (
    "32-bit registers per thread. The hardware allocates them in steps of 8, and the allocated number "
    "decides how many threads fit."
)
_STACK = (
    "Local memory per thread, for spills, arrays indexed at run time, call frames and printf buffers. "
    "It lives in device memory, behind the caches."
)
_CUMULATIVE_STACK = "The stack frame plus the frames of the deepest chain of calls, per thread."
_SPILL_STORES = (
    "Bytes written by the instructions that move registers out to memory. Each instruction counts once, "
    "however often it runs, so this is not traffic."
)
_SPILL_LOADS = (
    "Bytes read by the instructions that bring spilled values back, each counted once. A value stored "
    "once can be loaded in several places, so loads can exceed stores."
)
_NEGATIVE_SPILL = (
    "Not a real size: ptxas can print a negative count when it spills to shared memory. "
    "The spill instructions in the SASS tell the amount."
)
_SMEM = "Static shared memory per block. Dynamic (extern __shared__) memory is added at launch."
_BARRIERS = "Hardware barriers per block, of 16. __syncthreads() takes one, and named barriers take more."
_GMEM = "Global memory for __device__ variables and string literals, once for the whole file."
_ARGUMENT_BANK = "Constant memory for the kernel's arguments and the launch data that the driver adds."
_KERNEL_BANK = "Constant memory for constants that the compiler made for this kernel."
_MODULE_BANK = "Constant memory for the whole file: __constant__ variables, or the compiler's own tables."
_OTHER_FIELDS = {
    "lmem": "Local memory per thread, for spills and arrays indexed at run time.",
    "textures": "Texture references that the kernel uses.",
    "surfaces": "Surface references that the kernel uses.",
    "samplers": "Texture samplers that the kernel uses.",
}


class Figure(Struct, frozen=True):
    label: str
    value: str
    meaning: str  # the same for any value, so a table of many kernels needs it once


def format_bytes(n: int) -> str:
    if abs(n) < KB:
        return f"{n} B"
    size, unit = (n / KB, "KB") if abs(n) < KB * KB else (n / KB / KB, "MB")
    return f"{size:.1f}".removesuffix(".0") + f" {unit}"


def explain_resources(resources: Resources, module: ModuleFigures | None = None) -> list[Figure]:
    return [*_function_figures(resources), *(explain_module(module) if module else ())]


def explain_module(module: ModuleFigures) -> list[Figure]:
    figures = [Figure("gmem", _exact_bytes(module.gmem), _GMEM)] if module.gmem else []
    banks = module.constant_banks
    return figures + [Figure(f"cmem[{bank}]", _exact_bytes(size), _MODULE_BANK) for bank, size in banks]


def _function_figures(resources: Resources) -> Iterator[Figure]:
    if resources.registers is not None:
        used, allocated = resources.registers, allocated_registers(resources.registers)
        yield Figure(
            "Registers", str(used) if used == allocated else f"{used} ({allocated} allocated)", _REGISTERS
        )
    yield Figure("Stack frame", _exact_bytes(resources.stack), _STACK)
    if resources.cumulative_stack is not None:
        yield Figure("Cumulative stack", _exact_bytes(resources.cumulative_stack), _CUMULATIVE_STACK)
    for label, size, meaning in (
        ("Spill stores", resources.spill_stores, _SPILL_STORES),
        ("Spill loads", resources.spill_loads, _SPILL_LOADS),
    ):
        yield Figure(label, _exact_bytes(size), _NEGATIVE_SPILL if size < 0 else meaning)
    # Only a kernel has a `Used` line, and that line leaves out shared memory when there is none.
    if resources.registers is not None or resources.smem:
        yield Figure("Shared memory", _exact_bytes(resources.smem), _SMEM)
    if resources.barriers is not None:
        yield Figure("Barriers", str(resources.barriers), _BARRIERS)
    for bank, size in resources.constant_banks:
        yield Figure(f"cmem[{bank}]", _exact_bytes(size), _KERNEL_BANK if bank else _ARGUMENT_BANK)
    for text in resources.other:
        value, _, unit = text.rpartition(" ")
        if unit in _OTHER_FIELDS:
            yield Figure(unit, value, _OTHER_FIELDS[unit])
        else:
            yield Figure("Other", text, "A field that cuda-lsp does not know, shown as ptxas printed it.")


def _exact_bytes(n: int) -> str:
    """Never rounded, so that it can be held against the log."""
    return format_bytes(n) if n % KB == 0 and n < KB * KB else f"{n:,} B"
