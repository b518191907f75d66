import re
import subprocess

import pytest
from marks import also

from cuda_lsp.ide.opcode_hover import explain_ptx, explain_sass
from cuda_lsp.isa.table import OPCODES


def test_parts_come_in_order():
    assert [part for part, _ in explain_sass("LDG.E.128.CONSTANT")] == ["LDG", "E", "128", "CONSTANT"]
    assert [part for part, _ in explain_ptx("ld.global.nc.v4.f32")] == ["ld", "global", "nc", "v4", "f32"]


def test_the_unknown_is_left_out():
    assert (
        explain_sass("NOVEL.E") == explain_sass("UEXIT") == explain_ptx("novel.f32") == explain_ptx("") == []
    )
    assert [part for part, _ in explain_sass("FADD.E.FTZ")] == ["FADD", "FTZ"]


def test_meaning_depends_on_the_opcode():
    assert "product" in dict(explain_ptx("mul.lo.s32"))["lo"]
    assert "less" in dict(explain_ptx("setp.lo.u32"))["lo"]
    assert "uniform" in dict(explain_sass("UIMAD.WIDE"))["UIMAD"]
    assert dict(explain_sass("HMMA.16816.F32"))["16816"] == "Tile shape: M 16, N 8, K 16."


@pytest.mark.parametrize(
    ("source", "arch"), [("spill_or_array.cu", "sm_86"), *also(("advisory.cu", "sm_90a"))]
)
def test_real_opcodes_are_known(raw_nvcc, wheel_toolkit, source, arch):
    sass = subprocess.check_output(
        [wheel_toolkit / "bin/nvdisasm", "-c", raw_nvcc(source, arch)[1]], text=True
    )
    ptx = raw_nvcc(source, arch, phase="-ptx")[1].read_text()
    for explain, mnemonics in (
        (explain_sass, re.findall(r"/\*[0-9a-f]{4}\*/\s+(?:@\S+ )?([A-Z][\w.]+)", sass)),
        (explain_ptx, re.findall(r"^\t(?:@\S+ )?([a-z][\w.:]+)[ \t]", ptx, re.MULTILINE)),
    ):
        assert mnemonics
        assert {mnemonic for mnemonic in mnemonics if not explain(mnemonic)} == set()


def test_every_opcode_of_the_table_is_explained():
    assert [name for name in OPCODES if not dict(explain_sass(name))[name].endswith(".")] == []
    assert "cluster" in dict(explain_sass("CGAERRBAR"))["CGAERRBAR"]
