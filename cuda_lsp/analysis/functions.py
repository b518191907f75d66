"""What each `__device__` function of a file became: a call, inlined code, or nothing."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from cuda_lsp.analysis.lines import CompiledFunction, LineCost, costs_with_frames, routine_symbol
from cuda_lsp.model.binary import Binary, Function, Place
from cuda_lsp.model.figures import Resources
from cuda_lsp.syntax.outline import Definition, Outline

_Copies = dict[tuple[Place, ...], LineCost]


class FunctionKind(StrEnum):
    CALLED = "called"
    INLINED = "inlined"
    ALONE = "alone"  # nothing calls it, so it was compiled on its own
    UNUSED = "unused"


class Called(Struct, frozen=True):
    registers: int
    instructions: int
    resources: Resources


class DeviceFunction(Struct, frozen=True):
    definition: Definition
    kind: FunctionKind
    called: Called | None = None
    sites: tuple[tuple[Place, LineCost], ...] = ()  # each inlined copy, with its call site


class DeviceFunctions:
    """`shown` has the function whose costs each line shows. `alone` has functions compiled on their own."""

    def __init__(
        self,
        path: str,
        outline: Outline,
        uses: Sequence[CompiledFunction],
        shown: Mapping[int, CompiledFunction],
        alone: Binary | None,
    ) -> None:
        self._path, self._outline, self._shown = path, outline, shown
        functions = [use.function for use in uses]
        self._called = _called_functions(path, outline, functions)
        self._alone = _called_functions(path, outline, alone.functions if alone else ())
        self._callees = {each.places[at] for each in functions for at in list(each.definitions.values())[1:]}
        self._copies: dict[str, dict[Definition, _Copies]] = {}

    def of(self, definition: Definition) -> DeviceFunction | None:
        """None for host code."""
        place, span = Place(self._path, definition.line), range(definition.line, definition.last_line + 1)
        use = next((self._shown[line] for line in span if line in self._shown), None)
        sites = self._sites(definition, use) if use and use.function.place != place else ()
        called = self._called.get(definition)
        if called and (place in self._callees or not sites):
            return DeviceFunction(
                definition, FunctionKind.CALLED if place in self._callees else FunctionKind.ALONE, called
            )
        head = self._outline.masked[definition.start : definition.name_start]
        if sites and (definition.is_device or "constexpr" in head):
            return DeviceFunction(definition, FunctionKind.INLINED, sites=sites)
        if definition in self._alone and use is None:
            return DeviceFunction(definition, FunctionKind.ALONE, self._alone[definition])
        return DeviceFunction(definition, FunctionKind.UNUSED) if definition.is_device else None

    def _sites(self, definition: Definition, use: CompiledFunction) -> tuple[tuple[Place, LineCost], ...]:
        if use.function.symbol not in self._copies:
            self._copies[use.function.symbol] = _inlined_copies(self._path, self._outline, use)
        copies = self._copies[use.function.symbol].get(definition, {})
        sites = ((callers[0], cost) for callers, cost in copies.items())
        return tuple(sorted(sites, key=lambda site: -site[1].instructions))


def _called_functions(path: str, outline: Outline, functions: Sequence[Function]) -> dict[Definition, Called]:
    """Each kernel has its own copy of a function that it calls: this keeps the one that fares worst."""
    found: dict[Definition, Called] = {}
    for function in functions:
        figures = {callee.symbol: callee.resources for callee in function.assembled.callees}
        figures[function.symbol] = function.resources
        for routine in function.code.routines[function.is_kernel :] if function.code else ():
            symbol = routine_symbol(function, routine)
            place = function.places[function.definitions[symbol]] if symbol in function.definitions else None
            if place and place.file == path and (definition := outline.definition_at(place.line)):
                called = Called(routine.registers, routine.instructions, figures.get(symbol, Resources()))
                found[definition] = max(found.get(definition, called), called, key=_badness)
    return found


def _inlined_copies(path: str, outline: Outline, use: CompiledFunction) -> dict[Definition, _Copies]:
    """For each function of the file, its cost under each chain of callers."""
    found: dict[Definition, _Copies] = {}
    for cost, own in costs_with_frames(use.function, use.binary.sources.system):
        outermost = {
            definition: index
            for index, place in enumerate(own)
            if place.file == path
            for definition in outline.definitions_at(place.line)
        }
        for definition, index in outermost.items():
            callers = tuple(own[index + 1 :]) or (use.function.place,)
            found.setdefault(definition, {}).setdefault(callers, LineCost()).add(cost)
    return found


def uncalled(path: str, outline: Outline, compiled: Iterable[Function]) -> tuple[Place, ...]:
    """The device functions without code that could have some on their own.

    A template has none without arguments, and a constexpr function is meant to leave none.
    """
    lines_with_code = {place.line for each in compiled for place in each.places if place.file == path}
    found = []
    for each in outline.definitions:
        head = outline.masked[each.start : each.name_start]
        dependent = each.is_template or each.class_line or "constexpr" in head or head.rstrip().endswith("::")
        if (
            each.is_device
            and not dependent
            and lines_with_code.isdisjoint(range(each.line, each.last_line + 1))
        ):
            found.append(Place(path, each.line))
    return tuple(found)


def _badness(called: Called) -> tuple[int, int]:
    return called.resources.spill_stores, called.registers
