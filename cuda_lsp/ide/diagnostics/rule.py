"""What a rule is. The registry gives its findings their code and range, and applies `allow` comments."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto

from msgspec import Struct

from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.types import Action, Diagnostic
from cuda_lsp.model.binary import Function, Related
from cuda_lsp.model.figures import Severity


class Basis(Enum):
    """What a check needs. Its findings stay, marked stale, until a newer result has that too."""

    MESSAGES = auto()
    FIGURES = auto()
    MACHINE_CODE = auto()


class Finding(Struct, frozen=True):
    line: int
    message: str
    # Its columns are the span, else those of the token, else all of the line's code.
    token: str = ""
    occurrence: int = 0
    span: tuple[int, int] | None = None
    related: tuple[Related, ...] = ()
    kernel: Function | None = None  # an `allow` above it covers the finding, wherever that lies
    severity: Severity | None = None  # where the rule has none
    is_stale: bool = False  # it rests on something from an earlier text


class Rule(Struct, frozen=True, kw_only=True):
    """`given_for` and `not_given_for` are its row in docs/diagnostics.md."""

    severity: Severity | None
    given_for: str
    not_given_for: str = ""
    checks: Mapping[Basis, Callable[[FileAnalysis], Iterable[Finding]]]
    fixes: Callable[[FileAnalysis, Diagnostic], Iterable[Action]] | None = None
