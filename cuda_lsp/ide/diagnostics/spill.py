from collections.abc import Iterator

from cuda_lsp.analysis.lines import routine_symbol
from cuda_lsp.ide.diagnostics.evidence import tagged_lines
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.types import accesses, spill_sizes
from cuda_lsp.model.binary import Function
from cuda_lsp.model.code import Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.names import parse_name


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    marked = {each.line: each for each in _marked(analysis)}
    functions = (
        use.function for use in analysis.uses if not analysis.allows(use.function, DiagnosticCode.SPILL)
    )
    unmarked = {each.line: each for function in functions for each in _unmarked(analysis.path, function)}
    yield from (unmarked | marked).values()


def _marked(analysis: FileAnalysis) -> Iterator[Finding]:
    for each in tagged_lines(
        analysis, DiagnosticCode.SPILL, (Tag.SPILL_STORE, Tag.SPILL_LOAD), with_inlined=True
    ):
        counts, spills = each.cost.counts, each.cost.spills
        looped, amounts = counts[Tag.SPILL_IN_LOOP], accesses(counts[Tag.SPILL_STORE], counts[Tag.SPILL_LOAD])
        kind = "Spills to shared memory" if counts[Tag.SPILL_TO_SHARED] == spills else "Spills"
        if 0 < looped < spills:
            yield Finding(each.line, f"{kind}: {amounts}{each.where}; {looped} of them inside a loop.")
        else:
            place = "inside a loop" if looped else "outside loops"
            yield Finding(each.line, f"{kind} {place}: {amounts}{each.where}.")


def _unmarked(path: str, function: Function) -> Iterator[Finding]:
    """Spills that ptxas counts and no instruction is marked for go on the function's name."""
    figures = {callee.symbol: callee.resources for callee in function.assembled.callees}
    routines = function.code.routines if function.code else ()
    marked = {routine_symbol(function, each): each.marked_spill_bytes for each in routines}
    for symbol, resources in (figures | {function.symbol: function.resources}).items():
        total = resources.spill_stores + resources.spill_loads
        if total <= marked.get(symbol, 0) or symbol not in function.definitions:
            continue
        place = function.places[function.definitions[symbol]]
        if place.file == path and (symbol in marked or not function.code):
            why = "registers that it saves on entry and restores on return"
            if symbol == function.symbol and function.is_kernel:
                why = "this toolkit does not mark their lines"
            yield Finding(place.line, f"Spills: {spill_sizes(resources)}; {why}.", parse_name(symbol).base)


RULE = Rule(
    severity=Severity.WARNING,
    given_for="Each line with an instruction that ptxas marks as a spill. "
    "Registers that a called function saves are flagged on its name.",
    not_given_for="Any other use of local memory.",
    checks={Basis.MACHINE_CODE: _check},
)
