from collections.abc import Iterator

from cuda_lsp.analysis.machine_code import machine_function
from cuda_lsp.analysis.memory_model import AccessKind
from cuda_lsp.ide.diagnostics.evidence import checked_accesses
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.kernel_accesses import KernelAccesses, PlacedAccess
from cuda_lsp.isa.opcode import Kind, Space
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_CODE = DiagnosticCode.RELOAD
_WHY = (
    "again on every pass, since the loop's other accesses may touch it. Keep it in a local variable, "
    "or mark the pointers __restrict__ if they never overlap."
)
_ORDERING = frozenset({Kind.BARRIER, Kind.ATOMIC})


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    for kernel, by_line in checked_accesses(analysis, _CODE):
        for line, placed in by_line.items():
            if repeated := [
                each for each in placed if each.access.is_invariant and _is_for_aliasing(kernel, each)
            ]:
                stores = [each for each in repeated if each.access.site.kind is AccessKind.STORE]
                array = kernel.array((stores or repeated)[0])
                if array and "__restrict__" not in array.words and "volatile" not in array.words:
                    done = "stored" if stores else "loaded"
                    yield Finding(line, f"The same element of {array.name} is {done} {_WHY}", array.name)


def _is_for_aliasing(kernel: KernelAccesses, placed: PlacedAccess) -> bool:
    """It runs on every pass, nothing there orders memory, and an access of the other kind could meet it."""
    function, site = kernel.instance.function, placed.access.site
    loops = [each for each in function.code.loops if site.index in each.span] if function.code else []
    if site.space is not Space.GLOBAL or not loops:
        return False
    machine, span = machine_function(function), max(loops, key=lambda each: each.depth).span
    instruction, routine = machine.instructions[site.index], machine.routines[0]
    if instruction.guard or {"CONSTANT", "STRONG"} & {*instruction.modifiers} or not routine.dominators:
        return False
    if any(
        each.opcode.kind in _ORDERING or each.is_call for each in machine.instructions[span.start : span.stop]
    ):
        return False
    others = (
        each.access
        for each in kernel.all
        if each.access.site.index in span and each.access.space is Space.GLOBAL
    )
    return routine.dominators.dominates(*map(routine.graph.block_of, (site.index, span[-1]))) and any(
        each.site.kind is not site.kind and not each.is_invariant for each in others
    )


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="A global address that a loop reads or writes on every pass, since its pointers may alias.",
    not_given_for="Loops with barriers, atomics or calls, and `volatile` data.",
    checks={Basis.MACHINE_CODE: _check},
)
