"""Reading the project's files, and remembering what was read for as long as it holds."""

import contextlib
import os
import re
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile

from cuda_lsp.model.errors import Fault, UserError
from cuda_lsp.syntax import source

Signature = tuple[int, int, int, int] | None  # None for a file that is not there

# File times advance in ticks, so a file this young could change again and keep its stamp.
_TICK_NS = 20_000_000


def signature(path: str) -> Signature:
    try:
        return _stamp(os.stat(path))
    except OSError:
        return None


def _stamp(status: os.stat_result) -> tuple[int, int, int, int]:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def read_bytes(path: str) -> bytes:
    # Opening a pipe would block, and a device may never end.
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError("not a regular file")
    with open(path, "rb") as file:
        return file.read()


def read_text(path: str) -> str:
    return source.normalize(read_bytes(path).decode(errors="replace"))


def read_source(path: str) -> str | None:
    """As the compiler reads it: bytes that are not UTF-8 are kept."""
    try:
        return source.decode(read_bytes(path))
    except OSError:
        return None


def text_of(path: str, texts: Mapping[str, str]) -> str:
    return texts[path] if path in texts else read_source(path) or ""


def changed_since(paths: Iterable[str], start_ns: int) -> bool:
    now = time.time_ns()  # a time in the future is another machine's clock, not a change
    return any((found := signature(path)) is None or start_ns <= found[0] <= now for path in paths)


def with_real_folder(path: str) -> str:
    """The folder resolved and the name kept, so that a link is still itself."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def shown_path(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def unreadable(path: str, error: OSError) -> Fault:
    return Fault(f"{path} cannot be read: {error.strerror or error}")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def is_in(path: str, folders: Iterable[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def shared_depth(path: str, other: str) -> int:
    """How many leading folders two paths have in common."""
    pairs = zip(path.split(os.sep), other.split(os.sep), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def parents(path: str) -> Iterator[str]:
    """The folders that hold `path`, nearest first."""
    while (parent := os.path.dirname(path)) != path:
        yield parent
        path = parent


def absolute(path: str, folder: str) -> str:
    """`path` as a program running in `folder` would find it."""
    if os.name != "nt" and is_windows_path(path):
        path = f"/mnt/{path[0].lower()}{path[2:]}".replace("\\", "/")  # where WSL mounts drives
    joined = os.path.join(folder, path).replace("\0", "")
    if os.name != "nt":
        joined = "/" + joined.lstrip("/")  # normpath would keep two leading slashes
    # `..` climbs from a link's target, which only the disk knows.
    return os.path.realpath(joined) if ".." in joined else os.path.normpath(joined)


def is_windows_path(path: str) -> bool:
    return path[1:3] in (":\\", ":/") and path[0].isalpha()


class StatCache[T]:
    """`load(path)`, run again only when the file or folder has changed."""

    def __init__(self, load: Callable[[str], T]) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._known: dict[str, tuple[object, T]] = {}

    def get(self, path: str) -> T:
        """Raises OSError for a missing path, and whatever `load` raises."""
        with self._lock:
            status = os.stat(path)
            stamp = _stamp(status)
            known = self._known.get(path)
            if known and known[0] == stamp:
                return known[1]
            settled = abs(time.time_ns() - status.st_ctime_ns) > _TICK_NS
            value = self._load(path)
            self._known[path] = (stamp if settled else None, value)
            return value

    def last_loaded(self, path: str) -> T | None:
        known = self._known.get(path)
        return known[1] if known else None


def write_whole(path: str, data: bytes) -> None:
    """A reader sees the old file or the new one, and a failure leaves the old."""
    draft = f"{path}.{os.getpid()}"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(draft, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise UserError(f"{path} cannot be written: {error.strerror}") from error


def same_file_among(foreign: str, paths: Iterable[str]) -> str | None:
    """The one that shares the longest tail with a path from another machine."""
    tail = re.split(r"[/\\]", foreign)[::-1]
    depths = {
        each: shared_depth(os.sep.join(tail), os.sep.join(each.split(os.sep)[::-1]))
        for each in paths
        if each.endswith(tail[0])
    }
    best = [each for each, depth in depths.items() if 0 < depth == max(depths.values())]
    return best[0] if len(best) == 1 else None
