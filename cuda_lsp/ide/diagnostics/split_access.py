import re
from collections.abc import Iterator

from cuda_lsp.ide.diagnostics.evidence import checked_accesses, once
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.kernel_accesses import KernelAccesses, PlacedAccess
from cuda_lsp.ide.line_hints import loops_by_line
from cuda_lsp.isa.opcode import Space
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_CODE = DiagnosticCode.SPLIT_ACCESS
_WIDEST = 16
_COPIES = re.compile(r"\bmemcpy\b|^[^-+/%]*[\w\]] *= *\*?\s*[\w.>-]+(?:\[[^;]*\])? *;")


def split_groups(
    analysis: FileAnalysis, kernel: KernelAccesses, by_line: dict[int, list[PlacedAccess]]
) -> Iterator[tuple[int, list[PlacedAccess]]]:
    """The pieces of one copy lie side by side, and fill the distance to the next lane's."""
    instance = kernel.instance
    for line, placed in by_line.items():
        groups: dict[object, list[PlacedAccess]] = {}
        for each in placed:
            site, step, first = each.access.site, each.access.lane_step, each.access.first_address
            if (
                site.space is Space.GLOBAL
                and step
                and first is not None
                and site.size < _widest(step)
                and step % 8 == 0
            ):
                groups.setdefault((site.kind, site.size, step, first // step), []).append(each)
        whole = [
            group
            for group in groups.values()
            if len({each.access.first_address for each in group}) * group[0].access.site.size
            == group[0].access.lane_step
        ]
        if whole and _COPIES.search(
            re.sub(r"\[[^\]]*\]", "[]", analysis.outline.masked_lines[line - 1]).strip()
        ):
            # An unrolled loop over elements gives the same instructions, but is no struct.
            rolled = loops_by_line(analysis.explain(instance.function, instance.binary), analysis.path)
            if all(each.line in rolled for each in analysis.outline.loops_around.get(line, ())):
                yield from ((line, each) for each in whole)


def _widest(size: int) -> int:
    """The widest vector that the size is a multiple of."""
    return min(size & -size, _WIDEST)


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    for kernel, by_line in checked_accesses(analysis, _CODE):
        causes: dict[tuple[int, int, bool], list[int]] = {}
        for line, (first, *_) in split_groups(analysis, kernel, by_line):
            is_memcpy = "memcpy" in analysis.outline.masked_lines[line - 1]
            causes.setdefault((first.access.lane_step or 0, first.access.site.size, is_memcpy), []).append(
                line
            )
        for (size, piece, is_memcpy), lines in causes.items():
            widest = _widest(size)
            cure = f"Give its type alignas({widest})."
            if is_memcpy:
                cure = f"If the address is a multiple of {widest}, copy through a pointer to a vector type."
            text = f"{size} B are moved in {size // piece} pieces, since their alignment is not known."
            yield from once(analysis, _CODE, lines, f"{text} {cure}")


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="A struct or a `memcpy` whose bytes go to or from global memory in narrow pieces.",
    not_given_for="One member of a struct, a loop over elements, or a size that no vector has.",
    checks={Basis.MACHINE_CODE: _check},
)
