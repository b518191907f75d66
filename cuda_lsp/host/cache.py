"""A folder of results by key. It is bounded, shared between processes, and any trouble is a miss."""

import contextlib
import hashlib
import os
import zlib
from functools import cache
from pathlib import Path

import msgspec
import platformdirs

from cuda_lsp.host.files import signature


def key_of(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=20).hexdigest()


def cache_folder() -> str:
    return os.environ.get("CUDA_LSP_CACHE") or platformdirs.user_cache_dir("cuda-lsp", appauthor=False)


class Cache:
    def __init__(self, limit_mb: int) -> None:
        self.limit_mb = limit_mb
        self._folder = os.path.join(cache_folder(), "results")
        self._room = 0  # what may be written before the folder is measured again

    def get[T](self, key: str, kind: type[T]) -> T | None:
        if not self.limit_mb:
            return None
        path = self._path(key)
        try:
            data = Path(path).read_bytes()
            value = msgspec.msgpack.decode(data[4:], type=kind) if data[:4] == _checksum(data[4:]) else None
        except OSError, ValueError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return value

    def put(self, key: str, value: object) -> None:
        if not self.limit_mb:
            return
        with contextlib.suppress(OSError, UnicodeError):
            data = msgspec.msgpack.encode(value)
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            # No draft that a kill could leave behind: the checksum makes a partial entry a miss.
            Path(self._path(key)).write_bytes(_checksum(data) + data)
            self._room -= len(data)
            if self._room < 0:
                self._trim()

    def remove(self, key: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path(key))

    def _trim(self) -> None:
        """Removes the least recently used entries, to leave a fifth of the limit free."""
        limit = self.limit_mb << 20
        self._room = limit // 10
        entries = []
        for entry in list(os.scandir(self._folder)):
            with contextlib.suppress(OSError):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        excess = sum(size for _, size, _ in entries) - limit * 4 // 5
        for _, size, path in sorted(entries):
            if excess <= 0:
                break
            excess -= size
            with contextlib.suppress(OSError):
                os.unlink(path)

    def _path(self, key: str) -> str:
        return os.path.join(self._folder, key_of(key, _program_version()))


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


@cache
def _program_version() -> str:
    """Results depend on the code that made them."""
    package = Path(__file__).parent.parent
    layers = ("model", "syntax", "isa", "analysis", "binaries", "backends")
    files = [file for layer in layers for file in (package / layer).rglob("*.py")]
    return key_of([(file.name, signature(str(file))) for file in sorted(files)])
