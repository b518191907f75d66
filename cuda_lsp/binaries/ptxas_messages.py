"""Ties ptxas's messages to functions and lines."""

import re
from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from cuda_lsp.isa.ptx import FunctionLines, PtxFunction, Slice
from cuda_lsp.model.binary import Message, Note, Related
from cuda_lsp.model.code import Chain
from cuda_lsp.model.figures import PtxasMessage, Severity
from cuda_lsp.syntax.names import readable

_PTX_LINE = re.compile(r" (?:in|at) (?:around )?line \d+")
_NAMED_INSTRUCTIONS = ("setmaxnreg", "wgmma.mma_async")  # their messages may give no line and no function


def placed(
    messages: Sequence[PtxasMessage], slices: Sequence[Slice], ptx: str
) -> tuple[dict[str, list[Note]], list[Message]]:
    """The notes for each symbol, and the errors. `ptx` is the text that ptxas read."""
    notes: dict[str, list[Note]] = {}
    errors: list[Message] = []
    unplaced: list[Message] = []
    finder = _Finder(slices, ptx)
    for message in messages:
        targets = finder.targets(message)
        bare = replace(message, text=_PTX_LINE.sub("", message.text), ptx_line=None)
        for each, chain in targets:
            if message.severity is Severity.ERROR:
                place, *callers = [each.places[index] for index in chain or (0,)]
                related = tuple(Related(caller, "inlined here") for caller in callers)
                errors.append(Message(Severity.ERROR, readable(bare.text), place, related=related))
            else:
                notes.setdefault(each.symbol, []).append(Note(bare, chain))
        if message.severity is Severity.ERROR and not targets:
            unplaced.append(Message(Severity.ERROR, readable(bare.text)))
    # After errors with a place, the one without only says that ptxas gave up.
    return notes, errors or unplaced


class _Finder:
    def __init__(self, slices: Sequence[Slice], ptx: str) -> None:
        self._slices, self._ptx = slices, ptx
        self._users: dict[str, list[tuple[Slice, PtxFunction]]] = {}
        for each in slices:
            for member in each.members:
                self._users.setdefault(member.symbol, []).append((each, member))

    @cached_property
    def _lines(self) -> FunctionLines:
        return FunctionLines(self._ptx)

    def targets(self, message: PtxasMessage) -> list[tuple[Slice, Chain]]:
        if unresolved := re.search(r"Unresolved extern function '(.*?)'", message.text):
            return self._holding(unresolved[1])
        if message.ptx_line and (located := self._lines.function_at(message.ptx_line)):
            symbol, line = located
            return [(each, each.chain_at(member, line)) for each, member in self._users.get(symbol, [])]
        instruction = next((name for name in _NAMED_INSTRUCTIONS if name in message.text), "")
        if message.symbol:
            return [(each, each.chain_of(instruction)) for each, _ in self._users.get(message.symbol, [])]
        if instruction:
            return self._holding(instruction)
        # A remark without a name is about some one kernel, such as that whose bounds override a cap.
        is_for_all = message.severity is Severity.WARNING or "Performance Loss" in message.text
        return [(each, ()) for each in self._slices if each.function.is_kernel and is_for_all]

    def _holding(self, text: str) -> list[tuple[Slice, Chain]]:
        return [(each, chain) for each in self._slices if (chain := each.chain_of(text))]
