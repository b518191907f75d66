from collections.abc import Iterator

from cuda_lsp.analysis.lines import CompiledFunction, LineCost, costs_with_frames
from cuda_lsp.ide.diagnostics.evidence import among, checked_uses
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.register_text import spilled_text
from cuda_lsp.ide.types import accesses, spill_sizes
from cuda_lsp.model.code import Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.names import parse_name, short_name


def _marked(analysis: FileAnalysis) -> Iterator[Finding]:
    """With what was inlined into a line from other files."""
    found: dict[int, list[tuple[LineCost, list[int], CompiledFunction]]] = {}
    for use, code in checked_uses(analysis, DiagnosticCode.SPILL):
        lines: dict[int, tuple[LineCost, list[int], CompiledFunction]] = {}
        for slot, (cost, own) in enumerate(
            costs_with_frames(use.function, use.binary.sources.system) if code.spills else ()
        ):
            here = next((place.line for place in own if place.file == analysis.path), None)
            if here and (Tag.SPILL_STORE in cost.counts or Tag.SPILL_LOAD in cost.counts):
                total, slots, _ = lines.setdefault(here, (LineCost(), [], use))
                total.add(cost)
                slots.append(slot)
        for line, each in lines.items():
            found.setdefault(line, []).append(each)
    for line, alike in found.items():
        total, slots, use = max(alike, key=lambda each: each[0].spills)
        what = spilled_text(analysis.explain(use.function, use.binary).spilled(slots), analysis.path)
        yield Finding(line, _message(total, among(use, len(alike))) + (f" Spilled: {what}." if what else ""))


def _message(cost: LineCost, where: str) -> str:
    counts, looped = cost.counts, cost.counts[Tag.SPILL_IN_LOOP]
    amounts = accesses(counts[Tag.SPILL_STORE], counts[Tag.SPILL_LOAD])
    kind = "Spills to shared memory" if counts[Tag.SPILL_TO_SHARED] == cost.spills else "Spills"
    if 0 < looped < cost.spills:
        return f"{kind}: {amounts}{where}; {looped} of them inside a loop."
    return f"{kind} {'inside a loop' if looped else 'outside loops'}: {amounts}{where}."


def _unmarked(analysis: FileAnalysis) -> Iterator[Finding]:
    """Only a kernel's: those of a called function are the registers that it saves for its caller."""
    for function in (use.function for use in analysis.uses):
        resources, is_marked = function.resources, function.code and function.code.spills
        if (
            function.is_kernel
            and function.place.file == analysis.path
            and resources.spill_stores > 0
            and not is_marked
        ):
            text = f"Spills: {spill_sizes(resources)}; this toolkit does not mark their lines."
            yield Finding(function.place.line, text, parse_name(function.symbol).base, kernel=function)


def _on_other_architectures(analysis: FileAnalysis) -> Iterator[Finding]:
    """Once for a kernel, since the lines on screen are another architecture's."""
    for group in analysis.groups:
        spilling = [each for each in group.everywhere if each.function.resources.spill_stores > 0]
        shown = {each.key for each in spilling if each.binary.arch == analysis.binary.arch}
        if others := [each for each in spilling if each.key not in shown]:
            worst, archs = others[0], " and ".join(sorted({each.binary.arch for each in others}))
            name = f" in {short_name(worst.name)}" if worst.name.arguments else ""
            text = f"Spills on {archs}: {spill_sizes(worst.function.resources)}{name}."
            yield Finding(
                group.line,
                f"{text} Show {worst.binary.arch} to see where.",
                worst.name.base,
                kernel=worst.function,
            )


RULE = Rule(
    severity=Severity.WARNING,
    given_for="Each line with an instruction that ptxas marks as a spill, with the values that it moves. "
    "A spill on another configured architecture is flagged on the kernel's name.",
    not_given_for="Registers that a called function saves, and any other use of local memory.",
    checks={
        Basis.MACHINE_CODE: lambda analysis: [
            *_marked(analysis),
            *_unmarked(analysis),
            *_on_other_architectures(analysis),
        ]
    },
)
