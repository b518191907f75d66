"""Tells a failure of a tool or the machine from an error in the source."""

import contextlib
import re
import shutil
from collections.abc import Iterator

from msgspec import Struct

from cuda_lsp.host import system
from cuda_lsp.model.errors import Fault, UserError

_MACHINE = re.compile(
    r"No space left|quota exceeded|File too large|Read-only file system|Input/output error"
    r"|Too many open files|Failed to write|could not be opened|error while writing"
    r"|Memory allocation failure|Cannot allocate memory|[Oo]ut of memory|memory exhausted"
    r"|died (?:due to|with)|signal terminated"
)
# Echoed source is indented, and these errors quote it.
_QUOTES_SOURCE = re.compile(r"^\s|#error|#warning|#pragma|static assertion|: (?:warning|remark|note)")
_LEAST_ROOM = 4 << 20  # less than the files of any compile take


class Output(Struct, frozen=True):
    status: int
    log: str

    @property
    def summary(self) -> str:
        """How the tool ended, short and printable."""
        last = self.log.rstrip().rpartition("\n")[2].strip() or "no message"
        ending = f"killed by signal {-self.status}" if self.status < 0 else f"exit status {self.status}"
        return f"{ending}, {''.join(filter(str.isprintable, last[:200]))}"

    @property
    def blames_the_machine(self) -> bool:
        if self.status <= 0:
            return self.status < 0
        return any(_MACHINE.search(line) and not _QUOTES_SOURCE.search(line) for line in self.log.split("\n"))


class StepFailed(Fault):
    """A step of the staged pipeline did not do what it does under nvcc."""


def check_disk() -> None:
    """After any failure. Tools show a full disk in many ways, crashes and errors in the source among them."""
    folder = system.temporary_folder()
    disk = shutil.disk_usage(folder)
    if disk.total and disk.free < _LEAST_ROOM:
        raise Fault(f"The disk that holds {folder} is full. Make room, or set TMPDIR to another folder.")


@contextlib.contextmanager
def naming_the_cause() -> Iterator[None]:
    try:
        yield
    except UserError:
        check_disk()
        raise
    except OSError as error:
        check_disk()
        name = f" ({error.filename})" if error.filename else ""
        raise Fault(f"Could not compile: {error.strerror or error}{name}.") from error
