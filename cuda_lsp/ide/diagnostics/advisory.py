from collections.abc import Iterator

from cuda_lsp.ide.advisories import AdvisoryKind, advisory_for
from cuda_lsp.ide.diagnostics.evidence import placed_notes
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.figures import Severity


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    for note, function, line, token in placed_notes(analysis):
        if (advisory := advisory_for(note.message)) is None:
            continue
        if advisory.kind is AdvisoryKind.SETMAXNREG and (not function.code or function.code.register_split):
            continue  # the message names no function, so only the machine code tells which one it means
        definition = analysis.outline.definition_at(line)
        if advisory.kind is AdvisoryKind.LAUNCH_BOUNDS and definition and definition.bounds:
            line, token = analysis.outline.line_at(definition.bounds[0]), "__launch_bounds__"
        yield Finding(line, f"{advisory.summary.rstrip('.')}. {advisory.advice}", token, kernel=function)


RULE = Rule(
    severity=Severity.WARNING,
    given_for="Serialized wgmma, ignored `setmaxnreg`, ignored launch bounds, an adjusted `-maxrregcount`.",
    checks={Basis.FIGURES: _check},
)
