"""One run of nvcc: the reference that every shortcut must equal."""

import asyncio
import os

from cuda_lsp.backends.assembly import Assembly, Cubin
from cuda_lsp.backends.backend import Compilation, Publish
from cuda_lsp.backends.job import Job
from cuda_lsp.backends.messages import messages_in
from cuda_lsp.backends.outcome import compilation, read_unit
from cuda_lsp.backends.plan import CUBIN
from cuda_lsp.backends.preprocessor import run_nvcc
from cuda_lsp.host.failures import Output
from cuda_lsp.isa.ptx import Module
from cuda_lsp.model.errors import Fault


class PlainBackend:
    async def compile(self, job: Job, publish: Publish) -> Compilation:
        run = await run_nvcc(job, ["--keep"], ".ii")
        output, ptx = run.output, run.folder.output(".ptx").decode("latin-1")
        reached_ptxas = bool(ptx) and "ptxas" in output.log
        messages = messages_in(Output(0, output.log) if reached_ptxas else output, "nvcc", job)
        if not (reached_ptxas or output.status):
            raise Fault(f"nvcc gave no figures: {output.summary}")
        unit = await asyncio.to_thread(read_unit, job, run.text)
        if not reached_ptxas:
            return compilation(job, unit, messages, None)
        module = await asyncio.to_thread(Module, ptx, job.resolve)
        assembly = await asyncio.to_thread(Assembly, job, module, module.functions)
        cubin = Cubin(run.folder.path, list(assembly.slices.values()))
        assembly.figures = assembly.add(cubin, ptx, output).module
        if not assembly.errors and not os.path.exists(os.path.join(cubin.folder, CUBIN)):
            raise Fault(f"nvcc wrote no cubin: {output.summary}")
        return compilation(job, unit, messages, assembly)
