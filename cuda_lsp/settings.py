"""The user's own settings, and what a project's `.cuda-lsp.toml` adds for a file."""

from collections.abc import Mapping
from difflib import get_close_matches
from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from cuda_lsp.model.diagnostic_code import DiagnosticCode

Positive = Annotated[int, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]


class LineHints(StrEnum):
    """In the order in which a command goes through them."""

    NOTABLE = "notable"
    ALL = "all"
    NONE = "none"


class Settings(Struct, frozen=True, rename="camel"):
    nvcc: str | None = None
    archs: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    block: Annotated[str, Meta(pattern=r"^[1-9]\d{0,3}(,[1-9]\d{0,3}){0,2}$")] | None = None
    profile: str | None = None
    line_hints: LineHints = LineHints.NOTABLE
    hint_width: Count = 0  # 0: no limit
    disabled_diagnostics: tuple[DiagnosticCode, ...] = ()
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
        looks = ("block", "profile", "line_hints", "hint_width", "disabled_diagnostics", "auto_tune")
        return replace(other, **{name: getattr(self, name) for name in looks}) == self

    def updated(self, changes: Mapping[str, object]) -> tuple[Settings, list[str]]:
        """These settings with each valid change on top, and what is wrong with the others."""
        settings, problems = self, []
        for key, value in changes.items():
            if key not in self.__struct_encode_fields__:
                # A client keeps settings of its own in the same section, so only a near miss is told.
                meant = get_close_matches(key, self.__struct_encode_fields__, 1, cutoff=0.8)
                problems += [f"There is no setting {key}. It may be {name}." for name in meant]
            elif value is not None:
                merged = msgspec.to_builtins(settings) | {key: value}
                try:
                    settings = msgspec.convert({k: v for k, v in merged.items() if v != ""}, Settings)
                except msgspec.ValidationError as error:
                    problems.append(f"The setting {key} is not used. {str(error).partition(' - at')[0]}.")
        return settings, problems


class ExpectRule(Struct, frozen=True):
    """`expect` holds for kernels whose name matches the glob `kernel`."""

    kernel: str
    expect: str  # as in a comment: "no-spill, regs<=168"
    source: str  # the file that states it


class FilePolicy(Struct, frozen=True):
    """What `.cuda-lsp.toml` says about a file's diagnostics."""

    disabled_diagnostics: tuple[DiagnosticCode, ...] = ()
    expectations: tuple[ExpectRule, ...] = ()
