"""The operands of a SASS instruction, from their text."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace


class File(StrEnum):
    """A register file, by the prefix of its registers' names."""

    GENERAL = "R"
    UNIFORM = "UR"
    PREDICATE = "P"
    UNIFORM_PREDICATE = "UP"
    BARRIER = "B"  # convergence barriers, which hold no values and have no part in data flow


class Register(NamedTuple):
    file: File
    number: int

    def __str__(self) -> str:
        return f"{self.file}{self.number}"


class RegisterOperand(Struct, frozen=True, cache_hash=True):
    """`-|R4|.reuse`. A wide value is named by its first register alone."""

    file: File
    number: int | None  # None for RZ and URZ
    width: int = 1  # in registers
    negated: bool = False
    absolute: bool = False
    inverted: bool = False  # bitwise
    reuse: bool = False
    suffixes: tuple[str, ...] = ()  # swizzles and the like: H0_H0, B1, ROW


class Predicate(Struct, frozen=True, cache_hash=True):
    file: File
    number: int | None  # None for PT and UPT
    negated: bool = False


class Immediate(Struct, frozen=True, cache_hash=True):
    value: int


class FloatImmediate(Struct, frozen=True):
    """nvdisasm prints integers in hexadecimal, so `1` is a float."""

    value: float


class Label(Struct, frozen=True):
    """A place in the same section."""

    name: str


class Symbol(Struct, frozen=True):
    """A function, or an address that the linker fills in."""

    name: str
    part: str = ""  # `lo` or `hi`, for one half of the address


class Constant(Struct, frozen=True, cache_hash=True):
    """`c[bank][index + offset]`. In `cx[UR4][...]` a pair of registers names the bank."""

    bank: int | RegisterOperand | None  # None where the linker supplies it
    index: RegisterOperand | None
    offset: int | Symbol
    negated: bool = False
    absolute: bool = False
    inverted: bool = False
    suffixes: tuple[str, ...] = ()


class Memory(Struct, frozen=True, cache_hash=True):
    """`desc[descriptor][base * scale + uniform + offset]`."""

    base: RegisterOperand | None
    uniform: RegisterOperand | None
    offset: int | Symbol
    scale: int = 1
    descriptor: RegisterOperand | None = None


class DescriptorKind(StrEnum):
    CACHE_POLICY = "desc"
    MATRIX = "gdesc"
    INSTRUCTION = "idesc"
    TENSOR_MEMORY = "tmem"


class Descriptor(Struct, frozen=True):
    """`gdesc[UR4]`, `tmem[UR4+0x20]`: uniform registers that locate or describe a unit's data."""

    kind: DescriptorKind
    register: RegisterOperand | None
    offset: int | Symbol = 0
    suffixes: tuple[str, ...] = ()


class SpecialRegister(Struct, frozen=True):
    name: str  # SR_TID.X, SRZ; PR and UPR are all the predicates as one word


class Keyword(Struct, frozen=True):
    """A word that selects a mode, such as `2D` or `gsb0`."""

    text: str


class Unparsed(Struct, frozen=True):
    """A form that is not known here. What its instruction reads and writes is then unknown."""

    text: str


type Operand = (
    RegisterOperand
    | Predicate
    | Immediate
    | FloatImmediate
    | Label
    | Symbol
    | Constant
    | Memory
    | Descriptor
    | SpecialRegister
    | Keyword
    | Unparsed
)

# Spaces separate operands too (`BRX R2 -0x90`), but not in `c[0x0] [0x160]`.
_OPERAND = re.compile(r"\{.*?\}|`\(.*\)|\d+@\w+\(.*\)|(?:[^\s,}(]+|(?<=\]) (?=\[)|\([^,\]]*\))+")
_REGISTER = re.compile(r"([-~]?)(\|?)(U?R|B)(\d+|Z)([\w.|]*)")
_PREDICATE = re.compile(r"(!?)(U?P)(\d|T)")
_INTEGER = re.compile(r"-?0x[0-9a-f]+")
_FLOAT = re.compile(r"[-+]?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|INF|[QS]?NAN)")
_CONSTANT = re.compile(r"([-~]?)(\|?)cx?(?:\[(\w+)\] ?)?\[(.*)\]([\w.|]*)")
_MEMORY = re.compile(r"(?:desc\[(UR\w+)\])?\[(.*)\]")
_DESCRIPTOR = re.compile(r"([gi]?desc|tmem)\[(.*)\]([\w.]*)")
_SYMBOL = re.compile(r"(?:`|\d+@(\w+))\((.*)\)")
_ADDRESS = re.compile(r"(R(?:\d+|Z)[\w.]*)?\+?(UR(?:\d+|Z)[\w.]*)?\+?(.*)")
_KEYWORD = re.compile(r"\{[\d,]*\}|(?!U?[RP]\d)[\w.]+")
_SCALES = frozendict(X4=4, X8=8, X16=16)


def parse_operands(text: str) -> list[Operand]:
    # Nearly always each space follows a comma, and splitting is twice as quick as the pattern.
    is_plain = text.count(" ", 1) == text.count(", ") and "(" not in text and "{" not in text
    words = text.replace(",", " ").split() if is_plain else _OPERAND.findall(text)
    return [*map(parse_operand, words)]


@lru_cache(maxsize=1 << 14)
def parse_operand(text: str) -> Operand:
    """The text alone gives few widths: the opcode's entry supplies the rest, through `widened`."""
    try:
        return _parse(text)
    except ValueError:
        return Unparsed(text)


@lru_cache(maxsize=1 << 14)
def widened(operand: Operand, width: int) -> Operand:
    """The operand as one that spans `width` registers, or whose address does."""
    match operand:
        case RegisterOperand():
            return replace(operand, width=width)
        case Descriptor(register=RegisterOperand() as register):
            return replace(operand, register=replace(register, width=width))
        case Memory(base, uniform):
            if base and "U32" not in base.suffixes:
                base = replace(base, width=width)
            return replace(operand, base=base, uniform=uniform and replace(uniform, width=width))
    return operand


@lru_cache(maxsize=1 << 14)
def registers_in(operand: Operand | int | None) -> tuple[Register, ...]:
    """Every register that the operand spans or forms its address from."""
    match operand:
        case RegisterOperand(file, int(number), width) if file is not File.BARRIER:
            return tuple(Register(file, each) for each in range(number, number + width))
        case Predicate(file, int(number)):
            return (Register(file, number),)
        case Memory():
            return (
                registers_in(operand.base) + registers_in(operand.uniform) + registers_in(operand.descriptor)
            )
        case Constant():
            return registers_in(operand.bank) + registers_in(operand.index)
        case Descriptor():
            return registers_in(operand.register)
    return ()


def _parse(text: str) -> Operand:
    if _REGISTER.fullmatch(text):
        return _register(text)
    if found := _PREDICATE.fullmatch(text):
        return Predicate(File(found[2]), None if found[3] == "T" else int(found[3]), bool(found[1]))
    if _INTEGER.fullmatch(text):
        return Immediate(int(text, 16))
    if _FLOAT.fullmatch(text):
        return FloatImmediate(float(text.replace("QNAN", "NAN").replace("SNAN", "NAN")))
    if found := _SYMBOL.fullmatch(text):
        return Label(found[2]) if found[2].startswith(".L") else Symbol(found[2], found[1] or "")
    if found := _CONSTANT.fullmatch(text):
        sign, bar, bank_text, inside, suffixes = found.groups()
        base, uniform, offset = _address(inside)
        bank: int | RegisterOperand | None = None
        if bank_text:
            bank = _register(bank_text, 2) if bank_text.startswith("UR") else int(bank_text, 16)
        return Constant(bank, base or uniform, offset, sign == "-", bool(bar), sign == "~", _words(suffixes))
    if found := _MEMORY.fullmatch(text):
        base, uniform, offset = _address(found[2])
        scale = max((_SCALES.get(each, 1) for each in base.suffixes), default=1) if base else 1
        return Memory(base, uniform, offset, scale, _register(found[1], 2) if found[1] else None)
    if found := _DESCRIPTOR.fullmatch(text):
        kind, (base, uniform, offset) = DescriptorKind(found[1]), _address(found[2])
        descriptor = Descriptor(kind, base or uniform, offset, _words(found[3]))
        is_pair = kind in (DescriptorKind.CACHE_POLICY, DescriptorKind.MATRIX)
        return widened(descriptor, 2) if is_pair else descriptor
    if text.startswith("SR") or text in ("PR", "UPR"):
        return SpecialRegister(text)
    return Keyword(text) if _KEYWORD.fullmatch(text) else Unparsed(text)


def _register(text: str, width: int = 1) -> RegisterOperand:
    found = _REGISTER.fullmatch(text)
    if found is None:
        raise ValueError(text)
    sign, bar, file, number, rest = found.groups()
    words = _words(rest)
    return RegisterOperand(
        File(file),
        None if number == "Z" else int(number),
        2 if "64" in words or "F32x2" in words else width,
        negated=sign == "-",
        absolute=bool(bar),
        inverted=sign == "~",
        reuse="reuse" in words,
        suffixes=tuple(word for word in words if word != "reuse"),
    )


def _address(text: str) -> tuple[RegisterOperand | None, RegisterOperand | None, int | Symbol]:
    found = _ADDRESS.fullmatch(text)
    if found is None:
        raise ValueError(text)
    base, uniform, rest = found.groups()
    symbol = _SYMBOL.fullmatch(rest)
    offset = Symbol(symbol[2], symbol[1] or "") if symbol else int(rest or "0", 16)
    return _register(base) if base else None, _register(uniform) if uniform else None, offset


def _words(suffixes: str) -> tuple[str, ...]:
    return tuple(suffixes.replace("|", "").split(".")[1:])
