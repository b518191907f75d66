"""One file as a set of binaries saw it. Every feature starts from here."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain

from cuda_lsp.analysis import functions as device
from cuda_lsp.analysis.instances import Instance, instances_of, match
from cuda_lsp.analysis.lines import (
    CompiledFunction,
    LineCost,
    by_line_of,
    main_loop,
    spill_bytes,
    usual_loops,
)
from cuda_lsp.ide.explanation import Explanation
from cuda_lsp.ide.groups import KernelGroup, groups_in
from cuda_lsp.ide.kernel_accesses import KernelAccesses, PlacedAccess
from cuda_lsp.ide.measurements import KernelMeasurements, MatchedProfile, Measure
from cuda_lsp.ide.outlines import Outlines
from cuda_lsp.ide.provenance import provenance
from cuda_lsp.model.binary import Binary, Function, Place, Stage
from cuda_lsp.model.code import Chain, Loop
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Resources
from cuda_lsp.settings import FilePolicy
from cuda_lsp.syntax.annotations import allowances, annotations
from cuda_lsp.syntax.line_map import LineMap
from cuda_lsp.syntax.outline import Definition, outline


class FileAnalysis:
    """`binaries` all saw this text. The first is the one that is shown; the others add instances.

    `text_of` reads the other files. `refused` has, for each architecture that could not be compiled for at
    all, the reason.
    """

    def __init__(
        self,
        path: str,
        text: str,
        binaries: Sequence[Binary],
        *,
        policy: FilePolicy | None = None,
        selection: Mapping[str, str] | None = None,
        text_of: Callable[[str], str] = lambda _: "",
        baseline: Binary | None = None,
        baseline_text: str | None = None,
        alone: Binary | None = None,
        refused: Mapping[str, str] | None = None,
        profile: MatchedProfile | None = None,
    ) -> None:
        self.path, self.text, self.binaries = path, text, binaries
        self.binary = binaries[0]
        self.policy, self._selection = policy or FilePolicy(), selection or {}
        self.baseline, self._alone = baseline, alone
        failures = {each.arch: each.errors[0].text for each in binaries[1:] if each.errors}
        self.missing_archs = {
            arch: why for arch, why in {**failures, **(refused or {})}.items() if arch != self.binary.arch
        }
        self.outline = outline(text)
        self.annotations = annotations(self.outline)
        self.allowances = allowances(self.annotations)
        self.has_figures = self.binary.stage >= Stage.FIGURES and (
            not self.binary.failed or bool(self.binary.functions)
        )
        self.has_lines = self.binary.has_lines
        self.instances = [instances_of(binary) for binary in binaries]
        self.groups = groups_in(path, self.outline, chain(*self.instances), self.binary.arch)
        self.group_by_line = {group.line: group for group in self.groups}
        self._lines: dict[int, dict[int, LineCost]] = {}
        self._text_of, self._baseline_text = text_of, baseline_text
        self._outlines: dict[int, Outlines] = {}
        self._provenances: dict[int, list[str]] = {}
        self._accesses: dict[int, KernelAccesses] = {}
        self._profile, self._measured = profile, dict[int, KernelMeasurements | None]()
        self._explanations: dict[int, Explanation] = {}

    def allows(self, function: Function, code: DiagnosticCode) -> bool:
        """An `allow` above a kernel covers what is inlined into it."""
        return function.place.file == self.path and self.allowances.get((function.place.line, code), False)

    def selected(self, group: KernelGroup) -> Instance:
        wanted = self._selection.get(group.key)
        return next((each for each in group.instances if each.key == wanted), group.instances[0])

    def group_at(self, line: int) -> KernelGroup | None:
        """The group of this line, or of the kernel that holds it."""
        definition = self.outline.definition_at(line)
        holding = (group for group in self.groups if definition and group.definition == definition)
        return self.group_by_line.get(line) or next(holding, None)

    @cached_property
    def before(self) -> dict[str, Instance]:
        """The baseline's instance for each key."""
        return match(instances_of(self.baseline), self.instances[0]) if self.baseline else {}

    @cached_property
    def uses(self) -> list[CompiledFunction]:
        """Everything compiled for the shown architecture, once each."""
        found: dict[tuple[str, Resources], CompiledFunction] = {}
        for binary in self.binaries:
            for function in binary.functions if binary.arch == self.binary.arch else ():
                found.setdefault((function.symbol, function.resources), CompiledFunction(function, binary))
        return list(found.values())

    def lines_of(self, use: CompiledFunction) -> dict[int, LineCost]:
        if id(use.function) not in self._lines:
            self._lines[id(use.function)] = by_line_of(self.path, use.function, use.binary.sources.system)
        return self._lines[id(use.function)]

    def outlines(self, binary: Binary) -> Outlines:
        if id(binary) not in self._outlines:
            self._outlines[id(binary)] = Outlines(binary.sources, self._text_of, {self.path: self.outline})
        return self._outlines[id(binary)]

    def provenance(self, binary: Binary) -> list[str]:
        if id(binary) not in self._provenances:
            self._provenances[id(binary)] = list(provenance(binary))
        return self._provenances[id(binary)]

    def explain(self, function: Function, binary: Binary) -> Explanation:
        if id(function) not in self._explanations:
            self._explanations[id(function)] = Explanation(function, binary.sources, self.outlines(binary))
        return self._explanations[id(function)]

    def accesses(self, instance: Instance) -> KernelAccesses:
        if id(instance) not in self._accesses:
            self._accesses[id(instance)] = KernelAccesses(instance, self.outlines(instance.binary))
        return self._accesses[id(instance)]

    def measured(self, function: Function, binary: Binary) -> KernelMeasurements | None:
        if self._profile and id(function) not in self._measured:
            self._measured[id(function)] = self._profile.of(function, binary, self._text_now)
        return self._measured.get(id(function))

    @cached_property
    def measured_lines(self) -> dict[int, tuple[KernelMeasurements, Measure]]:
        """Each from the kernel that the line shows, else from another that was measured there."""
        found: dict[int, tuple[KernelMeasurements, Measure]] = {}
        for use in self.uses if self._profile else ():
            kernel = self.measured(use.function, use.binary)
            for place, measure in kernel.lines.items() if kernel else ():
                if (
                    kernel
                    and place.file == self.path
                    and (place.line not in found or self.shown_on(place.line) is use)
                ):
                    found[place.line] = kernel, measure
        return found

    def _text_now(self, path: str) -> str:
        return self.text if path == self.path else self._text_of(path)

    def instance_of(self, function: Function) -> Instance | None:
        return self._by_function.get(id(function))

    @cached_property
    def _by_function(self) -> dict[int, Instance]:
        return {id(each.function): each for each in chain(*self.instances)}

    @cached_property
    def shown_instances(self) -> list[Instance]:
        """Those whose code some line shows. A template can have hundreds, too many to run them all."""
        functions = [
            *(self.selected(each).function for each in self.groups),
            *(each.function for each in self.use_by_line.values()),
        ]
        return [
            each
            for key in dict.fromkeys(map(id, functions))
            if (each := self._by_function.get(key)) and each.function.code
        ]

    def accesses_before(self, instance: Instance) -> dict[int, list[PlacedAccess]]:
        """The baseline's, by the lines of this text."""
        old = self.before.get(instance.key)
        if old is None or (
            old.function.key == instance.function.key and old.launch_facts == instance.launch_facts
        ):
            return {}
        known = {self.path: outline(self._baseline_text or self.text)}
        by_line = KernelAccesses(old, Outlines(old.binary.sources, self._text_of, known)).by_line(self.path)
        return {
            moved: each for line, each in by_line.items() if (moved := self._since_baseline.forward(line))
        }

    def shown_on(self, line: int) -> CompiledFunction | None:
        """A line without code of its own, such as a declaration, shows what its function's lines do."""
        if line in self.use_by_line:
            return self.use_by_line[line]
        definition = self.outline.definition_at(line)
        lines = range(definition.line, definition.last_line + 1) if definition else ()
        return next((self.use_by_line[each] for each in lines if each in self.use_by_line), None)

    def runs(self, line: int) -> bool:
        """Whether some compiled code is of the function on this line."""
        return self.shown_on(line) is not None

    def loop_before(self, use: CompiledFunction, loop: Loop) -> Loop | None:
        """The baseline's on the same line. A main loop that has been rewritten is still the main loop."""
        key = instance.key if (instance := self.instance_of(use.function)) else ""
        if key not in self.before or self.before[key].function.key == use.function.key:
            return None
        old, lines = self.before[key].function, self._since_baseline

        def places(function: Function, chain: Chain, move: Callable[[int], int | None]) -> list[object]:
            own = (function.places[at] for at in chain)
            return [move(each.line) for each in own if each.file == self.path]

        wanted = places(use.function, loop.chain, lambda line: line)
        same = [
            each for each in usual_loops(old) if wanted and places(old, each.chain, lines.forward) == wanted
        ]
        fallback = main_loop(old) if loop is main_loop(use.function) else None
        return max(same, key=lambda each: each.instructions, default=fallback)

    @cached_property
    def _since_baseline(self) -> LineMap:
        return LineMap((self._baseline_text or self.text).split("\n"), self.outline.lines)

    @cached_property
    def use_by_line(self) -> dict[int, CompiledFunction]:
        """A source function's lines all show one kernel: a selected one that runs it, else the worst."""
        chosen = {id(self.selected(group).function) for group in self.groups}

        def rank(use: CompiledFunction) -> tuple[bool, int, int]:
            return (
                id(use.function) in chosen,
                spill_bytes(use.function),
                use.function.resources.registers or 0,
            )

        owners: dict[int, Definition | int] = {}
        taken: dict[Definition | int, CompiledFunction] = {}
        found: dict[int, CompiledFunction] = {}
        for use in sorted((use for use in self.uses if use.function.code), key=rank, reverse=True):
            for place in use.function.places:
                if place.file == self.path and place.line not in found:
                    if place.line not in owners:
                        owners[place.line] = self.outline.definition_at(place.line) or place.line
                    if taken.setdefault(owners[place.line], use) is use:
                        found[place.line] = use
        return found

    def cost_at(self, line: int) -> tuple[CompiledFunction, LineCost] | None:
        use = self.use_by_line.get(line)
        cost = self.lines_of(use).get(line) if use else None
        return (use, cost) if use and cost else None

    def wanted_alone(self) -> tuple[Place, ...]:
        """The functions that nothing calls, and that can be compiled on their own."""
        return device.uncalled(self.path, self.outline, (use.function for use in self.uses))

    @cached_property
    def device_functions(self) -> list[device.DeviceFunction]:
        kernels = {group.definition for group in self.groups}
        definitions = [each for each in self.outline.definitions if not (each.is_kernel or each in kernels)]
        fates = device.DeviceFunctions(self.path, self.outline, self.uses, self.use_by_line, self._alone)
        return list(filter(None, map(fates.of, definitions)))

    @property
    def unit_name(self) -> str:
        return os.path.basename(self.binary.command.unit)
