"""The text that `nvdisasm -c` prints, with `-gi` (lines) or with `-plr -lrm count` (live registers)."""

import re
from collections.abc import Iterable, Iterator

from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Frames, Instruction, parse_mnemonic

_SECTION = re.compile(r"\n\t\.section\t\.text\.([^,\n]+),")
_ITEM = re.compile(
    r"\n(?: +/\*([0-9a-f]{4,})\*/ +\{? *((?:@[^\s;]+ +)?([^\s;]*)[^;\n]*)"
    r"|((?:\t//## File [^\n]*\n)*\t//## File [^\n]*)|([^\s/][^\s:]*):)"
)
_FRAME = re.compile(r'(?:File|inlined at) "(.*?)", line (\d+)')
_LIVE = re.compile(r"\n +/\*([0-9a-f]{4,})\*/[^\n/]*// \| *(\d*)")
_SPILL_MARK = '"SpillRefill"'
_TARGETS = re.compile(r'"BRANCH_TARGETS ([^"]*)"')


def sections(chunks: Iterable[str]) -> Iterator[tuple[str, str]]:
    """(symbol, text) of each function's section. A whole listing can be hundreds of megabytes."""
    symbol, parts, rest = "", [""], ""
    for chunk in chunks:
        rest += chunk
        end = max(0, rest.rfind("\n"))
        first, *found = _SECTION.split(rest[:end])
        rest = rest[end:]
        parts.append(first)
        for name, text in zip(found[::2], found[1::2], strict=True):
            if symbol:
                yield symbol, "".join(parts)
            symbol, parts = name, [text]
    if symbol:
        yield symbol, "".join(parts) + rest


def parse_function(text: str) -> MachineFunction:
    """From the text of its section."""
    instructions: list[Instruction] = []
    labels: dict[str, int] = {}
    entries: list[tuple[str, int]] = []
    frames: Frames = ()
    known: dict[str, Frames] = {}
    for address, line, name, record, label in _ITEM.findall(text):
        if address and "(*" in line:
            line, _, notes = line.partition("(*")
            targets = tuple(found[1].split(",")) if (found := _TARGETS.search(notes)) else ()
            instructions.append(
                Instruction(
                    int(address, 16),
                    line.rstrip(),
                    parse_mnemonic(name),
                    frames,
                    _SPILL_MARK in notes,
                    targets,
                )
            )
        elif address:
            instructions.append(Instruction(int(address, 16), line.rstrip(), parse_mnemonic(name), frames))
        elif record:
            if record not in known:
                known[record] = _frames(record)
            frames = known[record]
        elif label.startswith("."):
            labels[label] = len(instructions)
        else:
            entries.append((label, len(instructions)))
            frames = ()
    _drop_padding(instructions, labels)
    return MachineFunction(instructions, labels, entries)


def parse_live(text: str) -> dict[int, int]:
    """Live general registers in a section, by address. An instruction that cannot be reached is left out."""
    return {int(address, 16): int(count or 0) for address, count in _LIVE.findall(text)}


def _frames(record: str) -> Frames:
    lines = [_FRAME.findall(line) for line in record.split("\n")]
    # Records that no instruction follows can pile up; the last chain is the one that holds.
    start = max((index + 1 for index, found in enumerate(lines[:-1]) if len(found) < 2), default=0)
    found = [frames[0] for frames in lines[start:] if frames] + lines[-1][1:]
    return tuple((file, int(line)) for file, line in found)


def _drop_padding(instructions: list[Instruction], labels: dict[str, int]) -> None:
    """A section ends with a branch to itself and NOPs, which never run."""
    while instructions and instructions[-1].text == "NOP":
        instructions.pop()
    last = re.fullmatch(r"BRA `\((\S+)\)", instructions[-1].text) if instructions else None
    if last and labels.get(last[1]) == len(instructions) - 1:
        instructions.pop()
