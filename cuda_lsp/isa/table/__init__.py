"""The opcode table: what each SASS opcode reads, writes and is, and its help.

It holds NVIDIA's lists for sm_75 to sm_121, and the common opcodes of the older GPUs that CUDA 12 compiles
for. An entry whose operands have not been seen in real code says `Writes.UNKNOWN`, unless it only varies
another.
"""

from msgspec.structs import replace

from cuda_lsp.isa.opcode import Flow, Kind, Opcode, Writes
from cuda_lsp.isa.table import arithmetic, control, memory, tensor

_WITH_LONG_CONSTANT = "FADD FMUL FFMA IADD IMUL ISCADD LOP MOV HADD2 HMUL2 HFMA2"
_WITH_UNIFORM_FORM = """
    IADD3 IMAD IABS IMNMX ISETP LEA LOP LOP3 LOP32I SHF SHL SHR BMSK BREV FLO POPC SGXT PRMT SEL MOV PLOP3
    PSETP FADD FMUL FFMA FSEL FSET FSETP FMNMX FRND F2F F2FP F2I F2IP I2F I2FP I2I I2IP VIADD VIMNMX
    LEPC
"""


def _build() -> frozendict[str, Opcode]:
    table = {each.name: each for part in (arithmetic, memory, tensor, control) for each in part.OPCODES}
    for base in map(table.__getitem__, _WITH_LONG_CONSTANT.split()):
        name = base.name + ("_32I" if base.name[-1].isdigit() else "32I")
        table[name] = replace(base, name=name, help=f"{base.help} One operand is a 32-bit constant.")
    for base in map(table.__getitem__, _WITH_UNIFORM_FORM.split()):
        text = f"{base.help} It runs once for the whole warp, on uniform registers."
        table[f"U{base.name}"] = replace(base, name=f"U{base.name}", help=text, uniform_of=base.name)
    return frozendict(table)


OPCODES = _build()


def opcode_named(name: str) -> Opcode:
    """An opcode that the table lacks gets an entry that claims nothing."""
    return OPCODES.get(name) or Opcode(name, Kind.UNKNOWN, Writes.UNKNOWN, flow=Flow.UNKNOWN)
