"""A PTX module as functions that can be told apart, keyed and assembled on their own."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import prod

from cuda_lsp.model.binary import Directives, Parameter, Place
from cuda_lsp.model.code import Chain, PtxBlock, PtxBlocks
from cuda_lsp.syntax.preprocessed import Resolve, unescape

_HEAD = re.compile(
    r"\n(?:\.(?:visible|weak|extern) +)*\.(entry|func)\s+(?:\.attribute\(.*\)\s*)?(?:\([^)]*\)\s*)?([\w$.]+)"
)
_HEAD_END = re.compile(r"\n\{|(?<!\");\s*\n")
_FILE = re.compile(r'\n\t\.file\t(\d+) "(.*)"')
_LOC = re.compile(r"\t\.loc\t([^\n]*)\n")
_LOC_FIELDS = re.compile(
    r"(\d+) (\d+) (\d+)(?:, function_name (\S+?)(?:\+\d+)?, inlined_at (\d+) (\d+) (\d+))?"
)
# These are numbered through the whole module, so they change when another function does.
_SERIAL = re.compile(r"(\$L__(?:BB|tmp)|__local_depot|// callseq |prototype_)\d+")
_DEBUG_STRING = re.compile(r"\n(\$L__info_string\d+):")
_PARAMETER = re.compile(r"\.param (?:\.align (\d+) )?\.[a-z](\d+) [^\n\[]*(?:\[(\d+)\])?")
_CALLED = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\),\s*)?([\w$.%]+)")

type Point = tuple[int, int, int]  # file number, line, column


class PtxFunction:
    def __init__(self, symbol: str, is_kernel: bool, text: str) -> None:
        self.symbol, self.is_kernel, self.text = symbol, is_kernel, text

    @cached_property
    def calls(self) -> list[str]:
        return list(dict.fromkeys(_CALLED.findall(self.text))) if "call" in self.text else []

    @property
    def calls_by_pointer(self) -> bool:
        return any(callee.startswith("%") for callee in self.calls)

    @property
    def max_threads(self) -> int | None:
        bound = self._extents("maxntid") or self._extents("reqntid")
        return prod(bound) if bound else None

    @property
    def directives(self) -> Directives:
        most = self._extents("maxclusterrank")
        return Directives(
            block=self._extents("reqntid"),
            cluster=self._extents("reqnctapercluster"),
            max_cluster=most[0] if most else None,
            grid_counts_clusters=".blocksareclusters" in self._head,
            is_private=self.text.startswith(".entry") or self.symbol.startswith("__nv_static_"),
        )

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        found, end = [], 0
        for alignment, bits, length in _PARAMETER.findall(self._head):
            size, step = int(bits) // 8 * int(length or 1), int(alignment or int(bits) // 8)
            found.append(Parameter(offset := -(-end // step) * step, size, not length))
            end = offset + size
        return tuple(found)

    @cached_property
    def _head(self) -> str:
        return self.text[: self.text.find("\n{")]

    def _extents(self, directive: str) -> tuple[int, int, int] | None:
        if (found := re.search(rf"\.{directive} ([\d, ]+)", self._head)) is None:
            return None
        x, y, z = (*map(int, found[1].split(",")), 1, 1)[:3]
        return x, y, z


class Slice:
    """A function with all that it can call: what ptxas needs to see to assemble it."""

    def __init__(self, module: Module, function: PtxFunction) -> None:
        self.module, self.function = module, function
        self.symbol = function.symbol
        self.members = module.closure(function)
        self.definitions: dict[str, int] = {}
        self.index: dict[Place, int] = {}
        self._chains_by_line: dict[str, list[Chain]] = {}
        hasher = hashlib.blake2b(digest_size=20)
        points: dict[Point | None, int] = {}
        for member in self.members:
            parts = _LOC.split(member.text)
            shapes: dict[str, str] = {}
            for loc in dict.fromkeys(parts[1::2]):
                point, caller = module.read_loc(loc)
                at = self._place_index(point)
                if at >= 0:
                    self.definitions.setdefault(member.symbol, at)
                ordinals = points.setdefault(point, len(points)), points.setdefault(caller, len(points))
                shapes[loc] = f"<{at} {ordinals}>"
            parts[1::2] = map(shapes.__getitem__, parts[1::2])
            hasher.update(with_plain_serials("".join(parts)).encode())
        self.digest = hasher.hexdigest()  # lines and columns count only by their order of appearance
        self.places = tuple(self.index) or (Place("", 0),)
        self.size = sum(len(member.text) for member in self.members)

    def _place_index(self, point: Point) -> int:
        return self.index.setdefault(self.module.place(point), len(self.index)) if point[1] else -1

    @cached_property
    def external_calls(self) -> set[str]:
        return {call for member in self.members for call in member.calls} - self.module.functions.keys()

    @property
    def may_grow_stack(self) -> bool:
        """Whether its text allows a stack of any size. A call through a pointer may be recursive."""
        members = self.members
        return has_recursion(members) or any(
            each.calls_by_pointer or "\talloca." in each.text for each in members
        )

    @cached_property
    def uses_dynamic_smem(self) -> bool:
        return self.names_any(self.module.dynamic_smem)

    def names_any(self, names: Collection[str]) -> bool:
        return any(
            re.search(rf"[\s\[]{re.escape(name)}\b", each.text)
            for each in self.members
            for name in names
            if name in each.text
        )

    def blocks(self) -> PtxBlocks:
        """The text without `.loc` lines, as runs that share an inline chain."""
        return [block for member in self.members for block in self._blocks(member)]

    def _blocks(self, member: PtxFunction) -> Iterator[PtxBlock]:
        parts = _LOC.split(member.text)
        chain: Chain = ()
        chains: dict[Point | None, Chain] = {}
        yield PtxBlock(chain, parts[0], False)
        for loc, text in zip(parts[1::2], parts[2::2], strict=True):
            point, caller = self.module.read_loc(loc)
            if point[1]:  # line 0 means "no line of its own"
                # After a stretch without a line, the compiler does not say again where a point is inlined.
                callers = chains.get(caller, ()) if caller else chains.get(point, ())[1:]
                chain = chains[point] = (self._place_index(point), *callers)
            yield PtxBlock(chain, text, point[1] > 0)

    def chain_of(self, instruction: str) -> Chain:
        """Of its first use, or empty."""
        blocks = self.blocks() if instruction else ()
        return next((block.chain for block in blocks if instruction in block.text), ())

    def chain_at(self, member: PtxFunction, line: int) -> Chain:
        """The chain of a line of the member's text, counted from 0."""
        if member.symbol not in self._chains_by_line:
            self._chains_by_line[member.symbol] = [
                block.chain for block in self._blocks(member) for _ in range(block.text.count("\n") + 1)
            ]
        chains = self._chains_by_line[member.symbol]
        return chains[line] if line < len(chains) else ()


class Module:
    def __init__(self, text: str, resolve: Resolve) -> None:
        self.text = text
        self.functions: dict[str, PtxFunction] = {}
        self._between: list[str] = []  # what stands before each function
        position = done = 0
        while (head := _HEAD.search(text, position)) and (head_end := _HEAD_END.search(text, head.end())):
            position = head_end.start() + 1
            if head_end[0] != "\n{":
                continue
            start, position = head.start() + 1, _function_end(text, position)
            self._between.append(text[done:start])
            self.functions[head[2]] = PtxFunction(head[2], head[1] == "entry", text[start:position])
            done = position
        debug = text.find("\n\t.section\t.debug_", done)
        self._tail, self._debug = (text[done:debug], text[debug:]) if debug >= 0 else (text[done:], "")
        outside = "".join([*self._between, self._tail])
        spelled = _FILE.findall(outside)
        self.files = {int(n): resolve(unescape(name.encode("latin-1"))) for n, name in spelled}
        self._by_spelling = {_loosely(name): self.files[int(n)] for n, name in spelled}
        lines = (line.strip() for line in _FILE.sub("", outside).split("\n"))
        self.declarations = "\n".join(line for line in lines if line and not line.startswith("//"))
        self.dynamic_smem = re.findall(r"\.extern \.shared .*?([\w$]+)\[\]", self.declarations)
        self.shared_variables = re.findall(r"\.shared .*?([\w$]+)(?:\[\d+\])?;", self.declarations)
        self._locs: dict[str, tuple[Point, Point | None]] = {}
        self._places: dict[tuple[int, int], Place] = {}

    def read_loc(self, loc: str) -> tuple[Point, Point | None]:
        """Its point, and the point that it is inlined at."""
        if (known := self._locs.get(loc)) is None:
            m = _LOC_FIELDS.match(loc)
            point = (int(m[1]), int(m[2]), int(m[3])) if m else (0, 0, 0)
            caller = (int(m[5]), int(m[6]), int(m[7])) if m and m[4] else None
            known = self._locs[loc] = point, caller
        return known

    def place(self, point: Point) -> Place:
        if (known := self._places.get(point[:2])) is None:
            known = self._places[point[:2]] = Place(self.files.get(point[0], ""), point[1])
        return known

    def file_named(self, spelled: str) -> str:
        """The file that nvdisasm means. It keeps a name's escapes, and makes one backslash a slash."""
        return self._by_spelling.get(_loosely(spelled), "")

    def closure(self, function: PtxFunction) -> list[PtxFunction]:
        members = {function.symbol: function}
        queue = [function]
        for member in queue:
            calls = member.calls
            if member.calls_by_pointer:
                calls = [each.symbol for each in self.functions.values() if not each.is_kernel]
            for callee in calls:
                if callee in self.functions and callee not in members:
                    members[callee] = self.functions[callee]
                    queue.append(members[callee])
        return queue

    def cut(self, slices: Iterable[Slice], appended: str = "") -> str:
        """The module with only these kernels. Declarations stay, since they decide sizes and alignments."""
        kept = {each.symbol for each in slices}
        parts = []
        for before, function in zip(self._between, self.functions.values(), strict=True):
            parts += [before, function.text if not function.is_kernel or function.symbol in kept else ""]
        body = "".join(parts)
        opening, strings, closing = self._debug_strings
        used = sorted(set(re.findall(r"\$L__info_string\d+", body)))
        return "".join(
            [body, appended, self._tail, opening, *(strings.get(label, "") for label in used), closing]
        )

    @cached_property
    def _debug_strings(self) -> tuple[str, dict[str, str], str]:
        """The names of inlined functions, which can be a third of the module."""
        end = self._debug.rfind("\n\t}")
        opening, *rest = _DEBUG_STRING.split(self._debug[:end])
        strings = {label: f"\n{label}:{text}" for label, text in zip(rest[::2], rest[1::2], strict=True)}
        return opening, strings, self._debug[end:]


class FunctionLines:
    """Where the functions of a PTX text begin."""

    def __init__(self, text: str) -> None:
        self._heads: list[tuple[int, str]] = []
        line, position = 1, 0
        for head in _HEAD.finditer(text):
            line, position = line + text.count("\n", position, head.start() + 1), head.start() + 1
            self._heads.append((line, head[2]))

    def function_at(self, line: int) -> tuple[str, int] | None:
        """The function that holds a line, and the line within it counted from 0."""
        index = bisect_right(self._heads, line, key=lambda head: head[0]) - 1
        return (self._heads[index][1], line - self._heads[index][0]) if index >= 0 else None


def _loosely(spelled: str) -> str:
    return re.sub(r"[\\/]+", "/", spelled)


def _function_end(text: str, position: int) -> int:
    start = position
    while (position := text.find("\n}", position)) >= 0:
        position += 2
        asm_begins = text.rfind("// begin inline asm", start, position)
        if asm_begins <= text.rfind("// end inline asm", start, position):
            return position
    return len(text)


def has_recursion(functions: Iterable[PtxFunction]) -> bool:
    try:
        TopologicalSorter({each.symbol: each.calls for each in functions}).prepare()
    except CycleError:
        return True
    return False


def with_plain_serials(text: str) -> str:
    """As if each function were the module's first."""
    return _SERIAL.sub(r"\g<1>0", text)
