"""Hints and code lenses on kernels and device functions."""

import os

from cuda_lsp.analysis.functions import DeviceFunction, FunctionKind
from cuda_lsp.analysis.instances import Instance
from cuda_lsp.ide.figure_help import format_bytes
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.measured_text import launch_label
from cuda_lsp.ide.types import SEPARATOR, CommandLink, Hint, Lens
from cuda_lsp.syntax.cpp_types import cut
from cuda_lsp.syntax.names import short_name

_MAX_DROPPED, _FLAG_WIDTH = 2, 40


def kernel_hint(analysis: FileAnalysis, group: KernelGroup, width: int) -> Hint:
    instance = analysis.selected(group)
    return Hint(group.line, SEPARATOR.join(_fitted(analysis, instance, width)), instance.function.symbol)


def hints_without_figures(analysis: FileAnalysis) -> list[Hint]:
    compiled = {group.definition for group in analysis.groups}
    tiles = (place for _, place in analysis.binary.tile_kernels if place.file == analysis.path)
    return [Hint(place.line, "tile kernel: not analysed") for place in tiles] + [
        Hint(
            each.line,
            "template not instantiated" if each.is_template else f"not compiled for {analysis.binary.arch}",
        )
        for each in analysis.outline.definitions
        if each.is_kernel and each not in compiled and each.line not in analysis.group_by_line
    ]


def lenses(analysis: FileAnalysis, group: KernelGroup) -> list[Lens]:
    instance = analysis.selected(group)
    target: dict[str, object] = {"kernel": group.key}
    # At laptop width the hint lies past the edge of the window, and a lens never does.
    headline = [each for each in _fitted(analysis, instance, 0) if each != instance.binary.arch]
    found = [Lens(group.line, SEPARATOR.join(headline), CommandLink("showDetails", target))]
    if instance.name.arguments or len(group.instances) > 1 or not group.definition:
        spilling = sum(each.spill > 0 for each in group.instances)
        title = f"{short_name(instance.name, 50)}: 1 of {len(group.instances)}"
        if spilling:
            title += f", {spilling} spill"
        found.append(Lens(group.line, title, CommandLink("selectInstance", target)))
    command = instance.binary.command
    borrowed = ["borrowed flags"] if command.borrowed else []
    dropped = [
        f"without {cut(each.flag, _FLAG_WIDTH)}" for each in command.dropped_that_may_matter[:_MAX_DROPPED]
    ]
    if rest := [*borrowed, *dropped]:
        found.append(Lens(group.line, SEPARATOR.join(rest), CommandLink("showDetails", target)))
    if measured := analysis.measured(instance.function, instance.binary):
        found.append(Lens(group.line, launch_label(measured), CommandLink("showDetails", target)))
    if build := command.unread_build:
        title = f"{'old' if build.has_changed else 'guessed'} flags: read {os.path.basename(build.file)}"
        found.append(Lens(group.line, title, CommandLink("readBuild")))
    elif command.guessed:
        found.append(Lens(group.line, "guessed flags", CommandLink("showDetails", target)))
    found.append(Lens(group.line, "SASS", CommandLink("showListing", target | {"kind": "sass"})))
    found.append(Lens(group.line, "Compare", CommandLink("compare", target)))
    return found


def function_label(function: DeviceFunction) -> str:
    if called := function.called:
        figures = called.resources
        how = "called" if function.kind is FunctionKind.CALLED else "compiled alone"
        parts = [f"{how}: {called.registers} regs"]
        sizes = {"spill": figures.spill_stores, "stack": figures.stack}
        parts += [f"{name} {format_bytes(size)}" for name, size in sizes.items() if size > 0]
        return SEPARATOR.join(parts)
    if not function.sites:
        return "no code in this unit"
    costs = [cost for _, cost in function.sites]
    at_most = "≤" if len({(cost.instructions, cost.live) for cost in costs}) > 1 else ""
    copies = f" ×{len(costs)}" if len(costs) > 1 else ""
    label, live = f"inlined{copies}: {at_most}{costs[0].instructions} instr", max(cost.live for cost in costs)
    return f"{label}{SEPARATOR}{at_most}{live} live" if live else label


def fit(parts: list[str], least_needed: list[str], width: int) -> list[str]:
    """The parts that fit the width, with room for the mark of a stale hint."""
    shown = list(filter(None, parts))
    for part in filter(None, least_needed):
        if width and len(SEPARATOR.join(shown)) >= width:
            shown.remove(part)
    return shown


def _fitted(analysis: FileAnalysis, instance: Instance, width: int) -> list[str]:
    """The parts of a kernel hint that fit the width."""
    before = analysis.before.get(instance.key)
    registers = f"{instance.registers} regs"
    spill = f"spill {format_bytes(instance.spill)}" if instance.spill else ""
    if not instance.function.has_known_spills:
        spill = f"spill ≥{format_bytes(instance.spill)}" if instance.spill else "spill unknown"
    if before and before.registers != instance.registers:
        registers += f" ({instance.registers - before.registers:+})"
    if before and before.spill != instance.spill:
        change = f"{instance.spill - before.spill:+}" if before.spill else "new"
        spill = f"{spill} ({change})" if spill else "spill gone"
    stack = f"stack {format_bytes(instance.stack)}" if instance.stack else ""
    if not instance.function.has_bounded_stack:
        least = max([instance.stack, *(each.resources.stack for each in instance.function.assembled.callees)])
        stack = f"stack ≥{format_bytes(least)}" if least else "stack unknown"
    stub = f"stub: {kind}" if (kind := instance.function.code and instance.function.code.stub) else ""
    smem = f"{format_bytes(instance.smem)} smem" if instance.smem else ""
    occupancy = instance.launch_occupancy.text if instance.launch_occupancy else ""
    linking = "before linking" if instance.function.is_before_linking else ""
    arch = instance.binary.arch
    return fit(
        [registers, stub, spill, linking, stack, smem, occupancy, arch], [stack, smem, occupancy, arch], width
    )
