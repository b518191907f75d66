"""gcc's `-fdump-tree-optimized-lineno-asmname-blocks`, as functions of basic blocks."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

_FUNCTION = re.compile(r"^;; Function .*\(([^\s,]+), funcdef_no=", re.M)
_BLOCK = re.compile(r"^;;   basic block (\d+),", re.M)
_LOCATION = re.compile(r"\[([^\s\[\]]+):\d+:\d+(?: discrim \d+)?\] ")
_CALL = re.compile(r"(?P<result>\S.*? =(?:\{v\})? )?(?P<callee>[\w.$]+(?:\(D\))?) \((?P<arguments>.*)\);")
_INEQUALITY = re.compile(r" (?:<|<=|>|>=) (\d+)\b")
_ARGUMENT_PART = re.compile(r'"(?:\\.|[^"\\])*"|->|.')
_EXIT = -1


class Call(NamedTuple):
    callee: str  # a symbol, or the name of a pointer
    arguments: list[str]
    file: str
    has_result: bool


class GimpleBlock:
    def __init__(self, text: str) -> None:
        self._body, _, successors = text.partition(";;    succ:")
        found = re.findall(r"^(?:;;)? +(\d+|EXIT)", successors, re.M)
        self.successors = [_EXIT if each == "EXIT" else int(each) for each in found]

    @cached_property
    def statements(self) -> list[tuple[str, Call | None]]:
        """Each without its locations, and as a call if it is one."""
        found: list[tuple[str, Call | None]] = []
        for line in self._body.split("\n"):
            if line.startswith("  ") and "# DEBUG" not in line:
                where, text = _LOCATION.match(line, 2), _LOCATION.sub("", line).strip()
                call = None if text.startswith(("if ", "switch ")) else _CALL.match(text)
                file = where[1] if where else ""
                found.append(
                    (
                        text,
                        call and Call(call["callee"], _split(call["arguments"]), file, bool(call["result"])),
                    )
                )
        return found

    @property
    def calls(self) -> list[Call]:
        return [call for _, call in self.statements if call]

    @property
    def bounds(self) -> list[int]:
        """The constants that it tests a value against, other than for equality."""
        return [int(each) for text, _ in self.statements for each in _INEQUALITY.findall(text)]


class GimpleFunction:
    def __init__(self, symbol: str, text: str) -> None:
        self.symbol, self.text = symbol, text

    @cached_property
    def blocks(self) -> dict[int, GimpleBlock]:
        """The entry is first."""
        parts = _BLOCK.split(self.text)
        return {int(n): GimpleBlock(text) for n, text in zip(parts[1::2], parts[2::2], strict=True)}

    def calls_after(self, block: int, index: int) -> Iterator[Call]:
        """Those that can follow the block's call at `index`, nearest first."""
        yield from self.blocks[block].calls[index + 1 :]
        for each in _reached(self._successors(block), self._successors):
            yield from self.blocks[each].calls if each != _EXIT else ()

    def can_skip(self, block: int) -> bool:
        """Whether the function can return without having run the block."""
        entry = [each for each in list(self.blocks)[:1] if each != block]
        return _EXIT in _reached(entry, lambda at: (each for each in self._successors(at) if each != block))

    def guards(self, block: int) -> list[GimpleBlock]:
        """The blocks whose branch decides whether this one runs. A loop that only comes before it is none."""
        before = set(_reached([block], lambda at: self._forward_predecessors.get(at, ())))
        return [
            self.blocks[each]
            for each in before - {block}
            if any(away not in before and away in self._ending for away in self._forward[each])
        ]

    def _successors(self, block: int) -> list[int]:
        return self.blocks[block].successors if block != _EXIT else []

    @cached_property
    def _forward(self) -> dict[int, list[int]]:
        """The edges, but for those that close a loop."""
        entry = next(iter(self.blocks))
        edges: dict[int, list[int]] = {entry: []}
        path = {entry: iter(self._successors(entry))}
        while path:
            block = next(reversed(path))
            if (successor := next(path[block], None)) is None:
                del path[block]
            elif successor not in path:
                edges[block].append(successor)
                if successor not in edges:
                    edges[successor], path[successor] = [], iter(self._successors(successor))
        return edges

    @cached_property
    def _forward_predecessors(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for block, successors in self._forward.items():
            for each in successors:
                found.setdefault(each, []).append(block)
        return found

    @cached_property
    def _ending(self) -> set[int]:
        """The blocks that lead to a return or an exit without going round a loop."""
        ends = [each for each in self._forward if not self._successors(each)]
        return set(_reached(ends, lambda at: self._forward_predecessors.get(at, ())))


def functions_in(dump: str) -> list[GimpleFunction]:
    parts = _FUNCTION.split(dump)
    return [GimpleFunction(*each) for each in zip(parts[1::2], parts[2::2], strict=True)]


def _reached(starts: Iterable[int], following: Callable[[int], Iterable[int]]) -> Iterator[int]:
    queue = list(dict.fromkeys(starts))
    seen = set(queue)
    for block in queue:
        yield block
        for each in following(block):
            if each not in seen:
                seen.add(each)
                queue.append(each)


def _split(arguments: str) -> list[str]:
    parts, depth = [""], 0
    for piece in _ARGUMENT_PART.findall(arguments):
        depth += (piece in "([{<") - (piece in ")]}>")
        if piece == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts] if arguments else []
