"""Finds the units that define a kernel's callees, and asks nvlink for its figures.

A database does not say which units make one program. A unit is taken if its code defines a symbol that is
still undefined, and no other as near does. A call through a pointer can reach any function of the program,
and `-dlto` optimises across all of it, so then the units with the same flags are taken too.
"""

import asyncio
import os
import re
from collections.abc import Iterable, Sequence

from cuda_lsp.backends.linker import DeviceObject
from cuda_lsp.binaries.ptxas_log import parse_log
from cuda_lsp.host.files import shared_depth, text_of
from cuda_lsp.host.processes import Priority
from cuda_lsp.model.binary import Binary, Link, LinkedKernel
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.model.errors import UserError
from cuda_lsp.model.figures import FunctionFigures
from cuda_lsp.syntax.names import parse_name, readable
from cuda_lsp.workspace.workspace import Workspace

_MAX_UNITS = 64
_UNDEFINED = re.compile(r"Undefined reference to '([^']+)'")
_ERROR = re.compile(r"^(?:nvlink|ptxas) (?:error|fatal) *: (?!Undefined reference)(.*)", re.M)


async def link_of(
    workspace: Workspace, given: CompileInput, binary: Binary, priority: Priority
) -> Link | None:
    """None where linking can change nothing."""
    if binary.failed or not any(each.link_effects for each in binary.kernels):
        return None
    if not given.command.is_device_linked:
        return Link(problem="under ptxas's -c alone, nvcc does not link, so it is not known with what")
    linker = _Linker(workspace, given, priority)
    try:
        return await linker.link(binary)
    except UserError as error:
        return Link(files=frozenset(linker.files), problem=str(error))


class _Linker:
    def __init__(self, workspace: Workspace, given: CompileInput, priority: Priority) -> None:
        self._workspace, self._given, self._priority = workspace, given, priority
        self._objects: dict[str, DeviceObject] = {}
        self._others: dict[str, CompileInput] = {}
        self._broken: list[str] = []
        self.files: set[str] = set()  # all whose change can change the result

    async def link(self, binary: Binary) -> Link:
        compiler, given = self._workspace.compiler, self._given
        taken = [await self._object(given)]
        self._others = await self._relocatable_units()
        while True:
            log = (await compiler.nvlink(given, taken, self._priority)).log
            undefined = set(
                _UNDEFINED.findall(log) or re.findall(r"Unresolved extern function '([^']+)'", log)
            )
            found = [each for symbol in sorted(undefined) if (each := await self._definer(symbol))]
            if not (
                new := [each for each in {each.unit: each for each in found}.values() if each not in taken]
            ):
                break
            taken += new
        is_open = "cannot be statically determined" in log or not all(
            e.has_bounded_stack for e in binary.kernels
        )
        if is_open or given.command.link_time_optimised:
            peers = [
                unit for unit, each in self._others.items() if each.command.stated == given.command.stated
            ]
            if len(peers) > _MAX_UNITS:
                raise UserError(f"it may reach any of over {_MAX_UNITS} units")
            if extra := [each for each in await self._compiled(peers) if each not in taken]:
                whole = await compiler.nvlink(given, [*taken, *extra], self._priority)
                if not whole.status:  # else they are other programs
                    taken, log, undefined = [*taken, *extra], whole.log, set()
        return self._read(log, taken, undefined, binary)

    def _read(self, log: str, taken: Sequence[DeviceObject], undefined: set[str], binary: Binary) -> Link:
        listed = parse_log(log).functions
        linked = {parse_name(each.symbol): each for each in listed if each.is_linked}
        optimised = {parse_name(each.symbol): each for each in listed if not each.is_linked}
        own = {parse_name(symbol): symbol for symbol in taken[0].references}
        errors, kernels = _ERROR.findall(log), {}
        for kernel in binary.kernels:
            name = parse_name(kernel.symbol)
            reached = _reached(own.get(name, ""), taken)
            callees = tuple(
                FunctionFigures(symbol, None, False, each.resources[symbol])
                for each in taken
                for symbol in sorted(reached & each.resources.keys())
                if symbol != own.get(name)
            )
            kernels[kernel.symbol] = LinkedKernel(
                linked[name].resources if name in linked else None,
                optimised.get(name),
                callees,
                tuple(sorted(reached & undefined)),
                tuple(readable(each) for each in errors if f"'{own.get(name)}'" in each),
            )
        placed = {text for each in kernels.values() for text in each.errors}
        others = [text for text in map(readable, errors) if text not in placed]
        problems = [*others, *self._broken] if not placed and (others or undefined) else []
        return Link(
            kernels, tuple(each.unit for each in taken[1:]), frozenset(self.files), "".join(problems[:1])
        )

    async def _definer(self, symbol: str) -> DeviceObject | None:
        """Those that name it are tried first, and then the units that may have it from a header."""
        unit, named = self._given.command.unit, re.compile(rf"\b{re.escape(parse_name(symbol).base)}\b")
        texts = self._given.texts
        naming = await asyncio.to_thread(
            lambda: [each for each in self._others if named.search(text_of(each, texts))]
        )
        self.files.update(self._others)
        for units in (naming, [each for each in self._others if each not in naming]):
            if found := [each for each in await self._compiled(units) if symbol in each.defined]:
                depths = [shared_depth(os.path.dirname(each.unit), os.path.dirname(unit)) for each in found]
                nearest = [each for each, depth in zip(found, depths, strict=True) if depth == max(depths)]
                if len(nearest) > 1:
                    names = " and ".join(os.path.basename(each.unit) for each in nearest[:2])
                    self._broken.insert(0, f"both {names} define {readable(symbol)}")
                return nearest[0] if len(nearest) == 1 else None
        return None

    async def _compiled(self, units: Iterable[str]) -> list[DeviceObject]:
        work = (self._object(self._others[each]) for each in list(units)[:_MAX_UNITS])
        found = []
        for each in await asyncio.gather(*work, return_exceptions=True):
            if isinstance(each, UserError):
                self._broken.append(str(each))
            elif isinstance(each, BaseException):
                raise each
            else:
                found.append(each)
        return found

    async def _object(self, given: CompileInput) -> DeviceObject:
        if (unit := given.command.unit) not in self._objects:
            self.files.update((await self._workspace.compiler.sources(given, self._priority)).own)
            self._objects[unit] = await self._workspace.compiler.device_object(given, self._priority)
        return self._objects[unit]

    async def _relocatable_units(self) -> dict[str, CompileInput]:
        """The nearest first."""
        given, found = self._given, {}
        units = await asyncio.to_thread(self._workspace.project.units.near, given.command.unit)
        for unit in units[: 4 * _MAX_UNITS]:
            try:
                other = (await self._workspace.inputs(unit, given.texts, given.target.real))[0]
            except UserError:
                continue
            if (
                other.command.relocatable
                and other.command.link_time_optimised == given.command.link_time_optimised
            ):
                found[unit] = other
        return found


def _reached(symbol: str, objects: Sequence[DeviceObject]) -> set[str]:
    found, waiting = {symbol}, [symbol]
    while waiting:
        current = waiting.pop()
        new = {name for each in objects for name in each.references.get(current, ())} - found
        found |= new
        waiting += new
    return found
