"""Preprocessed text with most of its code left out. What comes of it is never called exact."""

import re
from collections.abc import Collection
from itertools import pairwise

from cuda_lsp.model.binary import Place
from cuda_lsp.syntax.declarations import Declaration, bracket_pairs
from cuda_lsp.syntax.names import Name
from cuda_lsp.syntax.preprocessed import OwnCode, marker_before

_INSTANTIATION = re.compile(r"(?:extern\s+)?template\s*[^\s<]")
_TEMPLATE = re.compile(r"\btemplate\s*<\s*[^\s>]")
_KERNEL_ATTRIBUTES = "global|grid_constant|launch_bounds|maxnreg|cluster_dims|block_size"
_ONLY_FOR_KERNELS = re.compile(rf"\binline\b|__attribute__(\()\((?:{_KERNEL_ATTRIBUTES})\b")
_NOT_A_MARKER = re.compile(rb"(?m)^(?!# \d).+")


def only_kernel(text: bytes, code: OwnCode, base: str | None) -> bytes:
    """The text with no host code, and with no code for any kernel but those of this name."""

    def is_kept(each: Declaration) -> bool:
        head = code.masked[each.start : each.body]
        # A template costs nothing until it is instantiated, and the wanted one may be in the preamble.
        return "((global))" in head and (each.name == base or bool(_TEMPLATE.search(head)))

    return _emptied(text, code, set(filter(is_kept, code.declarations)))


def instantiation(name: Name) -> bytes:
    taken = f"void* cuda_lsp_preview = (void*)&{name.instance};" if name.arguments else ""
    return f'\n# 1 "<preview>"\n{taken}\n'.encode()


def warming(text: bytes, code: OwnCode, name: Name) -> tuple[int, bytes] | None:
    """Where the kernel starts, and a copy whose deduced result has it instantiated on the spot."""
    found = [each for each in code.declarations if each.name == name.base]
    if len(found) != 1:
        return None
    kernel = found[0]
    before = _as_device_code(code.masked[kernel.start : kernel.name_start])
    before = re.sub(r"\bvoid\b(?!.*\bvoid\b)", "__attribute__((device)) inline auto", before, flags=re.S)
    parameters = _as_device_code(code.masked[kernel.name_start + len(name.base) : kernel.body])
    body = code.text[kernel.body : kernel.end]
    use = f"using cuda_lsp_warmed = decltype(&cuda_lsp_warm<{', '.join(name.arguments)}>);"
    copy = f'\n# 1 "<warming>"\n{before} cuda_lsp_warm{parameters}{body}\n{use}\n'
    return code.output_offset(kernel.start), copy.encode("latin-1", "replace")


def _as_device_code(head: str) -> str:
    pairs = bracket_pairs(head)
    for found in reversed([*_ONLY_FOR_KERNELS.finditer(head)]):
        head = head[: found.start()] + head[pairs.get(found.start(1), found.end() - 1) + 1 :]
    return head


def after(text: bytes, start: int) -> bytes:
    """The text from `start` on, with the line marker that holds there."""
    marker = marker_before(text, start)
    return (b'\n# %d "%s"\n' % (marker[1], marker[0]) if marker else b"") + text[start:]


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
