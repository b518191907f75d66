"""Assembling some kernels without the others.

ptxas takes seconds on a large module, while an edit changes few kernels. It compiles each kernel with a
private copy of all that the kernel calls, so a module cut down to that kernel gives the same code, provided
that the declarations stay: they decide sizes and alignments.

That stops being so where ptxas must give a function one form for all its callers: its address is taken, it is
called through a pointer, or it is recursive. Such a module is never cut, nor is one with a declaration that
is not known here.

One thing is shared even then: the table of addresses in `c[0x4]`. ptxas compiles the kernels last to first.
The table has the external functions of the first that it compiles, then all global variables, then further
external functions as it meets them. So a cut that uses the table keeps the *anchors*, which are the kernels
that decide this order.
"""

import re
from collections.abc import Sequence

from cuda_lsp.isa.ptx import Module, Slice, has_recursion

_LINKAGE = r"(?:\.(?:visible|weak|extern) +)*"
_KNOWN_DECLARATIONS = re.compile(
    r"(?:\s*(?:\.(?:version|target|address_size) [^\n]*"
    rf"|{_LINKAGE}\.(?:global|const|shared|func) [^;]*;))*+\s*"
)
_INITIALIZER = re.compile(r"=([^;]*[A-Za-z_][^;]*);")
_MOVED_SYMBOL = re.compile(r"mov\.\w+\s+[^,;]+,\s*([A-Za-z_$][\w$]*)")  # only mov takes an address
_GLOBAL = re.compile(r"\.global [^=;]*?([A-Za-z_$][\w$]*?)[\d$]*\s*[\[=;]")  # by the stem of its name
_EMPTY_KERNEL = "\n.visible .entry cuda_lsp_first()\n{\n\tret;\n}\n"


def is_separable(module: Module) -> bool:
    """Whether each kernel's code is known to be independent of the other kernels."""
    if not _KNOWN_DECLARATIONS.fullmatch(module.declarations):
        return False
    functions = module.functions.values()
    if has_recursion(functions) or any(each.calls_by_pointer for each in functions):
        return False
    addresses = set(_MOVED_SYMBOL.findall(module.text))
    addresses.update(re.findall(r"[\w$]+", " ".join(_INITIALIZER.findall(module.declarations))))
    declared = re.findall(r"\.func\s+(?:\([^)]*\)\s*)?([\w$]+)", module.declarations)
    return addresses.isdisjoint({*module.functions, *declared})


class Cutter:
    def __init__(self, module: Module, kernels: Sequence[Slice]) -> None:
        self._module, self._kernels = module, kernels
        last_callers = {call: each for each in kernels for call in each.external_calls}
        self.anchors = [each for each in kernels if each in last_callers.values()]
        self._globals = set(_GLOBAL.findall(module.declarations))

    def anchors_for(self, kernel: Slice) -> list[Slice]:
        uses_table = self.anchors and (
            kernel.external_calls
            or any(name in member.text for member in kernel.members for name in self._globals)
        )
        return self.anchors if uses_table else []

    def layout(self, anchors: Sequence[Slice]) -> list[object]:
        """All that decides the order of the table."""
        return [(each.digest, each is self._kernels[-1]) for each in anchors]

    def text(self, kernels: Sequence[Slice]) -> str:
        kept = {*kernels, *(anchor for each in kernels for anchor in self.anchors_for(each))}
        needs_first = not kept.isdisjoint(self.anchors) and self._kernels[-1] not in kept
        # A last kernel that is no anchor calls no external function, so an empty one can stand in for it.
        return self._module.cut(kept, _EMPTY_KERNEL if needs_first else "")

    def is_in_order(self, compiled: Sequence[str]) -> bool:
        """Whether ptxas went through these kernels as the anchors assume."""
        order = [each.symbol for each in reversed(self._kernels)]
        both = set(compiled).intersection(order)
        return not self.anchors or [*filter(both.__contains__, compiled)] == [
            *filter(both.__contains__, order)
        ]
