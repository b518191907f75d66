"""A digest that is equal for equal machine code, whatever else is in the unit.

Some operands only stand for an address: a slot of the unit's table in `c[0x4]`, or a symbol that the linker
fills in. Their text changes when other code does, and stays the same when they come to mean another variable.
So each is replaced by the lasting name of what it refers to.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping

from msgspec import Struct

from cuda_lsp.syntax.names import lasting_name

_SLOT = re.compile(r"(?<=c\[0x4\]\[)(?:0x[0-9a-f]+|U?RZ)(?=\])")
_SLOT_IN_REGISTER = re.compile(
    r"(?m)^[^\n]*MOV[^\n]*? (U?R\d+), (?:RZ, RZ, )?(0x[0-9a-f]+|U?RZ)$(?=(?:\n.*){1,60}?c\[0x4\]\[\1\])"
)
_SLOT_BYTES = 8
_RELOCATION = re.compile(r"(?:`|@lo|@hi)\([^\n]*\)")
_SYMBOL = re.compile(r"(?<![\w$.@])[A-Za-z_$][\w$]*")


class ConstantData(Struct, frozen=True):
    """What a function's code reads from the cubin's constant banks."""

    slots: Mapping[int, str]  # by offset in `c[0x4]`: the symbol whose address is there
    literals: Mapping[str, bytes]  # the text behind each of the compiler's own symbols, which are numbered
    own: bytes  # the constants that ptxas made for it


def code_digest(text: str, routines: Collection[str], constants: Callable[[], ConstantData]) -> str:
    """`text` has one instruction on each line. Most kernels need no constants, and those cost a read."""
    needs_constants = "c[0x4]" in text or "c[0x2]" in text or "$str" in text or "__unnamed" in text
    data = constants() if needs_constants else ConstantData({}, {}, b"")

    def name(symbol: str) -> str:
        if symbol in routines:  # its code is in the text
            return ""
        return repr(data.literals[symbol]) if symbol in data.literals else lasting_name(symbol)

    def slot(offset: str) -> str:
        number, half = divmod(0 if offset.endswith("Z") else int(offset, 16), _SLOT_BYTES)
        symbol = data.slots.get(number * _SLOT_BYTES)
        return offset if symbol is None else f"{name(symbol)}+{half}"

    text = _RELOCATION.sub(lambda found: _SYMBOL.sub(lambda each: name(each[0]), found[0]), text)
    if "c[0x4]" in text:
        text = _SLOT_IN_REGISTER.sub(lambda found: f"MOV {found[1]}, {slot(found[2])}", text)
        text = _SLOT.sub(lambda found: slot(found[0]), text)
    return hashlib.blake2b(text.encode() + data.own, digest_size=12).hexdigest()
