"""Hints on device functions and on single lines."""

import re
from collections.abc import Iterator

from cuda_lsp.analysis.lines import CompiledFunction, LineCost, frames, peak
from cuda_lsp.analysis.unrolling import fully_unrolled
from cuda_lsp.ide.access_text import line_labels
from cuda_lsp.ide.explanation import Explanation, PlacedLoop
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.hints import fit, function_label
from cuda_lsp.ide.local_text import local_label
from cuda_lsp.ide.loop_text import loop_parts
from cuda_lsp.ide.measured_text import measured_label
from cuda_lsp.ide.register_text import large_holders
from cuda_lsp.ide.types import SEPARATOR, Hint, count
from cuda_lsp.model.code import Tag
from cuda_lsp.settings import LineHints, Settings

_HEAVY_SHARE, _HEAVY_INSTRUCTIONS = 0.15, 24
_LOW_PEAK = 24  # live registers: ptxas allocates about that many anyway


def line_hints(analysis: FileAnalysis, settings: Settings) -> list[Hint]:
    """A kernel's own line keeps its kernel hint alone."""
    labels = {each.definition.line: function_label(each) for each in analysis.device_functions}
    uses = {
        id(use): use for use in analysis.use_by_line.values() if settings.line_hints is not LineHints.NONE
    }
    for use in uses.values():
        for line, label in _labels(analysis, use, settings):
            if label and analysis.shown_on(line) is use:
                labels.setdefault(line, label)
    for line, (kernel, measure) in analysis.measured_lines.items() if uses else ():
        static = labels.get(line, "").split(SEPARATOR)
        # A measured cost says more than a lower bound.
        static = [each for each in static if kernel.is_old or not re.match("≥.*(conflict|sector)", each)]
        with_waste = not re.search("conflict|sector", "".join(static))
        show_all = settings.line_hints is LineHints.ALL
        if measured := measured_label(kernel, measure, with_waste=with_waste, show_all=show_all):
            parts = [measured, *filter(None, static)]
            labels[line] = SEPARATOR.join(fit(parts, parts[:1:-1], settings.hint_width))
    return [Hint(line, label) for line, label in labels.items() if line not in analysis.group_by_line]


def loops_by_line(explanation: Explanation, path: str) -> dict[int, list[PlacedLoop]]:
    """The machine loops of each loop of the file, the largest first."""
    found: dict[int, list[PlacedLoop]] = {}
    for each in sorted(explanation.loops, key=lambda each: -each.loop.instructions):
        if each.source and each.place.file == path:
            found.setdefault(each.place.line, []).append(each)
    return found


def _labels(analysis: FileAnalysis, use: CompiledFunction, settings: Settings) -> Iterator[tuple[int, str]]:
    """The first for a line counts."""
    explanation, path = analysis.explain(use.function, use.binary), analysis.path
    show_all = settings.line_hints is LineHints.ALL
    memory = _memory_labels(analysis, use)
    for line, (largest, *_) in loops_by_line(explanation, path).items():
        first, *others = loop_parts(largest.loop, analysis.loop_before(use, largest.loop))
        unrolled = f"unrolled ×{largest.unrolled}" if largest.unrolled else ""
        parts = [*memory.get(line, ()), f"per pass: {first}", *others, unrolled]
        yield line, SEPARATOR.join(fit(parts, [*others[:0:-1], unrolled], settings.hint_width))

    declarations: dict[int, list[tuple[str, str]]] = {}
    for local in explanation.locals:
        if local.declared and local.declared.file == path and (show_all or local.object.kind is Tag.ARRAY):
            declarations.setdefault(local.declared.place.line, []).append(
                (local.name or "", local_label(local, path))
            )
    for (file, variable), registers in large_holders(explanation).items():
        if file == path:
            declarations.setdefault(variable.line, []).append(
                (variable.name, f"holds {registers} regs at the peak")
            )
    for line, found in declarations.items():
        named = dict(found[::-1])
        shares_line = len(named) > 1 or "," in analysis.outline.masked_lines[line - 1].partition("=")[0]
        labels = [f"{name}: {label}" if shares_line else label for name, label in reversed(named.items())]
        yield line, SEPARATOR.join(fit(labels, labels[:0:-1], settings.hint_width))

    costs, top = analysis.lines_of(use), peak(use.function, use.binary.sources.system)
    peaks = (
        {each.line for each in top[1] if each.file == path}
        if top and (show_all or top[0] >= _LOW_PEAK)
        else set()
    )
    usual = sum(each.instructions for each in explanation.code.costs if not each.is_slow_path)
    gone = _fully_unrolled(analysis, use, explanation) if show_all else set()
    for line in costs.keys() | gone:
        cost = costs.get(line, LineCost())
        heavy = cost.usual >= max(_HEAVY_INSTRUCTIONS, usual * _HEAVY_SHARE)
        if show_all or heavy or line in peaks or cost.spills:
            yield (
                line,
                _cost_label(
                    cost, memory.get(line, []), "fully unrolled" * (line in gone), line in peaks, settings
                ),
            )
        elif labels := memory.get(line, []):
            yield line, SEPARATOR.join(labels)


def _memory_labels(analysis: FileAnalysis, use: CompiledFunction) -> dict[int, list[str]]:
    if (instance := analysis.instance_of(use.function)) is None:
        return {}
    before = analysis.accesses_before(instance)
    by_line = analysis.accesses(instance).by_line(analysis.path)
    return {line: list(line_labels(each, before.get(line, ()))) for line, each in by_line.items()}


def _cost_label(cost: LineCost, memory: list[str], loop: str, is_peak: bool, settings: Settings) -> str:
    show_all = settings.line_hints is LineHints.ALL
    instructions = f"{cost.usual} instr" if cost.usual else ""
    slow = f"{cost.slow_path} on a slow path" if cost.slow_path and show_all else ""
    live = f"{cost.live} live{' ▲ peak' if is_peak else ''}" if cost.live and (is_peak or show_all) else ""
    spills = count(cost.spills, "spill") if cost.spills else ""
    local = f"{cost.counts[Tag.ARRAY]} local" if cost.counts[Tag.ARRAY] else ""
    parts = [*memory, loop, instructions, slow, live, spills, local]
    return SEPARATOR.join(fit(parts, [loop, slow, instructions, local, live], settings.hint_width))


def _fully_unrolled(analysis: FileAnalysis, use: CompiledFunction, explanation: Explanation) -> set[int]:
    """A machine loop whose own loop is not known may be any whose lines it holds."""
    code, system, in_loops = explanation.code, use.binary.sources.system, set[int]()
    for each in explanation.loops:
        chains = [each.loop.chain] if each.source else [code.costs[slot].chain for slot in each.loop.costs]
        places = [each.place, *(place for chain in chains for place in frames(use.function, chain, system))]
        in_loops.update(place.line for place in places if place.file == analysis.path)
    return (
        fully_unrolled(analysis.outline, analysis.lines_of(use), in_loops) if code.has_known_flow else set()
    )
