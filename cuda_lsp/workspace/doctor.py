"""The tools found, the command for a file, and what to fix."""

import os
from collections.abc import Mapping

from cuda_lsp import __version__
from cuda_lsp.host.cache import cache_folder
from cuda_lsp.host.files import read_source
from cuda_lsp.ide.provenance import caveats, flags_of
from cuda_lsp.model.errors import UserError
from cuda_lsp.workspace.workspace import Workspace

_PROBE = "__global__ void probe(int* out) { *out = 1; }\n"


async def diagnose(
    workspace: Workspace, path: str | None, texts: Mapping[str, str], unit: str | None = None
) -> tuple[str, bool]:
    """The report, and whether all is well."""
    rows: list[tuple[str, str]] = [("cuda-lsp", __version__), ("Cache", cache_folder())]
    try:
        problems = await _examine(workspace, path, texts, unit, rows)
    except UserError as error:
        problems = [str(error)]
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
    # A small stand-in tries the whole command in a second, where the unit itself may take minutes.
    given, *_ = await workspace.inputs(unit, {unit: _PROBE})
    command, finder = given.command, workspace.compiler.finder
    targets, why = await finder.targets(command)
    if path:
        rows.append(("File", path))
        if unit != path:
            rows.append(("Through", unit))
        rows += [("Command from", command.origin), ("Flags", " ".join(flags_of(command)) or "none")]
        rows += [("Dropped", f"{each.flag} ({each.reason})") for each in command.dropped]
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
    binary = await workspace.compiler.compile(given, "doctor")
    errors = [f"A test kernel does not compile: {each.text}" for each in binary.errors]
    return [*errors[:1], *binary.limitations]
