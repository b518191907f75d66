"""Inlay hints and code lenses."""

from cuda_lsp.analysis.functions import DeviceFunction
from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import LineCost, Use, peak
from cuda_lsp.analysis.unrolling import unrolling
from cuda_lsp.features.groups import Group
from cuda_lsp.features.meanings import format_bytes
from cuda_lsp.features.shown import Hint, Invocation, Lens, count
from cuda_lsp.features.view import FileView
from cuda_lsp.model.code import Tag
from cuda_lsp.parse.names import short_name
from cuda_lsp.settings import Settings

SEPARATOR = " · "
_HEAVY_SHARE, _HEAVY_INSTRUCTIONS = 0.15, 24


def kernel_hint(view: FileView, group: Group, width: int) -> Hint:
    instance = view.selected(group)
    return Hint(group.line, SEPARATOR.join(_fitted(view, instance, width)[0]), instance.function.symbol)


def uninstantiated_hints(view: FileView) -> list[Hint]:
    compiled = {group.definition for group in view.groups}
    return [
        Hint(
            each.line,
            "template not instantiated" if each.is_template else f"not compiled for {view.build.arch}",
        )
        for each in view.outline.definitions
        if each.is_kernel and each not in compiled and each.line not in view.group_by_line
    ]


def lenses(view: FileView, group: Group, width: int) -> list[Lens]:
    instance = view.selected(group)
    target: dict[str, object] = {"kernel": group.key}
    found = []
    if instance.name.arguments or len(group.instances) > 1 or not group.definition:
        spilling = sum(each.spill > 0 for each in group.instances)
        title = f"{short_name(instance.name, 50)}: 1 of {len(group.instances)}"
        if spilling:
            title += f", {spilling} spill"
        found.append(Lens(group.line, title, Invocation("selectInstance", target)))
    borrowed = ["borrowed flags"] if instance.build.command.borrowed else []
    if rest := [*_fitted(view, instance, width)[1], *borrowed]:
        found.append(Lens(group.line, SEPARATOR.join(rest), Invocation("showDetails", target)))
    found.append(Lens(group.line, "SASS", Invocation("showListing", target | {"kind": "sass"})))
    found.append(Lens(group.line, "Compare", Invocation("compare", target)))
    return found


def function_label(function: DeviceFunction) -> str:
    if called := function.called:
        figures = called.resources
        parts = [f"{'called' if function.kind == 'called' else 'compiled alone'}: {called.registers} regs"]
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


def detail_hints(view: FileView, settings: Settings) -> list[Hint]:
    """Hints on device functions and on lines. A kernel's own line keeps its kernel hint alone."""
    labels = {each.definition.line: function_label(each) for each in view.device_functions}
    uses = {id(use): use for use in view.use_by_line.values()} if settings.line_hints != "none" else {}
    for use in uses.values():
        loops = unrolling(view.path, view.outline, use.function)
        found = peak(use.function, use.build.sources.system)
        peaks = {place.line for place in found[1] if place.file == view.path} if found else set()
        costs = view.lines_of(use)
        for line in costs.keys() | loops.keys():
            owner = view.use_by_line.get(line) or _owner_of_loop(view, line)
            if owner is use and line not in labels:
                cost = costs.get(line, LineCost())
                if label := _line_label(use, cost, loops.get(line, ""), line in peaks, settings):
                    labels[line] = label
    return [Hint(line, label) for line, label in labels.items() if line not in view.group_by_line]


def _owner_of_loop(view: FileView, line: int) -> Use | None:
    """A loop that is gone has no code on its own line."""
    definition = view.outline.definition_at(line)
    lines = range(line, definition.last_line + 1) if definition else ()
    return next((view.use_by_line[each] for each in lines if each in view.use_by_line), None)


def _line_label(use: Use, cost: LineCost, loop: str, is_peak: bool, settings: Settings) -> str:
    total = use.function.code.instructions if use.function.code else 0
    heavy = cost.instructions >= max(_HEAVY_INSTRUCTIONS, total * _HEAVY_SHARE)
    show_all = settings.line_hints == "all"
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


def _fitted(view: FileView, instance: Instance, width: int) -> tuple[list[str], list[str]]:
    """The parts of a kernel hint that fit the width, and the others."""
    before = view.before.get(instance.key)
    registers = f"{instance.registers} regs"
    spill = f"spill {format_bytes(instance.spill)}" if instance.spill else ""
    if before and before.registers != instance.registers:
        registers += f" ({instance.registers - before.registers:+})"
    if before and before.spill != instance.spill:
        change = f"{instance.spill - before.spill:+}" if before.spill else "new"
        spill = f"{spill} ({change})" if spill else "spill gone"
    stack = f"stack {format_bytes(instance.stack)}" if instance.stack else ""
    smem = f"{format_bytes(instance.smem)} smem" if instance.smem else ""
    occupancy = instance.sizing.text if instance.sizing else ""
    linking = "before linking" if instance.build.command.relocatable else ""
    arch = instance.build.arch
    return _fit(
        [registers, spill, linking, stack, smem, occupancy, arch], [stack, smem, occupancy, arch], width
    )
