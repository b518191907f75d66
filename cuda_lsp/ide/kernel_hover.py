"""All that is known about a kernel, in plain words."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.launching import usage
from cuda_lsp.analysis.lines import peak
from cuda_lsp.analysis.next_step import next_step_for_block
from cuda_lsp.analysis.occupancy import allocated_registers, occupancy
from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.explanation import Explanation
from cuda_lsp.ide.figure_cells import COMPARED_HEADERS, compared_cells, figure_summary
from cuda_lsp.ide.figure_help import DEFINITIONS, Figure, explain_module, explain_resources
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.line_hover import local_line
from cuda_lsp.ide.loop_text import intensity, loop_summary
from cuda_lsp.ide.measured_text import measured_kernel_hover
from cuda_lsp.ide.register_text import peak_hover, spilled_text
from cuda_lsp.ide.types import SEPARATOR, count, spill_sizes
from cuda_lsp.model.binary import Stage
from cuda_lsp.syntax.names import parse_name, short_name

_BLOCK_SIZES = (64, 128, 256, 512, 1024)
_MAX_ROWS, _MAX_ARCHS, _MAX_LOCALS = 16, 6, 8
_IN_THE_HEADLINE = (
    "Registers",
    "Stack frame",
    "Cumulative stack",
    "Spill stores",
    "Spill loads",
    "Shared memory",
)


def kernel_hover(analysis: FileAnalysis, group: KernelGroup) -> str:
    """The figures, the change and the limiter first, then their causes."""
    instance = analysis.selected(group)
    function, binary = instance.function, instance.binary
    explanation = analysis.explain(function, binary) if function.code and analysis.has_lines else None
    title = f"**{md.code(short_name(instance.name, 100))}** on {binary.arch}"
    sections = [
        title + (", before linking" if function.is_before_linking else ""),
        SEPARATOR.join(_headline(instance)),
        _change(analysis, instance),
        measured_kernel_hover(found) if (found := analysis.measured(function, binary)) else "",
        _occupancy(analysis, instance, explanation),
        *(_causes(analysis, instance, explanation) if explanation else ()),
        _instances(analysis, group),
        *(
            f"**No figures for {arch}:** {md.plain(why[:300])}"
            for arch, why in analysis.missing_archs.items()
        ),
        _other_figures(instance),
        *analysis.provenance(binary),
    ]
    return "\n\n".join(filter(None, sections))


def _headline(instance: Instance) -> Iterator[str]:
    resources, allocated = instance.function.resources, allocated_registers(instance.registers)
    yield f"**{instance.registers} registers**" + f" ({allocated} allocated)" * (
        allocated != instance.registers
    )
    if resources.spill_stores > 0 or resources.spill_loads > 0:
        yield f"**spills** {spill_sizes(resources)}"
    for name, size in (("stack", instance.stack), ("shared memory", instance.smem)):
        if size:
            yield f"**{name}** {size:,} B"
    if instance.instructions:
        yield count(instance.instructions, "instruction")


def _causes(analysis: FileAnalysis, instance: Instance, explanation: Explanation) -> Iterator[str]:
    function, code, here = instance.function, explanation.code, analysis.path
    if code.stub:
        yield f"**A stub:** on {instance.binary.arch} it {code.stub}."
        return
    if main := explanation.main_loop:
        loop = main.loop
        yield (
            f"**Main loop**, at {md.link(main.place, here)}: {loop_summary(loop)} per pass, "
            f"of {count(loop.instructions, 'instruction')}. {intensity(loop)}"
        ).rstrip()
    if code.register_split:
        split = " and ".join(map(str, code.register_split))
        yield f"**`setmaxnreg`:** {instance.registers} are allocated at launch, then split into {split}."
    if found := peak(function, instance.binary.sources.system):
        place = next((each for each in found[1] if each.file == here), explanation.users_place(found[1]))
        yield peak_hover(explanation, here, f", at {md.link(place, here)}")
    elif instance.binary.stage == Stage.COMPLETE:
        yield "**Live registers** are not known: no nvdisasm here gives life ranges for this kernel."
    stack = list(dict.fromkeys(local_line(explanation, each, here) for each in explanation.locals))[
        :_MAX_LOCALS
    ]
    if code.spills and (what := spilled_text(explanation.spilled(range(len(code.costs))), here)):
        stack.insert(0, f"Spills of {md.plain(what)}.")
    for callee in function.assembled.callees:
        if callee.resources.spill_stores > 0:
            name = md.code(short_name(parse_name(callee.symbol)))
            stack.append(
                f"It calls {name}, which saves or spills registers: {spill_sizes(callee.resources)}."
            )
    if not function.has_bounded_stack:
        stack.append(
            "The stack has no known bound: there is recursion, `alloca` or a call through a pointer."
        )
    if stack:
        yield f"**On the stack:**\n\n{md.bullets(stack)}"
    if slow := sum(each.instructions for each in code.costs if each.is_slow_path):
        yield f"**Slow paths** hold {slow:,} of its instructions, which run only for unusual operands."


def _other_figures(instance: Instance) -> str:
    def told(figures: Iterable[Figure]) -> list[str]:
        shown = (
            each for each in figures if each.label not in _IN_THE_HEADLINE and each.value not in ("0", "0 B")
        )
        return [md.plain(f"{each.label} {each.value}") for each in shown]

    parts = told(explain_resources(instance.function.resources))
    if instance.binary.module and (shared := told(explain_module(instance.binary.module))):
        parts.append(f"The whole unit: {', '.join(shared)}")
    return SEPARATOR.join([*parts, f"[What the figures mean]({DEFINITIONS.as_uri()})"])


def _occupancy(analysis: FileAnalysis, instance: Instance, explanation: Explanation | None) -> str:
    if known := instance.launch_occupancy:
        result = known.occupancy
        source = (
            f"the launch at {md.link(known.launch.place, analysis.path)}"
            if known.launch
            else "`__block_size__`"
            if instance.function.directives.block
            else "the `block` comment or setting"
            if instance.launches.stated_block(instance.function)
            else "`__launch_bounds__`"
        )
        if known.launch and instance.binary.host and instance.binary.host.is_stale:
            source += ", as it was in an earlier text"
        step = None
        # With unknown shared memory, or with registers that are shared out later, no gain is certain.
        if (
            explanation
            and explanation.code.peak
            and not (known.is_upper_bound or explanation.code.register_split)
        ):
            step = next_step_for_block(known.usage, known.block, explanation.least_registers)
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
    runs = groupby(
        (each for each in results if each[1].blocks_per_sm), key=lambda each: round(each[1].percent)
    )
    spans = [(percent, [block for block, _ in run]) for percent, run in runs]
    sizes = ", ".join(
        f"{bound}{percent}% with {' to '.join(map(str, sorted({blocks[0], blocks[-1]})))}"
        for percent, blocks in spans
    )
    limiters = dict.fromkeys(
        name for _, each in results for name in each.limiters if name not in ("warps", "blocks")
    )
    limited = f" Its {' and '.join(limiters)} can limit it." if limiters else ""
    return (
        f"**Occupancy** depends on the block size, which is not a known constant: {sizes} threads.{limited}"
    )


def _change(analysis: FileAnalysis, instance: Instance) -> str:
    if analysis.baseline is None or analysis.baseline.sources.own == analysis.binary.sources.own:
        return ""
    before = analysis.before.get(instance.key)
    if before is None:
        return "**Against the baseline:** this kernel is new."
    if not analysis.has_lines:
        return ""
    if instance.has_same_code(before):
        return "**Against the baseline:** machine code identical."
    rows = [
        [header, old, new]
        for header, old, new in zip(
            COMPARED_HEADERS, compared_cells(before), compared_cells(instance), strict=True
        )
        if old != new
    ]
    if not rows:
        return "**Against the baseline:** other machine code, with the same figures."
    return md.table(["Against the baseline", "Before", "After"], rows)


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
