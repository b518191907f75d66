"""Small listings, written as nvdisasm prints them."""

from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.nvdisasm import parse_function


def function_of(text: str) -> MachineFunction:
    """Instructions and labels are separated by semicolons. The first routine is `k`."""
    items = [item.strip() for item in f"k:;{text}".split(";") if item.strip()]
    addresses = iter(range(0, 16 * len(items), 16))
    lines = [
        item if item.endswith(":") else f"        /*{next(addresses):04x}*/   {item} ;" for item in items
    ]
    return parse_function("\n" + "\n".join(lines))


def instruction_of(text: str) -> Instruction:
    return function_of(text).instructions[0]


def names(registers) -> str | None:
    return None if registers is None else " ".join(map(str, sorted(registers)))
