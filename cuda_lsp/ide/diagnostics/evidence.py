"""What several rules look for: the functions to check, and the lines of ptxas's notes."""

from collections.abc import Iterable, Iterator

from cuda_lsp.analysis.lines import CompiledFunction, frames
from cuda_lsp.ide.diagnostics.rule import Finding
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.kernel_accesses import KernelAccesses, PlacedAccess
from cuda_lsp.ide.types import count
from cuda_lsp.model.binary import Function, Note, Place, Related
from cuda_lsp.model.code import Code
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.syntax.names import parse_name, short_name

_MAX_RELATED = 20


def among(use: CompiledFunction, instances: int) -> str:
    """Names the instance that fares worst, if there are several."""
    name = parse_name(use.function.symbol)
    more = f" and {count(instances - 1, 'more instance')}" if instances > 1 else ""
    return f" in {short_name(name)}{more}" if name.arguments or more else ""


def checked_uses(analysis: FileAnalysis, code: DiagnosticCode) -> Iterator[tuple[CompiledFunction, Code]]:
    for use in analysis.uses:
        if use.function.code and not analysis.allows(use.function, code):
            yield use, use.function.code


def placed_notes(analysis: FileAnalysis) -> Iterator[tuple[Note, Function, int, str]]:
    """Each note with its function, its line, and its token there."""
    for use in analysis.uses:
        function = use.function
        for note in function.assembled.notes:
            own = [*frames(function, note.chain, use.binary.sources.system), function.place]
            lines = [place.line for place in own if place.file == analysis.path] or [
                group.line
                for group in analysis.groups
                if any(e.function is function for e in group.instances)
            ]
            if lines:
                yield note, function, lines[0], "" if note.chain else parse_name(function.symbol).base


def checked_accesses(
    analysis: FileAnalysis, code: DiagnosticCode
) -> Iterator[tuple[KernelAccesses, dict[int, list[PlacedAccess]]]]:
    """Of the instances that are shown, by line."""
    for instance in analysis.shown_instances if "-G" not in analysis.binary.command.flags else ():
        if not analysis.allows(instance.function, code):
            kernel = analysis.accesses(instance)
            yield kernel, kernel.by_line(analysis.path)


def matters(placed: PlacedAccess) -> bool:
    """About four times the ideal, or twice inside a loop."""
    return placed.access.is_certain and placed.access.ratio >= (2 if placed.in_loop else 3.5)


def once(
    analysis: FileAnalysis, code: DiagnosticCode, lines: Iterable[int], message: str
) -> Iterator[Finding]:
    """One cause on several lines: the first gets the finding, and an `allow` on any of them silences it."""
    first, *others = every = sorted(set(lines))
    if not any((line, code) in analysis.allowances for line in every):
        related = (Related(Place(analysis.path, line), "here too") for line in others[:_MAX_RELATED])
        yield Finding(first, message, related=tuple(related))
