"""Orders a header's includers, so that a cheap one that instantiates its code comes first."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from cuda_lsp.host.files import read_text

_MAX_UNITS_READ = 200
_NOT_CODE = re.compile(r"(?://|#[ \t]*include)[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_WORD = re.compile(r"[A-Za-z_]\w*")
_MACRO = re.compile(r"#[ \t]*define[ \t]+(\w+)((?:[^\n\\]+|\\.)*+)", re.S)
# `template` without a parameter list, unlike a declaration, and without `extern` or `::`.
_INSTANTIATION = re.compile(r"(?:^|[;)])[ \t\\]*template\s+(\w[^;(={]{0,300})", re.M)
_KERNEL = re.compile(r"__global__[^;{]{0,300}?\b(?!__)([A-Za-z_]\w*+)\s*\(")
_DEFINITION = re.compile(r"\b(?:struct|class)\s+(\w+)|\b(?:void|auto|float|int|bool|T)\s+(\w+)\s*\(")


class _Offer(NamedTuple):
    """The names through which a unit can make the header produce code."""

    instantiating_macros: set[str]
    kernels: set[str]
    definitions: set[str]


def best_first(header: str, distances: Mapping[str, int]) -> list[str]:
    """`distances` says how many includes lie between each unit and the header."""
    topic = _name_parts(header)
    by_cost = sorted(
        distances, key=lambda unit: (-len(topic & _name_parts(unit)), distances[unit], _size(unit), unit)
    )
    offer = _offer(_code(header))
    likely = sorted(by_cost[:_MAX_UNITS_READ], key=lambda unit: _doubt(unit, header, offer, distances[unit]))
    return likely + by_cost[_MAX_UNITS_READ:]


def _offer(code: str) -> _Offer:
    macros: set[str] = set()
    for name, body in _MACRO.findall(code):
        if _INSTANTIATION.search(body) or not macros.isdisjoint(_WORD.findall(body)):
            macros.add(name)
    kernels = set(_KERNEL.findall(code))
    return _Offer(macros, kernels, kernels | {a or b for a, b in _DEFINITION.findall(code)})


def _doubt(unit: str, header: str, offer: _Offer, distance: int) -> int:
    code = _code(unit)
    words = set(_WORD.findall(code))
    instantiated = _WORD.findall(" ".join(_INSTANTIATION.findall(code))) if "template" in words else []
    signs = (
        words & offer.instantiating_macros or offer.definitions.intersection(instantiated),
        words & offer.kernels,
        _stem(unit) == _stem(header),
        distance == 1 and words & offer.definitions,  # from further off, a shared name is often chance
    )
    return next((rank for rank, sign in enumerate(signs) if sign), len(signs))


def _code(path: str) -> str:
    try:
        return _NOT_CODE.sub(" ", read_text(path))
    except OSError:
        return ""


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def _name_parts(path: str) -> set[str]:
    return set(re.split(r"[-_.]", _stem(path)))


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]
