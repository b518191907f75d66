import pytest
from isa.listings import function_of

from cuda_lsp.analysis.summary import summarize, with_live_registers
from cuda_lsp.isa.nvdisasm import parse_live
from cuda_lsp.model.code import Tag


def code_of(text):
    return summarize(function_of(text), lambda _: (), [], None)


def test_without_ptx_local_accesses_have_no_cause():
    code = code_of('STL [R1], R0; LDL.64 R2, [R1] (*"SpillRefill"*); DADD R2, R2, R2; EXIT')
    assert code.costs[0].counts == {Tag.LOCAL_STORE: 1, Tag.SPILL_LOAD: 1, Tag.FP64: 1}
    assert (code.routines[0].marked_spill_bytes, code.ptx()) == (8, [])


@pytest.mark.parametrize(
    ("body", "advance", "strides"),
    [
        ("IADD3 R5, R5, -0x4, RZ", 4, 0),
        ("IADD3 R6, R5, 0x1, RZ; CALL.ABS.NOINC `(f); VIADD R5, R6, 0x2", 3, 0),
        ("IADD3 R5, R5, R2.reuse, RZ; IMAD.IADD R5, R2, 0x1, R5", 0, 2),
        ("@P1 IADD3 R5, R5, 0x4, RZ", 0, 0),
        ("IADD3 R5, R5, 0x4, RZ; LDS R0, [R5]", 0, 0),
        ("LDS.64 R4, [R0]; IADD3 R5, R5, 0x4, RZ", 0, 0),
        ("NOVEL R4; IADD3 R5, R5, 0x4, RZ", 0, 0),
    ],
)
def test_how_far_a_counter_moves(body, advance, strides):
    (loop,) = code_of(f".L_1:; {body}; ISETP.NE.AND P0, PT, R5, R9, PT; @P0 BRA `(.L_1); EXIT").loops
    assert (loop.advance, loop.strides) == (advance, strides)


def test_an_outer_loop_holds_an_inner_one_that_is_left_by_a_call():
    inner, outer = code_of("""
        .L_1:; MOV R0, RZ; .L_2:; STS [R0], R0; STS [R0], R0; @P0 CALL.REL.NOINC `(.L_3); BRA `(.L_2);
        .L_3:; @P1 BRA `(.L_1); EXIT
    """).loops
    assert inner.work == outer.work == 2


def test_labels_are_numbered_within_the_function():
    listing = code_of("@P0 BRA `(.L_x_70); NOP; .L_x_70:; EXIT").listing()
    assert (listing.texts[0], listing.labels) == ("@P0 BRA `(.L_0)", {2: ".L_0"})


def test_live_registers_keep_their_place_where_nvdisasm_leaves_out_dead_code():
    code = code_of("BRA `(.L_1); MOV R6, 0x30; .L_1:; LDG.E.128 R4, [R2.64]; EXIT")
    ranges = """
        /*0000*/                   BRA `(.L_1) ;            // |   3   |
.L_1:                                                       // +.......+
        /*0020*/                   LDG.E.128 R4, [R2.64] ;  // |   7   |
        /*0030*/                   EXIT ;                   // |   1   |
.L_2:                                                       // +.......+
        /*0040*/                   BRA `(.L_2);             // |   1   |
"""
    found = with_live_registers(code, parse_live(ranges))
    assert (found.listing().live, found.peak.index) == ([3, 0, 7, 1], 2)
