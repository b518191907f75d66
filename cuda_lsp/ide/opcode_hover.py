"""Explains an instruction's opcode and modifiers. A part whose meaning is not known is left out."""

import re
from collections.abc import Iterator

from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.listings import ListingKind
from cuda_lsp.isa.glossary import ptx_modifiers, ptx_opcodes, sass_modifiers
from cuda_lsp.isa.table import OPCODES


def explain_sass(mnemonic: str) -> list[tuple[str, str]]:
    name, *modifiers = mnemonic.split(".")
    opcode = OPCODES.get(name)
    if opcode is None:
        return []
    scope = opcode.uniform_of or name
    return [(name, opcode.help), *_explain_modifiers(scope, modifiers, sass_modifiers.MODIFIERS)]


def explain_ptx(mnemonic: str) -> list[tuple[str, str]]:
    opcode, *modifiers = mnemonic.split(".")
    meaning = ptx_opcodes.OPCODES.get(opcode)
    if meaning is None:
        return []
    return [(opcode, meaning), *_explain_modifiers(opcode, modifiers, ptx_modifiers.MODIFIERS)]


def _explain_modifiers(
    opcode: str, modifiers: list[str], glossary: dict[str, dict[str, str]]
) -> Iterator[tuple[str, str]]:
    """One spelling means different things on different opcodes, so the glossary is scoped by opcode.

    Its keys are patterns: opcodes outside, modifiers inside. The first match counts.
    """
    entries = [
        entry for scope, each in glossary.items() if re.fullmatch(scope, opcode) for entry in each.items()
    ]
    for modifier in dict.fromkeys(modifiers):
        for pattern, meaning in entries:
            if match := re.fullmatch(pattern, modifier):
                yield modifier, match.expand(meaning)
                break


def opcode_hover(line: str, column: int, kind: ListingKind) -> str:
    """For a line of a listing."""
    words = re.finditer(r"[A-Za-z][\w.:]*", line.partition("//")[0])
    word = next((each for each in words if each.start() <= column <= each.end()), None)
    parts = (explain_ptx if kind is ListingKind.PTX else explain_sass)(word[0]) if word else []
    return md.bullets([f"{md.code(part)}: {md.plain(meaning)}" for part, meaning in parts])
