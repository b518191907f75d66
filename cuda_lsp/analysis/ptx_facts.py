"""What a function's PTX tells that its machine code no longer does."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from cuda_lsp.analysis.frames import frame_objects
from cuda_lsp.isa.ptx_statements import PtxBody, Statement, bodies
from cuda_lsp.model.code import Chain, Division, LocalObject, PtxBlocks

_WIDE_DIVISION = re.compile(r"\b(?:div|rem)\.[su]64")
_WIDENS = re.compile(r"cvt(?:\.ftz)?\.f64\.f32")
_LABEL_OR_BRANCH = re.compile(r"(\$L__\w+):|bra(?:\.uni)?\s+(\$L__\w+)")
_MAX_STEPS = 4  # from a statement without a line to one that has


class PtxFacts:
    def __init__(self, blocks: PtxBlocks) -> None:
        self._blocks, self._bodies = blocks, bodies(blocks)

    @cached_property
    def locals(self) -> list[LocalObject]:
        return [each for body in self._bodies for each in frame_objects(body)]

    @cached_property
    def wgmma_chains(self) -> list[Chain]:
        return [each.chain for each in self._blocks for _ in range(each.text.count("wgmma.mma_async"))]

    @cached_property
    def loops(self) -> list[tuple[Chain, set[Chain]]]:
        """For each branch backwards that has a line, its chain and those of all that it goes back over."""
        found = []
        for body in self._bodies:
            labels: dict[str, int] = {}
            for index, block in enumerate(body.blocks):
                for label, target in _LABEL_OR_BRANCH.findall(block.text) if "$L__" in block.text else ():
                    if label:
                        labels[label] = index
                    elif target in labels and block.has_line:
                        inside = body.blocks[labels[target] + 1 : index]
                        found.append((block.chain, {block.chain, *(e.chain for e in inside if e.has_line)}))
        return found

    def divisions(self) -> Iterator[Division]:
        for body in self._bodies:
            for each in body.statements if _WIDE_DIVISION.search(body.text) else ():
                if each.name in ("div", "rem") and each.modifiers[-1] in ("s64", "u64"):
                    yield Division(each.chain, each.chain) if each.has_line else _bracketed(body, each)

    def promotions(self) -> Iterator[Chain]:
        """Statements whose doubles all start as floats or constants, and end there as a float or a test."""
        for body in self._bodies:
            if _WIDENS.search(body.text):
                within: dict[Chain, list[Statement]] = {
                    each.chain: [] for each in body.statements if _narrows(each)
                }
                for each in body.statements:
                    for start in range(len(each.chain)):
                        if each.chain[start:] in within:
                            within[each.chain[start:]].append(each)
                yield from (chain for chain, own in within.items() if _is_round_trip(body, own))


def _bracketed(body: PtxBody, division: Statement) -> Division:
    after = [
        each for register in division.sources for each in body.writers.get(register, ()) if each.has_line
    ]
    reached = [division]
    for _ in range(_MAX_STEPS):
        reached = [each for last in reached for name in last.results for each in body.readers.get(name, ())]
        if before := next((each for each in reached if each.has_line), None):
            break
    last = max(after, key=body.statements.index, default=division)
    return Division(last.chain, before.chain if before else ())


def _narrows(statement: Statement) -> bool:
    return statement.modifiers[-2:] == ["f32", "f64"] or (
        statement.name == "setp" and "f64" in statement.modifiers
    )


def _widens(statement: Statement) -> bool:
    return statement.modifiers[-2:] == ["f64", "f32"]


def _is_round_trip(body: PtxBody, own: Sequence[Statement]) -> bool:
    """A float is widened once for all its uses, so that may have been done elsewhere."""
    inside = set(own)
    reads_a_table = any("__cudart_" in operand for each in own for operand in each.operands)
    computes = has_float = False
    for each in own:
        if each.name == "ld" and "f64" in each.modifiers and not _is_internal(each, reads_a_table):
            return False
        if each.modifiers[-1:] != ["f64"] or each.name == "ld":
            continue
        if each.name in ("st", "atom", "red") and not {"param", "local"} & {*each.modifiers}:
            return False
        computes |= each.name not in ("cvt", "mov")
        for writer in (writer for name in each.sources for writer in body.writers.get(name, ())):
            has_float |= _widens(writer)
            is_double = {"f64", "b64"} & {*writer.modifiers} and not _narrows(writer)
            is_shared = _widens(writer) or (writer.name == "mov" and not writer.sources)
            is_own = writer in inside and (writer.name != "ld" or _is_internal(writer, reads_a_table))
            if is_double and not (is_shared or is_own):
                return False
        readers = (reader for name in each.results for reader in body.readers.get(name, ()))
        if each.sources and not _narrows(each) and any(reader not in inside for reader in readers):
            return False
    return computes and has_float


def _is_internal(load: Statement, reads_a_table: bool) -> bool:
    """The maths library's: one of its results, or its coefficients."""
    return "retval" in load.operands[-1] or (reads_a_table and bool({"nc", "const"} & {*load.modifiers}))
