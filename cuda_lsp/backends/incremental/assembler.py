"""From PTX to figures, for the functions whose PTX has not been seen before."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from cuda_lsp.backends.assembly import Assembly, Cubin
from cuda_lsp.backends.incremental import batches
from cuda_lsp.backends.incremental.cut import Cutter, is_separable
from cuda_lsp.backends.job import Job, Step, together
from cuda_lsp.backends.plan import PTX, Plan
from cuda_lsp.backends.store import Store
from cuda_lsp.host.cache import key_of
from cuda_lsp.isa.ptx import Module, Slice
from cuda_lsp.model.binary import Assembled
from cuda_lsp.model.figures import ModuleFigures, PtxasLog
from cuda_lsp.syntax.names import parse_name


class _StoredModule(Struct, frozen=True):
    figures: ModuleFigures
    listed: list[str]  # the functions that ptxas gave figures of their own


class Assembler:
    """Making one reads all of the PTX and the cache: do it off the event loop."""

    def __init__(
        self, job: Job, plan: Plan, ptx: str, store: Store, known: Mapping[str, Assembled], may_cut: bool
    ) -> None:
        self._job, self._plan, self._store = job, plan, store
        self._module = module = Module(ptx, job.resolve)
        kernels = [symbol for symbol, each in module.functions.items() if each.is_kernel]
        self._cutter: Cutter | None = None
        if may_cut and kernels and is_separable(module):
            self.assembly = assembly = Assembly(job, module, kernels)
            self._cutter = cutter = Cutter(module, list(assembly.slices.values()))
            shared = key_of(job.tools.identity, module.declarations)
            assembly.key = key_of(shared, cutter.layout(cutter.anchors))
            assembly.keys = {
                symbol: key_of(shared, each.digest, cutter.layout(cutter.anchors_for(each)))
                for symbol, each in assembly.slices.items()
            }
        else:
            self.assembly = Assembly(job, module, module.functions)
        self._stored = store.get(self.assembly.key, _StoredModule)
        self.assembly.figures = self._stored.figures if self._stored else None
        for symbol, key in self.assembly.keys.items():
            if found := known.get(key) or store.get(key, Assembled):
                self.assembly.results[symbol] = found

    @property
    def cuts(self) -> bool:
        return self._cutter is not None

    async def assemble(self, on_focus_done: Callable[[], None]) -> None:
        if self._cutter and not await self._assemble_cuts(self._cutter, on_focus_done):
            self._cutter, self._stored = None, None
            self.assembly = await asyncio.to_thread(Assembly, self._job, self._module, self._module.functions)
        is_stored = self._stored and self.assembly.results.keys() >= set(self._stored.listed)
        if not (self._cutter or is_stored):
            self.assembly.results.clear()
            log = await self._ptxas(list(self.assembly.slices.values()))
            self._keep_module(log, list(self.assembly.results))

    async def assemble_only(self, instance: str) -> None:
        assembly = self.assembly
        assembly.slices = {
            symbol: each
            for symbol, each in assembly.slices.items()
            if parse_name(symbol).instance == instance
        }
        if not assembly.results.keys() >= assembly.slices.keys():
            await self._ptxas(list(assembly.slices.values()))

    async def _assemble_cuts(self, cutter: Cutter, on_focus_done: Callable[[], None]) -> bool:
        """False where the whole module is needed: ptxas lists the errors of all kernels only then."""
        assembly, is_sound = self.assembly, True
        todo = [each for symbol, each in assembly.slices.items() if symbol not in assembly.results]
        first = batches.in_focus(todo, self._job.focus)
        # The unit's own figures come from any batch that has all the anchors.
        covering = []
        if assembly.figures is None:
            covering = cutter.anchors or [min(todo or assembly.slices.values(), key=lambda each: each.size)]
        if set(first) & set(covering):  # no kernel is in two batches
            first = list(dict.fromkeys([*first, *covering]))
        rest = batches.balanced(set(todo) - set(first), [*set(covering) - set(first)], self._job.runner.jobs)

        async def run(batch: Sequence[Slice]) -> None:
            nonlocal is_sound
            log = await self._ptxas(batch)
            is_sound &= not assembly.errors and cutter.is_in_order([each.symbol for each in log.functions])
            if is_sound and covering and set(covering) <= set(batch):
                self._keep_module(log, [])
            if is_sound and batch is first:
                on_focus_done()

        await together(*map(run, filter(None, [first, *rest])))
        return is_sound

    async def _ptxas(self, slices: Sequence[Slice]) -> PtxasLog:
        folder = self._job.folder()
        text = await asyncio.to_thread(self._cutter.text, slices) if self._cutter else self._module.text
        Path(folder, PTX).write_bytes(text.encode("latin-1"))
        output = await self._job.run(self._plan.assemble, folder, Step.PTXAS)
        return self.assembly.add(Cubin(folder, slices), text, output)

    def _keep_module(self, log: PtxasLog, listed: list[str]) -> None:
        self.assembly.figures = log.module
        if not self.assembly.errors:
            self._store.put(self.assembly.key, _StoredModule(log.module, listed), by_shortcut=True)
