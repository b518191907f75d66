import re
from collections.abc import Iterator

from cuda_lsp.analysis.machine_code import mnemonic_in
from cuda_lsp.ide.diagnostics.evidence import checked_uses
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_CODE = DiagnosticCode.ATOMIC_LOOP
_ATOMIC = re.compile(r"\b(?:atomic(?!CAS)[A-Z]\w*|fetch_\w+)")
_CURES = frozendict(
    {
        True: "Reduce within the warp first, or use an integer, for which shared memory has the instruction.",
        False: "Reduce within the warp first, or use a type that has the instruction, as float does.",
    }
)


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    """A generic address gets both forms, and the loop serves only if it turns out to be shared."""
    found: dict[int, bool] = {}
    for use, code in checked_uses(analysis, _CODE):
        for loop in code.loops:
            if loop.inner_loops or not any(name.startswith("ATOM") for name in loop.mix):
                continue
            listing, places = code.listing(), analysis.explain(use.function, use.binary).places
            atomics = [
                (at, mnemonic_in(text))
                for at, text in enumerate(listing.texts)
                if "ATOM" in text or "RED" in text
            ]
            for index, name in atomics:
                place = places[listing.costs[index]]
                same = (other for at, other in atomics if places[listing.costs[at]] == place)
                if (
                    index in loop.span
                    and place.file == analysis.path
                    and all(".CAS" in each for each in same)
                ):
                    found[place.line] = name.startswith("ATOMS")
    for line, is_shared in found.items():
        if call := _ATOMIC.search(analysis.outline.masked_lines[line - 1]):
            text = f"On {analysis.binary.arch} this {call[0]} is a compare-and-swap loop."
            yield Finding(line, f"{text} {_CURES[is_shared]}", span=call.span())


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="An atomic function that becomes a compare-and-swap loop.",
    not_given_for="A loop of `atomicCAS` that you wrote.",
    checks={Basis.MACHINE_CODE: _check},
)
