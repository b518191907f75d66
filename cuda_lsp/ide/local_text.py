"""What is in the stack frame and why, in words."""

import os

from cuda_lsp.ide.explanation import Explanation, Local
from cuda_lsp.ide.figure_help import format_bytes
from cuda_lsp.model.binary import Place
from cuda_lsp.model.code import LocalCause, Tag

_KINDS = frozendict(
    {
        Tag.ARRAY: "An array or struct",
        Tag.VARIABLE: "A variable",
        Tag.PRINTF: "The arguments of printf",
        Tag.SLOW_PATH: "An array on the slow path of sin, cos or tan",
    }
)
_CAUSES = frozendict(
    {
        LocalCause.INDEXED: ("indexed at run time", "it is indexed at run time"),
        LocalCause.ESCAPES: ("address taken", "its address escapes"),
        LocalCause.CHOSEN: (
            "chosen at run time",
            "it is reached through a pointer that is chosen at run time",
        ),
        LocalCause.WALKED: ("indexed by a loop", "a loop that is not fully unrolled indexes it"),
    }
)


def subject(local: Local) -> str:
    return local.name or _KINDS[local.object.kind]


def local_label(local: Local, here: str) -> str:
    label, line = (
        f"{format_bytes(local.size)} local",
        next((e.line for e in local.cause if e.file == here), None),
    )
    if local.object.cause not in _CAUSES:
        return label
    return f"{label}: {_CAUSES[local.object.cause][0]}" + (f" on {line}" if line else "")


def why(explanation: Explanation, local: Local, here: str) -> str:
    """Sentences of plain text, with the cure where one keeps the program's meaning."""
    found = local.object
    if found.kind in (Tag.PRINTF, Tag.SLOW_PATH) or found.cause not in _CAUSES:
        return "It is volatile." if local.declared and "volatile" in local.declared.variable.words else ""
    where = f" on {_line(explanation.users_place(local.cause), here)}" if local.cause else ""
    reason = _CAUSES[found.cause][1] + where
    if found.parameter is None:
        return f"{reason[0].upper()}{reason[1:]}."
    if found.is_written:
        return f"The parameter is copied, since it is written and {reason}."
    text = f"The parameter is copied, since {reason}."
    if explanation.function.is_kernel and found.function == explanation.function.symbol:
        is_const = local.declared and "const" in local.declared.variable.words
        text += (
            " __grid_constant__ avoids"
            if is_const
            else " If nothing writes it, const __grid_constant__ avoids"
        )
        text += " the copy."
    return text


def _line(place: Place, here: str) -> str:
    return f"line {place.line}" if place.file == here else f"{os.path.basename(place.file)}:{place.line}"
