"""Code actions that need no compile."""

from collections.abc import Iterator, Sequence

from cuda_lsp.ide.diagnostics import RULES
from cuda_lsp.ide.expectations import current_terms, held_instances, mended_terms
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.types import Action, CommandLink, Diagnostic, Edit
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.names import short_name

_MAX_INSTANCES = 6


def diagnostic_actions(analysis: FileAnalysis, diagnostic: Diagnostic) -> Iterator[Action]:
    outline, line, code = analysis.outline, diagnostic.line, diagnostic.code
    if fixes := RULES[code].fixes:
        yield from fixes(analysis, diagnostic)
    if code is DiagnosticCode.EXPECTATION:
        yield from _mended_expectations(analysis, diagnostic)
    if code is DiagnosticCode.EXPECTATION or (
        code is DiagnosticCode.COMPILE and diagnostic.severity is Severity.ERROR
    ):
        return
    definition = outline.definition_at(line)
    in_head = definition is not None and line <= outline.line_at(definition.body)
    in_macro = line > 1 and outline.lines[line - 2].endswith("\\")
    if not (in_head or in_macro):
        yield Action(
            f"Allow {code} on this line", (_above(analysis, line, f"allow {code}"),), fixes=diagnostic
        )
    if definition:
        edit = _above(analysis, definition.first_line, f"allow {code}")
        yield Action(f"Allow {code} in {definition.name}", (edit,), fixes=diagnostic)


def expect_actions(analysis: FileAnalysis, group: KernelGroup) -> Iterator[Action]:
    if not (terms := current_terms(group.everywhere)):
        return
    line = group.definition.first_line if group.definition else group.line
    edit = _above(analysis, line, f"expect {terms}")
    for each in analysis.annotations:
        if each.verb == "expect" and line <= each.target <= group.line and each.column is not None:
            end = len(analysis.outline.lines[each.line - 1])
            edit = Edit((each.line, each.column), (each.line, end), f"// cuda-lsp: expect {terms}")
    yield Action(f"Expect {terms}", (edit,))


def _mended_expectations(analysis: FileAnalysis, diagnostic: Diagnostic) -> Iterator[Action]:
    for each in analysis.annotations:
        is_here = each.verb == "expect" and each.line == diagnostic.line
        if is_here and each.column is not None and (instances := held_instances(analysis, each)):
            terms, end = mended_terms(each.text, instances), len(analysis.outline.lines[each.line - 1])
            edit = Edit((each.line, each.column), (each.line, end), terms and f"// cuda-lsp: expect {terms}")
            title = f"Expect {terms} instead" if terms else "Remove this expectation"
            yield Action(title, (edit,), fixes=diagnostic)


def command_actions(analysis: FileAnalysis, group: KernelGroup, archs: Sequence[str]) -> Iterator[Action]:
    """Everything that a lens offers, for editors without lenses, and the choices of what to show."""
    yield _command("Show SASS", "showListing", kernel=group.key, kind="sass")
    yield _command("Show PTX", "showListing", kernel=group.key, kind="ptx")
    yield _command("Compare flags and architectures", "compare", kernel=group.key)
    selected = analysis.selected(group)
    others = [each for each in group.instances if each is not selected]
    for each in others[:_MAX_INSTANCES]:
        title = f"Show instance {short_name(each.name)}"
        yield _command(title, "selectInstance", kernel=group.key, instance=each.key)
    if len(others) > _MAX_INSTANCES:
        yield _command("Show another instance…", "selectInstance", kernel=group.key)
    for arch in archs:
        if arch != analysis.binary.arch:
            yield _command(f"Show architecture {arch}", "selectArch", arch=arch)
    if analysis.binary.command.unit != analysis.path:
        yield _command("Compile through another unit…", "selectUnit")
    yield _command("Set the baseline to now", "setBaseline", to="now")
    yield _command("Set the baseline to git HEAD", "setBaseline", to="HEAD")


def _command(title: str, name: str, **arguments: object) -> Action:
    return Action(title, command=CommandLink(name, arguments))


def _above(analysis: FileAnalysis, line: int, annotation: str) -> Edit:
    text = analysis.outline.lines[line - 1]
    return Edit((line, 0), (line, 0), f"{text[: len(text) - len(text.lstrip())]}// cuda-lsp: {annotation}\n")
