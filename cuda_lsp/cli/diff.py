"""`cuda-lsp diff`: what a change did to each kernel. The base is compiled from git's copy, in an overlay."""

import argparse
import os
from collections import Counter
from collections.abc import Collection, Sequence
from enum import StrEnum
from itertools import zip_longest

from msgspec import Struct

from cuda_lsp.analysis.instances import Instance, instances_of, match
from cuda_lsp.binaries.containers import is_built
from cuda_lsp.cli import COULD_NOT_ANALYSE
from cuda_lsp.cli.options import add_compile_options, paths_of, with_workspace
from cuda_lsp.cli.output import print_json, print_table, printable, report_errors
from cuda_lsp.cli.progress import for_each
from cuda_lsp.host.files import shown_path
from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.figure_cells import COMPARED_HEADERS, compared_cells
from cuda_lsp.ide.json_output import figures_json
from cuda_lsp.ide.provenance import notes
from cuda_lsp.ide.types import count
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.names import short_name
from cuda_lsp.workspace import batch
from cuda_lsp.workspace.base_revision import BaseRevision
from cuda_lsp.workspace.workspace import Workspace

_HEADERS = ("Kernel", "Unit", "Arch", "Change", *COMPARED_HEADERS)


class _ChangeKind(StrEnum):
    CHANGED = "changed"
    ADDED = "added"
    REMOVED = "removed"


class _Change(Struct, frozen=True):
    kind: _ChangeKind
    before: dict[str, object] | None
    after: dict[str, object] | None
    cells: list[str]


class _Differences(Struct):
    changes: list[_Change]
    identical: int
    errors: list[str]
    notes: list[str]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="files, headers or folders, or two built files"
    )
    parser.add_argument("--base", default="HEAD", metavar="REV", help="the revision to compare with (HEAD)")
    parser.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")
    add_compile_options(parser)


def run(args: argparse.Namespace) -> int:
    outcome = with_workspace(args, lambda workspace: _diff(workspace, args))
    rows = [change.cells for change in outcome.changes]
    summary = f"{count(len(rows), 'kernel')} changed since {args.base}"
    summary += f"; machine code identical for {outcome.identical}."
    summary = " ".join([summary, *outcome.notes])
    if args.json:
        kernels = [
            _identity(each) | {"change": each.kind, "before": each.before, "after": each.after}
            for each in outcome.changes
        ]
        print_json(
            {
                "base": args.base,
                "kernels": kernels,
                "identical": outcome.identical,
                "errors": outcome.errors,
                "notes": outcome.notes,
            }
        )
    elif args.markdown:
        cells = [[md.code(row[0]), md.code(row[1]), *row[2:]] for row in rows]
        if rows:
            print(md.table(_HEADERS, cells), end="\n\n")
        print(md.plain(summary))
    else:
        if rows:
            print_table(_HEADERS, rows)
        print(printable(summary))
    return COULD_NOT_ANALYSE if report_errors(outcome.errors) else 0


async def _diff(workspace: Workspace, args: argparse.Namespace) -> _Differences:
    paths = list(map(workspace.real_path, paths_of(args)))
    if any(map(is_built, paths)):
        return await _diff_built(workspace, paths, args)
    folder = paths[0] if os.path.isdir(paths[0]) else os.path.dirname(paths[0])
    base, outcome = BaseRevision(workspace, folder, args.base), _Differences([], 0, [], [])

    async def reached(item: tuple[str, Collection[str] | None]) -> bool:
        return await base.is_reached(*item)

    async def compare(unit: str) -> None:
        # One after the other, so that the second assembles only the kernels that differ.
        now = then = batch.Analysed(unit, [], [])
        if os.path.exists(unit) or not base.revision.has(unit):
            now = await batch.analyse(workspace, unit, unit=unit)
        if not base.revision.lacks(unit):
            then = await base.analyse(unit, now)
        outcome.errors += [*now.errors, *(f"at {args.base}: {error}" for error in then.errors)]
        outcome.notes += (note for binary in now.binaries for note in notes(binary))
        outcome.errors += (each for binary in (*now.binaries, *then.binaries) for each in binary.limitations)
        if not (now.errors or then.errors):
            for old, new in zip_longest(then.binaries, now.binaries):
                _compare(instances_of(old) if old else (), instances_of(new) if new else (), outcome)

    # A unit that is named is compared. Any other is, if a change or a named header reaches it.
    files = [path for path in paths if not os.path.isdir(path)]
    units = set(filter(workspace.project.units.is_unit, files))
    headers = set(files) - units
    doubtful: list[tuple[str, Collection[str] | None]] = []
    for path in set(paths) - set(files):
        doubtful += ((unit, None) for unit in base.units_under(path))
    if headers:
        doubtful += ((unit, headers) for unit in base.units_under(base.revision.top))
    answers = await for_each(workspace, doubtful, reached)
    found = [item for item, is_reached in zip(doubtful, answers, strict=True) if is_reached]
    units |= {unit for unit, _ in found} | (set() if any(through for _, through in found) else headers)
    await for_each(workspace, sorted(units), compare)
    outcome.changes.sort(key=lambda change: (change.cells[1], change.cells[0], change.cells[2]))
    outcome.notes = sorted(set(outcome.notes))
    return outcome


async def _diff_built(workspace: Workspace, paths: Sequence[str], args: argparse.Namespace) -> _Differences:
    if len(paths) != 2 or not all(map(is_built, paths)):
        raise UserError("Built files are compared in pairs: `cuda-lsp diff OLD NEW`.")
    args.base, outcome = shown_path(paths[0]), _Differences([], 0, [], [])
    sides: list[dict[str, list[Instance]]] = []
    for analysed in await for_each(workspace, paths, lambda path: batch.read(workspace, path)):
        outcome.errors += analysed.errors
        sides.append({})
        for binary in analysed.binaries:
            sides[-1].setdefault(binary.arch, []).extend(instances_of(binary))
    old, new = sides
    if len(old) == len(new) == 1:  # so that two architectures can be compared
        old = dict(zip(new, old.values(), strict=True))
    for arch in sorted({*old, *new}) if not outcome.errors else ():
        _compare(_numbered(old.get(arch, [])), _numbered(new.get(arch, [])), outcome)
    return outcome


def _numbered(instances: Sequence[Instance]) -> Sequence[Instance]:
    """A library has a kernel once for each unit that compiled it."""
    seen = Counter[str]()
    for each in instances:
        seen[each.key] += 1
        each.key += f" #{seen[each.key]}" * (seen[each.key] > 1)
    return instances


def _compare(before: Sequence[Instance], after: Sequence[Instance], outcome: _Differences) -> None:
    pairs = match(before, after)
    for new in after:
        old = pairs.get(new.key)
        if old and new.has_same_code(old):
            outcome.identical += 1
        else:
            outcome.changes.append(_change(_ChangeKind.CHANGED if old else _ChangeKind.ADDED, old, new))
    kept = {id(old) for old in pairs.values()}
    outcome.changes += [_change(_ChangeKind.REMOVED, old, None) for old in before if id(old) not in kept]


def _change(kind: _ChangeKind, old: Instance | None, new: Instance | None) -> _Change:
    either = new or old
    assert either
    pairs = zip(compared_cells(old or either), compared_cells(either), strict=True)
    figures = [after if before == after else f"{before} → {after}" for before, after in pairs]
    cells = [
        short_name(either.name),
        shown_path(either.binary.command.unit),
        either.binary.arch,
        kind,
        *figures,
    ]
    return _Change(kind, figures_json(old) if old else None, figures_json(new) if new else None, cells)


def _identity(change: _Change) -> dict[str, object]:
    figures = change.after or change.before or {}
    return {key: figures[key] for key in ("name", "mangled", "arch", "file", "line", "unit")}
