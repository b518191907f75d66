"""Hovers on lines and on device functions."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from cuda_lsp.analysis.functions import DeviceFunction, FunctionKind
from cuda_lsp.analysis.lines import CompiledFunction, LineCost, costs_with_frames, peak
from cuda_lsp.analysis.machine_code import mnemonic_in
from cuda_lsp.analysis.mix import by_category, mix_name
from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.access_text import WASTEFUL, access_hover
from cuda_lsp.ide.explanation import Explanation, Local
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.line_hints import loops_by_line
from cuda_lsp.ide.local_text import subject, why
from cuda_lsp.ide.loop_text import loop_hover, mix_lines
from cuda_lsp.ide.measured_text import measured_line_hover
from cuda_lsp.ide.register_text import large_holders, peak_hover, spilled_text
from cuda_lsp.ide.types import accesses, count, spill_sizes
from cuda_lsp.isa.instruction import parse_mnemonic
from cuda_lsp.model.binary import Place
from cuda_lsp.model.code import Listing, Tag
from cuda_lsp.syntax.names import parse_name, readable, short_name

_MAX_INSTRUCTIONS, _MAX_SITES = 12, 8
_CAUSES = {
    Tag.ARRAY: "an array or struct",
    Tag.VARIABLE: "a single variable whose address is taken",
    Tag.SAVED: "registers that a called function saves, or arguments on the stack",
    Tag.PRINTF: "the argument buffer of `printf`, which is no spill",
    Tag.SLOW_PATH: "a maths function's slow path, which runs only for huge arguments",
}


def line_hover(analysis: FileAnalysis, line: int) -> str:
    measured = measured_line_hover(*found) if (found := analysis.measured_lines.get(line)) else ""
    if (use := analysis.shown_on(line)) is None:
        return measured
    explanation, here = analysis.explain(use.function, use.binary), Place(analysis.path, line)
    sections = []
    if loops := loops_by_line(explanation, analysis.path).get(line):
        title = f"Loop, unrolled ×{loops[0].unrolled}" if loops[0].unrolled else "Loop"
        before = analysis.loop_before(use, loops[0].loop)
        sections.append(loop_hover(title, [each.loop for each in loops], before))
    locals_here = (each for each in explanation.locals if each.declared and each.declared.place == here)
    sections += dict.fromkeys(local_line(explanation, each, analysis.path) for each in locals_here)
    top = peak(use.function, use.binary.sources.system)
    if top and (here in top[1] or any(each.place == here for each in large_holders(explanation))):
        where = "" if here in top[1] else f", at {md.link(explanation.users_place(top[1]), analysis.path)}"
        sections.append(peak_hover(explanation, analysis.path, where))
    kernel = f"in {md.code(short_name(parse_name(use.function.symbol)))} on {use.binary.arch}"
    if cost := analysis.lines_of(use).get(line):
        own = _own_code(use, explanation, here, cost, kernel)
        sections.insert(len(sections) if loops else 0, own)
    elif sections:
        sections.append(f"This is {kernel}.")
    instance = analysis.instance_of(use.function)
    if instance and (placed := analysis.accesses(instance).by_line(analysis.path).get(line)):
        is_wasteful = placed[0].access.ratio >= WASTEFUL
        sections.insert(
            0 if is_wasteful else len(sections), access_hover(analysis.accesses(instance), placed)
        )
    return "\n\n".join(filter(None, [measured, *sections]))


def local_line(explanation: Explanation, local: Local, here: str) -> str:
    name = md.code(local.name) if local.name else md.plain(subject(local))
    where = f" ({md.link(local.declared.place, here)})" if local.declared else ""
    reason = md.plain(why(explanation, local, here))
    return f"{name}{where}: **{local.size:,} B** of local memory. {reason}".rstrip()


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
        ]
        if figures.stack:
            spills = f" Saved or spilled: {spill_sizes(figures)}." if figures.spill_stores else ""
            facts.append(f"**Stack frame: {figures.stack} B.**{spills}")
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


def _own_code(
    use: CompiledFunction, explanation: Explanation, here: Place, cost: LineCost, kernel: str
) -> str:
    code, listing = explanation.code, explanation.code.listing()
    title = f"**{count(cost.usual, 'instruction')}** {kernel}"
    if cost.live:
        title += f", with up to {cost.live} live registers"
    chains = [own for _, own in costs_with_frames(use.function, use.binary.sources.system)]
    slots = {slot for slot, own in enumerate(chains) if here in own}
    usual = {slot for slot in slots if not code.costs[slot].is_slow_path}
    indexes = [index for index, slot in enumerate(listing.costs) if slot in usual]
    names = {index: mix_name(parse_mnemonic(mnemonic_in(listing.texts[index]))) for index in indexes}
    facts = list(mix_lines(Counter(names.values()))) if len(indexes) > _MAX_INSTRUCTIONS else []
    if cost.slow_path:
        facts.append(f"**Slow path:** {cost.slow_path} more, which run only for unusual operands.")
    if cost.spills:
        facts.append(_spills(cost, spilled_text(explanation.spilled(slots), here.file)))
    facts += (
        f"**Local memory:** {count(cost.counts[tag], 'instruction')} for {cause}."
        for tag, cause in _CAUSES.items()
        if cost.counts[tag]
    )
    facts += _inlining(here, cost, chains)
    return "\n\n".join(filter(None, [title, md.bullets(facts), _sass(listing, names)]))


def _spills(cost: LineCost, what: str) -> str:
    counts = cost.counts
    amounts = accesses(counts[Tag.SPILL_STORE], counts[Tag.SPILL_LOAD])
    shared = f", {counts[Tag.SPILL_TO_SHARED]} in shared memory" if counts[Tag.SPILL_TO_SHARED] else ""
    text = f"**Spills:** {amounts}; {counts[Tag.SPILL_IN_LOOP] or 'none'} inside a loop{shared}."
    return f"{text} They move {md.plain(what)}." if what else text


def _inlining(here: Place, cost: LineCost, chains: list[list[Place]]) -> Iterator[str]:
    positions = [(own, own.index(here)) for own in chains if here in own]
    inner = sorted({own[index - 1] for own, index in positions if index})
    outer = sorted({own[index + 1] for own, index in positions if index + 1 < len(own)})
    for label, places in ((f"**{cost.inlined} inlined from**", inner), ("**Inlined at**", outer)):
        if places:
            links = ", ".join(md.link(place, here.file) for place in places[:_MAX_SITES])
            yield f"{label} {links}{', …' if len(places) > _MAX_SITES else ''}."


def _sass(listing: Listing, names: dict[int, str]) -> str:
    """All of a short line. Of a long one, an example of each of its most telling kinds."""
    shown = list(names)
    if len(shown) > _MAX_INSTRUCTIONS:
        first = {name: index for index, name in reversed(names.items())}
        ordered = (name for each in by_category(Counter(names.values())).values() for name in each)
        shown = sorted(first[name] for name in islice(ordered, _MAX_INSTRUCTIONS // 2))
    spills = set(listing.spills)
    lines = [readable(listing.texts[index]) + " // spill" * (index in spills) for index in shown]
    more = [f"// {len(names) - len(shown):,} more in the SASS listing"] if len(names) > len(shown) else []
    return md.block(lines + more, "cudasass") if lines else ""
