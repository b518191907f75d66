"""Hovers on lines and on device functions."""

from collections import Counter
from collections.abc import Iterator

from cuda_lsp.analysis.functions import DeviceFunction, FunctionKind
from cuda_lsp.analysis.lines import CompiledFunction, LineCost, costs_with_frames
from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.types import accesses, count, spill_sizes
from cuda_lsp.model.binary import Place
from cuda_lsp.model.code import Tag
from cuda_lsp.syntax.names import parse_name, readable, short_name

_MAX_INSTRUCTIONS, _MAX_SITES = 24, 8
_CAUSES = {
    Tag.ARRAY: "an array or struct that is indexed at run time, or whose address is passed on",
    Tag.VARIABLE: "a single variable whose address is taken, or for data that has no line of its own",
    Tag.CALL_FRAME: "a call frame: saved registers and arguments",
    Tag.PRINTF: "the argument buffer of `printf`, which is no spill",
    Tag.SLOW_PATH: "a maths function's slow path, which runs only for huge arguments",
}


def line_hover(analysis: FileAnalysis, line: int) -> str:
    if (found := analysis.cost_at(line)) is None:
        return ""
    use, cost = found
    kernel = md.code(short_name(parse_name(use.function.symbol)))
    title = f"**{count(cost.instructions, 'instruction')}** in {kernel} on {use.binary.arch}"
    if cost.live:
        title += f", with up to {cost.live} live registers"
    here = Place(analysis.path, line)
    chains = [own for _, own in costs_with_frames(use.function, use.binary.sources.system)]
    facts = [*_mix(cost), *_spills(cost), *local_memory_causes(cost.counts), *_inlining(here, cost, chains)]
    sass = _sass(use, {index for index, own in enumerate(chains) if here in own})
    return "\n\n".join(filter(None, [title, md.bullets(facts), sass]))


def function_hover(analysis: FileAnalysis, function: DeviceFunction) -> str:
    name = f"**{md.code(function.definition.name)}**"
    if called := function.called:
        figures = called.resources
        how = (
            "is called, not inlined"
            if function.kind is FunctionKind.CALLED
            else "is not called here, so it was compiled on its own"
        )
        facts = [
            f"**Registers: {called.registers}.** Up to the highest in its SASS; ptxas prints no count.",
            f"**Instructions: {called.instructions:,}.**",
            f"**Stack frame: {figures.stack} B.** Spills: {spill_sizes(figures)}.",
        ]
        return f"{name} {how}.\n\n{md.bullets(facts)}"
    if not function.sites:
        return (
            f"{name} has no code in {md.code(analysis.unit_name)}: nothing calls it, or it is optimised away."
        )
    rows = [
        [md.link(site, analysis.path), str(cost.instructions), str(cost.live or "-"), str(cost.spills)]
        for site, cost in function.sites[:_MAX_SITES]
    ]
    table = md.table(["Call site", "Instructions", "Peak live", "Spills"], rows)
    return f"{name} is inlined, so it shares its caller's registers.\n\n{table}"


def local_memory_causes(counts: Counter[str]) -> Iterator[str]:
    for tag, cause in _CAUSES.items():
        if counts[tag]:
            yield f"**Local memory:** {count(counts[tag], 'instruction')} for {cause}."


def _mix(cost: LineCost) -> Iterator[str]:
    parts = []
    for tag, number in sorted(cost.counts.items()):
        if tag.startswith((Tag.GLOBAL_LOAD, Tag.GLOBAL_STORE)):
            kind, bits = tag.rsplit(" ", 1)
            parts.append(f"{count(number, kind)} ({bits}-bit)")
    parts += [
        f"{cost.counts[tag]} {tag}"
        for tag in (Tag.SHARED, Tag.FP32, Tag.FP64, Tag.TENSOR)
        if cost.counts[tag]
    ]
    if parts:
        yield f"**Mix:** {', '.join(parts)}."


def _spills(cost: LineCost) -> Iterator[str]:
    if cost.spills:
        counts = cost.counts
        amounts = accesses(counts[Tag.SPILL_STORE], counts[Tag.SPILL_LOAD])
        shared = f", {counts[Tag.SPILL_TO_SHARED]} in shared memory" if counts[Tag.SPILL_TO_SHARED] else ""
        yield f"**Spills:** {amounts}; {counts[Tag.SPILL_IN_LOOP] or 'none'} inside a loop{shared}."


def _inlining(here: Place, cost: LineCost, chains: list[list[Place]]) -> Iterator[str]:
    positions = [(own, own.index(here)) for own in chains if here in own]
    inner = sorted({own[index - 1] for own, index in positions if index})
    outer = sorted({own[index + 1] for own, index in positions if index + 1 < len(own)})
    for label, places in ((f"**{cost.inlined} inlined from**", inner), ("**Inlined at**", outer)):
        if places:
            links = ", ".join(md.link(place, here.file) for place in places[:_MAX_SITES])
            yield f"{label} {links}{', …' if len(places) > _MAX_SITES else ''}."


def _sass(use: CompiledFunction, costs: set[int]) -> str:
    assert use.function.code
    listing = use.function.code.listing()
    spills = set(listing.spills)
    indexes = [index for index, slot in enumerate(listing.costs) if slot in costs]
    lines = [
        readable(listing.texts[index]) + (" // spill" if index in spills else "")
        for index in indexes[:_MAX_INSTRUCTIONS]
    ]
    more = [f"// {len(indexes) - len(lines):,} more in the SASS listing"] if len(indexes) > len(lines) else []
    return md.block(lines + more, "cudasass")
