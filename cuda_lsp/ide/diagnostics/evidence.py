"""What several rules look for: lines with tagged instructions, and the lines of ptxas's notes."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from cuda_lsp.analysis.lines import CompiledFunction, LineCost, costs_with_frames, frames
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.types import count
from cuda_lsp.model.binary import Function, Note, Place
from cuda_lsp.model.code import Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.syntax.names import parse_name, short_name


class TaggedLine(Struct, frozen=True):
    line: int
    code: str  # its text, without comments and literals
    cost: LineCost  # of the instance that fares worst there
    where: str  # names that instance, if there are several


def tagged_lines(
    analysis: FileAnalysis, code: DiagnosticCode, tags: Collection[Tag], *, with_inlined: bool = False
) -> Iterator[TaggedLine]:
    """`with_inlined` adds what was inlined into a line from other files."""
    found: dict[int, list[tuple[LineCost, CompiledFunction]]] = {}
    for use in analysis.uses:
        if not analysis.allows(use.function, code):
            for line, cost in _costs(analysis.path, use, frozenset(tags), with_inlined).items():
                found.setdefault(line, []).append((cost, use))
    for line, costs in found.items():
        cost, use = max(costs, key=lambda each: sum(each[0].counts[tag] for tag in tags))
        name = parse_name(use.function.symbol)
        among = f" and {count(len(costs) - 1, 'more instance')}" if len(costs) > 1 else ""
        where = f" in {short_name(name)}{among}" if name.arguments or among else ""
        yield TaggedLine(line, "".join(analysis.outline.masked_lines[line - 1 : line]), cost, where)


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


def _costs(path: str, use: CompiledFunction, tags: frozenset[Tag], with_inlined: bool) -> dict[int, LineCost]:
    function, lines = use.function, dict[int, LineCost]()
    if function.code and not all(tags.isdisjoint(cost.counts) for cost in function.code.costs):
        for cost, own in costs_with_frames(function, use.binary.sources.system):
            here = next((place.line for place in own if place.file == path), None)
            is_own = here and cost.chain and function.places[cost.chain[0]] == Place(path, here)
            if here and (is_own or with_inlined) and not tags.isdisjoint(cost.counts):
                lines.setdefault(here, LineCost()).add(cost)
    return lines
