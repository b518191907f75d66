"""How many registers each operand spans.

SASS names a wide value by its first register alone: `HMMA.16816.F32 R4, R8, R12, R4` writes R4 to R7. The
width follows from the modifiers, differently for each family of opcodes. Each function here is the rule of
one family, and the opcode table says which applies.

NVIDIA documents none of this. The rules were fitted to the life ranges that `nvdisasm -plr` prints, and a
rule gives None for a form that it does not recognize. A new modifier that widens an operand without naming a
size would go unnoticed, so tests/isa compares the rules with nvdisasm.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from cuda_lsp.isa.operands import File, Immediate, Keyword, Operand, RegisterOperand

type Modifiers = tuple[str, ...]

_SIZE = re.compile(r"(?:[USF]|BF)?(8|16|32|64|128|256)(?:x(\d))?")
_SHAPE = re.compile(r"(\d+)x(\d+)x(\d+)|(16|8)(8)(\d+)")
_COORDINATES = frozendict(
    {"1D": 1, "2D": 2, "3D": 3, "CUBE": 3, "ARRAY_1D": 2, "ARRAY_2D": 3, "ARRAY_CUBE": 4}
    | {"1D_BUFFER": 1, "1D_ARRAY": 2, "2D_ARRAY": 3}
)
_TEXTURE_ARGUMENTS = frozenset({"B", "LL", "LB", "AOFFI", "DC", "MS"})  # each takes one more register
_TEXTURE_OPTIONS = frozenset({"SCR", "LZ", "NDV", "NODEP", "F16", "RN", "R", "G", "A"})


class Widths(Struct, frozen=True):
    """In registers, by position among the operands of each group. Predicates do not count. By default 1."""

    results: tuple[int, ...] = ()
    sources: tuple[int, ...] = ()  # before the first address
    addresses: tuple[int, ...] = ()  # memory operands and descriptors
    data: tuple[int, ...] = ()  # sources after the first address
    access_bits: int | None = None  # what one thread loads or stores


SINGLE = Widths()
_PAIRS = Widths((2,), (2, 2, 2))


def single(modifiers: Modifiers) -> Widths | None:
    return SINGLE if {"64", "128", "256"}.isdisjoint(modifiers) else None


def always_single(_: Modifiers) -> Widths:
    """For opcodes whose `.64` describes an object in memory."""
    return SINGLE


def pairs(_: Modifiers) -> Widths:
    return _PAIRS


def packed_floats(_: Modifiers) -> Widths:
    """A source is a pair only where it says so, as `R4.F32x2`; `R4.F32` serves both halves."""
    return Widths((2,))


def integer(modifiers: Modifiers) -> Widths:
    return _PAIRS if _bits(modifiers) == 64 else SINGLE


def multiply_add(modifiers: Modifiers) -> Widths | None:
    if "WIDE" in modifiers:
        return Widths((2,), (1, 1, 2))
    return Widths(sources=(1, 1, 2)) if "HI" in modifiers else single(modifiers)


def wide_source(modifiers: Modifiers) -> Widths:
    return Widths(sources=(_registers(_bits(modifiers)),))


def pair_unless_32(modifiers: Modifiers) -> Widths:
    return SINGLE if "32" in modifiers else Widths((2,))


def float_to_float(modifiers: Modifiers) -> Widths | None:
    sizes = [_registers(_bits([each])) for each in modifiers if _SIZE.fullmatch(each)]
    return Widths((sizes[0],), (sizes[1],)) if len(sizes) == 2 else None


def float_to_integer(modifiers: Modifiers) -> Widths:
    return Widths((2 if "S64" in modifiers or "U64" in modifiers else 1,), (2 if "F64" in modifiers else 1,))


def integer_to_float(modifiers: Modifiers) -> Widths:
    reverse = float_to_integer(modifiers)
    return Widths(reverse.sources, reverse.results)


def access(modifiers: Modifiers) -> Widths:
    """256 bits travel as two operands of four registers."""
    bits = _bits(modifiers)
    each = min(_registers(bits), 4)
    return Widths((each, each), (), (2 if "E" in modifiers else 1,), (each, each), bits)


def async_copy(modifiers: Modifiers) -> Widths:
    return Widths(addresses=(1, 2), access_bits=_bits(modifiers))


def address_only(modifiers: Modifiers) -> Widths:
    return Widths(addresses=(2 if "E" in modifiers else 1,))


def wide_address(_: Modifiers) -> Widths:
    return Widths(addresses=(2,))


def surface_load(modifiers: Modifiers) -> Widths | None:
    store = surface_store(modifiers)
    return store and Widths(store.data, (), store.addresses, (), store.access_bits)


def surface_store(modifiers: Modifiers) -> Widths | None:
    coordinates = next((_COORDINATES[each] for each in modifiers if each in _COORDINATES), None)
    if coordinates is None or "D" not in modifiers or "CAS" in modifiers:
        return None
    bits = _bits(modifiers)
    return Widths((), (), (coordinates,), (_registers(bits),), bits)


def mbarrier(modifiers: Modifiers) -> Widths:
    return Widths((2,), data=(2 if "EXCH" in modifiers else 1,))


def matrix_access(modifiers: Modifiers) -> Widths:
    tiles = int(modifiers[-1]) if modifiers[-1:] in (("2",), ("4",)) else 1
    count = tiles * (2 if "MT1616" in modifiers else 1)
    return Widths((count,), data=(count,), access_bits=32 * count)


def matrix_move(modifiers: Modifiers) -> Widths | None:
    return SINGLE if "MT88" in modifiers else Widths((2,)) if modifiers == ("U4TO8", "M832") else None


def tensor_memory_access(modifiers: Modifiers) -> Widths:
    repeats = next((int(each[1:]) for each in modifiers if re.fullmatch(r"x\d+", each)), 1)
    count = repeats * (4 if "16dp256bit" in modifiers else 2 if "16dp128bit" in modifiers else 1)
    return Widths((count,), data=(count,), access_bits=32 * count)


def bulk_copy(modifiers: Modifiers) -> Widths:
    """The modifiers begin with the spaces of the destination and the source."""
    return Widths(addresses=(2, 2 if modifiers[1:2] == ("G",) else 1))


def tensor_copy(before_coordinates: int, modifiers: Modifiers) -> Widths | None:
    """The first operand is a run of registers: shared addresses, then a coordinate for each dimension."""
    rank = next((int(each[0]) for each in modifiers if re.fullmatch(r"\dD", each)), None)
    if rank is None or any("GATHER" in each or "SCATTER" in each for each in modifiers):
        return None
    return Widths(addresses=(before_coordinates + rank, 2))


def warp_mma(element_bits: int, modifiers: Modifiers) -> Widths | None:
    """D = A × B + C, with each matrix spread evenly over 32 lanes."""
    if (shape := mma_shape(modifiers)) is None:
        return None
    m, n, k = shape
    if any(each.startswith("STEP") for each in modifiers):  # a part of Volta's form
        return _PAIRS if modifiers[1] == modifiers[2] else None
    bits = 32 if "TF32" in modifiers else 4 if "U4" in modifiers or "S4" in modifiers else element_bits
    a, b = m * k * bits // 1024, n * k * bits // 1024
    c = m * n * (64 if bits == 64 else _accumulator_bits(modifiers)) // 1024
    if "SP" not in modifiers:
        return Widths((c,), (a, b, c))
    return Widths((c,), (a // 2, b, c, 2 if "SF" in modifiers else 1))


def warpgroup_mma(modifiers: Modifiers) -> Widths | None:
    """The accumulator is spread over 128 lanes. A is in four registers, unless it has a descriptor."""
    if (shape := mma_shape(modifiers)) is None:
        return None
    c = shape[0] * shape[1] * _accumulator_bits(modifiers) // 4096
    return Widths((c,), (4,), (4,), (c,))


def tensor_memory_mma(modifiers: Modifiers) -> Widths | None:
    """A sixth address holds two scale factors' places; a plain register is a mask of 128 lanes per block."""
    if "WS" in modifiers:
        return None
    return Widths(addresses=(1, 1, 1, 1, 1, 2), data=(8 if "2CTA" in modifiers else 4,))


def texture(name: str, modifiers: Modifiers, operands: Sequence[Operand]) -> Widths | None:
    """Only here do widths depend on operands too: the geometry, and the mask of channels after it."""
    words = [each.text if isinstance(each, Keyword) else "" for each in operands]
    at = next((index for index, word in enumerate(words) if word in _COORDINATES), None)
    if at is None or not (_TEXTURE_ARGUMENTS | _TEXTURE_OPTIONS).issuperset(modifiers):
        return None
    match operands[at + 1 :]:
        case []:
            results = (1, 1) if "F16" in modifiers else (2, 2)
        case [Immediate(mask)] if "F16" not in modifiers:
            results = (max(mask.bit_count() - 2, 1), min(mask.bit_count(), 2))
        case _:
            return None
    files = [each.file for each in operands if isinstance(each, RegisterOperand)][2:]
    first, second = _COORDINATES[words[at]], sum(each in _TEXTURE_ARGUMENTS for each in modifiers)
    if name == "TLD4" and {"R", "G", "A"}.isdisjoint(modifiers):
        second -= 1  # this B is the blue channel, not a bindless handle
    if name == "TXD":
        first, second = first + second, 2 * (first - words[at].startswith("ARRAY"))
    elif "SCR" in modifiers:  # all arguments are shared out between the two operands
        first, second = (first + second + 1) // 2, (first + second) // 2
    general = (first, second)[: files.count(File.GENERAL)]
    # This form of TLD reads one uniform register on sm_120 and two on sm_100: see `has_hidden_descriptor`.
    handle = 1 if name == "TLD" and not isinstance(operands[at - 1], Immediate) else 2
    return Widths(results, (*general, handle) if File.UNIFORM in files else general)


def _bits(modifiers: Sequence[str]) -> int:
    size = next(filter(None, map(_SIZE.fullmatch, modifiers)), None)
    return int(size[1]) * int(size[2] or 1) if size else 32


def _registers(bits: int) -> int:
    return max(bits // 32, 1)


def mma_shape(modifiers: Modifiers) -> tuple[int, ...] | None:
    shape = next(filter(None, map(_SHAPE.fullmatch, modifiers)), None)
    return tuple(int(each) for each in shape.groups() if each) if shape else None


def _accumulator_bits(modifiers: Modifiers) -> int:
    return 16 if "F16" in modifiers and "F32" not in modifiers else 32
