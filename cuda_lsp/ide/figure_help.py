"""What each of ptxas's figures means, in plain text."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct

from cuda_lsp.analysis.architectures import KB
from cuda_lsp.analysis.occupancy import allocated_registers
from cuda_lsp.model.figures import ModuleFigures, Resources

DEFINITIONS = Path(__file__).with_name("definitions.md")
_OTHER_FIELDS = ("lmem", "textures", "surfaces", "samplers")


class Figure(Struct, frozen=True):
    label: str
    value: str
    meaning: str  # the same for any value, so a table of many kernels needs it once


def format_bytes(n: int) -> str:
    if abs(n) < KB:
        return f"{n} B"
    size, unit = (n / KB, "KB") if abs(n) < KB * KB else (n / KB / KB, "MB")
    return f"{size:.1f}".removesuffix(".0") + f" {unit}"


def explain_module(module: ModuleFigures) -> list[Figure]:
    figures = [Figure("gmem", _exact_bytes(module.gmem), _meaning("gmem"))] if module.gmem else []
    banks = module.constant_banks
    return figures + [
        Figure(f"cmem[{bank}]", _exact_bytes(size), _meaning("The file's cmem")) for bank, size in banks
    ]


def explain_resources(resources: Resources) -> Iterator[Figure]:
    if resources.registers is not None:
        used, allocated = resources.registers, allocated_registers(resources.registers)
        yield Figure(
            "Registers",
            str(used) if used == allocated else f"{used} ({allocated} allocated)",
            _meaning("Registers"),
        )
    yield Figure("Stack frame", _exact_bytes(resources.stack), _meaning("Stack frame"))
    if resources.cumulative_stack is not None:
        yield Figure(
            "Cumulative stack", _exact_bytes(resources.cumulative_stack), _meaning("Cumulative stack")
        )
    for label, size, meaning in (
        ("Spill stores", resources.spill_stores, _meaning("Spill stores")),
        ("Spill loads", resources.spill_loads, _meaning("Spill loads")),
    ):
        yield Figure(label, _exact_bytes(size), _meaning("A negative spill") if size < 0 else meaning)
    # Only a kernel has a `Used` line, and that line leaves out shared memory when there is none.
    if resources.registers is not None or resources.smem:
        yield Figure("Shared memory", _exact_bytes(resources.smem), _meaning("Shared memory"))
    if resources.barriers is not None:
        yield Figure("Barriers", str(resources.barriers), _meaning("Barriers"))
    for bank, size in resources.constant_banks:
        yield Figure(
            f"cmem[{bank}]",
            _exact_bytes(size),
            _meaning("A kernel's other cmem") if bank else _meaning("cmem[0]"),
        )
    for text in resources.other:
        value, _, unit = text.rpartition(" ")
        if unit in _OTHER_FIELDS:
            yield Figure(unit, value, _meaning(unit))
        else:
            yield Figure("Other", text, "A field that cuda-lsp does not know, shown as ptxas printed it.")


@cache
def _meaning(title: str) -> str:
    return " ".join(DEFINITIONS.read_text().partition(f"## {title}\n")[2].partition("## ")[0].split())


def _exact_bytes(n: int) -> str:
    """Never rounded, so that it can be held against the log."""
    return format_bytes(n) if n % KB == 0 and n < KB * KB else f"{n:,} B"
