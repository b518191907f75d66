"""The opcode table against the life ranges of the real nvdisasm."""

import subprocess
from pathlib import Path

import pytest
from build_systems import wheel_nvcc
from isa.life_ranges import life_ranges
from marks import also

from cuda_lsp.isa.nvdisasm import parse_function, sections
from cuda_lsp.isa.opcode import Flow, Kind

FIXTURE = Path(__file__).with_name("families.cu")


def named(registers):
    return set(map(str, registers))


@pytest.mark.parametrize("arch", ["sm_90a", *also("sm_75", "sm_86", "sm_100a", "sm_120")])
def test_definitions_uses_and_liveness_are_nvdisasms(arch, tmp_path):
    nvcc, cubin = wheel_nvcc(), tmp_path / "k.cubin"
    subprocess.run([nvcc, "-cubin", f"-arch={arch}", FIXTURE, "-o", cubin], check=True)
    listing = subprocess.check_output([nvcc.with_name("nvdisasm"), "-c", "-lrm", "narrow", cubin], text=True)
    kinds, depths = set(), set()
    for _, text in sections([listing]):
        function = parse_function(text)
        depths.update(loop.depth for routine in function.routines for loop in routine.loops)
        for index, (each, marks) in enumerate(zip(function.instructions, life_ranges(text), strict=False)):
            kinds.add(each.opcode.kind)
            if each.opcode.flow is Flow.CALL:  # nvdisasm marks all that the ABI allows, whatever the callee
                continue
            defs, uses = named(each.defs), named(each.uses)
            assigned, used = marks.registers("^x"), marks.registers("vx")
            if each.has_hidden_descriptor:
                used = {name for name in used if name in uses or not name.startswith("UR")}
            if each.opcode.kind is Kind.TEXTURE and len(defs) == 4 and arch in ("sm_100a", "sm_120"):
                # nvdisasm misses the fourth channel, and shows it as live with nothing to define it.
                assigned |= marks.registers(":") & defs
            assert (defs, uses) == (assigned, used), each.text
            if not function.calls:
                assert named(function.liveness.before(index)) <= marks.registers(":vx^"), each.text
    assert depths == {1, 2}
    assert Kind.UNKNOWN not in kinds
    assert kinds >= {Kind.FP16, Kind.FP64, Kind.MMA, Kind.ATOMIC, Kind.TEXTURE, Kind.WARP}
