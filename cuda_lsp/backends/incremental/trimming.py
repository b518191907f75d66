"""Preprocessed text with most of its code left out. What comes of it is never called exact."""

import re
from collections.abc import Collection
from itertools import pairwise

from cuda_lsp.model.binary import Place
from cuda_lsp.syntax.declarations import Declaration
from cuda_lsp.syntax.names import Name
from cuda_lsp.syntax.preprocessed import OwnCode

_INSTANTIATION = re.compile(r"(?:extern\s+)?template\s*[^\s<]")
_NOT_A_MARKER = re.compile(rb"(?m)^(?!# \d).+")


def only_kernel(text: bytes, code: OwnCode, name: Name) -> bytes:
    """The text with nothing left that instantiates a kernel, and the address of this one taken."""
    kept = {each for each in code.declarations if each.name == name.base}
    keep = f'\n# 1 "<preview>"\nvoid* cuda_lsp_preview = (void*)&{name.instance};\n'
    return _emptied(text, code, kept) + keep.encode()


def only_functions(text: bytes, code: OwnCode, places: Collection[Place]) -> bytes:
    """The text with no kernel's code, and these device functions kept though nothing calls them."""
    chosen = set(places)
    wanted = [each for each in code.declarations if each.name and code.place_at(each.name_start) in chosen]
    result = _emptied(text, code, set(wanted))
    cuts = [0, *(code.output_offset(each.start) for each in wanted), len(result)]
    return b"__attribute__((used)) ".join(result[start:end] for start, end in pairwise(cuts))


def _emptied(text: bytes, code: OwnCode, kept: set[Declaration]) -> bytes:
    result = bytearray(text)
    for each in code.declarations:
        head = code.masked[each.start : each.body or each.end]
        if not each.name and _INSTANTIATION.match(head):
            start, end = each.start, each.end - 1
        elif each.name and each not in kept and (code.is_host_function(each) or "((global))" in head):
            if re.search(r"\bauto\b", head):
                continue
            start, end = each.body, each.end - 1
        else:
            continue
        start, end = code.output_offset(start) + bool(each.name), code.output_offset(end)
        result[start:end] = _NOT_A_MARKER.sub(lambda match: b" " * len(match[0]), text[start:end])
    return bytes(result)
