"""The way into this layer: a request in, builds out, by the cheapest route that gives nvcc's result."""

import asyncio
import contextlib
import os
from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from cuda_lsp.backends.holds import Holds
from cuda_lsp.backends.inputs import Fingerprint, Reads
from cuda_lsp.backends.job import Job, Request
from cuda_lsp.backends.moved import moved_build
from cuda_lsp.backends.overlay import Needs
from cuda_lsp.backends.pipeline import Pipeline, Publish, Restart
from cuda_lsp.backends.store import load_build, save_build
from cuda_lsp.backends.tools import ToolFinder, Tools
from cuda_lsp.host.cache import Cache
from cuda_lsp.host.failures import StepFailed, check_disk, naming_the_cause
from cuda_lsp.host.processes import Runner
from cuda_lsp.model.binary import Assembled, Binary, Stage
from cuda_lsp.model.errors import Fault
from cuda_lsp.settings import Settings
from cuda_lsp.syntax.names import parse_name

_ATTEMPTS = 4
_PREVIEW_WORTH_SECONDS = 4.0  # below this the exact result is hardly later than a preview


class _Last(Struct, frozen=True):
    key: str
    binary: Binary
    reads: Reads
    fingerprint: Fingerprint
    texts: Mapping[str, str]


class _Memory(Struct):
    """What is kept of a unit that the user is working on."""

    last: _Last | None = None
    tools: Tools | None = None
    needs: Needs = field(default_factory=Needs)
    seconds: float = 0.0
    no_preview: set[str] = field(default_factory=set)  # instances whose preview failed or disagreed

    def time(self, binary: Binary) -> None:
        """A preview saves nothing where there is no other kernel to leave out."""
        if binary.stage >= Stage.FIGURES:
            self.seconds = max(self.seconds, binary.seconds) if len(binary.kernels) > 1 else 0.0

    def known(self) -> dict[str, Assembled]:
        return {each.key: each.assembled for each in self.last.binary.functions} if self.last else {}


class Compiler:
    def __init__(self, settings: Settings) -> None:
        self.runner = Runner(settings)
        self.finder = ToolFinder(self.runner)
        self._cache = Cache(settings.cache_size_mb)
        self._holds = Holds()
        self._memories: dict[str, _Memory] = {}

    def configure(self, settings: Settings) -> None:
        self.runner.configure(settings)
        self._cache.limit_mb = settings.cache_size_mb
        self._holds.close()

    async def compile(self, request: Request, publish: Publish = lambda _: None) -> Binary:
        """Returns the last stage, and publishes those before. Raises UserError if there is no result."""
        unit = request.command.unit
        if unit not in request.texts and not os.path.isfile(unit):
            raise Fault(f"{unit} is not a file.")
        memory = self._memories.setdefault(unit, _Memory()) if request.focus else _Memory()
        for _ in range(_ATTEMPTS):
            with naming_the_cause():
                memory.tools = await self.finder.tools(request.command, request.target)
            job = Job(request, memory.tools, self.runner, memory.needs)
            with contextlib.closing(job), naming_the_cause(), contextlib.suppress(Restart):
                return await self._recall(job, memory) or await self._compile(job, memory, publish)
        raise Fault(f"{os.path.basename(unit)} or its headers keep changing while they are compiled.")

    def prime(self, request: Request, *, replace_held: bool = True) -> None:
        """Gets compilers ready for the next edit of the file in focus."""
        unit = request.command.unit
        memory = self._memories.get(unit)
        if memory and memory.tools and (replace_held or not self._holds.has(unit)):
            job = Job(request, memory.tools, self.runner, memory.needs)
            self._holds.prime(job, memory.seconds > _PREVIEW_WORTH_SECONDS)

    def forget(self, unit: str) -> None:
        self._memories.pop(unit, None)
        self._holds.release(unit)

    def close(self) -> None:
        self._holds.close()
        self.runner.scratch.close()

    async def _recall(self, job: Job, memory: _Memory) -> Binary | None:
        if job.request.layout:
            return None  # fingerprints are of the disk's own layout
        last = memory.last if memory.last and memory.last.key == job.key else None
        fingerprints: dict[Reads, Fingerprint] = {}

        def fingerprint_of(reads: Reads) -> Fingerprint:
            return fingerprints.get(reads) or fingerprints.setdefault(reads, job.fingerprint(reads))

        def find() -> tuple[Binary, Reads, Fingerprint, bool] | None:
            if last:
                now = fingerprint_of(last.reads)
                if moved := moved_build(last.binary, last.fingerprint, now, last.texts, job.request.texts):
                    return moved, last.reads, now, now != last.fingerprint
            stored = load_build(self._cache, job.key, fingerprint_of, memory.known())
            return stored and (*stored, False)

        if found := await asyncio.to_thread(find):
            binary = replace(found[0], command=job.request.command)
            self._remember(job, memory, binary, *found[1:])
            return binary
        return None

    async def _compile(self, job: Job, memory: _Memory, publish: Publish) -> Binary:
        focus, plan = job.request.focus, job.tools.plan
        kernel = parse_name(focus.symbol).instance if focus and focus.symbol else None

        def announce(binary: Binary) -> None:
            memory.time(binary)
            publish(binary)

        pipeline = Pipeline(job, self._cache, memory.known(), announce)
        binary = None
        if plan:
            hold = await self._holds.take(job)
            try:
                binary = await pipeline.staged(
                    plan, hold, kernel is not None and kernel not in memory.no_preview
                )
            except StepFailed, FileNotFoundError:
                pass  # plain nvcc is the reference
            finally:
                if hold:
                    hold.close()
                if kernel and pipeline.preview_discredited:
                    memory.no_preview.add(kernel)
        binary = binary or await pipeline.plain()
        if binary.failed:
            check_disk()
        survey = pipeline.survey
        if survey is None or job.request.layout:
            return binary
        # A swapped folder or a turned link leaves the times of the files as they were.
        if pipeline.raced or await asyncio.to_thread(job.fingerprint, survey.reads) != survey.fingerprint:
            raise Restart
        if binary.stage == Stage.COMPLETE and not binary.failed and not binary.limitations:
            self._remember(job, memory, binary, survey.reads, survey.fingerprint, True)
        return binary

    def _remember(
        self, job: Job, memory: _Memory, binary: Binary, reads: Reads, fingerprint: Fingerprint, is_new: bool
    ) -> None:
        memory.last = _Last(job.key, binary, reads, fingerprint, job.request.texts)
        memory.time(binary)
        if is_new:
            loop = asyncio.get_running_loop()
            loop.run_in_executor(None, save_build, self._cache, job.key, binary, reads, fingerprint)
