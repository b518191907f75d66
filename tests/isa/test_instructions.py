import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from isa.listings import function_of, instruction_of, names

from cuda_lsp.isa.nvdisasm import parse_function
from cuda_lsp.isa.opcode import Kind
from cuda_lsp.isa.operands import (
    Constant,
    Descriptor,
    DescriptorKind,
    File,
    FloatImmediate,
    Immediate,
    Keyword,
    Label,
    Memory,
    Predicate,
    RegisterOperand,
    SpecialRegister,
    Symbol,
    Unparsed,
    parse_operands,
)
from cuda_lsp.isa.table import OPCODES

R, UR = File.GENERAL, File.UNIFORM


@pytest.mark.parametrize(
    ("text", "operand"),
    [
        ("-|R4|.reuse", RegisterOperand(R, 4, negated=True, absolute=True, reuse=True)),
        ("|R4.H0_H0|", RegisterOperand(R, 4, absolute=True, suffixes=("H0_H0",))),
        ("~URZ", RegisterOperand(UR, None, inverted=True)),
        ("B1", RegisterOperand(File.BARRIER, 1)),
        ("!UPT", Predicate(File.UNIFORM_PREDICATE, None, negated=True)),
        ("-0x10", Immediate(-16)),
        ("1.5e-08", FloatImmediate(1.5e-08)),
        ("+INF", FloatImmediate(math.inf)),
        ("-c[0x0] [0x160].H0_H0", Constant(0, None, 0x160, negated=True, suffixes=("H0_H0",))),
        ("c[0x3][R2+0x8]", Constant(3, RegisterOperand(R, 2), 8)),
        ("c[R0+`((table + -0x8000))]", Constant(None, RegisterOperand(R, 0), Symbol("(table + -0x8000)"))),
        ("[R1.X4+UR5+-0x8]", Memory(RegisterOperand(R, 1, suffixes=("X4",)), RegisterOperand(UR, 5), -8, 4)),
        (
            "desc[UR4][R2.64]",
            Memory(RegisterOperand(R, 2, 2, suffixes=("64",)), None, 0, 1, RegisterOperand(UR, 4, 2)),
        ),
        ("tmem[UR4+0x20]", Descriptor(DescriptorKind.TENSOR_MEMORY, RegisterOperand(UR, 4), 32)),
        ("`(.L_x_3)", Label(".L_x_3")),
        ("32@lo(table)", Symbol("table", "lo")),
        ("SR_TID.X", SpecialRegister("SR_TID.X")),
        ("2D", Keyword("2D")),
        ("{5,4}", Keyword("{5,4}")),
        ("novel[R4]", Unparsed("novel[R4]")),
    ],
)
def test_operands(text, operand):
    assert parse_operands(text) == [operand]


def test_an_integer_is_not_taken_for_an_equal_float():
    """Operands are the keys of several caches."""
    assert len(set(parse_operands(" 0x0, 0"))) == 2


@pytest.mark.parametrize(
    ("text", "defs", "uses"),
    [
        ("@!P1 IADD3 R0, P0, R2, -R3, RZ", "P0 R0", "P1 R2 R3"),
        ("IADD3.X R0, R2, R3, RZ, P0, !PT", "R0", "P0 R2 R3"),
        ("IMAD.WIDE R2, R0, 0x4, R6", "R2 R3", "R0 R6 R7"),
        ("LDG.E.ENL2.256 R8, R4, desc[UR4][R2.64]", "R4 R5 R6 R7 R8 R9 R10 R11", "R2 R3 UR4 UR5"),
        ("HMMA.SP.16832.F16 R0, R4, R8, R2, R12, 0x0", "R0 R1", "R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12"),
        ("VOTE.ANY R0, P1, P2", "P1 R0", "P2"),
        ("R2P PR, R0, 0x6", "P1 P2", "R0"),
        ("P2R R0, PR, RZ, 0x1", "R0", "P0"),
        ("BRX R2 -0x90", "", "R2 R3"),
        ("NOVEL R0, R1", None, None),
        ("FADD.128 R0, R4, R8", None, None),
        ("FADD R0, R4, novel[R8]", None, None),
        ("CALL.ABS.NOINC `(vprintf)", None, None),
    ],
)
def test_definitions_and_uses(text, defs, uses):
    instruction = instruction_of(text)
    assert (names(instruction.defs), names(instruction.uses)) == (defs, uses)


@pytest.mark.parametrize(
    ("text", "bits"),
    [("LDS.U8", 8), ("STG.E", 32), ("LDSM.16.M88.4", 128), ("REDG.E.ADD.F32x2.FTZ", 64), ("DADD", None)],
)
def test_access_width(text, bits):
    assert instruction_of(text).access_bits == bits


def test_an_unknown_opcode_is_carried_along():
    instruction = instruction_of("@P0 NOVEL.E R0, [R2]")
    assert (instruction.opcode.name, instruction.opcode.kind) == ("NOVEL", Kind.UNKNOWN)
    assert (instruction.guard.number, instruction.modifiers, len(instruction.operands)) == (0, ("E",), 2)


def test_frames_marks_and_padding():
    function = parse_function(
        '\nk:\n\t//## File "a.h", line 3 inlined at "b.cu", line 9\n\t//## File "b.cu", line 9'
        '\n  /*0000*/  STL [R1], R0  (*"SpillRefill"*);\n  /*0010*/  EXIT ;'
        "\n.L_x_0:\n  /*0020*/  BRA `(.L_x_0);\n  /*0030*/  NOP;"
    )
    store, last = function.instructions
    assert (store.text, store.is_spill, store.frames) == ("STL [R1], R0", True, (("a.h", 3), ("b.cu", 9)))
    assert (last.address, last.is_spill) == (16, False)


@pytest.mark.parametrize(
    ("text", "count"),
    [("MOV R3, UR40", 4), ("MOV R5, RZ; LDS.128 R4, [R0]", 8), ("MOV R30, RZ; LDTM.x32 R24, tmem[UR4]", 56)],
)
def test_the_register_count_takes_in_wide_operands(text, count):
    assert function_of(text).routines[0].register_count == count


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.sampled_from(["", "@P0 ", "@? "]),
    st.sampled_from(sorted(OPCODES)),
    st.lists(st.sampled_from([".64", ".E", ".884", ".STEP0", ".16816", ".2D", ".F64"]), max_size=3),
    st.lists(
        st.sampled_from(["R2", "P0", "PR", "[R4.64]", "c[z][", "2D", "0x3", "`(.L_1)", "`(k)"]), max_size=5
    ),
)
def test_any_text_gives_an_answer(guard, opcode, modifiers, operands):
    function = function_of(f".L_1:; {guard}{opcode}{''.join(modifiers)} {', '.join(operands)}; EXIT")
    instruction, live = function.instructions[0], function.liveness.before(0)
    assert instruction.opcode is OPCODES[opcode]
    assert live is None or {each for each in instruction.uses or () if each.file is R} <= live
