"""Instructions by what they do: the names in a loop's mix, and the arithmetic and the bytes behind them."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import cache

from cuda_lsp.isa.instruction import Instruction, Mnemonic, parse_mnemonic
from cuda_lsp.isa.opcode import Kind, Opcode, Space
from cuda_lsp.isa.widths import mma_shape

_SIZE = re.compile(r"[US]?(?:8|16)|\d{2,}|x\d+")
_SHAPE_OR_TYPE = re.compile(r"[\dx]{3,}|SP|(?:[USF]|BF|TF)\d+|E\dM\d")
_OPERATIONS = re.compile(r"[FDH](ADD|MUL|FMA)(2?)(?:_?32I)?")
_CATEGORIES = frozendict(
    {
        Kind.MMA: "Tensor cores",
        Kind.FP16: "FP16",
        Kind.FP32: "FP32",
        Kind.FP64: "FP64",
        Kind.SPECIAL_FUNCTION: "Special functions",
        Kind.BULK_COPY: "TMA and bulk copies",
        Kind.ASYNC_COPY: "Async copies",
        Kind.ATOMIC: "Atomics",
        Kind.TEXTURE: "Textures",
        Kind.WARP: "Shuffles and votes",
        Kind.BARRIER: "Barriers",
        Kind.CONVERSION: "Conversions",
        Kind.INTEGER: "Integer",
        Kind.MOVE: "Moves",
        Kind.PREDICATE: "Predicates",
        Kind.CONTROL: "Control",
    }
)
# What a kernel is written for comes first, and the bookkeeping last.
_ORDER = (*list(_CATEGORIES)[:7], Kind.LOAD, Kind.STORE, *list(_CATEGORIES)[7:])
_BOOKKEEPING = _ORDER.index(Kind.CONVERSION)


@cache
def mix_name(mnemonic: Mnemonic) -> str:
    opcode, modifiers = mnemonic.opcode, mnemonic.modifiers
    if opcode.kind is Kind.MMA:
        return ".".join([opcode.name, *filter(_SHAPE_OR_TYPE.fullmatch, modifiers)])
    if opcode.name in ("LDSM", "STSM"):
        return mnemonic.text
    return ".".join([opcode.name, *(filter(_SIZE.fullmatch, modifiers) if opcode.space else ())])


def by_category(mix: Mapping[str, int]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for name in sorted(mix, key=lambda name: (rank(parse_mnemonic(name).opcode), -mix[name])):
        opcode = parse_mnemonic(name).opcode
        title = _CATEGORIES.get(opcode.kind, "Other")
        if opcode.kind in (Kind.LOAD, Kind.STORE) and opcode.space:
            title = f"{opcode.space.name.replace('_', ' ')} {opcode.kind.name}s".capitalize()
        found.setdefault(title, {})[name] = mix[name]
    return found


def by_opcode(mix: Mapping[str, int]) -> dict[str, int]:
    found = Counter[str]()
    for name, number in mix.items():
        found[name.partition(".")[0]] += number
    return found


def rank(opcode: Opcode) -> int:
    if opcode.space is Space.CONSTANT or opcode.kind not in _ORDER:
        return len(_ORDER)
    return _ORDER.index(opcode.kind)


def headline(mix: Mapping[str, int]) -> list[str]:
    """The most telling opcodes: the chief arithmetic, then what is loaded, stored and waited for."""
    counts = by_opcode(mix)
    opcodes = [parse_mnemonic(name).opcode for name in sorted(counts, key=lambda name: -counts[name])]
    notable = [each for each in opcodes if rank(each) < _BOOKKEEPING]
    arithmetic = [each for each in notable if rank(each) <= _ORDER.index(Kind.SPECIAL_FUNCTION)]
    chief = [each for each in arithmetic if each.kind is Kind.MMA] or [
        each for each in opcodes if each in arithmetic or each.name == "IDP"
    ]
    others = sorted(
        (each for each in notable if each not in arithmetic), key=lambda each: each.kind is Kind.BARRIER
    )
    return [each.name for each in (*chief[:1], *others)]


def operations(instruction: Instruction) -> int:
    """For one thread. A multiply-add counts as two."""
    count = _operations(instruction.mnemonic)
    is_a_move = count and instruction.opcode.kind is Kind.FP16 and "-RZ, " in instruction.text
    return 0 if is_a_move else count


@cache
def _operations(mnemonic: Mnemonic) -> int:
    name = mnemonic.opcode.name
    if mnemonic.opcode.kind is Kind.MMA:
        shape = mma_shape(mnemonic.modifiers)
        return 2 * math.prod(shape) // (128 if name.endswith("GMMA") else 32) if shape else 0
    found = _OPERATIONS.fullmatch(name)
    return (1 + (found[1] == "FMA")) * (1 + bool(found[2])) if found else 0


def bytes_loaded(mnemonics: Mapping[Mnemonic, int], space: Space) -> int | None:
    """For one thread. None where some instruction reads an amount that its text does not tell."""
    total = 0
    for mnemonic, number in mnemonics.items():
        opcode = mnemonic.opcode
        reads_by_descriptor = opcode.kind is Kind.MMA and opcode.name[1:] != "MMA" and space is Space.SHARED
        is_bulk = opcode.kind in (Kind.BULK_COPY, Kind.TEXTURE) and space is Space.GLOBAL
        if reads_by_descriptor or is_bulk or (opcode.kind, opcode.space) == (Kind.LOAD, Space.GENERIC):
            return None
        if opcode.kind in (Kind.LOAD, Kind.ASYNC_COPY) and opcode.space is space and mnemonic.widths:
            total += number * (mnemonic.widths.access_bits or 0) // 8
    return total
