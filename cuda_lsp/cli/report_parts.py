"""One binary's share of a report, as text or as pieces of the JSON."""

import os
from collections.abc import Callable, Iterator

from msgspec import Struct, field

from cuda_lsp.analysis.instances import Instance, instances_of
from cuda_lsp.analysis.machine_code import Remembered, remember, remembered_of
from cuda_lsp.cli.output import json_text, printable, table_text
from cuda_lsp.host.files import shown_path
from cuda_lsp.host.parallel import forked
from cuda_lsp.ide import json_output
from cuda_lsp.ide.explanation import Explanation
from cuda_lsp.ide.figure_cells import FIGURE_HEADERS, figure_cells
from cuda_lsp.ide.lookup import has_code_in, is_named
from cuda_lsp.ide.measured_text import launch_label
from cuda_lsp.ide.outlines import Outlines
from cuda_lsp.ide.provenance import flag_notes, notes
from cuda_lsp.ide.register_text import large_holders
from cuda_lsp.ide.snapshot import Snapshot
from cuda_lsp.model.binary import Binary
from cuda_lsp.syntax.distinguish import distinct_names
from cuda_lsp.workspace import batch
from cuda_lsp.workspace.profiles import matched
from cuda_lsp.workspace.workspace import Workspace

_SOURCE_WIDTH = 72
_WORTH_A_FORK = 2500  # instructions


class ReportPart(Struct):
    text: str = ""
    kernels: list[str] = field(default_factory=list)  # as JSON
    functions: list[object] = field(default_factory=list)
    diagnostics: list[object] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    kernel_count: int = 0


class BinaryReport:
    def __init__(
        self,
        workspace: Workspace,
        path: str,
        binary: Binary,
        pattern: str | None,
        alone: Binary | None = None,
    ) -> None:
        self._workspace, self._path, self._binary, self._alone = workspace, path, binary, alone
        here = (each for each in instances_of(binary) if has_code_in(path, each.function, binary))
        wanted = (each for each in here if pattern is None or is_named(each.function.symbol, pattern))
        self._kernels = sorted(wanted, key=lambda each: (each.function.place, each.key))
        self._profile = matched(workspace.profile, binary)

    def part(self, *, as_json: bool, jobs: int) -> ReportPart:
        binary = self._binary
        if binary.is_built and not self._kernels:
            return ReportPart()
        snapshots = list(batch.snapshots(self._workspace, self._path, binary, self._alone))
        if not as_json:
            shown = [each for snapshot in snapshots for each in snapshot.analysis.shown_instances]
            self._analysed(shown, jobs, _prepare_hints)
            return ReportPart("\n".join([*self._lines(snapshots), ""]), kernel_count=len(self._kernels))
        return ReportPart(
            kernels=self._analysed(self._kernels, jobs, self._json),
            functions=[
                json_output.function_json(analysis.path, binary.arch, each)
                for analysis in (snapshot.analysis for snapshot in snapshots)
                for each in (analysis.device_functions if analysis.has_lines else ())
            ],
            diagnostics=[
                json_output.diagnostic_json(snapshot.analysis.path, binary.arch, each)
                for snapshot in snapshots
                for each in snapshot.diagnostics
            ],
            notes=notes(binary),
            warnings=list(flag_notes(binary.command)),  # few read the notes in the JSON
            kernel_count=len(self._kernels),
        )

    def _json(self, kernel: Instance, outlines: Outlines) -> str:
        measured = self._profile and self._profile.of(kernel.function, self._binary, batch.disk_text)
        return json_text(json_output.kernel_json(kernel, outlines, measured))

    def _analysed[T](
        self, kernels: list[Instance], jobs: int, work: Callable[[Instance, Outlines], T]
    ) -> list[T]:
        """What `work` has worked out on other cores serves the hints and diagnostics too."""
        outlines = Outlines(self._binary.sources, batch.disk_text, {})
        order = sorted(range(len(kernels)), key=lambda at: -(kernels[at].instructions or 0))
        jobs = jobs if sum(each.instructions or 0 for each in kernels) > _WORTH_A_FORK else 1

        def analyse(turn: int) -> tuple[T, Remembered]:
            each = kernels[order[turn]]
            result = work(each, outlines)
            return result, remembered_of(each.function) if jobs > 1 and self._binary.sources.own else []

        found: dict[int, T] = {}
        for at, (result, remembered) in zip(order, forked(analyse, len(order), jobs), strict=True):
            found[at] = result
            remember(remembered)
        return [found[at] for at in range(len(kernels))]

    def _lines(self, snapshots: list[Snapshot]) -> Iterator[str]:
        binary, kernels = self._binary, self._kernels
        title = f"{shown_path(self._path)}: {binary.arch}, {binary.toolkit}, {binary.command.origin}"
        names = distinct_names([each.name for each in kernels])
        rows = [
            [name, f"{os.path.basename(place.file)}:{place.line}" if place.line else "-", *figure_cells(each)]
            for each, name in zip(kernels, names, strict=True)
            for place in [each.function.place]
        ]
        yield (
            table_text(["Kernel", "Where", *FIGURE_HEADERS], rows, title)
            if rows
            else printable(f"{title}\nNo kernels.")
        )
        for each, name in zip(kernels, names, strict=True):
            if self._profile and (measured := self._profile.of(each.function, binary, batch.disk_text)):
                yield printable(f"{name}: {launch_label(measured)}")
        yield from map(printable, notes(binary))
        for snapshot in snapshots:
            yield from _annotated(snapshot)


def _prepare_hints(kernel: Instance, outlines: Outlines) -> None:
    """The two slow analyses, which remember their results."""
    if kernel.function.code:
        _ = kernel.accesses
        large_holders(Explanation(kernel.function, kernel.binary.sources, outlines))


def _annotated(snapshot: Snapshot) -> Iterator[str]:
    labels = {hint.line: hint.label for hint in snapshot.hints}
    remarks: dict[int, list[str]] = {}
    for each in snapshot.diagnostics:
        remarks.setdefault(each.line, []).append(f"{each.severity} [{each.code}]: {each.message[:700]}")
    if labels or remarks:
        yield f"\n{printable(shown_path(snapshot.analysis.path))}"
    for line in sorted(labels.keys() | remarks.keys()):
        code = printable(snapshot.lines[line - 1].expandtabs(4).rstrip())
        code = code if len(code) <= _SOURCE_WIDTH else code[: _SOURCE_WIDTH - 1] + "…"
        yield f"{line:5}  {code:{_SOURCE_WIDTH}}  {labels.get(line, '')}".rstrip()
        yield from (f"{'':7}^ {printable(note)}" for note in remarks.get(line, ()))
