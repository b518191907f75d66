"""The seam to the operating system: every POSIX-only call is here."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from typing import IO, Any
lazy import ctypes
lazy import tempfile

# Named pipes and symbolic links, which the staged pipeline needs, are only relied on here.
CAN_STAGE = sys.platform == "linux"
_CLOSE_ON_EXEC = 1
_M_MMAP_THRESHOLD = -3

if sys.platform == "win32":
    import msvcrt

    OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}

    def kill_group(pid: int) -> None:
        taskkill = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([taskkill, "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)

    def lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def lower_priority(pid: int) -> None:
        import psutil

        with contextlib.suppress(psutil.Error):
            psutil.Process(pid).nice(psutil.IDLE_PRIORITY_CLASS)

else:
    import fcntl

    OWN_GROUP: dict[str, Any] = {"process_group": 0}

    def kill_group(pid: int) -> None:
        """Killing nvcc alone would leave cicc running."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)

    def lock(descriptor: int) -> None:
        """Held until it is closed or its process dies. Raises OSError where another holds it."""
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def lower_priority(pid: int) -> None:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PGRP, pid, 10)  # at 19 it would starve beside a parallel build

    def make_gate(path: str) -> None:
        """A file whose reader waits until the descriptor from `hold_gate` is closed."""
        os.mkfifo(path)

    def hold_gate(path: str) -> int | None:
        """None until a reader is at the gate."""
        try:
            return os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return None


def output_file(folder: str) -> IO[bytes]:
    """For what a tool prints. Tools ignore a failed write, so it is kept where no full disk can cut it."""
    # The Pythons of conda and uv are built without os.memfd_create.
    create = getattr(ctypes.CDLL(None), "memfd_create", None) if sys.platform == "linux" else None
    descriptor: int = create(b"output", _CLOSE_ON_EXEC) if create else -1
    return open(descriptor, "w+b") if descriptor >= 0 else tempfile.TemporaryFile(dir=folder)


def return_large_blocks() -> None:
    """glibc would raise its threshold as large texts are freed, and keep later ones in its heaps."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 256 << 10)


def temporary_folder() -> str:
    """Unlike tempfile.gettempdir, this never turns to the working folder when the disk is full."""
    named = (os.environ.get(name, "") for name in ("TMPDIR", "TEMP", "TMP"))
    usable = (each for each in named if os.path.isabs(each) and os.access(os.path.join(each, "."), os.W_OK))
    return next(usable, "/tmp")


def find_program(name: str, folders: Iterable[str]) -> str | None:
    """Unlike shutil.which, this never looks in the working folder."""
    suffix = ".exe" if sys.platform == "win32" and not name.endswith(".exe") else ""
    paths = (os.path.join(folder, name + suffix) for folder in folders)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)
