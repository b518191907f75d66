"""From PTX to figures, for the functions whose PTX has not been seen before."""

import asyncio
from collections.abc import Callable, Mapping

from msgspec import Struct

from cuda_lsp.backends import batches
from cuda_lsp.backends.job import Job, Step, together, write
from cuda_lsp.backends.plan import PTX
from cuda_lsp.binaries.ptxas_log import parse_log
from cuda_lsp.binaries.ptxas_messages import placed
from cuda_lsp.host.cache import Cache, key_of
from cuda_lsp.host.failures import Output, StepFailed
from cuda_lsp.isa.ptx import Module, Slice
from cuda_lsp.model.binary import Assembled, Function, Message
from cuda_lsp.model.figures import ModuleFigures
from cuda_lsp.syntax.names import parse_name


class Batch(Struct):
    slices: list[Slice]
    folder: str  # holds their cubin


class Assembler:
    def __init__(self, job: Job, ptx: str, cache: Cache, known: Mapping[str, Assembled]) -> None:
        """This reads all of the PTX: call it off the event loop."""
        self._job, self._cache = job, cache
        self._module = module = Module(ptx, job.resolve)
        self._separate = job.request.command.relocatable or "-G" in job.request.command.flags
        # Where functions are not each kernel's private copy, one kernel's code depends on the others.
        entangled = self._separate or module.calls_by_pointer or module.declares_kernels
        self.can_cut = job.tools.plan is not None and not entangled
        subjects = [each for each in module.functions.values() if each.is_kernel or self._separate]
        self._slices = {each.symbol: Slice(module, each) for each in subjects}
        context = [] if self.can_cut else [each.digest for each in self._slices.values()]
        self._module_key = key_of(job.tools.identity, module.declarations, context)
        self._keys = {symbol: key_of(self._module_key, each.digest) for symbol, each in self._slices.items()}
        found = {symbol: known.get(key) or cache.get(key, Assembled) for symbol, key in self._keys.items()}
        self.results = {symbol: result for symbol, result in found.items() if result}
        self.figures = cache.get(self._module_key, ModuleFigures)
        self.errors: list[Message] = []
        self.batches: list[Batch] = []

    def functions(self) -> tuple[Function, ...]:
        return tuple(self._function(each) for symbol, each in self._slices.items() if symbol in self.results)

    async def assemble(self, on_focus_done: Callable[[], None]) -> None:
        everything = list(self._slices.values())
        todo = [each for each in everything if each.symbol not in self.results]
        if not (self.can_cut and everything):
            if todo or self.figures is None:
                await self._assemble(everything)
            return
        first = batches.in_focus(todo, self._job.request.focus)
        covering = batches.covering(everything, todo) if self.figures is None else []
        rest = batches.balanced(set(todo) - set(first), covering, self._job.runner.jobs)

        async def lead() -> None:
            await self._assemble(first)
            if not self.errors:
                on_focus_done()

        await together(*([lead()] if first else []), *map(self._assemble, rest))
        if self.errors:
            # ptxas writes no cubin when any kernel fails, and lists the errors of all.
            self.can_cut, self.results, self.errors, self.batches = False, {}, [], []
            await self._assemble(everything)

    async def assemble_only(self, instance: str) -> None:
        wanted = [each for each in self._slices.values() if parse_name(each.symbol).instance == instance]
        self._slices = {each.symbol: each for each in wanted}
        if any(each.symbol not in self.results for each in wanted):
            await self._assemble(wanted)

    def adopt(self, output: Output, folder: str) -> None:
        """Takes the log and the cubin of a plain nvcc run."""
        self.results = {}
        self._read_log(list(self._slices.values()), folder, self._module.text, output)

    async def ptxas(self, slices: list[Slice], step: Step) -> tuple[str, str, Output]:
        """Its folder, the text that it read, and its output."""
        job = self._job
        assert job.tools.plan
        folder = job.folder()
        text = await asyncio.to_thread(self._module.cut, slices) if self.can_cut else self._module.text
        write(folder, PTX, text.encode("latin-1"))
        return folder, text, await job.run(job.tools.plan.assemble, folder, step)

    def save(self, batch: Batch) -> None:
        for each in batch.slices:
            if (result := self.results.get(each.symbol)) and result.code:
                self._cache.put(self._keys[each.symbol], result)
        if self.figures:
            self._cache.put(self._module_key, self.figures)

    async def _assemble(self, slices: list[Slice]) -> None:
        self._read_log(slices, *await self.ptxas(slices, Step.FIGURES))

    def _read_log(self, slices: list[Slice], folder: str, text: str, output: Output) -> None:
        log = parse_log(output.log, relocatable=self._separate)
        figures = {each.symbol: each for each in log.functions}
        notes, errors = placed(log.messages, slices, text)
        counted = {each.symbol for each in log.functions if each.resources.registers is not None}
        missing = any(each.function.is_kernel and each.symbol not in counted for each in slices)
        if output.blames_the_machine or ((output.status or missing) and not errors):
            raise StepFailed(f"ptxas failed: {output.summary}")
        for each in slices:
            if found := figures.get(each.symbol):
                called = tuple(
                    figures[member.symbol] for member in each.members[1:] if member.symbol in figures
                )
                callees = called if self._separate else found.callees
                self.results[each.symbol] = Assembled(
                    found.resources, callees, tuple(notes.get(each.symbol, ()))
                )
        if batches.external_calls(slices) == batches.external_calls(self._slices.values()):
            self.figures = log.module
        self.errors += errors
        if not errors:
            self.batches.append(Batch(slices, folder))

    def _function(self, each: Slice) -> Function:
        return Function(
            symbol=each.symbol,
            is_kernel=each.function.is_kernel,
            key=self._keys[each.symbol],
            places=each.places,
            definitions=each.definitions,
            max_threads=each.function.max_threads,
            dynamic_smem=each.uses_dynamic_smem,
            assembled=self.results[each.symbol],
        )
