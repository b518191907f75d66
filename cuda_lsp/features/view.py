"""One file as a set of builds saw it. Every feature starts from here."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from cuda_lsp.analysis import functions as device
from cuda_lsp.analysis.instances import Instance, instances_of, match, worst_first
from cuda_lsp.analysis.lines import LineCost, by_line_of, spill_bytes
from cuda_lsp.model.build import Build, Function, Place, Stage
from cuda_lsp.parse.annotations import annotations
from cuda_lsp.parse.distinguish import distinguish
from cuda_lsp.parse.outline import Definition, outline
from cuda_lsp.parse.preprocessed import is_library
from cuda_lsp.settings import FilePolicy


class Group:
    """The kernels that one line stands for."""

    def __init__(
        self, key: str, line: int, definition: Definition | None, everywhere: list[Instance], arch: str
    ):
        self.key = key  # stays the same through edits
        self.line = line
        self.definition = definition  # None where a macro or a library defines the kernel
        self.everywhere = worst_first(everywhere)
        self.instances = [each for each in self.everywhere if each.build.arch == arch]

    @cached_property
    def labels(self) -> dict[str, str]:
        """For each instance's key, only what tells it from the others."""
        names = {each.key: each.name for each in self.everywhere}
        return dict(zip(names, distinguish(list(names.values()), 48), strict=True))


class Use(Struct, frozen=True):
    """The compiled function whose costs are shown on some lines."""

    function: Function
    build: Build


class FileView:
    """`builds` all saw this text. The first is the one that is shown; the others add instances."""

    def __init__(
        self,
        path: str,
        text: str,
        builds: Sequence[Build],
        *,
        policy: FilePolicy | None = None,
        selection: Mapping[str, str] | None = None,
        baseline: Build | None = None,
        alone: Build | None = None,
    ) -> None:
        self.path, self.text, self.builds = path, text, builds
        self.build = builds[0]
        self.policy, self._selection = policy or FilePolicy(), selection or {}
        self.baseline, self._alone = baseline, alone
        self.outline = outline(text)
        self.annotations = annotations(self.outline)
        self.has_figures = self.build.stage >= Stage.FIGURES and (
            not self.build.failed or bool(self.build.functions)
        )
        self.has_lines = self.build.stage >= Stage.LINES and not self.build.failed
        self.instances = [instances_of(build) for build in builds]
        self.groups = self._groups()
        self._lines: dict[int, dict[int, LineCost]] = {}

    def selected(self, group: Group) -> Instance:
        wanted = self._selection.get(group.key)
        return next((each for each in group.instances if each.key == wanted), group.instances[0])

    def group_at(self, line: int) -> Group | None:
        """The group of this line, or of the kernel that holds it."""
        definition = self.outline.definition_at(line)
        holding = (group for group in self.groups if definition and group.definition == definition)
        return next((group for group in self.groups if group.line == line), None) or next(holding, None)

    @cached_property
    def before(self) -> dict[str, Instance]:
        """The baseline's instance for each key."""
        return match(instances_of(self.baseline), self.instances[0]) if self.baseline else {}

    @cached_property
    def uses(self) -> list[Use]:
        """Everything compiled for the shown architecture, once each."""
        found: dict[str, Use] = {}
        for build in self.builds:
            for function in build.functions if build.arch == self.build.arch else ():
                found.setdefault(function.symbol, Use(function, build))
        return list(found.values())

    def lines_of(self, use: Use) -> dict[int, LineCost]:
        if id(use.function) not in self._lines:
            self._lines[id(use.function)] = by_line_of(self.path, use.function, use.build.sources.system)
        return self._lines[id(use.function)]

    @cached_property
    def use_by_line(self) -> dict[int, Use]:
        """A source function's lines all show one kernel: a selected one that runs it, else the worst."""
        chosen = {id(self.selected(group).function) for group in self.groups}

        def rank(use: Use) -> tuple[bool, int, int]:
            return (
                id(use.function) in chosen,
                spill_bytes(use.function),
                use.function.resources.registers or 0,
            )

        owners: dict[int, Definition | int] = {}
        taken: dict[Definition | int, Use] = {}
        found: dict[int, Use] = {}
        for use in sorted((use for use in self.uses if use.function.code), key=rank, reverse=True):
            for place in use.function.places:
                if place.file == self.path and place.line not in found:
                    if place.line not in owners:
                        owners[place.line] = self.outline.definition_at(place.line) or place.line
                    if taken.setdefault(owners[place.line], use) is use:
                        found[place.line] = use
        return found

    def cost_at(self, line: int) -> tuple[Use, LineCost] | None:
        use = self.use_by_line.get(line)
        cost = self.lines_of(use).get(line) if use else None
        return (use, cost) if use and cost else None

    def wanted_alone(self) -> tuple[Place, ...]:
        """The functions that nothing calls, and that can be compiled on their own."""
        lines = {place.line for use in self.uses for place in use.function.places if place.file == self.path}
        return device.standing_alone(self.path, self.outline, lines)

    @cached_property
    def device_functions(self) -> list[device.DeviceFunction]:
        called = device.called_functions(self.path, self.outline, [use.function for use in self.uses])
        alone = device.called_functions(self.path, self.outline, self._alone.functions) if self._alone else {}
        kernels = {group.definition for group in self.groups}
        reached = {
            use.function.places[index]
            for use in self.uses
            for index in list(use.function.definitions.values())[1:]
        }
        found = []
        for each in self.outline.definitions:
            if each.is_kernel or each in kernels:
                continue
            span = range(each.line, each.last_line + 1)
            use = next((self.use_by_line[line] for line in span if line in self.use_by_line), None)
            inlines = use and use.function.place != Place(self.path, each.line)
            sites = device.inlined_copies(self.path, each, use.function, use.build) if use and inlines else []
            if each in called and (Place(self.path, each.line) in reached or not sites):
                kind = "called" if Place(self.path, each.line) in reached else "alone"
                found.append(device.DeviceFunction(each, kind, called[each]))  # type: ignore[arg-type]
            elif sites and (
                each.is_device or "constexpr" in self.outline.masked[each.start : each.name_start]
            ):
                found.append(device.DeviceFunction(each, "inlined", sites=tuple(sites)))
            elif each in alone and use is None:
                found.append(device.DeviceFunction(each, "alone", alone[each]))
            elif each.is_device:
                found.append(device.DeviceFunction(each, "unused"))
        return found

    @property
    def unit_name(self) -> str:
        return os.path.basename(self.build.command.unit)

    def _groups(self) -> list[Group]:
        by_line: dict[int, dict[tuple[str, str], Instance]] = {}
        for instances in self.instances:
            for each in instances:
                if line := self._anchor(each):
                    by_line.setdefault(line, {}).setdefault((each.key, each.build.arch), each)
        groups, seen = [], Counter[str]()
        for line, found in sorted(by_line.items()):
            shown = [each for each in found.values() if each.build.arch == self.build.arch]
            if shown:
                name = min(shown, key=lambda each: each.name.qualified).name
                definition = self.outline.definition_at(line, name.base)
                seen[name.qualified] += 1
                key = f"{name.qualified}#{seen[name.qualified]}"
                own = (
                    definition
                    if definition and (definition.name == name.base or definition.is_kernel)
                    else None
                )
                groups.append(Group(key, line, own, list(found.values()), self.build.arch))
        return groups

    def _anchor(self, instance: Instance) -> int | None:
        """The kernel's own line; for a library's kernel, the user's code that it runs or that launches it."""
        place, sources = instance.function.place, instance.build.sources
        if place.file == self.path:
            return min(place.line, len(self.outline.lines))
        if place.file not in sources.system and not is_library(place.file):
            return None
        own = (
            each
            for each in instance.function.places
            if each.file in sources.own and not is_library(each.file)
        )
        if run := next(own, None):
            definition = self.outline.definition_at(run.line) if run.file == self.path else None
            return (
                definition.line if definition and definition.is_device else run.line * (run.file == self.path)
            )
        site = dict(instance.build.sites).get(place)
        return self.outline.statement_line(site.line) if site and site.file == self.path else None
