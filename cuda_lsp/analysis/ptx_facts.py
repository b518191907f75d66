"""What a line's PTX tells that its SASS no longer does: why it uses local memory or doubles."""

import re
from collections import defaultdict
from functools import cached_property
from itertools import pairwise, takewhile

from cuda_lsp.model.code import Chain, PtxBlocks, Tag

_LOCAL_ACCESS = re.compile(r"\b(?:ld|st)\.(?:(?:volatile\.)?local\.|(?=[^;]*\[%SP))[^;]*\[([^\]]*)\]")
_FRAME = re.compile(r"__local_depot\d+\[(\d+)\]")
_OBJECT = re.compile(r"add\.u64\s+(%\w+), %SPL?, (\d+);")
_TO_LOCAL = re.compile(r"cvta\.to\.local\.u64\s+(%\w+), (%\w+);")
_LARGEST_SCALAR = 8
# The thresholds, as float and as double, past which sin, cos and tan reduce their argument the slow way.
_TRIG_THRESHOLD = re.compile(r"0f47CE4780|0d41E0000000000000|__cudart_i2opi")
_DOUBLE = re.compile(r"^\t(?:@!?%p\d+ )?([a-z][\w.]*\.f64[\w.]*)\s+(.*);", re.M)
_WRITTEN = re.compile(r"^\t(?:mov\.b64|[a-z][\w.]*\.f64[\w.]*)\s+(%\w+)", re.M)
_DOUBLE_CONSTANT = re.compile(r"\tmov\.[fb]64\s+(%\w+), 0d")
_DOUBLE_REGISTER = re.compile(r"%[fr]d\d+")


class PtxFacts:
    """Facts by the index of a line's place."""

    def __init__(self, blocks: PtxBlocks) -> None:
        by_place: dict[int, list[str]] = defaultdict(list)
        for chain, text, _ in blocks:
            if chain:
                by_place[chain[0]].append(text)
        self._texts = {place: "".join(parts) for place, parts in by_place.items()}
        self._blocks = blocks
        self._causes: dict[tuple[int, bool], Tag] = {}

    def local_cause(self, chain: Chain, is_store: bool) -> Tag:
        """Why an instruction that is no spill touches local memory. Doubt never gives ARRAY."""
        key = (chain[0] if chain else -1, is_store)
        if key not in self._causes:
            text = self._texts.get(key[0], "")
            if _TRIG_THRESHOLD.search(text):
                self._causes[key] = Tag.SLOW_PATH
            elif "vprintf" in text and is_store:
                self._causes[key] = Tag.PRINTF
            elif key[0] in self._array_lines:
                self._causes[key] = Tag.ARRAY
            else:
                self._causes[key] = Tag.VARIABLE if _LOCAL_ACCESS.search(text) else Tag.CALL_FRAME
        return self._causes[key]

    @cached_property
    def _array_lines(self) -> set[int]:
        """Lines that themselves reach something in the frame that is larger than one value."""
        lines = set()
        scalars: set[str] = set()
        for index, (chain, text, has_line) in enumerate(self._blocks):
            if frame := _FRAME.search(text):
                rest = takewhile(lambda block: not _FRAME.search(block.text), self._blocks[index + 1 :])
                scalars = _scalar_addresses(text + "".join(block.text for block in rest), int(frame[1]))
            if has_line and not scalars.issuperset(_LOCAL_ACCESS.findall(text)):
                lines.add(chain[0])
        return lines

    @cached_property
    def promoted(self) -> set[int]:
        """Lines whose doubles all start as floats or constants on that line, and end as floats or a test."""
        candidates = [
            place for place, text in self._texts.items() if "cvt.f64.f32" in text.replace(".ftz", "")
        ]
        if not candidates:
            return set()
        constants = {name for block in self._blocks for name in _DOUBLE_CONSTANT.findall(block.text)}
        return {place for place in candidates if _is_round_trip(self._texts[place], constants)}


def _scalar_addresses(function: str, frame_size: int) -> set[str]:
    """The registers that point at an object of the frame with room for just one value."""
    offsets = {register: int(offset) for register, offset in _OBJECT.findall(function)}
    starts = sorted({*offsets.values(), frame_size})
    small = {start for start, end in pairwise(starts) if end - start <= _LARGEST_SCALAR}
    registers = {register for register, offset in offsets.items() if offset in small}
    registers.update(local for local, generic in _TO_LOCAL.findall(function) if generic in registers)
    return registers | {f"%SP+{offset}" for offset in small}


def _is_round_trip(text: str, constants: set[str]) -> bool:
    made_here = constants | set(_WRITTEN.findall(text))
    computes = narrows = False
    for name, operands in _DOUBLE.findall(text):
        if name.startswith(("ld.", "st.", "atom.", "red.")):
            return False
        reads_doubles = not name.startswith("cvt.") or name.endswith(".f64")
        if reads_doubles and not made_here.issuperset(_DOUBLE_REGISTER.findall(operands)):
            return False
        computes |= not name.startswith(("cvt.", "mov."))
        narrows |= name.startswith("setp.") or name.endswith(".f32.f64")
    return computes and narrows
