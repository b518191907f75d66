"""Runs the host pass, or finds its result in the cache."""

import asyncio
import re
from pathlib import Path

from msgspec.structs import replace

from cuda_lsp.backends.host_pass.plan import GENERATED, STUBS, HostPlan
from cuda_lsp.backends.host_pass.probes import RUNTIME_HEADER, RUNTIME_LAUNCH, ProbedCode
from cuda_lsp.backends.host_pass.reading import DUMP_OPTION, FLAGS, read_launches
from cuda_lsp.backends.job import Job, Restart, Step
from cuda_lsp.backends.plan import PREPROCESSED
from cuda_lsp.backends.preprocessor import run_preprocessor
from cuda_lsp.backends.store import Store
from cuda_lsp.backends.translation_unit import TranslationUnit
from cuda_lsp.host.cache import key_of
from cuda_lsp.host.failures import Output
from cuda_lsp.model.binary import HostCode
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.preprocessed import runs, unescape

MAY_LAUNCH = re.compile(rf"<<\s*<|{RUNTIME_LAUNCH}")
_PROBED, _DUMP, _ASSEMBLY = "probed.cpp", "probed.gimple", "probed.s"
_ERROR = re.compile(r"\berror\b.*")


async def host_pass(job: Job, plan: HostPlan, store: Store) -> HostCode:
    """Raises UserError if a step fails."""
    key = key_of(job.key, "host pass")

    def recall() -> HostCode | None:
        keys = (key_of(key, job.fingerprint(reads)) for reads in store.known_reads(key))
        return next(filter(None, (store.get(each, HostCode) for each in keys)), None)

    if not job.input.layout and (found := await asyncio.to_thread(recall)):
        return found
    run = await run_preprocessor(job, plan.preprocess)
    _require(run.output)
    unit = await asyncio.to_thread(TranslationUnit, job, run.text)
    found = HostCode()
    if await asyncio.to_thread(_may_launch, run.text):
        found = await _compile(job, plan, store, unit)
    if not job.input.layout:
        if job.has_raced(unit.fingerprint):
            raise Restart
        store.put(key_of(key, unit.fingerprint), found, by_shortcut=False)
        store.add_reads(key, unit.reads)
    return found


async def _compile(job: Job, plan: HostPlan, store: Store, unit: TranslationUnit) -> HostCode:
    folder, sources = Path(job.folder()), unit.sources
    await asyncio.to_thread((folder / PREPROCESSED).write_bytes, unit.text)
    _require(await job.run(plan.front_end, str(folder), Step.FRONT_END))
    users = {path for path in sources.own if sources.is_users(path)}

    def probe() -> tuple[ProbedCode, str, bool]:
        code = ProbedCode(_read(folder / GENERATED), job.resolve, users.__contains__)
        tests_the_arch = any("__CUDA_ARCH__" in job.text_of(path) for path in users)
        return code, code.text(steers_inlining=True), tests_the_arch

    code, text, tests_the_arch = await asyncio.to_thread(probe)
    if not code.sites:
        return HostCode()
    key = key_of(plan.compiler, job.tools.programs_state, text, tests_the_arch)
    if (found := store.get(key, HostCode)) is None:
        (folder / STUBS).write_text(code.stubs)
        argv = [*plan.compiler, *FLAGS, f"{DUMP_OPTION}={_DUMP}", _PROBED, "-o", _ASSEMBLY]
        (folder / _PROBED).write_text(text, "latin-1")
        if (await job.run(argv, str(folder), Step.HOST_COMPILER)).status:
            # Not every function can be inlined or kept, and only the compiler knows which.
            (folder / _PROBED).write_text(code.text(steers_inlining=False), "latin-1")
            _require(await job.run(argv, str(folder), Step.HOST_COMPILER))
        found = await asyncio.to_thread(
            lambda: read_launches(
                _read(folder / _DUMP), _read(folder / _ASSEMBLY), tests_the_arch=tests_the_arch
            )
        )
        store.put(key, found, by_shortcut=False)
    placed = (replace(each, place=code.sites[each.place.line]) for each in found.launches)
    return replace(found, launches=tuple(sorted(placed, key=lambda each: each.place)))


def _may_launch(preprocessed: bytes) -> bool:
    return b"__attribute__((global))" in preprocessed and any(
        MAY_LAUNCH.search(run.text.decode("latin-1")) and not RUNTIME_HEADER.search(unescape(run.name))
        for run in runs(preprocessed)
    )


def _read(path: Path) -> str:
    """gcc writes no dump for a unit in which no function is left."""
    return path.read_text("latin-1") if path.exists() else ""


def _require(output: Output) -> None:
    if output.status:
        error = _ERROR.search(output.log)
        raise UserError(f"the host pass failed ({error[0][:200] if error else output.summary})")
