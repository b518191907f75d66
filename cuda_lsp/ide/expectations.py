"""`expect no-spill, regs<=168`: reading such terms, holding kernels to them, and writing them."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.lookup import is_named
from cuda_lsp.model.binary import LinkEffect
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.syntax.annotations import Annotation
from cuda_lsp.syntax.names import short_name

_TERM = re.compile(
    r"no-spills?|(regs)\s*<=\s*(\d+)|(smem|stack)\s*<=\s*(\d+)\s*(KB?|B)?|(occupancy)\s*>=\s*(\d+(?:\.\d+)?)%?",
    re.I,
)
_FIGURES_OF = {
    "no-spill": {LinkEffect.SPILLS},
    "regs": {LinkEffect.REGISTERS},
    "smem": {LinkEffect.SHARED_MEMORY},
    "stack": {LinkEffect.STACK},
    "occupancy": {LinkEffect.REGISTERS, LinkEffect.SHARED_MEMORY},
}
_USAGE = "Use no-spill, regs<=N, smem<=N, stack<=N or occupancy>=N, with commas between."


class Breach(Struct, frozen=True):
    line: int
    message: str


def breaches(analysis: FileAnalysis) -> Iterator[Breach]:
    for annotation in analysis.annotations:
        for message in _annotation_problems(analysis, annotation):
            yield Breach(annotation.line, message)
    for rule in analysis.policy.expectations:
        for group in analysis.groups:
            named = [each for each in group.everywhere if is_named(each.function, rule.kernel)]
            for message in _problems(rule.expect, named) if named else ():
                yield Breach(group.line, f"{message} (from {rule.source})")


def current_terms(group: KernelGroup) -> str:
    """The tightest terms that all its instances meet."""
    instances = group.everywhere
    terms = [] if any(each.spill for each in instances) else ["no-spill"]
    terms.append(f"regs<={max(each.registers for each in instances)}")
    percents = [each.launch_occupancy.occupancy.percent for each in instances if each.launch_occupancy]
    if len(percents) == len(instances):
        terms.append(f"occupancy>={round(min(percents))}")
    sizes = {"smem": max(each.smem for each in instances), "stack": max(each.stack for each in instances)}
    return ", ".join([*terms, *(f"{name}<={size}" for name, size in sizes.items() if size)])


def _annotation_problems(analysis: FileAnalysis, annotation: Annotation) -> Iterator[str]:
    if annotation.verb == "allow":
        codes = annotation.codes or [""]
        if unknown := [code for code in codes if code not in DiagnosticCode]:
            yield f"Cannot allow '{unknown[0]}'. The codes are {', '.join(DiagnosticCode)}."
    elif annotation.verb != "expect":
        yield f"Unknown instruction '{annotation.verb}'. Use expect or allow."
    else:
        function = annotation.function
        lines = range(function.first_line, function.line + 1) if function else (annotation.target,)
        groups = [analysis.group_by_line[line] for line in lines if line in analysis.group_by_line]
        # A kernel can be missing from this unit: a template, or one that the preprocessor leaves out.
        if not groups and not (function and (function.is_kernel or function.is_template)):
            yield "This expectation is not above a kernel."
        yield from _problems(annotation.text, [each for group in groups for each in group.everywhere])


def _problems(terms: str, instances: Sequence[Instance]) -> Iterator[str]:
    for term in (term.strip() for term in terms.split(",")):
        found = _TERM.fullmatch(term)
        if found is None:
            yield f"Cannot read the expectation '{term}'. {_USAGE}"
            continue
        broken = [
            (each, problem)
            for each in instances
            if (problem := _problem(found, each) or _open_to_linking(found, each))
        ]
        if broken:
            (instance, problem), others = broken[0], len(broken) - 1
            more = f", and {others} more" if others else ""
            name = short_name(instance.name)
            yield f"Expected {term}, but {name} {problem} on {instance.binary.arch}{more}."


def _problem(term: re.Match[str], instance: Instance) -> str | None:
    if term[1]:
        return f"uses {instance.registers} registers" if instance.registers > int(term[2]) else None
    if term[3]:
        size = instance.smem if term[3].lower() == "smem" else instance.stack
        limit = int(term[4]) * (1024 if (term[5] or "").upper().startswith("K") else 1)
        return f"uses {size} B of {term[3]}" if size > limit else None
    if term[6]:
        if instance.launch_occupancy is None:
            return "has no known occupancy (it needs __launch_bounds__ or a constant launch)"
        # A hint shows it rounded, and that figure holds too.
        percent = instance.launch_occupancy.occupancy.percent
        return (
            f"reaches {instance.launch_occupancy.text}"
            if max(percent, round(percent)) < float(term[7])
            else None
        )
    return f"spills {instance.spill} B" if instance.spill else None


def _open_to_linking(term: re.Match[str], instance: Instance) -> str | None:
    figures = _FIGURES_OF[(term[1] or term[3] or term[6] or "no-spill").lower()]
    if open_figures := sorted(figures & instance.function.link_effects):
        return f"is not linked yet, and linking can raise its {' and '.join(open_figures)}"
    return None
