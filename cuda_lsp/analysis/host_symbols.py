"""Which kernel in the device code a symbol in the host code stands for.

Most symbols are equal in both passes. A private kernel's holds an identifier of the unit, and an extended
lambda is a wrapper class on the host. Those are matched by name, and only where one of each side has it.
"""

from collections.abc import Callable, Collection, Hashable, Iterable

from cuda_lsp.syntax.names import parse_name


def device_symbols(host: Collection[str], device: Collection[str]) -> dict[str, str]:
    found = {symbol: symbol for symbol in host if symbol in device}
    for key in (_name, _template_with_a_lambda):
        if unmatched := [symbol for symbol in host if symbol not in found]:
            taken = set(found.values())
            theirs = _unique((symbol for symbol in device if symbol not in taken), key)
            found |= {
                symbol: theirs[name] for name, symbol in _unique(unmatched, key).items() if name in theirs
            }
    return found


def _name(symbol: str) -> Hashable:
    return parse_name(symbol), "_GLOBAL__N" in symbol


def _template_with_a_lambda(symbol: str) -> Hashable:
    name = parse_name(symbol)
    has_lambda = any(
        "dl_wrapper_t<" in each or "'lambda" in each or "{lambda" in each for each in name.arguments
    )
    return name.qualified if has_lambda else None


def _unique(symbols: Iterable[str], key: Callable[[str], Hashable]) -> dict[Hashable, str]:
    found: dict[Hashable, list[str]] = {}
    for symbol in symbols:
        found.setdefault(key(symbol), []).append(symbol)
    return {name: alike[0] for name, alike in found.items() if name is not None and len(alike) == 1}
