"""PTX as statements, for the few facts that machine code has lost: objects, and the types of values."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from cuda_lsp.model.code import Chain, PtxBlock

_HEAD = re.compile(
    r"(?:\.(?:visible|weak) +)*\.(?:entry|func)\s+(?:\.attribute\(.*\)\s*)?(?:\([^)]*\)\s*)?([\w$.]+)"
)
_COMMENT = re.compile(r"//.*")
_STATEMENT = re.compile(r"(?:^|(?<=;))[ \t{}]*(?:@!?%?\w+\s+)?([a-z][\w.:]*)\s+([^;]*);", re.M)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^\s,]+")
_REGISTER = re.compile(r"%\w+")
_WITHOUT_RESULT = frozenset({"call", "bra", "brx", "bar", "barrier", "nanosleep"})


class Statement(Struct, frozen=True, eq=False):
    chain: Chain
    has_line: bool
    name: str
    modifiers: list[str]
    operands: list[str]
    results: list[str]  # registers
    sources: list[str]


class PtxBody:
    """One function of a slice."""

    def __init__(self, symbol: str, blocks: Sequence[PtxBlock]) -> None:
        self.symbol, self.blocks = symbol, blocks
        self.text = "".join(block.text for block in blocks)

    @cached_property
    def statements(self) -> list[Statement]:
        found = []
        for chain, text, has_line in self.blocks:
            for opcode, rest in _STATEMENT.findall(_COMMENT.sub("", text)):
                (name, *modifiers), operands = opcode.split("."), _OPERAND.findall(rest)
                has_result = bool(operands) and name not in _WITHOUT_RESULT and operands[0][0] != "["
                results = _REGISTER.findall(operands[0]) if has_result else []
                sources = _REGISTER.findall(rest)[len(results) :]
                found.append(Statement(chain, has_line, name, modifiers, operands, results, sources))
        return found

    @cached_property
    def writers(self) -> dict[str, list[Statement]]:
        return _by_register((each.results, each) for each in self.statements)

    @cached_property
    def readers(self) -> dict[str, list[Statement]]:
        return _by_register((each.sources, each) for each in self.statements)


def bodies(blocks: Sequence[PtxBlock]) -> list[PtxBody]:
    heads = [
        (at, found[1])
        for at, each in enumerate(blocks)
        if not each.chain and (found := _HEAD.match(each.text))
    ]
    ends = [*(at for at, _ in heads[1:]), len(blocks)]
    return [PtxBody(symbol, blocks[at:end]) for (at, symbol), end in zip(heads, ends, strict=False)]


def _by_register(pairs: Iterator[tuple[list[str], Statement]]) -> dict[str, list[Statement]]:
    found: dict[str, list[Statement]] = {}
    for registers, statement in pairs:
        for register in registers:
            found.setdefault(register, []).append(statement)
    return found
