"""A binary with the figures that the device linker gave its kernels."""

from msgspec.structs import replace

from cuda_lsp.analysis.architectures import RESERVED_SMEM
from cuda_lsp.model.binary import Binary, Function, Link, LinkedKernel, LinkEffect, Message
from cuda_lsp.model.figures import Severity

_COUNT_RESERVED = ("sm_90", "sm_90a")  # nvlink adds the system's shared memory for these alone


def linked(binary: Binary, link: Link | None) -> Binary:
    if link is None:
        return binary
    functions, errors = [], list[Message]()
    for each in binary.functions:
        found = link.kernels.get(each.symbol)
        functions.append(_linked(each, found, binary) if found and not found.undefined else each)
        errors += (
            Message(Severity.ERROR, f"nvlink: {text}", each.place) for text in (found.errors if found else ())
        )
    return replace(binary, functions=tuple(functions), messages=(*binary.messages, *errors), link=link)


def _linked(function: Function, found: LinkedKernel, binary: Binary) -> Function:
    if found.optimised:
        resources, callees = found.optimised.resources, found.optimised.callees
    elif figures := found.resources:
        smem = max(0, figures.smem - RESERVED_SMEM * (binary.arch in _COUNT_RESERVED))
        callees = found.callees
        resources = replace(
            function.resources,
            registers=figures.registers,
            cumulative_stack=figures.stack,
            smem=smem,
            barriers=figures.barriers,
        )
    else:
        return function
    still_open = frozenset({LinkEffect.CODE} if found.optimised else ())
    assembled = replace(function.assembled, resources=resources, callees=callees)
    return replace(function, assembled=assembled, link_effects=still_open)
