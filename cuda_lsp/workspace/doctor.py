"""The tools found, the command for a file, and what to fix."""

import os
from collections.abc import Mapping, Sequence

from cuda_lsp import __version__
from cuda_lsp.host.cache import cache_folder
from cuda_lsp.host.files import read_source
from cuda_lsp.ide.provenance import caveats, flags_of
from cuda_lsp.model.errors import UserError
from cuda_lsp.workspace import batch
from cuda_lsp.workspace.workspace import Workspace

_PROBE = "__global__ void probe(int* out) { *out = 1; }\n"


async def diagnose(
    workspace: Workspace,
    path: str | None,
    texts: Mapping[str, str],
    unit: str | None = None,
    known: Sequence[str] = (),
) -> tuple[str, bool]:
    """The report, and whether all is well. `known` has problems that the caller has found."""
    rows: list[tuple[str, str]] = [("cuda-lsp", __version__), ("Cache", cache_folder())]
    try:
        problems = await _examine(workspace, path, texts, unit, rows)
    except UserError as error:
        problems = [str(error)]
    problems = [*known, *problems]
    lines = [f"{name + ':':15}{value}" for name, value in rows]
    lines += ["", *([f"To fix: {problem}" for problem in problems] or ["No problem found."])]
    return "\n".join(lines), not problems


async def _examine(
    workspace: Workspace,
    path: str | None,
    texts: Mapping[str, str],
    unit: str | None,
    rows: list[tuple[str, str]],
) -> list[str]:
    if path is None:
        unit = os.path.join(workspace.roots[0] if workspace.roots else os.getcwd(), "cuda-lsp-probe.cu")
    elif unit is None:
        text = texts.get(path, read_source(path))
        if text is None:
            raise UserError(f"{path} is not a file.")
        unit = next(iter(await workspace.candidates(path, text)), None)
        if unit is None:
            raise UserError(f"No CUDA unit includes {path}, so it is not analysed.")
    inputs = await workspace.inputs(unit, texts if path else {unit: _PROBE})
    given, finder = inputs[0], workspace.compiler.finder
    compiled = await batch.compile_all(workspace, unit, inputs, launches=False)
    command = compiled.binaries[0].command if compiled.binaries else given.command
    targets, why = await finder.targets(command)
    if path:
        rows.append(("File", path))
        if unit != path:
            rows.append(("Through", unit))
        rows += [("Command from", command.origin), ("Flags", " ".join(flags_of(command)) or "none")]
        rows += [("Dropped", f"{each.flag} ({each.reason})") for each in command.dropped]
        rows += [("Kernels", f"{len(each.kernels)} for {each.arch}") for each in compiled.binaries]
    rows += [("Note", note) for note in caveats(command)]
    rows.append(("Architectures", f"{', '.join(target.real for target in targets)} ({why})"))
    tools = await finder.tools(command, given.target)
    rows.append(("nvcc", f"{tools.nvcc}, {tools.toolkit}, from {tools.origin}"))
    if tools.plan:
        rows.append(("Host compiler", tools.plan.preprocess[0]))
    rows += [("nvdisasm", program) for program in tools.disassemblers]
    rows.append(("Pipeline", "staged" if tools.plan else "plain nvcc"))
    findings = workspace.compiler.audit_findings.all()
    rows += [("Audit", str(each)) for each in findings if path is None or each.unit == unit]
    unused = (
        each for each in command.dropped_that_may_matter if each.flag.endswith(workspace.settings.flags)
    )
    return [
        *(f"The flags setting has {each.flag}, which is left out ({each.reason})." for each in unused),
        *(each if path else f"A test kernel does not compile: {each}" for each in compiled.errors),
        *dict.fromkeys(note for each in compiled.binaries for note in each.limitations),
    ]
