"""The way into this layer: from a compile input to binaries, by the cheapest route to nvcc's result."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from enum import Enum, auto
from functools import cache

from msgspec import Struct, field
from msgspec.structs import replace

from cuda_lsp.backends import audit
from cuda_lsp.backends.assembly import Assembly, Cubin
from cuda_lsp.backends.backend import Compilation, Publish
from cuda_lsp.backends.disassembly import Disassembly, add_checksums
from cuda_lsp.backends.fingerprint import Fingerprint, Reads
from cuda_lsp.backends.host_pass.run import MAY_LAUNCH, host_pass
from cuda_lsp.backends.incremental.backend import History, IncrementalBackend
from cuda_lsp.backends.incremental.pool import PreamblePool
from cuda_lsp.backends.incremental.shortcuts import known_to_hold
from cuda_lsp.backends.job import Job, OverlayNeeds, Restart, Step
from cuda_lsp.backends.linker import DeviceObject, device_object, run_nvlink
from cuda_lsp.backends.messages import messages_in
from cuda_lsp.backends.plain import PlainBackend
from cuda_lsp.backends.preprocessor import preprocess
from cuda_lsp.backends.store import Store
from cuda_lsp.backends.tools import ToolFinder, Tools
from cuda_lsp.backends.translation_unit import TranslationUnit
from cuda_lsp.host.cache import Cache, key_of
from cuda_lsp.host.failures import Output, StepFailed, check_disk, naming_the_cause
from cuda_lsp.host.files import text_of
from cuda_lsp.host.processes import Priority, Runner
from cuda_lsp.model.binary import Binary, HostCode, Shortcut, Sources, Stage
from cuda_lsp.model.compile_input import CompileInput, Focus
from cuda_lsp.model.errors import Fault, UserError
from cuda_lsp.settings import Settings
from cuda_lsp.syntax.compiler_output import missing_include

_ATTEMPTS = 5
_log = logging.getLogger(__name__)


class Priming(Enum):
    ON_A_KEY = auto()  # what is held stays, or typing in the includes would prime at every key
    DURING_A_COMPILE = auto()
    AT_REST = auto()


class _UnitState(Struct):
    """What is kept of a unit that the user is working on."""

    last: tuple[str, Binary, Reads, Fingerprint] | None = None  # with its job's key
    tools: Tools | None = None
    needs: OverlayNeeds = field(default_factory=OverlayNeeds)
    history: History = field(default_factory=History)


class Compiler:
    def __init__(self, settings: Settings, *, is_editors: bool) -> None:
        self.runner = Runner(settings)
        self.finder = ToolFinder(self.runner)
        self.cache = Cache(settings.cache_size_mb)
        self.audit_findings = audit.AuditFindings(self.cache)
        self._store = Store(self.cache, is_editors)
        self._preambles = PreamblePool()
        self._memories: dict[str, _UnitState] = {}

    def configure(self, settings: Settings) -> None:
        self.runner.configure(settings)
        self.cache.limit_mb = settings.cache_size_mb
        self._preambles.close()

    async def compile(
        self,
        given: CompileInput,
        cause: str,
        *,
        until: Stage = Stage.COMPLETE,
        priority: Priority = Priority.FOREGROUND,
        focus: Focus | None = None,
        publish: Publish = lambda _: None,
    ) -> Binary:
        """Returns the last stage, and publishes those before. Raises UserError if there is no result."""
        memory = self._memories.setdefault(given.command.unit, _UnitState()) if focus else _UnitState()

        def announce(binary: Binary) -> None:
            memory.history.note(binary)
            publish(binary)

        async def work(job: Job) -> Binary:
            stopped = self.audit_findings.stopped(job.unit)
            if binary := await self._recall(job, memory, stopped):
                _log_compile(job, cause, "cache")
                return binary
            allowed = known_to_hold(job) - stopped
            done = await self._figures(job, memory, allowed, announce)
            if until > Stage.FIGURES:
                done = await self._with_code(job, done, announce)
            await self._keep(job, memory, done)
            route = [each for each in Shortcut if each in done.binary.shortcuts]
            _log_compile(job, cause, " + ".join(route) or "plain nvcc")
            return done.binary

        return await self._attempt(given, memory, focus, priority, work)

    async def audit(self, given: CompileInput, ours: Binary) -> Binary | None:
        """Plain nvcc's result for the same input, if it is another."""
        memory = self._memories.get(given.command.unit) or _UnitState()

        async def work(job: Job) -> Binary | None:
            plain = await PlainBackend().compile(job, lambda _: None)
            if plain.binary.sources.own != ours.sources.own or job.has_raced(plain.unit.fingerprint):
                return None  # the change will bring a new compile
            for cubin in plain.assembly.cubins if plain.assembly else ():
                assert plain.assembly
                await asyncio.to_thread(add_checksums, plain.assembly, cubin)
            _log_compile(job, "audit", "plain nvcc")
            if (difference := audit.difference(ours, _updated(plain.binary, plain.assembly))) is None:
                confirmed = replace(ours, shortcuts=frozenset())
                await asyncio.to_thread(self._save_code, confirmed, {each.symbol for each in ours.functions})
                await self._keep(job, memory, Compilation(confirmed, plain.unit))
                return None
            plain = await self._with_code(job, plain, lambda _: None)
            finding = audit.AuditFinding(job.unit, audit.to_blame(ours, plain.binary), difference)
            _log.warning("%s", finding)
            self.audit_findings.add(finding)
            self._store.drop(job.key, ours, plain.unit.fingerprint)
            self._preambles.release(job.unit)
            memory.last, memory.history = None, History()
            await self._keep(job, memory, plain)
            return plain.binary

        return await self._attempt(given, memory, None, Priority.BACKGROUND, work)

    async def host_code(self, given: CompileInput, priority: Priority = Priority.FOREGROUND) -> HostCode:
        """The unit's launches. Where they cannot be had, it says why."""
        unit = given.command.unit

        async def work(job: Job) -> HostCode:
            found = await host_pass(job, await self.finder.host_plan(job.tools), self._store)
            _log.info("Launches of %s: %d in %.2f s", unit, len(found.launches), job.seconds)
            return found

        try:
            return await self._attempt(given, _UnitState(), None, priority, work)
        except UserError as error:
            _log.info("The launches of %s are not known: %s", unit, error)
            # A reader misses them only in a file that shows one.
            return HostCode(problem=str(error) if MAY_LAUNCH.search(text_of(unit, given.texts)) else "")

    async def device_object(self, given: CompileInput, priority: Priority) -> DeviceObject:
        kind = "object", given.command.link_time_optimised

        async def work(job: Job) -> DeviceObject:
            if found := await asyncio.to_thread(self._stored, job, kind, DeviceObject):
                return found
            found, text = await device_object(job)
            self._keep_beside(job, await asyncio.to_thread(TranslationUnit, job, text), kind, found)
            return found

        return await self._attempt(given, _UnitState(), None, priority, work)

    async def nvlink(
        self, given: CompileInput, objects: Sequence[DeviceObject], priority: Priority
    ) -> Output:
        return await self._attempt(given, _UnitState(), None, priority, lambda job: run_nvlink(job, objects))

    async def sources(self, given: CompileInput, priority: Priority = Priority.FOREGROUND) -> Sources:
        """What a compile would read, from the preprocessor alone. An error cuts it short."""

        async def work(job: Job) -> Sources:
            if found := await asyncio.to_thread(self._stored, job, "sources", Sources):
                return found
            run = await preprocess(job)
            messages = messages_in(run.output, "The preprocessor", job)
            unit = await asyncio.to_thread(TranslationUnit, job, run.text)
            if not run.output.status:
                self._keep_beside(job, unit, "sources", unit.sources)
            return replace(unit.sources, missing=tuple(filter(None, map(missing_include, messages))))

        return await self._attempt(given, _UnitState(), None, priority, work)

    async def preview(self, given: CompileInput, focus: Focus) -> Binary | None:
        """The kernel in focus as a preview would show it, for a text that is known to compile."""
        memory = self._memories.get(given.command.unit) or _UnitState()

        async def work(job: Job) -> Binary | None:
            if not (job.tools.plan and memory.history.previewer.is_worthwhile):
                return None
            parts = known_to_hold(job), self._preambles, self._store, memory.history
            return await IncrementalBackend(job.tools.plan, *parts).preview(job)

        return await self._attempt(given, memory, focus, Priority.BACKGROUND, work)

    def prime(self, given: CompileInput, focus: Focus, when: Priming) -> None:
        """Gets compilers ready for the next edit of the file in focus."""
        unit = given.command.unit
        memory = self._memories.get(unit)
        if (
            memory
            and memory.tools
            and not (when is Priming.ON_A_KEY and self._preambles.has(unit, focus.path))
        ):
            job = Job(given, memory.tools, self.runner, memory.needs, focus)
            if {Shortcut.STAGED, Shortcut.HELD} <= known_to_hold(job) - self.audit_findings.stopped(unit):
                previewer = memory.history.previewer
                self._preambles.prime(
                    job, previewer if previewer.is_worthwhile else None, is_at_rest=when is Priming.AT_REST
                )

    def forget(self, unit: str) -> None:
        self._memories.pop(unit, None)
        self._preambles.release(unit)

    def close(self) -> None:
        self._preambles.close()
        self.runner.scratch.close()

    async def _attempt[T](
        self,
        given: CompileInput,
        memory: _UnitState,
        focus: Focus | None,
        priority: Priority,
        work: Callable[[Job], Awaitable[T]],
    ) -> T:
        unit = given.command.unit
        if unit not in given.texts and not os.path.isfile(unit):
            raise Fault(f"{unit} is not a file.")
        for _ in range(_ATTEMPTS):
            with naming_the_cause():
                memory.tools = await self.finder.tools(given.command, given.target)
            job = Job(given, memory.tools, self.runner, memory.needs, focus, priority)
            with contextlib.closing(job), naming_the_cause(), contextlib.suppress(Restart):
                return await work(job)
        raise Fault(f"{os.path.basename(unit)} or its headers keep changing while they are compiled.")

    def _stored[T](self, job: Job, kind: object, of_type: type[T]) -> T | None:
        known = () if job.input.layout else self._store.known_reads(job.key)
        keys = (key_of(job.key, job.fingerprint(reads), kind) for reads in known)
        return next(filter(None, (self._store.get(key, of_type) for key in keys)), None)

    def _keep_beside(self, job: Job, unit: TranslationUnit, kind: object, value: object) -> None:
        """Something else than a binary that is made from the same files."""
        if not (job.input.layout or job.has_raced(unit.fingerprint)):
            self._store.put(key_of(job.key, unit.fingerprint, kind), value, by_shortcut=False)
            self._store.add_reads(job.key, unit.reads)

    async def _recall(self, job: Job, memory: _UnitState, stopped: frozenset[Shortcut]) -> Binary | None:
        if job.input.layout:
            return None  # fingerprints are of the disk's own layout
        fingerprint_of, last = cache(job.fingerprint), memory.last

        def find() -> tuple[Binary, Reads] | None:
            if last and last[0] == job.key and fingerprint_of(last[2]) == last[3]:
                return last[1], last[2]
            return self._store.load(job.key, fingerprint_of, memory.history.assembled)

        with job.timing(Step.CACHE):
            found = await asyncio.to_thread(find)
        if found is None or found[0].shortcuts & stopped:
            return None
        binary, reads = replace(found[0], command=job.command), found[1]
        memory.last = job.key, binary, reads, fingerprint_of(reads)
        memory.history.note(binary)
        return binary

    async def _figures(
        self, job: Job, memory: _UnitState, allowed: frozenset[Shortcut], publish: Publish
    ) -> Compilation:
        if job.tools.plan and Shortcut.STAGED in allowed:
            backend = IncrementalBackend(
                job.tools.plan, allowed, self._preambles, self._store, memory.history
            )
            try:
                return await backend.compile(job, publish)
            except (StepFailed, FileNotFoundError, FileExistsError) as failure:
                _log.info("%s: plain nvcc takes over. %s", job.unit, failure)
        return await PlainBackend().compile(job, publish)

    async def _with_code(self, job: Job, done: Compilation, publish: Publish) -> Compilation:
        if (assembly := done.assembly) is None:
            return done

        def announce(stage: Stage) -> None:
            if not job.has_raced(done.unit.fingerprint):
                publish(replace(_updated(done.binary, assembly), stage=stage))

        def save(cubin: Cubin) -> None:
            self._save_code(_updated(done.binary, assembly), {each.symbol for each in cubin.slices})

        announce(Stage.FIGURES)
        disassembly = Disassembly(job, assembly)
        await disassembly.run(lambda: announce(Stage.LINES), save)
        limitations = tuple(dict.fromkeys(disassembly.limitations))
        binary = replace(_updated(done.binary, assembly), stage=Stage.COMPLETE, limitations=limitations)
        return Compilation(binary, done.unit)

    def _save_code(self, binary: Binary, symbols: Iterable[str]) -> None:
        for each in binary.functions:
            if each.symbol in symbols and not binary.failed and (each.code or not each.is_kernel):
                self._store.put(each.key, each.assembled, by_shortcut=bool(binary.shortcuts))

    async def _keep(self, job: Job, memory: _UnitState, done: Compilation) -> None:
        binary, reads, fingerprint = done.binary, done.unit.reads, done.unit.fingerprint
        if binary.failed:
            check_disk()
        if job.input.layout:
            return
        # A swapped folder or a turned link leaves the times of the files as they were.
        if job.has_raced(fingerprint) or await asyncio.to_thread(job.fingerprint, reads) != fingerprint:
            raise Restart
        if binary.stage == Stage.COMPLETE and not binary.failed and not binary.limitations:
            memory.last = job.key, binary, reads, fingerprint
            memory.history.keep(job, done)
            loop = asyncio.get_running_loop()
            loop.run_in_executor(None, self._store.save, job.key, binary, reads, fingerprint)


def _updated(binary: Binary, assembly: Assembly | None) -> Binary:
    if assembly is None:
        return binary
    results = assembly.results
    return replace(
        binary, functions=tuple(replace(each, assembled=results[each.symbol]) for each in binary.functions)
    )


def _log_compile(job: Job, cause: str, route: str) -> None:
    steps = ", ".join(f"{step.value} {end - start:.2f}" for step, (start, end) in job.spans.items())
    _log.info(
        "%s for %s (%s): %s in %.2f s; %s", job.unit, job.input.target.real, cause, route, job.seconds, steps
    )
