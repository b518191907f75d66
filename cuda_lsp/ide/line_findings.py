"""Diagnostics that take the machine code: spills, local memory, doubles and divisions."""

import re
from collections.abc import Iterator
from functools import lru_cache

from cuda_lsp.analysis.lines import CompiledFunction, LineCost, costs_with_frames, routine_symbol
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.placing import allowed_in, merged, on_line
from cuda_lsp.ide.types import Diagnostic, accesses, count, spill_sizes
from cuda_lsp.model.binary import Place
from cuda_lsp.model.code import Tag
from cuda_lsp.settings import FindingCode
from cuda_lsp.syntax.names import parse_name, short_name
from cuda_lsp.syntax.outline import Outline

DOUBLE_LITERAL = re.compile(r"(?<![\w.])(?:(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+)(?![\w.])")
_DOUBLE_CONSTANT = re.compile(rf"{DOUBLE_LITERAL.pattern}|\bM_[A-Z0-9_]+\b")
_NOTED = {Tag.SPILL_STORE, Tag.SPILL_LOAD, Tag.ARRAY, Tag.PROMOTED, Tag.DIVISION_CALL}


def line_findings(analysis: FileAnalysis) -> list[Diagnostic]:
    """Those that take the machine code."""
    worst: dict[tuple[int, FindingCode], list[tuple[LineCost, CompiledFunction]]] = {}
    for use in analysis.uses:
        for key, cost in _noted_lines(analysis, use).items():
            if not allowed_in(analysis, use.function, key[1]):
                worst.setdefault(key, []).append((cost, use))
    found = [diagnostic for key, costs in worst.items() if (diagnostic := _from_costs(analysis, *key, costs))]
    flagged = {diagnostic.line for diagnostic in found if diagnostic.code == "spill"}
    unmarked = {each.line: each for use in analysis.uses for each in _unmarked_spills(analysis, use)}
    return merged(analysis, [*found, *(each for line, each in unmarked.items() if line not in flagged)])


def _noted_lines(analysis: FileAnalysis, use: CompiledFunction) -> dict[tuple[int, FindingCode], LineCost]:
    function, lines = use.function, dict[tuple[int, FindingCode], LineCost]()
    if not function.code or all(_NOTED.isdisjoint(cost.counts) for cost in function.code.costs):
        return lines
    for cost, own in costs_with_frames(function, use.binary.sources.system):
        if _NOTED.isdisjoint(cost.counts):
            continue
        here = next((place.line for place in own if place.file == analysis.path), None)
        if here is None:
            continue
        codes: list[FindingCode] = []
        if Tag.SPILL_STORE in cost.counts or Tag.SPILL_LOAD in cost.counts:
            codes.append("spill")
        # The others are about what is written on the line itself.
        if cost.chain and function.places[cost.chain[0]] == Place(analysis.path, here):
            if Tag.ARRAY in cost.counts and "-G" not in use.binary.command.flags:
                codes.append("local-memory")
            if Tag.PROMOTED in cost.counts:
                codes.append("fp64")
            if Tag.DIVISION_CALL in cost.counts:
                codes.append("division")
        for code in codes:
            lines.setdefault((here, code), LineCost()).add(cost)
    return lines


def _from_costs(
    analysis: FileAnalysis, line: int, code: FindingCode, costs: list[tuple[LineCost, CompiledFunction]]
) -> Diagnostic | None:
    cost, use = max(costs, key=lambda each: (each[0].spills, each[0].counts[Tag.ARRAY]))
    counts, name = cost.counts, parse_name(use.function.symbol)
    among = f" and {count(len(costs) - 1, 'more instance')}" if len(costs) > 1 else ""
    where = f" in {short_name(name)}{among}" if name.arguments or among else ""
    masked = "".join(analysis.outline.masked_lines[line - 1 : line])
    if code == "spill":
        looped, amounts = counts[Tag.SPILL_IN_LOOP], accesses(counts[Tag.SPILL_STORE], counts[Tag.SPILL_LOAD])
        kind = "Spills" + (" to shared memory" if counts[Tag.SPILL_TO_SHARED] == cost.spills else "")
        if 0 < looped < cost.spills:
            text = f"{kind}: {amounts}{where}; {looped} of them inside a loop."
        else:
            text = f"{kind} {'inside a loop' if looped else 'outside loops'}: {amounts}{where}."
        return on_line(analysis, line, code, "warning", text)
    if code == "local-memory":
        amounts = accesses(counts[Tag.LOCAL_STORE], counts[Tag.LOCAL_LOAD])
        why = "It cannot stay in registers when it is indexed at run time or its address is passed on."
        text = f"An array or struct is in local memory: {amounts}{where}. {why}"
        return on_line(analysis, line, code, "information", text)
    if code == "fp64":
        literal = _DOUBLE_CONSTANT.search(masked)
        if literal is None or _means_doubles(analysis, line):
            return None
        cost_text = count(counts[Tag.PROMOTED], "FP64 instruction")
        text = f"{literal[0]} is a double, so this float arithmetic runs as {cost_text}."
        return Diagnostic(line, *literal.span(), code, "information", text)
    operator = re.search(r"[/%]=?", masked)
    text = (
        "An integer division here calls a subroutine. 32-bit operands or a constant divisor avoid the call."
    )
    return operator and Diagnostic(line, *operator.span(), code, "hint", text)


def _means_doubles(analysis: FileAnalysis, line: int) -> bool:
    """The line names the type, or a variable or function that is declared with it."""
    outline, definition = analysis.outline, analysis.outline.definition_at(line)
    named = _doubles_in(outline).intersection(re.findall(r"\w+", outline.masked_lines[line - 1]))
    # A name that this function declares as a float is not the double of another function.
    local = outline.masked[definition.start : definition.end] if definition and named else ""
    return not named.issubset(re.findall(r"\bfloat\b[\s*&]*(\w+)", local))


@lru_cache(maxsize=1)
def _doubles_in(outline: Outline) -> set[str]:
    return {"double", *re.findall(r"\bdouble\b[\s*&]*(?:const\b\s*)?(\w+)", outline.masked)}


def _unmarked_spills(analysis: FileAnalysis, use: CompiledFunction) -> Iterator[Diagnostic]:
    """Spills that ptxas counts and no instruction is marked for go on the function's name."""
    function = use.function
    figures = {callee.symbol: callee.resources for callee in function.assembled.callees}
    routines = function.code.routines if function.code else ()
    marked = {routine_symbol(function, each): each.marked_spill_bytes for each in routines}
    for symbol, resources in (figures | {function.symbol: function.resources}).items():
        total = resources.spill_stores + resources.spill_loads
        is_callee = symbol != function.symbol or not function.is_kernel
        if (
            total <= marked.get(symbol, 0)
            or symbol not in function.definitions
            or allowed_in(analysis, function, "spill")
        ):
            continue
        place = function.places[function.definitions[symbol]]
        if place.file == analysis.path and (symbol in marked or not function.code):
            why = (
                "registers that it saves on entry and restores on return"
                if is_callee
                else "this toolkit does not mark their lines"
            )
            text = f"Spills: {spill_sizes(resources)}; {why}."
            yield on_line(analysis, place.line, "spill", "warning", text, token=parse_name(symbol).base)
