"""Changes to preprocessed text. Only `mark_library_kernels` is used for an exact result."""

import re
from collections.abc import Collection, Iterable
from itertools import pairwise

from cuda_lsp.model.binary import Function, Message, Place
from cuda_lsp.syntax.declarations import Declaration
from cuda_lsp.syntax.names import Name
from cuda_lsp.syntax.preprocessed import OwnCode, is_library, marker_before, unescape

_SITE = "cuda-lsp site"
_KERNEL = re.compile(rb"__attribute__\(\(global\)\)")
_HEAD_PART = re.compile(rb'#.*|"(?:\\.|[^"\\])*"|\w+|\S')
_INSTANTIATION = re.compile(r"(?:extern\s+)?template\s*[^\s<]")
_NOT_A_MARKER = re.compile(rb"(?m)^(?!# \d).+")


def mark_library_kernels(text: bytes) -> bytes:
    """Adds a `#pragma message` to libraries' kernels: its backtrace names the user's line that launches."""
    parts, done = [], 0
    for head in _KERNEL.finditer(text):
        marker = marker_before(text, head.end())
        is_foreign = marker and (b"3" in marker[2] or is_library(unescape(marker[0])))
        if is_foreign and (body := _body_after(text, head.end())) and (marker := marker_before(text, body)):
            name, line, flags = marker
            here = b'\n# %d "%s"' % (line, name)
            # A system header's remarks are not printed, so this one line is not marked as such.
            remark = b'%s\n#pragma message "%s"%s\n;' % (here, _SITE.encode(), here)
            parts += [text[done:body], remark, here, b" 3" if b"3" in flags else b"", b"\n"]
            done = body
    return b"".join([*parts, text[done:]])


def _body_after(text: bytes, position: int) -> int | None:
    """The offset just inside the body of the function whose head goes on at `position`."""
    depth, previous = 0, b""
    for found in _HEAD_PART.finditer(text, position):
        part = found[0]
        if depth == 0 and part in (b"{", b";", b"}"):
            return found.end() if part == b"{" and previous == b")" else None
        depth += (part == b"(") - (part == b")")
        previous = previous if part.startswith(b"#") else part
    return None


def launch_sites(
    remarks: Iterable[Message], functions: Iterable[Function], own: Collection[str]
) -> tuple[tuple[Place, Place], ...]:
    defined = sorted({function.place for function in functions})
    sites: dict[Place, Place] = {}
    for remark in remarks:
        if _SITE in remark.text and remark.place:
            before = [place for place in defined if place.file == remark.place.file and place <= remark.place]
            users = [
                each.place
                for each in remark.related
                if each.place.file in own and not is_library(each.place.file)
            ]
            if before and users:
                sites.setdefault(before[-1], users[0])
    return tuple(sites.items())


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
