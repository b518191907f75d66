"""Turns symbols into names that a person can read."""

import re
from collections.abc import Sequence
from functools import lru_cache

import pycxxfilt
from msgspec import Struct

from cuda_lsp.syntax.cpp_types import (
    ANONYMOUS_SCOPE,
    cut,
    fitted,
    simplify,
    split_last_group,
    split_outside,
    split_template,
)

_STATIC_PREFIX = re.compile(r"__nv_static_(\d{1,5})_")
_CLONE_SUFFIX = re.compile(r"(?:\$\d+)+$")
# nvcc's scopes for internal linkage change from run to run, and CCCL's inline ones with the architecture.
_PRIVATE_SCOPE = re.compile(r"\b(?:_INTERNAL_|_GLOBAL__N_|(?:CUB|THRUST|_V)_\d{6}_)\w*::")
_NUMBERED = re.compile(r"'(?:lambda|unnamed)\d*'|\$_\d+")
_QUALIFIERS = re.compile(r"(?: const| volatile| &&?| \(\.[\w.]+\)| \[clone [\w.]+\])+$")


class Name(Struct, frozen=True):
    qualified: str  # without anonymous namespaces, as source would spell it
    base: str
    arguments: tuple[str, ...] = ()
    parameters: str = ""

    @property
    def instance(self) -> str:
        """The same in every compile of the same source, which a symbol is not."""
        return _applied(self.qualified, self.arguments)


@lru_cache(maxsize=4096)
def parse_name(symbol: str) -> Name:
    text = _QUALIFIERS.sub("", _PRIVATE_SCOPE.sub("", _demangled(_undecorated(symbol.strip()))))
    text, parameters = split_last_group(text, "()")
    text, arguments = split_template(text)
    qualified = ANONYMOUS_SCOPE.sub("", split_outside(text.rstrip(), " ")[-1])
    return Name(qualified, split_outside(qualified, "::")[-1], arguments, parameters)


@lru_cache(maxsize=4096)
def short_name(name: Name, limit: int = 60) -> str:
    arguments = [simplify(argument) for argument in name.arguments]
    for function in (name.qualified, name.base):
        if len(text := _applied(function, arguments)) <= limit:
            return text
    if not arguments or len(name.base) + len("<…>") > limit:
        return cut(text, limit)
    return f"{name.base}<{fitted(', '.join(arguments), limit - len(name.base) - 2)}>"


def lasting_name(symbol: str) -> str:
    """Without what changes when other code does: private scopes, and the numbers of lambdas."""
    name = parse_name(symbol)
    return _NUMBERED.sub("'lambda'", f"{name.instance}({name.parameters})")


def _undecorated(symbol: str) -> str:
    symbol = _CLONE_SUFFIX.sub("", symbol)
    if symbol.startswith("$"):  # a kernel's private copy of a function: $caller$callee
        symbol = symbol.rpartition("$")[2]
    if prefix := _STATIC_PREFIX.match(symbol):  # the number is the length of the unit's identifier
        symbol = symbol[prefix.end() + int(prefix[1]) + 1 :] or symbol
    return symbol


def _demangled(symbol: str) -> str:
    # Without this test, a C function named `f` would be read as the type `float`.
    if not symbol.startswith(("_Z", "?")):
        return symbol
    try:
        return pycxxfilt.demangle(symbol) or symbol
    except ValueError:
        return symbol


def _applied(template: str, arguments: Sequence[str]) -> str:
    return f"{template}<{', '.join(arguments)}>" if arguments else template


def readable(text: str) -> str:
    """A tool's message with each symbol in it replaced by a short name."""
    return re.sub(r"\b(?:_Z|__nv_static_)[\w$]+", lambda match: short_name(parse_name(match[0])), text)
