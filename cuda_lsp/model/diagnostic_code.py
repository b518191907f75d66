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
    STUB = "stub"
    EXPECTATION = "expectation"
