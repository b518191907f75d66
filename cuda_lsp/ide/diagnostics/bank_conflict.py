from collections.abc import Iterator

from cuda_lsp.analysis.lines import CompiledFunction
from cuda_lsp.ide.access_text import cost_text
from cuda_lsp.ide.diagnostics.evidence import among, checked_accesses, matters, once
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.kernel_accesses import PlacedAccess
from cuda_lsp.isa.opcode import Space
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_CODE = DiagnosticCode.BANK_CONFLICT
_WHY = "Lanes take different words of one bank, in turn. Pad the rows, or swizzle the index."


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    """The layout of an array is one cause, however many lines it hits."""
    for kernel, by_line in checked_accesses(analysis, _CODE):
        causes: dict[object, list[tuple[int, PlacedAccess]]] = {}
        for line, placed in by_line.items():
            if worst := next(
                (each for each in placed if each.access.space is Space.SHARED and matters(each)), None
            ):
                key = (
                    kernel.array(worst) or line,
                    worst.access.site.kind,
                    worst.access.lane_step,
                    worst.access.figure,
                )
                causes.setdefault(key, []).append((line, worst))
        for alike in causes.values():
            worst = min(alike, key=lambda each: each[0])[1]
            array, where = (
                kernel.array(worst),
                among(CompiledFunction(kernel.instance.function, kernel.instance.binary), 1),
            )
            what = worst.access.site.kind + (f" of {array.name}" if array else "")
            text = f"{cost_text(worst.access)} on this {what}{where}. {_WHY}"
            yield from once(analysis, _CODE, [line for line, _ in alike], text)


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="A shared access with a four-way conflict, or a two-way one inside a loop.",
    not_given_for="A conflict that rests on an unknown argument.",
    checks={Basis.MACHINE_CODE: _check},
)
