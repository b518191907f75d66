import re
from collections.abc import Iterator

from cuda_lsp.analysis.memory_model import AccessKind
from cuda_lsp.ide.diagnostics.evidence import checked_accesses, once
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.kernel_accesses import KernelAccesses, PlacedAccess
from cuda_lsp.isa.opcode import Space
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_CODE = DiagnosticCode.GENERIC_ACCESS
_TEXT = "The compiler has lost that this pointer is to shared memory, so it uses slower generic accesses."
_THROUGH_AN_INTEGER = re.compile(r"\bu?intptr_t\b")
_CURES = frozendict(
    {
        True: "That happens when a pointer passes through an integer: add an offset to the pointer itself.",
        False: "Derive it from the array by pointer arithmetic, or say __builtin_assume(__isShared(p)).",
    }
)


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    outline = analysis.outline
    for kernel, by_line in checked_accesses(analysis, _CODE):
        if lines := [
            line for line, placed in by_line.items() if any(_is_lost(kernel, each) for each in placed)
        ]:
            function = outline.definition_at(min(lines))
            cast = function and _THROUGH_AN_INTEGER.search(outline.masked, function.body, function.end)
            yield from once(analysis, _CODE, lines, f"{_TEXT} {_CURES[bool(cast)]}")


def _is_lost(kernel: KernelAccesses, placed: PlacedAccess) -> bool:
    """Some of the toolkit's own functions take a generic address whatever they are given."""
    access, function = placed.access, kernel.instance.function
    if not (access.may_be_shared and access.site.space is Space.GENERIC and function.code):
        return False
    innermost = (function.places[at].file for at in function.code.costs[placed.cost].chain[:1])
    is_own = all(map(kernel.instance.binary.sources.is_users, innermost))
    return is_own and access.site.kind is not AccessKind.ATOMIC


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="A generic load or store whose address was made from a shared one: once for each kernel.",
    not_given_for="A pointer that comes from memory, or that may as well be global. The toolkit's own "
    "accesses.",
    checks={Basis.MACHINE_CODE: _check},
)
