"""A unit's PTX, and what ptxas has made of each of its functions so far."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property

from cuda_lsp.backends.job import Job
from cuda_lsp.backends.plan import CUBIN
from cuda_lsp.binaries.ptxas_log import parse_log
from cuda_lsp.binaries.ptxas_messages import placed
from cuda_lsp.host.cache import key_of
from cuda_lsp.host.failures import Output, StepFailed
from cuda_lsp.isa.ptx import Module, Slice
from cuda_lsp.model.binary import Assembled, Function, LinkEffect, Message
from cuda_lsp.model.figures import ModuleFigures, PtxasLog
lazy from cuda_lsp.binaries.cubin import CubinFile

_SYSTEM_CALLS = frozenset({"vprintf", "malloc", "free", "__assertfail"})  # the driver's, and never linked in


class Cubin:
    def __init__(self, folder: str, slices: Sequence[Slice]) -> None:
        self.folder = folder
        self.slices = slices  # those of its functions that it was made for

    @cached_property
    def file(self) -> CubinFile:
        return CubinFile(os.path.join(self.folder, CUBIN))


class Assembly:
    """Making one reads all of the PTX: do it off the event loop."""

    def __init__(self, job: Job, module: Module, functions: Iterable[str]) -> None:
        self._job, self.module = job, module
        self.slices = {symbol: Slice(module, module.functions[symbol]) for symbol in functions}
        # What a result is cached under. Unless a shortcut knows better, it depends on the whole module.
        self.key = key_of(job.tools.identity, module.declarations, [e.digest for e in self.slices.values()])
        self.keys = {symbol: key_of(self.key, symbol) for symbol in self.slices}
        self.results: dict[str, Assembled] = {}
        self.figures: ModuleFigures | None = None
        self.errors: list[Message] = []
        self.cubins: list[Cubin] = []  # those whose code is not in `results` yet

    def functions(self) -> tuple[Function, ...]:
        return tuple(self._function(each) for symbol, each in self.slices.items() if symbol in self.results)

    def add(self, cubin: Cubin, ptx: str, output: Output) -> PtxasLog:
        """Takes the result of one run of ptxas, which read `ptx`."""
        command = self._job.command
        log = parse_log(output.log, relocatable=command.relocatable or "-G" in command.flags)
        # ptxas lists a called function under each kernel that has a copy, or apart where they share one.
        figures = {each.symbol: each for each in log.functions}
        listed = [each for each in cubin.slices if each.function.is_kernel or each.symbol in figures]
        notes, errors = placed(log.messages, listed, ptx)
        counted = {each.symbol for each in log.functions if each.resources.registers is not None}
        missing = any(each.function.is_kernel and each.symbol not in counted for each in listed)
        if output.blames_the_machine or ((output.status or missing) and not errors):
            raise StepFailed(f"ptxas failed: {output.summary}")
        # ptxas does not print a kernel's claim on tensor memory.
        file = cubin.file if "tcgen05." in ptx and not errors else None
        for each in listed:
            if found := figures.get(each.symbol):
                copies = {callee.symbol for callee in found.callees}
                members = (member.symbol for member in each.members[1:] if member.symbol not in copies)
                callees = (*found.callees, *(figures[symbol] for symbol in members if symbol in figures))
                self.results[each.symbol] = Assembled(
                    found.resources,
                    callees,
                    tuple(notes.get(each.symbol, ())),
                    virtual_resources=file.virtual_resources(each.symbol) if file else 0,
                )
        self.errors += errors
        if not errors:
            self.cubins.append(Cubin(cubin.folder, listed))
        return log

    def _function(self, each: Slice) -> Function:
        return Function(
            symbol=each.symbol,
            is_kernel=each.function.is_kernel,
            key=self.keys[each.symbol],
            places=each.places,
            definitions=each.definitions,
            max_threads=each.function.max_threads,
            directives=each.function.directives,
            parameters=each.function.parameters,
            dynamic_smem=each.uses_dynamic_smem,
            assembled=self.results[each.symbol],
            has_bounded_stack=not each.may_grow_stack,
            link_effects=frozenset(self._link_effects(each))
            if self._job.command.relocatable
            else frozenset(),
        )

    def _link_effects(self, each: Slice) -> set[LinkEffect]:
        is_foreign = each.external_calls - _SYSTEM_CALLS or any(
            member.calls_by_pointer for member in each.members
        )
        if is_foreign or self._job.command.link_time_optimised:
            return set(LinkEffect)
        # Before linking, a kernel's figures leave out even the callees and the shared memory of its own unit.
        effects = {LinkEffect.SHARED_MEMORY} if each.names_any(self.module.shared_variables) else set()
        if len(each.members) > 1:
            effects |= {LinkEffect.REGISTERS, LinkEffect.STACK, LinkEffect.SHARED_MEMORY}
        return effects
