"""Holds kernels to their expectations, and passes only what it has evaluated.

An expectation can go unevaluated in many ways: its file is in no database, its template has no instance, its
rule's pattern has a typo. Listing the ways would miss one. So the expectations in scope are collected first,
apart from any compile, and each must then be seen to hold a kernel.

A shard compiles its own units. It also answers for its share of the expectations, and compiles other units
only while one of those has not been reached.
"""

import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct, field

from cuda_lsp.analysis.instances import instances_of
from cuda_lsp.binaries.containers import is_built
from cuda_lsp.host.files import read_source, shown_path
from cuda_lsp.ide import expectations
from cuda_lsp.ide.lookup import is_named
from cuda_lsp.ide.provenance import notes
from cuda_lsp.ide.snapshot import Snapshot
from cuda_lsp.ide.types import count
from cuda_lsp.model.binary import Binary, Place
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.errors import UserError
from cuda_lsp.settings import ExpectRule
from cuda_lsp.workspace import batch, built_files
from cuda_lsp.workspace.gate_scope import Expectation, Scope, expectations_in
from cuda_lsp.workspace.workspace import Workspace


class ForEach(Protocol):
    def __call__[T, R](
        self, items: Sequence[T], work: Callable[[T], Awaitable[R]], /
    ) -> Awaitable[list[R]]: ...


class Shard(NamedTuple):
    number: int = 1
    total: int = 1

    def of[T](self, items: Sequence[T]) -> Sequence[T]:
        return items[self.number - 1 :: self.total]


class Failure(Struct, frozen=True, order=True):
    file: str
    line: int
    message: str
    code: DiagnosticCode = DiagnosticCode.EXPECTATION


class Verdict(Struct):
    files: list[str] = field(default_factory=list)  # the units
    kernels: int = 0
    expectations: int = 0  # those that held at least one kernel
    broken: list[Failure] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Gate:
    def __init__(self, workspace: Workspace, for_each: ForEach) -> None:
        self._workspace, self._for_each = workspace, for_each
        self._verdict = Verdict()
        self._reached: set[Expectation] = set()
        self._read: set[str] = set()  # the annotated files that were compiled
        self._cut_short: set[str] = set()

    async def check(self, paths: Sequence[str], shard: Shard) -> Verdict:
        if built := [each for each in paths if is_built(each)]:
            return await self._check_built(built, [each for each in paths if each not in built], shard)
        verdict, scope = self._verdict, Scope(self._workspace, paths)
        await self._add_includers(scope)
        units = sorted(scope.units)
        await self._for_each(shard.of(units), self._hold)
        pending = list(shard.of(scope.expectations()))
        if scope.takes_in_headers:
            pending += (each for file in sorted(self._read - scope.sources) for each in expectations_in(file))
        # A unit's own expectations are evaluated in its shard alone.
        pending = [each for each in pending if not (isinstance(each, Place) and each.file in scope.units)]
        pending += (each for unit in shard.of(units) for each in expectations_in(unit))
        for each in pending:
            await self._seek(each, units if isinstance(each, ExpectRule) else [*units, *scope.unlisted])
        if left_out := set(scope.unlisted) - set(verdict.files):
            verdict.notes.append(
                f"Not checked, as no database lists them: {count(len(left_out), '.cu file')}."
            )
        return self._closed(pending)

    async def _check_built(self, paths: Sequence[str], sources: Sequence[str], shard: Shard) -> Verdict:
        """Nothing is compiled. The sources in scope are those that are named, and those of the code."""
        if shard.total > 1:
            raise UserError("--shard is for sources. Built files are checked whole.")
        pending = Scope(self._workspace, sources).expectations() if sources else []
        await self._for_each(list(map(self._workspace.real_path, paths)), self._hold_built)
        pending += (each for file in sorted(self._read) for each in expectations_in(file))
        if not (pending or self._reached or self._verdict.errors):
            self._verdict.errors.append(
                "No expectation reaches this code. Build it with -lineinfo, and check it from its sources."
            )
        return self._closed(pending)

    async def _hold_built(self, path: str) -> None:
        workspace, verdict = self._workspace, self._verdict
        verdict.files.append(path)
        try:
            async for binary in built_files.binaries(workspace, path, bool):
                verdict.kernels += len(binary.kernels)
                verdict.notes += (f"{shown_path(path)}: {note}" for note in notes(binary))
                self._evaluate(binary, list(batch.snapshots(workspace, path, binary)))
        except UserError as error:
            verdict.errors.append(str(error))

    def _closed(self, pending: Iterable[Expectation]) -> Verdict:
        verdict = self._verdict
        if not verdict.errors:  # which would be the cause
            verdict.broken += filter(None, (self._unreached(each) for each in pending))
        verdict.files, verdict.expectations = sorted(verdict.files), len(self._reached)
        verdict.broken = sorted(set(verdict.broken))
        verdict.errors, verdict.notes = sorted(set(verdict.errors)), sorted(set(verdict.notes))
        return verdict

    async def _add_includers(self, scope: Scope) -> None:
        """A header can change any kernel of a unit that reads it. One that none reads is compiled alone."""
        project = self._workspace.project
        candidates = sorted(
            {unit for top in {*map(project.top, scope.headers)} for unit in project.units.contents(top).units}
        )
        read = await self._for_each(candidates, self._files_read)
        for header in scope.headers:
            includers = {unit for unit, files in zip(candidates, read, strict=True) if header in files}
            scope.units |= includers or {header}
            # Where the preprocessor stops early, the compile must say so.
            scope.units |= {unit for unit in project.units.includers(header) if unit in self._cut_short}

    async def _files_read(self, unit: str) -> set[str]:
        try:
            files, is_whole = await batch.files_read(self._workspace, await self._workspace.every_input(unit))
        except UserError:
            files, is_whole = set(), False
        if not is_whole:
            self._cut_short.add(unit)
        return files

    async def _seek(self, expectation: Expectation, units: Iterable[str]) -> None:
        """Compiles further units until one reaches it."""
        for unit in units:
            if expectation in self._reached or (
                isinstance(expectation, Place) and expectation.file in self._verdict.files
            ):
                return
            is_new = unit not in self._verdict.files
            if is_new and (
                isinstance(expectation, ExpectRule) or expectation.file in await self._files_read(unit)
            ):
                await self._hold(unit)
        if isinstance(expectation, Place) and expectation.file not in self._read:
            await self._hold(expectation.file)

    async def _hold(self, path: str) -> None:
        workspace, verdict = self._workspace, self._verdict
        verdict.files.append(path)
        try:
            if os.path.isfile(path) and workspace.project.units.is_unit(path):
                analysed = await batch.compile_all(workspace, path, await workspace.every_input(path))
            else:
                analysed = await batch.analyse(workspace, path)
            verdict.errors += analysed.errors
            for binary in analysed.binaries:
                verdict.kernels += len(binary.kernels)
                verdict.notes += (f"{shown_path(binary.command.unit)}: {note}" for note in notes(binary))
                if not binary.failed:
                    self._evaluate(binary, list(batch.snapshots(workspace, path, binary)))
        except UserError as error:
            verdict.errors.append(str(error))

    def _evaluate(self, binary: Binary, snapshots: Sequence[Snapshot]) -> None:
        broken, held = self._verdict.broken, set[tuple[ExpectRule, str]]()
        for snapshot in snapshots:
            analysis = snapshot.analysis
            self._read.add(path := analysis.path)
            broken += (Failure(path, each.line, each.message) for each in expectations.breaches(analysis))
            launches = (each for each in snapshot.diagnostics if each.code is DiagnosticCode.LAUNCH)
            broken += (Failure(path, each.line, each.message, each.code) for each in launches)
            self._reached.update(
                Place(path, each.line)
                for each in analysis.annotations
                if each.verb == "expect" and expectations.held_instances(analysis, each)
            )
            symbols = [each.function.symbol for group in analysis.groups for each in group.everywhere]
            held.update((rule, symbol) for rule in analysis.policy.expectations for symbol in symbols)
        # A rule holds every kernel of its units, also one that is shown on no line of the project.
        near = os.path.join(os.getcwd(), "unit") if binary.is_built else binary.command.unit
        of_the_unit = self._workspace.project.policy_for(near).expectations
        rules = {*of_the_unit, *(rule for rule, _ in held)}
        for instance in instances_of(binary) if rules else ():
            function = instance.function
            for rule in rules:
                is_held = (rule, function.symbol) in held
                if is_named(function.symbol, rule.kernel) and (is_held or rule in of_the_unit):
                    self._reached.add(rule)
                    problems = () if is_held else expectations.rule_problems(rule, [instance])
                    broken += (Failure(function.place.file, function.place.line, each) for each in problems)

    def _unreached(self, expectation: Expectation) -> Failure | None:
        if expectation in self._reached:
            return None
        if isinstance(expectation, ExpectRule):
            lines = (read_source(expectation.source) or "").split("\n")
            line = next((number for number, text in enumerate(lines, 1) if expectation.kernel in text), 1)
            return Failure(expectation.source, line, f"The rule for {expectation.kernel} matches no kernel.")
        if (
            Failure(expectation.file, expectation.line, expectations.NOT_ABOVE_A_KERNEL)
            in self._verdict.broken
        ):
            return None
        text = "This expectation holds no kernel: no unit compiles an instance of it, on any architecture."
        return Failure(expectation.file, expectation.line, text)
