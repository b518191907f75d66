"""A kernel's figures as a table's row, or in a few words."""

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.features.meanings import format_bytes

FIGURE_HEADERS = ("Registers", "Spill", "Stack", "Shared", "Instructions", "Occupancy")


def figure_cells(instance: Instance) -> list[str]:
    sizes = (f"{size:,} B" if size else "0" for size in (instance.spill, instance.stack, instance.smem))
    instructions = f"{instance.instructions:,}" if instance.instructions else "-"
    return [str(instance.registers), *sizes, instructions, instance.sizing.text if instance.sizing else "-"]


def figure_summary(instance: Instance) -> str:
    spill = f", spill {format_bytes(instance.spill)}" if instance.spill else ""
    return f"{instance.registers} regs{spill}" + (f", {instance.sizing.text}" if instance.sizing else "")
