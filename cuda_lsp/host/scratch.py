"""The temporary folder of one run, and the promise that nothing outlives the run."""

import contextlib
import glob
import os
import shutil
import subprocess
import sys
import tempfile
from typing import IO

from cuda_lsp.host import system

_PREFIX, _LOCK = "cuda-lsp-", "cuda-lsp.lock"
_REAPER = os.path.join(os.path.dirname(__file__), "reaper.py")


class Scratch:
    def __init__(self) -> None:
        self._root: str | None = None
        self._reaper: subprocess.Popen[bytes] | None = None
        self._lock: IO[bytes] | None = None
        self._running: set[int] = set()
        _sweep()

    def folder(self) -> str:
        """A new, empty folder."""
        if self._root is None or not os.path.isdir(self._root):  # a cleaner of /tmp may have taken it
            self._begin()
        return tempfile.mkdtemp(prefix="j", dir=self._root)

    def track(self, pid: int, running: bool) -> None:
        (self._running.add if running else self._running.discard)(pid)
        if self._reaper and self._reaper.stdin:
            with contextlib.suppress(OSError, ValueError):
                self._reaper.stdin.write(b"%s%d\n" % (b"+" if running else b"-", pid))

    def close(self) -> None:
        while self._running:
            system.kill_group(self._running.pop())
        if self._lock:
            self._lock.close()
        if self._root:
            shutil.rmtree(self._root, ignore_errors=True)
        if self._reaper:
            self._reaper.kill()
            self._reaper.communicate()
        self._root = self._reaper = self._lock = None

    def _begin(self) -> None:
        self.close()
        root = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX, dir=system.temporary_folder()))
        try:
            self._lock = open(os.path.join(root, _LOCK), "wb")  # noqa: SIM115
        except OSError:
            os.rmdir(root)
            raise
        with contextlib.suppress(OSError):  # where there are no locks, nothing is swept either
            system.lock(self._lock.fileno())
        self._root = root
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", _REAPER, root],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            **system.OWN_GROUP,
        )


def _sweep() -> None:
    """Removes the folders of runs that died together with their reaper.

    A process id would not tell: it is used again after a reboot, and means nothing in another container.
    """
    for path in glob.glob(os.path.join(glob.escape(system.temporary_folder()), f"{_PREFIX}*", _LOCK)):
        with contextlib.suppress(OSError):
            with open(path, "r+b", buffering=0) as file:
                system.lock(file.fileno())
            shutil.rmtree(os.path.dirname(path), ignore_errors=True)
