"""Inlay hints and code lenses."""

from cuda_lsp.analysis.functions import DeviceFunction, FunctionKind
from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import CompiledFunction, LineCost, peak
from cuda_lsp.analysis.unrolling import unrolling
from cuda_lsp.ide.figure_help import format_bytes
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.types import CommandLink, Hint, Lens, count
from cuda_lsp.model.code import Tag
from cuda_lsp.settings import LineHints, Settings
from cuda_lsp.syntax.cpp_types import cut
from cuda_lsp.syntax.names import short_name

SEPARATOR = " · "
_HEAVY_SHARE, _HEAVY_INSTRUCTIONS = 0.15, 24
_MAX_DROPPED, _FLAG_WIDTH = 2, 40


def kernel_hint(analysis: FileAnalysis, group: KernelGroup, width: int) -> Hint:
    instance = analysis.selected(group)
    return Hint(group.line, SEPARATOR.join(_fitted(analysis, instance, width)[0]), instance.function.symbol)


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


def lenses(analysis: FileAnalysis, group: KernelGroup, width: int) -> list[Lens]:
    instance = analysis.selected(group)
    target: dict[str, object] = {"kernel": group.key}
    found = []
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
    if rest := [*_fitted(analysis, instance, width)[1], *borrowed, *dropped]:
        found.append(Lens(group.line, SEPARATOR.join(rest), CommandLink("showDetails", target)))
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


def detail_hints(analysis: FileAnalysis, settings: Settings) -> list[Hint]:
    """Hints on device functions and on lines. A kernel's own line keeps its kernel hint alone."""
    labels = {each.definition.line: function_label(each) for each in analysis.device_functions}
    uses = (
        {id(use): use for use in analysis.use_by_line.values()}
        if settings.line_hints is not LineHints.NONE
        else {}
    )
    for use in uses.values():
        loops = unrolling(analysis.path, analysis.outline, use.function)
        found = peak(use.function, use.binary.sources.system)
        peaks = {place.line for place in found[1] if place.file == analysis.path} if found else set()
        costs = analysis.lines_of(use)
        for line in costs.keys() | loops.keys():
            owner = analysis.use_by_line.get(line) or _owner_of_loop(analysis, line)
            if owner is use and line not in labels:
                cost = costs.get(line, LineCost())
                if label := _line_label(use, cost, loops.get(line, ""), line in peaks, settings):
                    labels[line] = label
    return [Hint(line, label) for line, label in labels.items() if line not in analysis.group_by_line]


def _owner_of_loop(analysis: FileAnalysis, line: int) -> CompiledFunction | None:
    """A loop that is gone has no code on its own line."""
    definition = analysis.outline.definition_at(line)
    lines = range(line, definition.last_line + 1) if definition else ()
    return next((analysis.use_by_line[each] for each in lines if each in analysis.use_by_line), None)


def _line_label(use: CompiledFunction, cost: LineCost, loop: str, is_peak: bool, settings: Settings) -> str:
    total = use.function.code.instructions if use.function.code else 0
    heavy = cost.instructions >= max(_HEAVY_INSTRUCTIONS, total * _HEAVY_SHARE)
    show_all = settings.line_hints is LineHints.ALL
    spills = count(cost.spills, "spill") if cost.spills else ""
    local = f"{cost.counts[Tag.ARRAY]} local" if cost.counts[Tag.ARRAY] else ""
    if not (cost.instructions and (show_all or heavy or is_peak or spills or local)):
        return loop
    instructions = f"{cost.instructions} instr"
    live = f"{cost.live} live{' ▲ peak' if is_peak else ''}" if cost.live and (is_peak or show_all) else ""
    parts = [loop, instructions, live, spills, local]
    return SEPARATOR.join(_fit(parts, [loop, instructions], settings.hint_width)[0])


def _fit(parts: list[str], least_needed: list[str], width: int) -> tuple[list[str], list[str]]:
    """The parts that fit the width with room for the mark of a stale hint, and those left out."""
    shown, left_out = list(filter(None, parts)), []
    for part in filter(None, least_needed):
        if width and len(SEPARATOR.join(shown)) >= width:
            shown.remove(part)
            left_out.append(part)
    return shown, left_out


def _fitted(analysis: FileAnalysis, instance: Instance, width: int) -> tuple[list[str], list[str]]:
    """The parts of a kernel hint that fit the width, and the others."""
    before = analysis.before.get(instance.key)
    registers = f"{instance.registers} regs"
    spill = f"spill {format_bytes(instance.spill)}" if instance.spill else ""
    if before and before.registers != instance.registers:
        registers += f" ({instance.registers - before.registers:+})"
    if before and before.spill != instance.spill:
        change = f"{instance.spill - before.spill:+}" if before.spill else "new"
        spill = f"{spill} ({change})" if spill else "spill gone"
    stack = f"stack {format_bytes(instance.stack)}" if instance.stack else ""
    smem = f"{format_bytes(instance.smem)} smem" if instance.smem else ""
    occupancy = instance.launch_occupancy.text if instance.launch_occupancy else ""
    linking = "before linking" if instance.binary.command.relocatable else ""
    arch = instance.binary.arch
    return _fit(
        [registers, spill, linking, stack, smem, occupancy, arch], [stack, smem, occupancy, arch], width
    )
