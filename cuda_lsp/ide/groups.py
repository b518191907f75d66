"""Which kernels each line of a file stands for."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from cuda_lsp.analysis.instances import Instance, is_alike, worst_first
from cuda_lsp.syntax.distinguish import distinguish, with_parameters
from cuda_lsp.syntax.outline import Definition, Outline


class KernelGroup:
    """The kernels that one line stands for."""

    def __init__(
        self,
        key: str,
        line: int,
        definition: Definition | None,
        everywhere: list[Instance],
        arch: str,
        parameters: Sequence[str] = (),
    ):
        self._parameters = parameters  # of its template
        self.key = key  # stays the same through edits
        self.line = line
        self.definition = definition  # None where a macro or a library defines the kernel
        self.everywhere = worst_first(everywhere)
        self.instances = [each for each in self.everywhere if each.binary.arch == arch]

    @cached_property
    def labels(self) -> dict[str, str]:
        """For each instance's key, only what tells it from the others."""
        names = {each.key: with_parameters(each.name, self._parameters) for each in self.everywhere}
        labels = dict(zip(names, distinguish(list(names.values()), 72), strict=True))
        if any(each.is_of_its_unit for each in self.everywhere):
            return {e.key: f"{labels[e.key] or e.name.base} in {e.unit_name}" for e in self.everywhere}
        return labels


def groups_in(path: str, outline: Outline, instances: Iterable[Instance], arch: str) -> list[KernelGroup]:
    """Only lines that have an instance for the shown architecture."""
    by_line: dict[int, dict[tuple[str, str], Instance]] = {}
    for each in instances:
        for line in _anchors(path, outline, each):
            known = by_line.setdefault(line, {})
            # A static kernel in a header is compiled by each unit, perhaps with other macros.
            if not is_alike(known.setdefault((each.key, each.binary.arch), each).function, each.function):
                apart = each.of_its_unit()
                known.setdefault((apart.key, apart.binary.arch), apart)
    groups, seen = [], Counter[str]()
    names = {
        line: min(shown, key=lambda each: (each.name.qualified, each.key)).name
        for line, found in by_line.items()
        if (shown := [each for each in found.values() if each.binary.arch == arch])
    }
    overloads = Counter(name.qualified for name in names.values())
    for line, found in sorted(by_line.items()):
        if name := names.get(line):
            definition = outline.definition_at(line, name.base)
            if definition and not (definition.name == name.base or definition.is_kernel):
                definition = None
            # By a number alone, an overload would take over the key of one that is deleted above it.
            stem = f"{name.qualified}({name.parameters})" if overloads[name.qualified] > 1 else name.qualified
            seen[stem] += 1
            key = f"{stem}#{seen[stem]}"
            parameters = outline.template_parameters(definition) if definition else ()
            groups.append(KernelGroup(key, line, definition, list(found.values()), arch, parameters))
    return groups


def _anchors(path: str, outline: Outline, instance: Instance) -> Iterator[int]:
    """The kernel's own line; for a library's kernel, the user's code that it runs or that launches it."""
    function, binary = instance.function, instance.binary
    place, sources = function.place, binary.sources
    if place.file == path:
        yield min(place.line, len(outline.lines))
    if place.file == path or sources.is_users(place.file):
        return
    run = [each for each in function.places if each.file in sources.own and sources.is_users(each.file)]
    here = [(each.line, outline.definition_at(each.line)) for each in run if each.file == path]
    struct = next(
        (each for _, each in here if each and each.class_line and _is_run(outline, each, instance)), None
    )
    if struct and struct.class_line:
        yield struct.class_line
    elif run and run[0].file == path:
        line, definition = here[0]
        yield definition.line if definition and definition.is_device else line
        return
    sites = [each.place for each in instance.launches.of(function) if sources.is_users(each.place.file)]
    # The front end tells only the first instantiation of a template, which may be another instance's.
    if not sites and (not run or sum(each.place == place for each in binary.kernels) == 1):
        sites = [site for kernel, site in binary.sites if kernel == place]
    yield from (outline.statement_line(each.line) for each in sites[:1] if each.file == path)


def _is_run(outline: Outline, member: Definition, instance: Instance) -> bool:
    """It is a static member of a class that the kernel has as a template argument."""
    name = re.search(r"\b(?:struct|class)\s+(\w+)", outline.masked_lines[(member.class_line or 1) - 1])
    is_static = re.search(r"\bstatic\b", outline.masked[member.start : member.name_start])
    return bool(name and is_static and re.search(rf"\b{name[1]}\b", instance.name.instance))
