from collections.abc import Iterator

from cuda_lsp.analysis.lines import CompiledFunction
from cuda_lsp.ide.diagnostics.evidence import among, checked_uses
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.explanation import Local
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.local_text import subject, why
from cuda_lsp.model.binary import Place, Related
from cuda_lsp.model.code import Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_CODE = DiagnosticCode.LOCAL_MEMORY
_MAX_RELATED = 20


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    """A variable has an object in each instance, and at each place where its function is inlined."""
    copies: dict[tuple[int, str | None], list[tuple[Local, CompiledFunction]]] = {}
    for use, code in checked_uses(analysis, _CODE) if "-G" not in analysis.binary.command.flags else ():
        if any(each.kind is Tag.ARRAY for each in code.locals):
            for local in analysis.explain(use.function, use.binary).locals:
                if local.object.kind is Tag.ARRAY and (line := _line(analysis, use, local)):
                    copies.setdefault((line, local.name), []).append((local, use))
    for (line, name), alike in copies.items():
        places = {place for local, _ in alike for own in local.uses for place in own}
        if any((each.line, _CODE) in analysis.allowances for each in places if each.file == analysis.path):
            continue
        local, use = max(alike, key=lambda each: each[0].size)
        explanation = analysis.explain(use.function, use.binary)
        used = sorted({explanation.users_place(own) for own in local.uses} - {Place(analysis.path, line)})
        where = among(use, len({id(each) for _, each in alike}))
        what = f"{subject(local)} takes {local.size:,} B of local memory{where}."
        yield Finding(
            line,
            f"{what} {why(explanation, local, analysis.path)}".rstrip(),
            name or "",
            related=tuple(Related(each, "it is used here") for each in used[:_MAX_RELATED]),
        )


def _line(analysis: FileAnalysis, use: CompiledFunction, local: Local) -> int | None:
    """Its declaration's. Else that of its cause, unless it is all a library's affair."""
    if local.declared and local.declared.file == analysis.path:
        return local.declared.place.line
    own = next(filter(None, [local.cause, *local.uses]), [])
    is_users = local.declared or (own and use.binary.sources.is_users(own[0].file))
    is_kernels_file = use.function.place.file == analysis.path
    here = [each.line for each in own if each.file == analysis.path]
    return here[0] if here and is_users and (is_kernels_file or not local.declared) else None


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="Your array, struct or parameter in local memory: once, on its declaration, with its uses "
    "as related information. "
    "An `allow` on any of those lines silences it.",
    not_given_for="Single variables, saved registers, `printf` buffers and maths slow paths, "
    "which hovers explain. Anything under `-G`.",
    checks={Basis.MACHINE_CODE: _check},
)
