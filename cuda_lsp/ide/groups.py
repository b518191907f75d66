"""Which kernels each line of a file stands for."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from cuda_lsp.analysis.instances import Instance, is_alike, worst_first
from cuda_lsp.syntax.distinguish import distinguish
from cuda_lsp.syntax.outline import Definition, Outline


class KernelGroup:
    """The kernels that one line stands for."""

    def __init__(
        self, key: str, line: int, definition: Definition | None, everywhere: list[Instance], arch: str
    ):
        self.key = key  # stays the same through edits
        self.line = line
        self.definition = definition  # None where a macro or a library defines the kernel
        self.everywhere = worst_first(everywhere)
        self.instances = [each for each in self.everywhere if each.binary.arch == arch]

    @cached_property
    def labels(self) -> dict[str, str]:
        """For each instance's key, only what tells it from the others."""
        names = {each.key: each.name for each in self.everywhere}
        labels = dict(zip(names, distinguish(list(names.values()), 48), strict=True))
        if any(each.is_of_its_unit for each in self.everywhere):
            return {e.key: f"{labels[e.key] or e.name.base} in {e.unit_name}" for e in self.everywhere}
        return labels


def groups_in(path: str, outline: Outline, instances: Iterable[Instance], arch: str) -> list[KernelGroup]:
    """Only lines that have an instance for the shown architecture."""
    by_line: dict[int, dict[tuple[str, str], Instance]] = {}
    for each in instances:
        if line := _anchor(path, outline, each):
            known = by_line.setdefault(line, {})
            # A static kernel in a header is compiled by each unit, perhaps with other macros.
            if not is_alike(known.setdefault((each.key, each.binary.arch), each).function, each.function):
                apart = each.of_its_unit()
                known.setdefault((apart.key, apart.binary.arch), apart)
    groups, seen = [], Counter[str]()
    for line, found in sorted(by_line.items()):
        if shown := [each for each in found.values() if each.binary.arch == arch]:
            name = min(shown, key=lambda each: each.name.qualified).name
            definition = outline.definition_at(line, name.base)
            if definition and not (definition.name == name.base or definition.is_kernel):
                definition = None
            seen[name.qualified] += 1
            key = f"{name.qualified}#{seen[name.qualified]}"
            groups.append(KernelGroup(key, line, definition, list(found.values()), arch))
    return groups


def _anchor(path: str, outline: Outline, instance: Instance) -> int | None:
    """The kernel's own line; for a library's kernel, the user's code that it runs or that launches it."""
    place, sources = instance.function.place, instance.binary.sources
    if place.file == path:
        return min(place.line, len(outline.lines))
    if sources.is_users(place.file):
        return None
    own = (
        each for each in instance.function.places if each.file in sources.own and sources.is_users(each.file)
    )
    if (run := next(own, None)) is None:
        site = dict(instance.binary.sites).get(place)
        return outline.statement_line(site.line) if site and site.file == path else None
    if run.file != path:
        return None
    definition = outline.definition_at(run.line)
    return definition.line if definition and definition.is_device else run.line
