from enum import StrEnum


class DiagnosticCode(StrEnum):
    """Each has its rule in the module of the same name in ide/diagnostics/."""

    COMPILE = "compile"
    SPILL = "spill"
    LOCAL_MEMORY = "local-memory"
    ADVISORY = "advisory"
    LAUNCH = "launch"
    FP64 = "fp64"
    DIVISION = "division"
    UNCOALESCED = "uncoalesced"
    BANK_CONFLICT = "bank-conflict"
    GENERIC_ACCESS = "generic-access"
    SPLIT_ACCESS = "split-access"
    ATOMIC_LOOP = "atomic-loop"
    RELOAD = "reload"
    UNROLL = "unroll"
    STUB = "stub"
    EXPECTATION = "expectation"
