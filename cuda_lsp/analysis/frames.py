"""What is in a function's stack frame, and why.

PTX has one array for the whole frame, and takes the address of each object from it. Following those addresses
through the registers gives each object's uses. The order of the statements is ignored, so a register that is
written twice may point to either.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from cuda_lsp.isa.ptx_statements import PtxBody, Statement
from cuda_lsp.model.code import LocalCause, LocalObject, Tag

_FRAME = re.compile(r"__local_depot\d+\[(\d+)\]")
_ADDRESS = re.compile(r"\[(%\w+)(?:\+(-?\d+))?\]")
_STRUCT_PARAMETER = re.compile(r"\.b8 ([\w$]+_param_(\d+))\[(\d+)\]")
_HUGE_ANGLE = "0f47CE4780"
_BASES = ("%SP", "%SPL")
_KEEPS_AN_ADDRESS = frozenset({"mov", "cvta", "cvt", "add", "sub", "or", "and", "selp", "mad"})
_LARGEST_SCALAR, _WIDEST_ALIGNMENT = 8, 16


class _Pointer(NamedTuple):
    object: int
    cause: LocalCause | None = None  # why its offset is no constant
    where: Statement | None = None
    is_moved: bool = False


class _Use(NamedTuple):
    statement: Statement
    pointer: _Pointer
    escapes: bool


def frame_objects(body: PtxBody) -> list[LocalObject]:
    if (frame := _FRAME.search(body.text)) is None:
        return []
    roots = {
        each.results[0]: offset for each in body.statements if (offset := _frame_offset(each)) is not None
    }
    starts = sorted({0, *roots.values()})
    uses: dict[int, list[_Use]] = {start: [] for start in starts}
    for use in _uses(body, _pointers(body, roots), starts):
        uses[use.pointer.object].append(use)
    spans = pairwise([*starts, int(frame[1])])
    return [_object(body, start, end - start, uses[start]) for start, end in spans if uses[start]]


def _frame_offset(statement: Statement) -> int | None:
    match statement.name, statement.operands:
        case "add", [_, base, offset] if base in _BASES and offset.isdigit():
            return int(offset)
    return None


def _pointers(body: PtxBody, roots: dict[str, int]) -> dict[str, dict[int, _Pointer]]:
    """For each register, the objects that it may point into."""
    found = {register: {offset: _Pointer(offset)} for register, offset in roots.items()}
    queue = list(found)
    for register in queue:
        for reader in body.readers.get(register, ()):
            if reader.name in _KEEPS_AN_ADDRESS and len(reader.results) == 1:
                known = found.setdefault(result := reader.results[0], {})
                for pointer in list(found[register].values()):
                    after, before = _after(body, reader, register, pointer), known.get(pointer.object)
                    if before is None or _urgency(after) > _urgency(before):
                        known[pointer.object] = after
                        queue.append(result)
    return found


def _after(body: PtxBody, statement: Statement, register: str, pointer: _Pointer) -> _Pointer:
    if statement.name in ("mov", "cvta", "cvt", "selp"):
        is_chosen = statement.name == "selp" or len(body.writers[statement.results[0]]) > 1
        is_new = is_chosen and pointer.cause is None
        return pointer._replace(cause=LocalCause.CHOSEN, where=statement) if is_new else pointer
    if any(not _is_constant(body, each) for each in statement.sources if each != register):
        return _Pointer(pointer.object, LocalCause.INDEXED, statement, True)
    if pointer.cause is LocalCause.CHOSEN and _comes_round(body, statement, register):
        return _Pointer(pointer.object, LocalCause.WALKED, statement, True)
    return pointer._replace(is_moved=True)


def _is_constant(body: PtxBody, register: str) -> bool:
    writers = body.writers.get(register, ())
    return len(writers) == 1 and writers[0].name == "mov" and not writers[0].sources


def _comes_round(body: PtxBody, statement: Statement, register: str) -> bool:
    writers = body.writers.get(register, ())
    return any(each is statement or each.sources == statement.results for each in writers)


def _urgency(pointer: _Pointer) -> int:
    return (None, LocalCause.CHOSEN, LocalCause.WALKED, LocalCause.INDEXED).index(pointer.cause)


def _uses(body: PtxBody, pointers: dict[str, dict[int, _Pointer]], starts: list[int]) -> Iterator[_Use]:
    for statement in body.statements:
        if statement.name in _KEEPS_AN_ADDRESS or statement.name == "setp":
            continue
        address = next(filter(None, map(_ADDRESS.fullmatch, statement.operands)), None)
        base, offset = (address[1], int(address[2] or 0)) if address else ("", 0)
        if base in _BASES:
            start = max((each for each in starts if each <= offset), default=0)
            yield _Use(statement, _Pointer(start, is_moved=offset > start), False)
        for register in statement.sources:
            for pointer in pointers.get(register, {}).values():
                if register == base:
                    yield _Use(statement, pointer._replace(is_moved=pointer.is_moved or offset > 0), False)
                elif statement.name in ("st", "call"):
                    yield _Use(statement, pointer, True)


def _object(body: PtxBody, offset: int, size: int, uses: list[_Use]) -> LocalObject:
    stores = [use for use in uses if use.statement.name == "st" and not use.escapes]
    parameter, copies = _copied_parameter(body, size, stores)
    own = [use for use in uses if use not in copies]
    cause, where = _cause(own)
    chains = (use.statement.chain for use in own if use.statement.has_line)
    return LocalObject(
        function=body.symbol,
        offset=offset,
        size=size,
        kind=_kind(body, size, uses, cause),
        cause=cause,
        cause_chain=where.chain if where and where.has_line else (),
        uses=tuple(dict.fromkeys(chains)),
        parameter=parameter,
        is_written=len(copies) < len(stores),
    )


def _cause(uses: list[_Use]) -> tuple[LocalCause, Statement | None]:
    """The one that the author must remove first. A loop without a line only fills or copies."""
    lined = sorted(uses, key=lambda use: not use.statement.has_line)
    for cause in LocalCause:
        for use in lined:
            if cause is LocalCause.ESCAPES and use.escapes:
                return cause, use.statement
            if use.pointer.cause is cause and use.statement.has_line:
                return cause, use.statement
    return LocalCause.UNKNOWN, None


def _kind(body: PtxBody, size: int, uses: list[_Use], cause: LocalCause) -> Tag:
    passed = [use.statement for use in uses if use.escapes]
    if passed and all(_callee_after(body, each) == "vprintf" for each in passed):
        return Tag.PRINTF
    if body.symbol.startswith("__internal_") or _reduces_an_angle(body, size, uses):
        return Tag.SLOW_PATH
    is_one_value = size <= _LARGEST_SCALAR or (
        size <= _WIDEST_ALIGNMENT
        and not any(use.pointer.is_moved or {"v2", "v4"} & {*use.statement.modifiers} for use in uses)
        and len(passed) < len(uses)
    )
    return Tag.VARIABLE if is_one_value and cause is not LocalCause.INDEXED else Tag.ARRAY


def _callee_after(body: PtxBody, statement: Statement) -> str:
    if "param" not in statement.modifiers:
        return ""
    following = body.statements[body.statements.index(statement) :]
    call = next((each for each in following if each.name == "call"), None)
    return next((each for each in call.operands if each[0] != "("), "") if call else ""


def _reduces_an_angle(body: PtxBody, size: int, uses: list[_Use]) -> bool:
    """sinf, cosf and tanf multiply a huge argument by the bits of 2/π, into an array of seven words."""
    if not 0 <= size - 28 < _WIDEST_ALIGNMENT:
        return False
    tested = {each.chain for each in body.blocks if _HUGE_ANGLE in each.text}
    return any(use.statement.chain in tested for use in uses) and not any(use.escapes for use in uses)


def _copied_parameter(body: PtxBody, size: int, stores: list[_Use]) -> tuple[int | None, list[_Use]]:
    """A parameter is in constant memory, so it is copied if it is written or its address is taken."""
    for name, number, length in _STRUCT_PARAMETER.findall(body.blocks[0].text):
        if 0 <= size - int(length) < _WIDEST_ALIGNMENT:
            copies = [use for use in stores if _is_copy(body, use, name)]
            if copies and stores[0] in copies:
                return int(number), copies
    return None, []


def _is_copy(body: PtxBody, store: _Use, parameter: str) -> bool:
    writers = [each for register in store.statement.sources[1:] for each in body.writers.get(register, ())]
    return bool(writers) and all(
        _comes_from(body, each, parameter, 3) and each.name in ("ld", "mov", "prmt", "cvt")
        for each in writers
    )


def _comes_from(body: PtxBody, statement: Statement, symbol: str, steps: int) -> bool:
    reached = {statement}
    for _ in range(steps):
        reached |= {
            writer for each in reached for name in each.sources for writer in body.writers.get(name, ())
        }
    pattern = re.compile(rf"{re.escape(symbol)}(?!\d)")
    return any(pattern.search(operand) for each in reached for operand in each.operands)
