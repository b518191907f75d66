"""Code actions that need no compile."""

from collections.abc import Sequence

from cuda_lsp.features.expectations import current_terms
from cuda_lsp.features.line_findings import DOUBLE_LITERAL
from cuda_lsp.features.shown import Action, Edit, Finding, Invocation
from cuda_lsp.features.view import FileView, Group
from cuda_lsp.parse.names import short_name

_MAX_INSTANCES = 6


def finding_actions(view: FileView, finding: Finding) -> list[Action]:
    actions = []
    if finding.code == "fp64":
        ends = [match.end() for match in DOUBLE_LITERAL.finditer(view.outline.masked_lines[finding.line - 1])]
        edits = tuple(Edit((finding.line, end), (finding.line, end), "f") for end in ends)
        actions += [Action("Add the f suffix", edits, fixes=finding)] if edits else []
    if finding.code != "expectation" and not (finding.code == "compile" and finding.severity == "error"):
        comment = f"allow {finding.code}"
        definition = view.outline.definition_at(finding.line)
        in_head = definition is not None and finding.line <= view.outline.line_at(definition.body)
        if not in_head and not "".join(view.outline.lines[finding.line - 2 : finding.line - 1]).endswith(
            "\\"
        ):
            actions.append(
                Action(
                    f"Allow {finding.code} on this line",
                    (_above(view, finding.line, comment),),
                    fixes=finding,
                )
            )
        if definition:
            edit = _above(view, _head_line(view, definition.line), comment)
            actions.append(Action(f"Allow {finding.code} in {definition.name}", (edit,), fixes=finding))
    return actions


def expect_action(view: FileView, group: Group) -> Action:
    terms = current_terms(group)
    line = _head_line(view, group.line) if group.definition else group.line
    edit = _above(view, line, f"expect {terms}")
    for each in view.annotations:
        if (
            each.verb == "expect"
            and line <= each.target <= group.line
            and view.outline.lines[each.line - 1][each.column :].startswith("//")
        ):
            end = len(view.outline.lines[each.line - 1])
            edit = Edit((each.line, each.column), (each.line, end), f"// cuda-lsp: expect {terms}")
    return Action(f"Expect {terms}", (edit,))


def command_actions(view: FileView, group: Group, archs: Sequence[str]) -> list[Action]:
    """Everything that a lens offers, for editors without lenses, and the choices of what to show."""
    target: dict[str, object] = {"kernel": group.key}
    others = [each for each in group.instances if each is not view.selected(group)]
    offers = [
        ("Show SASS", Invocation("showListing", target | {"kind": "sass"})),
        ("Show PTX", Invocation("showListing", target | {"kind": "ptx"})),
        ("Compare flags and architectures", Invocation("compare", target)),
        *(
            (
                f"Show instance {short_name(each.name)}",
                Invocation("selectInstance", target | {"instance": each.key}),
            )
            for each in others[:_MAX_INSTANCES]
        ),
        *(
            [("Show another instance…", Invocation("selectInstance", target))]
            if len(others) > _MAX_INSTANCES
            else []
        ),
        *(
            (f"Show architecture {arch}", Invocation("selectArch", {"arch": arch}))
            for arch in archs
            if arch != view.build.arch
        ),
        *(
            [("Compile through another unit…", Invocation("selectUnit"))]
            if view.build.command.unit != view.path
            else []
        ),
        ("Set the baseline to now", Invocation("setBaseline", {"to": "now"})),
        ("Set the baseline to git HEAD", Invocation("setBaseline", {"to": "HEAD"})),
    ]
    return [Action(title, command=command) for title, command in offers]


def _head_line(view: FileView, name_line: int) -> int:
    definition = view.outline.definition_at(name_line)
    return definition.first_line if definition else name_line


def _above(view: FileView, line: int, annotation: str) -> Edit:
    text = view.outline.lines[line - 1]
    return Edit((line, 0), (line, 0), f"{text[: len(text) - len(text.lstrip())]}// cuda-lsp: {annotation}\n")
