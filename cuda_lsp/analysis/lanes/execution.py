"""Runs one instruction for all threads of all samples."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from cuda_lsp.analysis.lanes.reading import Inputs
from cuda_lsp.analysis.lanes.semantics import Compute, selected
from cuda_lsp.analysis.lanes.values import Guarded, Lanes, Registers, Table

UNWRITTEN = Lanes(None)


class Operation(Struct, gc=False):
    """An instruction, decoded once for all passes of its loops.

    A kernel that is short of registers works out the same addresses again in each pass, so the last results
    are kept with the words that gave them.
    """

    sources: Inputs  # under a guard, they start with what the targets held
    targets: Sequence[int]  # locations
    compute: Compute
    unknown: Callable[[Sequence[Lanes]], Lanes]  # for the targets that `compute` has no value for
    is_linear: bool
    half: Table  # the samples in which a guard holds that may go either way
    words: list[Lanes] | None = None
    results: Sequence[Lanes] = ()

    def run(self, registers: Registers) -> bool:
        """Whether it made a value that need not change by the same step in each pass of a loop."""
        sources, has_changed = self.sources, False
        words = [*map(registers.get, sources.locations, sources.defaults)]  # noqa: B912  # the keyword is slow
        if words != self.words:
            has_run, count = self.words is not None, len(self.targets)
            values = sources.values(words) if sources.assembled or sources.is_guarded else words
            own = values[count:-1] if sources.is_guarded else values
            results, self.words = self.compute(own), words
            if len(results) < count:  # as with a load, it may be another value each time
                results, self.words = [*results, *[self.unknown(own)] * (count - len(results))], None
            has_changed = has_run and not self.is_linear and results[count - 1].bits is not None
            self.results = self._merged(results, words, values[-1]) if sources.is_guarded else results
        if len(self.targets) == 1:
            registers[self.targets[0]] = self.results[0]
        else:
            registers.update(zip(self.targets, self.results, strict=False))
        return has_changed

    def _merged(self, results: Sequence[Lanes], words: Sequence[Lanes], test: Lanes) -> list[Lanes]:
        """A register that was never written is needed only where the guard holds."""
        predicate, is_negated, found = words[-1], self.sources.is_negated, []
        for new, old in zip(results[: len(self.targets)], words, strict=False):
            if old is UNWRITTEN:
                found.append(new)
                continue
            seen = old.guarded
            other = seen.value if seen and seen.predicate is predicate and seen.negated != is_negated else old
            found.append(merged := selected(test, new, other, self.half))
            merged.guarded = Guarded(predicate, is_negated, new)
        return found
