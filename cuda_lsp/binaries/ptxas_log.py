"""Reads what `ptxas -v` and `nvlink -v` print, straight from the tool or pasted out of a build log."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from cuda_lsp.model.figures import FunctionFigures, ModuleFigures, PtxasLog, PtxasMessage, Resources, Severity

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_TYPESET_QUOTE = re.compile("[\u2018\u2019]")  # forums and word processors curl them
# What CI services, Docker, editors and mail put before each line.
_LINE_PREFIX = re.compile(
    r"^(?:\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*Z?\]?|#\d+ \d+\.\d+|\[build\]|> |\s)+"
)
_JOB = re.compile(r"(\d{1,4})>\s*")
_HEADER = re.compile(
    r"(?P<tool>ptxas|nvlink)(?:\.exe)?(?: [^\n;]{1,1000}, line (?P<line>\d{1,9});)??[\s:]{1,12}"
    r"(?P<level>info|warning|error|fatal)\s{0,12}:\s*"
)
_SEVERITIES = {"info": Severity.INFORMATION, "warning": Severity.WARNING}

# A wrapped line can break anywhere, even inside a word, so these match text without white space.
_COUNT = r"\d{1,18}"
_FRAME = re.compile(
    rf"(?<!\d)({_COUNT})bytesstackframe(?:,(-?{_COUNT})bytesspillstores,(-?{_COUNT})bytesspillloads)?"
)
_FIELD = re.compile(
    rf"(?:[Uu]sed)?(?P<count>{_COUNT}(?:\+{_COUNT})?)(?P<unit>registers|barriers|textures|surfaces|samplers"
    r"|bytes(?:[slg]mem|cumulativestacksize|cmem\[(?P<bank>\d{1,3})\]))"
)
_NAMED_FIELDS = {
    "registers": "registers",
    "barriers": "barriers",
    "bytessmem": "smem",
    "bytescumulativestacksize": "cumulative_stack",
}

_ENTRY = re.compile(r"Compiling\s+entry\s+function\s*'")
_ENTRY_END = re.compile(r"'\s*f\n?o\n?r\s*'([\w\n]+)'")
_PROPERTIES = re.compile(r"Function\s+properties\s+for\s*")
_LINKED = re.compile(r"Function\s+properties\s+for\s*'([^']*)'")
_LINKED_FIELD = re.compile(r", (\d{1,18}) stack|\s*\(target: (\w+)\)")
_FRAME_START = re.compile(r"(?<![\w$])\d+\s+bytes\s+stack\s+frame")
_USED = re.compile(r"Used\s+\d")
_MODULE = re.compile(r"\d+\s+bytes\s+gmem")
_SYMBOL = re.compile(r"[\w$.]+")
_WGMMA_MESSAGE = re.compile(
    r".{0,60}?(?:wgmma|warpgroup).{0,300}?function\s+'[^']*'(?:\s+in\s+line\s+\d+)?(?=\n|$)", re.DOTALL
)
_MESSAGE_SYMBOL = re.compile(
    r"(?:[Ff]unction|limit \d+ for) '((?:'lambda\d*'|[^'])+)'|for entry (?!function )([\w$]+)"
)
_MESSAGE_LINE = re.compile(r"\bin (?:around )?line (\d{1,9})\b")


class _LoggedFunction(Struct):
    symbol: str
    is_kernel: bool
    arch: str | None = None
    resources: Resources = Resources()
    callees: list[_LoggedFunction] = field(default_factory=list)
    is_linked: bool = False

    def frozen(self, arch: str | None) -> FunctionFigures:
        callees = tuple(callee.frozen(arch) for callee in self.callees)
        return FunctionFigures(self.symbol, arch, self.is_kernel, self.resources, callees, self.is_linked)


class _PtxasRun:
    """The functions of one run of ptxas, gathered in the order of the log."""

    def __init__(self, relocatable: bool) -> None:
        self._relocatable = relocatable
        self._functions: list[_LoggedFunction] = []
        self._kernel: _LoggedFunction | None = None
        self._described: _LoggedFunction | None = None  # whose properties were the last thing printed

    def begin_kernel(self, symbol: str, arch: str | None) -> _LoggedFunction:
        self._kernel, self._described = _LoggedFunction(symbol, True, arch), None
        self._functions.append(self._kernel)
        return self._kernel

    def add_properties(self, symbol: str, frame: Resources) -> None:
        kernel = self._kernel
        if kernel and kernel.resources.registers is None and _squeezed(kernel.symbol) == _squeezed(symbol):
            kernel.resources, self._described = frame, None
            return
        self._described = _LoggedFunction(symbol, False, resources=frame)
        (kernel.callees if kernel and not self._relocatable else self._functions).append(self._described)

    def add_usage(self, fields: dict[str, Any]) -> None:
        kernel = self._kernel
        if kernel is None or kernel.resources.registers is not None:
            # An excerpt that lacks the kernel's opening line.
            described = self._take_described() or _LoggedFunction("", True)
            kernel = self.begin_kernel(described.symbol, None)
            kernel.resources = described.resources
        kernel.resources, self._described = replace(kernel.resources, **fields), None

    def add_linked_usage(self, body: str) -> None:
        """nvlink's line has the stack with all calls, and no spills."""
        self.add_usage(_usage(_LINKED_FIELD.sub("", body)))
        assert self._kernel
        self._kernel.is_linked = True
        for stack, arch in _LINKED_FIELD.findall(body):
            self._kernel.arch = arch or self._kernel.arch
            if stack:
                self._kernel.resources = replace(self._kernel.resources, stack=int(stack))

    def end_compilation(self) -> None:
        """A function with a compile time of its own was not compiled into the kernel before it."""
        if function := self._take_described():
            self._functions.append(function)

    def _take_described(self) -> _LoggedFunction | None:
        function, self._described = self._described, None
        if function:
            (self._kernel.callees if self._kernel and not self._relocatable else self._functions).pop()
        return function

    def figures(self) -> Iterator[FunctionFigures]:
        arch = next((function.arch for function in self._functions if function.arch), None)
        for function in self._functions:
            arch = function.arch or arch
            yield function.frozen(function.arch if function.is_kernel else arch)


def parse_log(text: str, relocatable: bool = False) -> PtxasLog:
    """Of several units' module-wide figures, the largest are kept."""
    units = [_PtxasRun(relocatable)]
    modules = [ModuleFigures()]
    messages = []
    records = list(_records(text))
    mixed, interleaved = _interleaved(records)
    for index, (header, body) in enumerate(records):
        if header["level"] != "info":
            messages.append(_message(header, body))
        elif index in mixed:
            units.append(_PtxasRun(relocatable))
        elif header["tool"] == "nvlink" and (linked := _LINKED.match(body)):
            units[-1].begin_kernel(_unwrapped(linked[1]), None)
        elif header["tool"] == "nvlink" and body.startswith("used"):
            units[-1].add_linked_usage(body)
        elif opening := _ENTRY.match(body):
            units[-1].begin_kernel(*_entry(body[opening.end() :]))
        elif opening := _PROPERTIES.match(body):
            units[-1].add_properties(*_properties(body[opening.end() :]))
        elif _USED.match(body):
            units[-1].add_usage(_usage(body))
        elif _MODULE.match(body):
            modules.append(_module(body))
            units.append(_PtxasRun(relocatable))
        elif body.startswith("Compile time"):
            units[-1].end_compilation()
        else:
            messages.append(_message(header, body))
    return PtxasLog(
        functions=tuple(function for unit in units for function in unit.figures()),
        messages=tuple(messages),
        module=max(modules, key=lambda module: module.gmem + sum(size for _, size in module.constant_banks)),
        interleaved=tuple(interleaved),
    )


def _interleaved(records: list[tuple[re.Match[str], str]]) -> tuple[set[int], list[str]]:
    """The records in which parallel jobs wrote about several kernels at once, and those kernels.

    A `Used` line names no kernel, so there it cannot be told whose it is. A log that was only cut also has
    kernels without one, but it never comes back to them.
    """
    unfinished: list[tuple[int, str]] = []
    opened: dict[int, str] = {}
    mixed: set[int] = set()
    for index, (_, body) in enumerate(records):
        if (entry := _ENTRY.match(body)) or (linked := _LINKED.match(body)):
            opened[index] = _entry(body[entry.end() :])[0] if entry else linked[1] if linked else ""
            unfinished.append((index, opened[index]))
        elif unfinished and _USED.match(body.capitalize()):
            start, _ = unfinished.pop()
            if start != next(reversed(opened)) or start in mixed:
                mixed.update(range(start, index + 1))
        elif (opening := _PROPERTIES.match(body)) and len(unfinished) > 1:
            (start, earlier), (_, latest) = unfinished[-2:]
            if earlier == _properties(body[opening.end() :])[0] != latest:
                mixed.update(range(start, index + 1))
    return mixed, [symbol for index, symbol in opened.items() if index in mixed]


def _records(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each `ptxas LEVEL :` with all text up to the next, which may end in other tools' output."""
    for log in _jobs(_TYPESET_QUOTE.sub("'", _COLOUR.sub("", text)).replace("\xa0", " ")):
        headers = list(_HEADER.finditer(log))
        ends = [header.start() for header in headers[1:]] + [len(log)]
        for header, end in zip(headers, ends, strict=False):
            yield header, log[header.end() : end].rstrip()


def _jobs(text: str) -> list[str]:
    """The log without line prefixes. MSBuild's parallel jobs interleave, so each is gathered on its own."""
    lines = [_LINE_PREFIX.sub("", line).strip() for line in text.splitlines()]
    # Elsewhere, `128>` at the start of a line is the rest of a wrapped template name.
    numbered = any(_JOB.match(line) and "ptxas" in line for line in lines)
    jobs: dict[str, list[str]] = {}
    job = ""
    for line in lines:
        if numbered and (number := _JOB.match(line)):
            job, line = number[1], line[number.end() :]
        if line:
            jobs.setdefault(job, []).append(line)
    return ["\n".join(lines) for lines in jobs.values()]


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _unwrapped(symbol: str) -> str:
    # A demangled name wraps after a comma; anywhere else the break fell inside a word.
    return symbol.replace(",\n", ", ").replace("\n", "").strip()


def _entry(text: str) -> tuple[str, str | None]:
    if end := _ENTRY_END.search(text):
        return _unwrapped(text[: end.start()]), _squeezed(end[1])
    return text.partition("\n")[0].rstrip("'"), None


def _properties(text: str) -> tuple[str, Resources]:
    first, *rest = _FRAME_START.split(text, maxsplit=1)[0].split("\n")
    pieces = [first]
    # The last piece is whatever stands before the frame size on its line. Other tools' lines can intrude.
    demangled = not _SYMBOL.fullmatch(first.strip())
    for line in rest[:-1]:
        if not (_SYMBOL.fullmatch(line) or (demangled and not pieces[-1].endswith(")"))):
            break
        pieces.append(line)
    start = _FRAME_START.search(text)
    frame = _FRAME.search(_squeezed(text[start.start() if start else len(first) :]))
    stack, stores, loads = map(int, frame.groups("0")) if frame else (0, 0, 0)
    return _unwrapped("\n".join(pieces)), Resources(stack=stack, spill_stores=stores, spill_loads=loads)


def _fields(body: str) -> Iterator[tuple[str, re.Match[str] | None]]:
    """The comma-separated fields of one line, followed onto the next where that completes one."""
    first, *rest = body.split("\n")
    fields = first.split(",")
    for line in rest:
        head, *others = line.split(",")
        if not _FIELD.fullmatch(_squeezed(fields[-1] + head)):
            break
        fields[-1:] = [f"{fields[-1]} {head}", *others]
    return ((text.strip(), _FIELD.match(_squeezed(text))) for text in fields if text.strip())


def _amount(match: re.Match[str]) -> int:
    # Before sm_20, sizes came as sums such as `8+16 bytes smem`.
    return sum(map(int, match["count"].split("+")))


def _usage(body: str) -> dict[str, Any]:
    named, banks, other = {}, [], []
    for text, match in _fields(body):
        if match and match["bank"]:
            banks.append((int(match["bank"]), _amount(match)))
        elif match and match["unit"] in _NAMED_FIELDS:
            named[_NAMED_FIELDS[match["unit"]]] = _amount(match)
        else:
            other.append(text)
    return {**named, "constant_banks": tuple(banks), "other": tuple(other)}


def _module(body: str) -> ModuleFigures:
    matches = [match for _, match in _fields(body) if match]
    return ModuleFigures(
        gmem=sum(_amount(match) for match in matches if match["unit"] == "bytesgmem"),
        constant_banks=tuple((int(match["bank"]), _amount(match)) for match in matches if match["bank"]),
    )


def _message(header: re.Match[str], body: str) -> PtxasMessage:
    # Only the wgmma messages have a known end, so only they can be followed over wrapped lines.
    if wgmma := _WGMMA_MESSAGE.match(body):
        words, quote, quoted = wgmma[0].partition("'")
        name, closing, place = quoted.rpartition("'")
        text = f"{words}{quote}{_unwrapped(name)}{closing}{place}".replace("\n", " ")
    else:
        text = body.partition("\n")[0]
    symbol = _MESSAGE_SYMBOL.search(text)
    line = _MESSAGE_LINE.search(text)
    ptx_line = header["line"] or (line and line[1])
    return PtxasMessage(
        severity=_SEVERITIES.get(header["level"], Severity.ERROR),
        text=text,
        symbol=(symbol[1] or symbol[2]) if symbol else None,
        ptx_line=int(ptx_line) if ptx_line else None,
    )
