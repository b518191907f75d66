"""A kernel's figures as a table's row, or in a few words."""

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import main_loop
from cuda_lsp.ide.access_text import worst_summary
from cuda_lsp.ide.figure_help import format_bytes
from cuda_lsp.ide.loop_text import loop_summary

FIGURE_HEADERS = ("Registers", "Spill", "Stack", "Shared", "Instructions", "Occupancy")
COMPARED_HEADERS = (*FIGURE_HEADERS, "Main loop, per pass", "Worst access")


def figure_cells(instance: Instance) -> list[str]:
    sizes = [f"{size:,} B" if size else "0" for size in (instance.spill, instance.stack, instance.smem)]
    if not instance.function.has_known_spills:
        sizes[0] = "-"
    instructions = f"{instance.instructions:,}" if instance.instructions else "-"
    return [
        str(instance.registers),
        *sizes,
        instructions,
        instance.launch_occupancy.text if instance.launch_occupancy else "-",
    ]


def compared_cells(instance: Instance) -> list[str]:
    return [*figure_cells(instance), loop_summary(main_loop(instance.function)), worst_summary(instance)]


def figure_summary(instance: Instance) -> str:
    spill = f", spill {format_bytes(instance.spill)}" if instance.spill else ""
    return f"{instance.registers} regs{spill}" + (
        f", {instance.launch_occupancy.text}" if instance.launch_occupancy else ""
    )
