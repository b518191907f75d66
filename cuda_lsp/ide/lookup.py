"""Finds a kernel from what a user or a client calls it: a name, a key or a line."""

from fnmatch import fnmatchcase

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import CompiledFunction
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.model.binary import Binary, Function
from cuda_lsp.syntax.names import parse_name, short_name


def is_named(symbol: str, pattern: str) -> bool:
    """By a glob on any of its names: bare, qualified, with its template arguments, or mangled."""
    if pattern == "*":
        return True
    name = parse_name(symbol)
    spellings = (symbol, name.base, name.qualified, name.instance, short_name(name, 1000))
    return any(fnmatchcase(each.replace(" ", ""), pattern.replace(" ", "")) for each in spellings)


def has_code_in(path: str, function: Function, binary: Binary) -> bool:
    """A unit has all of its functions."""
    return path == binary.command.unit or any(place.file == path for place in function.places)


def find_instance(group: KernelGroup, name: str) -> Instance | None:
    named = (each for each in group.instances if name in (each.function.symbol, each.name.instance))
    return next((each for each in group.instances if each.key == name), None) or next(named, None)


def find_group(analysis: FileAnalysis, key: str | None, line: int) -> KernelGroup | None:
    """By its key or a symbol. Else the kernel at the line, else one that runs it, else the nearest."""
    groups = analysis.groups
    if key is not None:
        return next((each for each in groups if each.key == key or find_instance(each, key)), None)
    use = analysis.use_by_line.get(line)
    running = (each for each in groups if use and analysis.selected(each).function is use.function)
    nearest = min(groups, key=lambda each: (each.line > line, abs(each.line - line)), default=None)
    return analysis.group_at(line) or next(running, nearest)


def find_function(analysis: FileAnalysis, key: str | None, line: int) -> tuple[str, CompiledFunction] | None:
    """With the key that finds it again. In a header of device functions it is a kernel that runs them."""
    if group := find_group(analysis, key, line):
        instance = analysis.selected(group)
        return group.key, CompiledFunction(instance.function, instance.binary)
    named = (each for each in analysis.uses if each.function.symbol == key)
    use = analysis.use_by_line.get(line) if key is None else next(named, None)
    return (use.function.symbol, use) if use else None
