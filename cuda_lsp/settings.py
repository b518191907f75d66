"""The user's own settings, and what a project's `.cuda-lsp.toml` adds for a file."""

from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

FindingCode = Literal[
    "compile", "spill", "local-memory", "advisory", "launch", "fp64", "division", "expectation"
]
FINDING_CODES: tuple[str, ...] = get_args(FindingCode)
Positive = Annotated[int, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]


class Settings(Struct, frozen=True, rename="camel"):
    nvcc: str | None = None
    archs: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    line_hints: Literal["all", "notable", "none"] = "notable"
    hint_width: Count = 0  # 0: no limit
    disabled_diagnostics: tuple[FindingCode, ...] = ()
    keep_debug: bool = False
    auto_tune: bool = True  # what-if builds start unasked
    staged: bool = True  # False runs plain nvcc
    jobs: Count = 0  # 0: one for each core, at most 8
    held_files: Count = 2
    held_memory_mb: Positive = 4096
    held_idle_seconds: Positive = 600
    cache_size_mb: Count = 1024
    compile_timeout_seconds: Positive = 1800
    compiler_memory_mb: Positive = 16384
    output_limit_mb: Positive = 1024

    def compiles_like(self, other: Settings) -> bool:
        """They differ at most in what is done with results."""
        looks = ("line_hints", "hint_width", "disabled_diagnostics", "auto_tune")
        return replace(other, **{name: getattr(self, name) for name in looks}) == self

    def updated(self, changes: dict[str, object]) -> Settings:
        """These settings with a client's on top. Raises msgspec.ValidationError, which names the key."""
        merged = msgspec.to_builtins(self) | {
            key: value for key, value in changes.items() if value is not None
        }
        return msgspec.convert({key: value for key, value in merged.items() if value != ""}, Settings)


class ExpectRule(Struct, frozen=True):
    """`expect` holds for kernels whose name matches the glob `kernel`."""

    kernel: str
    expect: str  # as in a comment: "no-spill, regs<=168"
    source: str  # the file that states it


class FilePolicy(Struct, frozen=True):
    """What `.cuda-lsp.toml` says about a file's findings."""

    disabled_diagnostics: tuple[FindingCode, ...] = ()
    expectations: tuple[ExpectRule, ...] = ()
