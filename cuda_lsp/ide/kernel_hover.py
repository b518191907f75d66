"""All that is known about a kernel, in plain words."""

from collections import Counter
from collections.abc import Iterator

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.launching import usage
from cuda_lsp.analysis.lines import peak
from cuda_lsp.analysis.next_step import next_step
from cuda_lsp.analysis.occupancy import occupancy
from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.figure_cells import FIGURE_HEADERS, figure_cells, figure_summary
from cuda_lsp.ide.figure_help import explain_resources
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.line_hover import local_memory_causes
from cuda_lsp.ide.provenance import provenance
from cuda_lsp.ide.types import count, spill_sizes
from cuda_lsp.model.binary import Stage
from cuda_lsp.syntax.names import parse_name, short_name

_BLOCK_SIZES = (64, 128, 256, 512, 1024)
_MAX_ROWS, _MAX_ARCHS = 16, 6


def kernel_hover(analysis: FileAnalysis, group: KernelGroup) -> str:
    instance = analysis.selected(group)
    title = f"**{md.code(short_name(instance.name, 100))}** on {instance.binary.arch}"
    sections = [
        title + (", before linking" if instance.binary.command.relocatable else ""),
        md.bullets(list(_figures(analysis, instance))),
        _occupancy(analysis, instance),
        _change(analysis, instance),
        _instances(analysis, group),
        *(
            f"**No figures for {arch}:** {md.plain(why[:300])}"
            for arch, why in analysis.missing_archs.items()
        ),
        *provenance(instance.binary),
    ]
    return "\n\n".join(filter(None, sections))


def _figures(analysis: FileAnalysis, instance: Instance) -> Iterator[str]:
    function, binary = instance.function, instance.binary
    for figure in explain_resources(function.resources, binary.module):
        yield f"**{md.plain(figure.label)}: {md.plain(figure.value)}.** {md.plain(figure.meaning)}"
    for callee in function.assembled.callees:
        if (spilled := callee.resources).spill_stores > 0:
            name = md.code(short_name(parse_name(callee.symbol)))
            yield f"**Calls** {name}, which spills: {spill_sizes(spilled)}."
    if (code := function.code) is None:
        return
    if code.register_split:
        split = " and ".join(map(str, code.register_split))
        yield f"**`setmaxnreg`:** {instance.registers} are allocated at launch, then split into {split}."
    if found := peak(function, binary.sources.system):
        where = md.link(
            next((place for place in found[1] if place.file == analysis.path), found[1][0]), analysis.path
        )
        yield f"**Peak: {found[0]} live registers**, at {where}. Live ones hold a value that is still needed."
    elif binary.stage == Stage.COMPLETE:
        yield "**Live registers** are not known: no nvdisasm here gives life ranges for this kernel."
    counts = Counter[str]()
    for cost in code.costs:
        counts.update(cost.counts)
    yield f"**Instructions: {code.instructions:,}.** A static count, not how many run."
    yield from local_memory_causes(counts)


def _occupancy(analysis: FileAnalysis, instance: Instance) -> str:
    if known := instance.launch_occupancy:
        result = known.occupancy
        source = (
            f"the launch at {md.link(known.launch.place, analysis.path)}"
            if known.launch
            else f"`{'__block_size__' if instance.function.directives.block else '__launch_bounds__'}`"
        )
        if known.launch and instance.binary.host and instance.binary.host.is_stale:
            source += ", as it was in an earlier text"
        step = next_step(known.usage, known.block)
        text = (
            f"**Occupancy: {known.text}.** {count(result.blocks_per_sm, 'block')} of {known.block} "
            f"threads for each SM, limited by {' and '.join(result.limiters)}. "
            f"The block size is from {source}."
        )
        if step:
            text += f" Next step: {md.plain(step.rstrip('.'))}."
        if known.is_upper_bound:
            text += " It is an upper bound: the dynamic shared memory is not known."
        return text
    used = usage(instance.function, instance.binary.arch)
    results = [(block, found) for block in _BLOCK_SIZES if (found := occupancy(used, block))]
    if not results:
        return f"**Occupancy** is not known for {instance.binary.arch}."
    bound = "≤" if instance.function.dynamic_smem else ""
    rows = [
        [str(block), str(r.blocks_per_sm), f"{bound}{r.percent:.0f}%", ", ".join(r.limiters)]
        for block, r in results
    ]
    table = md.table(["Block size", "Blocks", "Occupancy", "Limited by"], rows)
    return f"**Occupancy** depends on the block size, which is not a known constant.\n\n{table}"


def _change(analysis: FileAnalysis, instance: Instance) -> str:
    if analysis.baseline is None or analysis.baseline.sources.own == analysis.binary.sources.own:
        return ""
    before = analysis.before.get(instance.key)
    if before is None:
        return "**Against the baseline:** this kernel is new."
    if instance.has_same_code(before):
        return "**Against the baseline:** machine code identical."
    rows = [["Before", *figure_cells(before)], ["After", *figure_cells(instance)]]
    return f"**Against the baseline:**\n\n{md.table(['', *FIGURE_HEADERS], rows)}"


def _instances(analysis: FileAnalysis, group: KernelGroup) -> str:
    if len(group.everywhere) < 2:
        return ""
    archs = list(dict.fromkeys(binary.arch for binary in analysis.binaries))[:_MAX_ARCHS]
    cells = {(each.key, each.binary.arch): figure_summary(each) for each in group.everywhere}
    keys = list(dict.fromkeys(each.key for each in [*group.instances, *group.everywhere]))
    selected = analysis.selected(group).key
    shown = [key for index, key in enumerate(keys) if index < _MAX_ROWS or key == selected]
    rows = [
        [
            "▸" if key == selected else "",
            md.code(group.labels[key] or group.instances[0].name.base),
            *(cells.get((key, arch), "-") for arch in archs),
        ]
        for key in shown
    ]
    table, left_out = md.table(["", "Instance", *archs], rows), len(keys) - len(shown)
    return f"{table}\n\n{count(left_out, 'more instance')}, none worse." if left_out else table
