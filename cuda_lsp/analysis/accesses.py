"""Each global and shared access of a kernel, with its sectors or wavefronts."""

import re
from collections.abc import Iterator

from cuda_lsp.analysis.launch_facts import LaunchFacts
from cuda_lsp.analysis.machine_code import machine_function, per_function
from cuda_lsp.analysis.memory_model import Access, AccessKind, Site, Unknown
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Kind, Space
from cuda_lsp.isa.operands import Memory
from cuda_lsp.model.binary import Function
lazy from cuda_lsp.analysis.lanes.samples import Samples
lazy from cuda_lsp.analysis.lanes.tally import Tally

_KINDS = frozendict(
    {Kind.LOAD: AccessKind.LOAD, Kind.STORE: AccessKind.STORE, Kind.ATOMIC: AccessKind.ATOMIC}
)
_SPACES = (Space.GLOBAL, Space.SHARED, Space.GENERIC)
_OLDEST = 70  # before it, the instructions are others


@per_function(1024)
def accesses_of(function: Function, arch: str, facts: LaunchFacts) -> list[Access]:
    assert function.code
    machine, code = machine_function(function), function.code
    sites = [
        site
        for index, each in enumerate(machine.instructions)
        if each.mnemonic.opcode.space in _SPACES
        for site in _sites(index, each)
    ]
    number = int(re.sub(r"\D", "", arch) or 0)
    if not (sites and function.is_kernel and number >= _OLDEST):
        return [Access(each, unknown=Unknown.FLOW) for each in sites]
    slow = {index for index, slot in enumerate(code.listing().costs) if code.costs[slot].is_slow_path}
    samples = Samples(facts, number, dict(function.resources.constant_banks).get(0, 0))
    return Tally(machine, samples, sites, slow).accesses()


def _sites(index: int, instruction: Instruction) -> Iterator[Site]:
    """TMA has no lanes, and a spill is told of as a spill."""
    opcode = instruction.mnemonic.opcode
    if instruction.is_spill or instruction.never_runs:
        return
    if opcode.kind is Kind.ASYNC_COPY:
        roles = [(Space.SHARED, AccessKind.STORE), (Space.GLOBAL, AccessKind.LOAD)]
    else:
        roles = [(opcode.space, _KINDS[opcode.kind])] if opcode.space and opcode.kind in _KINDS else []
    addresses = [at for at, each in enumerate(instruction.operands) if isinstance(each, Memory)]
    for at, (space, kind) in zip(addresses, roles, strict=False):
        size = (instruction.access_bits or 32) // 8
        yield Site(index, at, space, kind, size, opcode.name in ("LDSM", "STSM"))
