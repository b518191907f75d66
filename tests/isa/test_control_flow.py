from hypothesis import given, settings
from hypothesis import strategies as st
from isa.listings import function_of

from cuda_lsp.isa.cfg import BasicBlock, ControlFlowGraph
from cuda_lsp.isa.dominators import Dominators


def edges(text):
    return [block.successors for block in function_of(text).routines[0].graph.blocks]


def test_only_a_conditional_instruction_falls_through():
    for branch in ("@P0 BRA", "BRA.U !UP0,", "BRA.DIV", "@P0 CALL.REL.NOINC"):
        assert edges(f"{branch} `(.L_1); EXIT; .L_1:; EXIT") == [(2, 1), (), ()]
    assert edges("BRA `(.L_1); EXIT; .L_1:; EXIT") == [(2,), (), ()]
    assert edges("@P0 EXIT; @P1 RET.REL.NODEC R2 `(k); RET.REL.NODEC R2 `(k); EXIT") == [(1,), (2,), (), ()]


def test_calls_and_reconvergence_stay_inside_a_block():
    text = "BSSY B0, `(.L_1); WARPSYNC.COLLECTIVE R2, `(.L_1); CALL.ABS.NOINC `(f); BSYNC B0; .L_1:; EXIT"
    assert edges(text) == [()]


def test_an_indirect_branch_goes_to_its_listed_targets():
    text = 'BRX R2 -0x10 (*"BRANCH_TARGETS .L_2,.L_1,.L_2"*); .L_1:; EXIT; .L_2:; EXIT'
    assert edges(text) == [(2, 1), (), ()]


def test_a_jump_to_who_knows_where_makes_loops_unknown():
    for jump in ("BRX R2 -0x10", "NOVEL `(.L_1)", "BRA `(elsewhere)"):
        routine = function_of(f".L_1:; @P0 {jump}; @P1 BRA `(.L_1); EXIT").routines[0]
        assert routine.loops is routine.dominators is None
    assert len(function_of(".L_1:; NOVEL R0; @P1 BRA `(.L_1); EXIT").routines[0].loops) == 1


def test_loops_nest_and_share_a_header():
    outer, inner = (
        function_of("""
        MOV R0, RZ; .L_1:; MOV R2, RZ; .L_2:; @P0 BRA `(.L_2); @P1 BRA `(.L_1); @P2 BRA `(.L_1); EXIT
    """)
        .routines[0]
        .loops
    )
    assert (outer.header, outer.latches, outer.blocks, outer.depth) == (1, (3, 4), (1, 2, 3, 4), 1)
    assert (inner.blocks, inner.parent, inner.depth) == ((2,), outer, 2)


def test_a_jump_back_from_a_rare_path_is_no_loop():
    assert function_of("@P0 BRA `(.L_2); .L_1:; EXIT; .L_2:; BRA `(.L_1)").routines[0].loops == []


def test_a_loop_can_be_entered_at_its_bottom():
    (loop,) = function_of("BRA `(.L_2); .L_1:; NOP; .L_2:; @P0 BRA `(.L_1); EXIT").routines[0].loops
    assert (loop.header, loop.latches, loop.blocks) == (2, (1,), (1, 2))


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sets(st.integers(0, 7), max_size=3), min_size=8, max_size=8))
def test_a_dominator_is_a_block_that_cannot_be_avoided(successors):
    def reached(avoiding):
        found = [0] if avoiding != 0 else []
        for block in found:
            found += successors[block] - {avoiding, *found}
        return set(found)

    blocks = [BasicBlock(range(at, at + 1), tuple(each), None) for at, each in enumerate(successors)]
    dominators = Dominators(ControlFlowGraph(blocks))
    for first in range(8):
        dominated = {second for second in range(8) if dominators.dominates(first, second)}
        assert dominated == reached(None) - reached(first)
