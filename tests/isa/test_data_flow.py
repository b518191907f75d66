from isa.listings import function_of, names

from cuda_lsp.isa.operands import File, Register
from cuda_lsp.isa.reaching import ENTRY

R0, R2, R4 = (Register(File.GENERAL, number) for number in (0, 2, 4))
LOOP = "MOV R0, RZ; .L_1:; IADD3 R0, R0, R2, RZ; @P1 MOV R0, R3; @P0 BRA `(.L_1); STS [RZ], R0; EXIT"
CALLS = """
    MOV R0, RZ; MOV R2, RZ; CALL.REL.NOINC `(f); STS [R0], R4; CALL.REL.NOINC `(f); STS [R8], R4; EXIT;
    f:; FADD R4, R2, R2; RET.REL.NODEC R6 `(k)
"""


def test_values_flow_round_a_loop():
    function = function_of(LOOP)
    assert [names(function.liveness.before(index)) for index in (0, 1, 4)] == ["R2 R3", "R0 R2 R3", "R0"]
    assert names(function.liveness.after(3, File.PREDICATE)) == "P0 P1"
    assert function.reaching_definitions.at(1, R0) == {0, 1, 2}
    assert function.reaching_definitions.at(4, R0) == {1, 2}
    assert function.reaching_definitions.at(4, R2) == {ENTRY}


def test_guards_pair_up_while_their_predicate_stands():
    def live_at_entry(text):
        return names(function_of(f"{text}; EXIT").liveness.before(0))

    assert live_at_entry("@P0 MOV R0, RZ; STS [RZ], R0") == "R0"
    assert live_at_entry("@P0 MOV R0, RZ; @P0 STS [RZ], R0") == ""
    assert live_at_entry("@P0 MOV R0, RZ; @!P0 STS [RZ], R0") == "R0"
    assert live_at_entry("@P0 MOV R0, RZ; @!P0 MOV R0, 0x1; STS [RZ], R0") == ""
    assert live_at_entry("@P0 MOV R0, RZ; FCHK P0, RZ, RZ; @P0 STS [RZ], R0") == "R0"


def test_a_call_stands_for_its_callee():
    function = function_of(CALLS)
    assert names(function.liveness.before(2)) == "R0 R2 R6 R7 R8"
    assert names(function.liveness.before(4)) == "R2 R6 R7 R8"
    assert names(function.liveness.after(8)) == "R0 R2 R4 R6 R7 R8"
    assert function.reaching_definitions.at(5, R4) == {4}
    assert function.reaching_definitions.at(3, R0) == {0}


def test_the_unknown_spreads_only_as_far_as_it_reaches():
    for unknown in ("NOVEL R8", "CALL.ABS.NOINC `(vprintf)", "CALL.REL.NOINC `(k)"):
        function = function_of(f"MOV R0, RZ; {unknown}; MOV R2, RZ; STS [R0], R2; EXIT")
        assert (function.liveness.before(0), names(function.liveness.before(2))) == (None, "R0")
        assert [function.reaching_definitions.at(3, each) for each in (R0, R2)] == [None, {2}]


def test_a_hidden_descriptor_leaves_only_uniform_registers_unknown():
    liveness = function_of("LDG.E R0, [R2.64]; EXIT").liveness
    assert (names(liveness.before(0)), liveness.before(0, File.UNIFORM)) == ("R2 R3", None)
