from collections.abc import Iterator

from cuda_lsp.analysis.lines import CompiledFunction
from cuda_lsp.ide.access_text import cost_text, stride_sentence
from cuda_lsp.ide.diagnostics.evidence import among, checked_accesses, matters, once
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.diagnostics.split_access import split_groups
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.kernel_accesses import KernelAccesses, PlacedAccess
from cuda_lsp.isa.opcode import Space
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_CODE = DiagnosticCode.UNCOALESCED
_LEAST_SECTORS = 8  # a few lanes cannot waste much


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    """Accesses of one array with the same waste have one cause: the way that lanes are laid over it."""
    for kernel, by_line in checked_accesses(analysis, _CODE):
        pieces = {each for _, group in split_groups(analysis, kernel, by_line) for each in group}
        causes: dict[object, list[tuple[int, PlacedAccess]]] = {}
        for line, placed in by_line.items():
            wasteful = (each for each in placed if each.access.space is Space.GLOBAL and matters(each))
            worst = next((each for each in wasteful if each not in pieces), None)
            if worst and worst.access.figure and worst.access.figure.cost >= _LEAST_SECTORS:
                array = kernel.array(worst)
                causes.setdefault((array or line, worst.access.site.kind, worst.access.lane_step), []).append(
                    (line, worst)
                )
        for alike in causes.values():
            yield from once(
                analysis,
                _CODE,
                [line for line, _ in alike],
                _message(kernel, min(alike, key=lambda each: each[0])[1]),
            )


def _message(kernel: KernelAccesses, placed: PlacedAccess) -> str:
    access, array = placed.access, kernel.array(placed)
    what = f"A warp's {access.site.kind}{f' of {array.name}' if array else ''} takes {cost_text(access)}"
    why = stride_sentence(kernel, placed)
    if not why and access.lane_step and abs(access.lane_step) > access.site.size:
        why = f"Lanes are {abs(access.lane_step):,} B apart."
    cure = "Let neighbouring lanes take neighbouring elements, if need be by way of shared memory."
    if access.lane_step in (8, 16, 32) and access.stride is None:
        cure = "Let neighbouring lanes take neighbouring elements, or move each lane's as one vector."
    return " ".join(
        filter(
            None,
            [
                f"{what}{among(CompiledFunction(kernel.instance.function, kernel.instance.binary), 1)}.",
                why,
                cure,
            ],
        )
    )


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="A global access that moves about four times the sectors it needs, or twice inside a loop.",
    not_given_for="A stride that is an unknown argument, unless the address also walks along that row. "
    "The hint shows those too.",
    checks={Basis.MACHINE_CODE: _check},
)
