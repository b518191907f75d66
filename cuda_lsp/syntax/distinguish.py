"""Labels that tell the instances of a template apart."""

import re
from collections.abc import Sequence
from itertools import chain, repeat

from msgspec.structs import replace

from cuda_lsp.syntax.cpp_types import (
    MAX_DESCENT,
    cut,
    fitted,
    simplify,
    split_template,
)
from cuda_lsp.syntax.names import Name, short_name

_LONGEST_LABEL = 80
_VALUE = re.compile(r"-?\d+|true|false")
_SHORT_ARGUMENT = 32  # an argument up to this long reads better whole than as its differing parts


def distinguish(names: Sequence[Name], limit: int = 60) -> list[str]:
    """For each name, only what sets it apart from the others."""
    distinct = list(dict.fromkeys(names))
    columns = _differences([name.instance for name in distinct], depth=0)
    if len({name.instance for name in distinct}) < len(distinct):
        columns.append([f"({name.parameters})" for name in distinct])
    labels = _labels(columns, len(distinct))
    if any(len(label) > limit for label in labels):
        labels = [fitted(label, limit) for label in _labels(_essential(columns), len(distinct))]
    by_name = dict(zip(distinct, _numbered(labels, limit), strict=True))
    return [by_name[name] for name in names]


def distinct_names(names: Sequence[Name]) -> list[str]:
    """Short names. Where that would make two alike, what sets them apart instead."""
    found = {name: short_name(name) for name in names}
    alike: dict[str, list[Name]] = {}
    for name, text in found.items():
        alike.setdefault(text, []).append(name)
    unclear = {name.qualified for each in alike.values() if len(each) > 1 for name in each}
    for qualified in unclear:
        instances = [name for name in found if name.qualified == qualified]
        for name, label in zip(instances, distinguish(instances, _LONGEST_LABEL), strict=True):
            found[name] = f"{qualified} with {label}" if label else qualified
    return [found[name] for name in names]


def with_parameters(name: Name, parameters: Sequence[str]) -> Name:
    """A type speaks for itself, but a number does not."""
    named = (
        f"{parameter}={value}" if parameter and _VALUE.fullmatch(value := simplify(argument)) else argument
        for argument, parameter in zip(name.arguments, chain(parameters, repeat("")), strict=False)
    )
    return replace(name, arguments=tuple(named))


def _differences(texts: list[str], depth: int) -> list[list[str]]:
    """One column for each place where the texts differ. A cell is empty where a text lacks that place."""
    distinct = dict.fromkeys(texts)
    if len(distinct) < 2:
        return []
    if depth == MAX_DESCENT or (depth and all(len(text) <= _SHORT_ARGUMENT for text in distinct)):
        return [texts]
    parts = {text: split_template(text) for text in distinct}
    heads = [parts[text][0] for text in texts]
    rows_by_head: dict[str, list[int]] = {}
    for row, head in enumerate(heads):
        rows_by_head.setdefault(head, []).append(row)
    columns = [heads] if len(rows_by_head) > 1 else []
    for rows in rows_by_head.values():
        arguments = [parts[texts[row]][1] for row in rows]
        for position in range(max(map(len, arguments))):
            values = [each[position] if position < len(each) else "" for each in arguments]
            for cells in _differences(values, depth + 1):
                by_row = dict(zip(rows, cells, strict=True))
                columns.append([by_row.get(row, "") for row in range(len(texts))])
    return columns


def _essential(columns: list[list[str]]) -> list[list[str]]:
    """Drops each column that tells no more rows apart than those before it."""
    kept, groups = [], [0] * len(columns[0])
    for column in columns:
        refined: dict[tuple[int, str], int] = {}
        regrouped = [refined.setdefault(key, len(refined)) for key in zip(groups, column, strict=True)]
        if len(refined) > len(set(groups)):
            kept.append(column)
            groups = regrouped
    return kept


def _labels(columns: list[list[str]], count: int) -> list[str]:
    readable = [_readable(column) for column in columns]
    return [", ".join(column[row] for column in readable if column[row]) for row in range(count)]


def _readable(column: list[str]) -> list[str]:
    """Simplified, unless the difference lies in what that would drop, as with `a::Op` and `b::Op`."""
    simplified = {cell: simplify(cell) for cell in set(column)}
    return (
        [simplified[cell] for cell in column] if len(set(simplified.values())) == len(simplified) else column
    )


def _numbered(labels: list[str], limit: int) -> list[str]:
    """Shortening can make different names look alike; a number keeps them apart."""
    rows_by_label: dict[str, list[int]] = {}
    for row, label in enumerate(labels):
        rows_by_label.setdefault(label, []).append(row)
    return [
        label
        if len(rows_by_label[label]) == 1
        else cut(f"{cut(label, limit - len(f' #{row + 1}'))} #{row + 1}".lstrip(), limit)
        for row, label in enumerate(labels)
    ]
