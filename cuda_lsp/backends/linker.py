"""Runs nvlink on units that were compiled for separate compilation."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from cuda_lsp.backends.job import Job, Step
from cuda_lsp.backends.plan import CUBIN
from cuda_lsp.backends.preprocessor import run_nvcc
from cuda_lsp.backends.toolchain import find_tool
from cuda_lsp.binaries.ptxas_log import parse_log
from cuda_lsp.host.failures import Output
from cuda_lsp.model.errors import UserError
from cuda_lsp.model.figures import Resources
lazy from cuda_lsp.binaries.cubin import CubinFile


class DeviceObject(Struct, frozen=True):
    """One unit as the linker takes it."""

    unit: str
    data: bytes
    references: dict[str, list[str]]  # for each function that it defines, the symbols that its code names
    defined: frozenset[str]
    resources: dict[str, Resources]


async def device_object(job: Job) -> tuple[DeviceObject, bytes]:
    """With its preprocessed text."""
    run = await run_nvcc(job, ["--keep"], ".ii")
    if run.output.status:
        raise UserError(f"{os.path.basename(job.unit)} does not compile")
    cubin, data = CubinFile(os.path.join(run.folder.path, CUBIN)), Path(run.folder.path, CUBIN).read_bytes()
    if job.command.link_time_optimised:
        target = job.input.target
        for_lto = f"-gencode=arch={target.virtual},code={target.real.replace('sm', 'lto')}"
        lto = await run_nvcc(job, ["-fatbin", for_lto, "--keep"], ".ii", without=("-cubin", "-gencode"))
        if lto.output.status:
            raise UserError(f"{os.path.basename(job.unit)} does not compile for -dlto")
        data = Path(lto.folder.path, CUBIN).read_bytes()
    resources = {
        each.symbol: each.resources for each in parse_log(run.output.log, relocatable=True).functions
    }
    return DeviceObject(job.unit, data, cubin.references, cubin.defined, resources), run.text


async def run_nvlink(job: Job, objects: Sequence[DeviceObject]) -> Output:
    folder, tools, is_lto = job.folder(), job.tools, job.command.link_time_optimised
    names = [f"{number}.{'fatbin' if is_lto else 'cubin'}" for number in range(len(objects))]
    for name, each in zip(names, objects, strict=True):
        Path(folder, name).write_bytes(each.data)
    nvlink = find_tool("nvlink", os.path.join(tools.home, "nvcc"), job.command.barred)
    top = Path(os.path.realpath(nvlink)).parent.parent
    libraries = [each for pattern in ("lib*", "targets/*/lib") for each in top.glob(pattern)]
    argv = [nvlink, "-v", f"-arch={job.input.target.real}", *names, "-o", "linked.cubin"]
    # The device runtime has kernels of its own, which are then listed too.
    if any(
        name.startswith("__cudaCDP") or re.match("cuda[A-Z]", name)
        for each in objects
        for own in each.references.values()
        for name in own
    ):
        argv += [
            f"-cpu-arch={platform.machine().upper()}",
            *(f"-L{each}" for each in libraries),
            "-lcudadevrt",
        ]
    if is_lto:
        argv += ["-dlto", "-Xptxas=-v", f"-nvvmpath={_nvvm(top, folder)}"]
    return await job.run(argv, folder, Step.LINKER)


def _nvvm(top: Path, folder: str) -> Path:
    """The wheels have its library in another place, and under its versioned name alone."""
    if (top / "nvvm/lib64/libnvvm.so").exists():
        return top / "nvvm"
    Path(folder, "lib64").mkdir()
    Path(folder, "libdevice").symlink_to(top / "nvvm/libdevice")
    for each in sorted(top.glob("lib/libnvvm.so*"))[:1]:
        Path(folder, "lib64/libnvvm.so").symlink_to(each)
    return Path(folder)
