"""Asks the tools about themselves, once for each compiler and set of flags."""

import asyncio
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from cuda_lsp.backends import toolchain
from cuda_lsp.backends.host_pass.plan import HostPlan, read_host_plan
from cuda_lsp.backends.plan import (
    CUBIN,
    RESPONSE_FILE,
    SOURCE,
    Plan,
    include_folders,
    listed_variables,
    read_plan,
)
from cuda_lsp.host import system
from cuda_lsp.host.cache import key_of
from cuda_lsp.host.environment import path_of, safe_environment
from cuda_lsp.host.failures import Output
from cuda_lsp.host.files import signature
from cuda_lsp.host.processes import Runner
from cuda_lsp.model.command import INCLUDE_VARIABLES, Command, Target
from cuda_lsp.model.errors import Fault, UserError

DEFAULT_TARGET = Target("compute_80", "sm_80")
_MAX_REMEMBERED = 256


class Tools(Struct, frozen=True):
    nvcc: str
    origin: str
    version: tuple[int, ...]
    arguments: tuple[str, ...]  # for plain nvcc, without the source file
    environment: dict[str, str]
    plan: Plan | None
    include_folders: tuple[str, ...]
    home: str  # the folder of its own programs, also where nvcc is a script
    disassemblers: tuple[str, ...]
    programs: tuple[str, ...]
    arch_list: str  # `__CUDA_ARCH_LIST__`, where the build compiles this architecture together with others
    maps_file_names: bool  # the host compiler has -fmacro-prefix-map
    identity: str  # changes with any program, flag or variable that can change a result

    @property
    def programs_state(self) -> str:
        return _state(self.programs)

    @property
    def toolkit(self) -> str:
        return "CUDA " + ".".join(map(str, self.version))


class ToolFinder:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._known: dict[object, tuple[Tools, str]] = {}
        self._host_dryruns: dict[str, str] = {}  # by `Tools.identity`
        self._local_target: asyncio.Task[Target | None] | None = None

    async def tools(self, command: Command, target: Target) -> Tools:
        staged = self._runner.settings.staged and system.CAN_STAGE
        question = (
            command.nvcc,
            command.host_compiler,
            command.flags,
            command.barred,
            command.built_archs,
            target,
            staged,
        )
        tools, state = self._known.get(question, (None, ""))
        if tools is None or state != _state(tools.programs):
            tools = await self._ask(command, target, staged)
            if len(self._known) > _MAX_REMEMBERED:
                self._known.clear()
                self._host_dryruns.clear()
            self._known[question] = tools, _state(tools.programs)
        return tools

    async def host_plan(self, tools: Tools) -> HostPlan:
        """Raises UserError where there is none."""
        if tools.identity not in self._host_dryruns:
            arguments = ("-c" if word == "-cubin" else word for word in tools.arguments)
            dryrun = await self._run([tools.nvcc, "--dryrun", *arguments, SOURCE], tools.environment)
            if dryrun.status:
                raise UserError(f"nvcc does not list its host steps ({dryrun.summary})")
            self._host_dryruns[tools.identity] = dryrun.log
        return read_host_plan(self._host_dryruns[tools.identity], tools.environment)

    async def targets(self, command: Command) -> tuple[tuple[Target, ...], str]:
        """The architectures to compile for, and why."""
        if command.targets:
            return command.targets, "configured"
        if self._local_target is None:
            self._local_target = asyncio.create_task(self._ask_gpu(safe_environment(command.barred)))
        if local := await asyncio.shield(self._local_target):
            return (local,), "the local GPU"
        return (DEFAULT_TARGET,), "the default: none is configured and no GPU was found"

    async def offered_archs(self, command: Command) -> list[str]:
        """Those that this toolkit compiles for."""
        nvcc, _ = toolchain.find_nvcc(command.nvcc, command.barred)
        listed = await self._run([nvcc, "--list-gpu-code"], safe_environment(command.barred))
        return sorted(re.findall(r"\bsm_\d+\b", listed.log), key=lambda each: int(each[3:]))

    async def every_target(self, command: Command) -> Sequence[Target]:
        """Where the build has `all`, the editor shows the local GPU's, but a gate needs each."""
        names = [] if command.targets else await self._built_archs(command)
        every = [Target(name, name.replace("compute", "sm")) for name in names]
        return every or (await self.targets(command))[0]

    async def _ask(self, command: Command, target: Target, staged: bool) -> Tools:
        nvcc, origin = toolchain.find_nvcc(command.nvcc, command.barred)
        environment = safe_environment(command.barred)
        about = await self._run([nvcc, "--version"], environment)
        release = re.search(r"release [\d.]+, V(\d+)\.(\d+)\.(\d+)", about.log)
        if release is None:
            raise Fault(f"{nvcc} does not answer as nvcc does: {about.summary}")
        version = tuple(map(int, release.groups()))
        arguments = (
            *(["-ccbin", command.host_compiler] if command.host_compiler else []),
            *command.flags,
            *([] if "-G" in command.flags else ["-lineinfo"]),
            # Without a seed, the names of kernels in anonymous namespaces can differ in every run.
            *(["--frandom-seed=1"] if version >= (12, 9) else []),
            *("-x", "cu", "-cubin", f"-gencode=arch={target.virtual},code={target.real}", "-Xptxas=-v"),
            *(f"-Xcompiler=@{RESPONSE_FILE}", "-o", CUBIN),
        )
        argv = [nvcc, "--dryrun", *arguments, SOURCE]
        dryrun = await self._run(argv, environment, "-fmacro-prefix-map=a=b" if os.sep == "/" else "")
        maps_file_names = os.sep == "/" and dryrun.status == 0
        if dryrun.status:
            dryrun = await self._run(argv, environment)
        if dryrun.blames_the_machine:
            raise Fault(f"nvcc failed: {dryrun.summary}")
        if dryrun.status:
            await self._explain_refusal(nvcc, version, target, dryrun, environment)
        variables = listed_variables(dryrun.log)
        own = [variables.get("_HERE_") or os.path.dirname(os.path.realpath(nvcc))]
        plan = read_plan(dryrun.log, environment) if dryrun.status == 0 else None
        steps = [plan.preprocess, plan.front_end, plan.assemble] if plan else []
        disassemblers = toolchain.find_disassemblers(own, environment)
        others = [system.find_program(name, [*own, *path_of(environment)]) for name in ("ptxas", "gcc")]
        programs = (nvcc, *(step[0] for step in steps), *filter(None, others), *disassemblers)
        includes = [environment.get(name) for name in INCLUDE_VARIABLES]
        folders = include_folders(variables) or (os.path.realpath(os.path.join(own[0], "..", "include")),)
        arch_list = await self._arch_list(command, target)
        return Tools(
            nvcc=nvcc,
            origin=origin,
            version=version,
            arguments=arguments,
            environment=environment,
            plan=plan if staged else None,
            include_folders=folders,
            home=own[0],
            disassemblers=disassemblers,
            programs=programs,
            arch_list=arch_list,
            maps_file_names=maps_file_names,
            identity=key_of(version, arguments, steps, staged, _state(programs), includes, arch_list),
        )

    async def _arch_list(self, command: Command, target: Target) -> str:
        """Empty for an architecture that the build lacks: that one is compiled as if it were the only one."""
        numbers = set(map(_arch_number, await self._built_archs(command)))
        is_one_of_several = len(numbers) > 1 and _arch_number(target.virtual) in numbers
        return ",".join(map(str, sorted(numbers))) if is_one_of_several else ""

    async def _built_archs(self, command: Command) -> list[str]:
        """With what `all` and `all-major` stand for."""
        found = [name for name in command.built_archs if not name.startswith("all")]
        for name in set(command.built_archs) - set(found):
            nvcc, _ = toolchain.find_nvcc(command.nvcc, command.barred)
            host = ["-ccbin", command.host_compiler] if command.host_compiler else []
            argv = [nvcc, *host, "--dryrun", "-fatbin", f"-arch={name}", SOURCE]
            listed = await self._run(argv, safe_environment(command.barred))
            found += re.findall(r"-arch (compute_\w+)", listed.log)
        return found

    async def _explain_refusal(
        self, nvcc: str, version: tuple[int, ...], target: Target, dryrun: Output, environment: dict[str, str]
    ) -> None:
        if re.search(r"host compiler properties|Cannot find compiler|cc1plus", dryrun.log):
            raise UserError(toolchain.NO_HOST_COMPILER)
        if "Unsupported gpu architecture" in dryrun.log:
            offered = (await self._run([nvcc, "--list-gpu-code"], environment)).log.split()
            raise UserError(
                f"CUDA {version[0]}.{version[1]} does not support {target.real}. Choose one of "
                f"{', '.join(offered)} in the archs setting, or another toolkit in the nvcc setting."
            )
        if (fatal := re.search(r"nvcc fatal\s*: (.*)", dryrun.log)) and "dryrun" not in fatal[1]:
            raise UserError(f"nvcc refuses these flags: {fatal[1]}")

    async def _ask_gpu(self, environment: dict[str, str]) -> Target | None:
        program = system.find_program("nvidia-smi", [*path_of(environment), "/usr/lib/wsl/lib"])
        if program is None:
            return None
        try:
            async with asyncio.timeout(10):
                answer = await self._run(
                    [program, "--query-gpu=compute_cap", "--format=csv,noheader"], environment
                )
        except TimeoutError:
            return None
        except OSError, UserError:
            self._local_target = None  # that was no answer, so it is asked again
            return None
        found = re.match(r"(\d+)\.(\d)\s", answer.log)
        return found and Target(f"compute_{found[1]}{found[2]}", f"sm_{found[1]}{found[2]}")

    async def _run(self, argv: list[str], environment: dict[str, str], host_options: str = "") -> Output:
        folder = self._runner.scratch.folder()
        try:
            # nvcc tries the host compiler with these flags, even in a dry run.
            Path(folder, RESPONSE_FILE).write_text(host_options)
            Path(folder, SOURCE).touch()
            return await self._runner.run(argv, folder, environment)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _arch_number(virtual: str) -> int:
    return int(virtual.removeprefix("compute_").rstrip("af")) * 10


def _state(programs: Sequence[str]) -> str:
    return key_of([(program, signature(program)) for program in programs])
