"""Tells whether what a compile read is still the same."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec import Struct

from cuda_lsp.parse import source
from cuda_lsp.parse.renumbering import renumbers
from cuda_lsp.project.files import Signature, read_bytes, signature

_PROBED = re.compile(r'__has_include(?:_next)?\s*\(\s*[<"]([^>"]+)')
_SETTLE_NS = 2_000_000_000  # a coarse clock can give two writes in a row the same time


class Reads(Struct, frozen=True):
    """The files of one compile, as the preprocessor spelled them."""

    own: tuple[str, ...]
    system: tuple[str, ...]


class Fingerprint(Struct, frozen=True):
    own: dict[str, str]  # real path to digest
    rest: str  # system headers, and files that would now be found in place of others

    def without(self, path: str) -> "Fingerprint":
        return Fingerprint({other: digest for other, digest in self.own.items() if other != path}, self.rest)


class _Facts(Struct, frozen=True):
    digest: str
    probed: tuple[str, ...]  # the parts of the names in `__has_include`
    renumbers: bool


def key_of(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=20).hexdigest()


def read_source(path: str) -> str | None:
    """As the compiler reads it: bytes that are not UTF-8 are kept."""
    try:
        return source.decode(read_bytes(path))
    except OSError:
        return None


def text_of(path: str, texts: Mapping[str, str]) -> str:
    return texts[path] if path in texts else read_source(path) or ""


def disk_digest(path: str) -> str:
    return _on_disk(path).digest


def has_line_directives(path: str) -> bool:
    return _on_disk(path).renumbers


def fingerprint(reads: Reads, search_path: Iterable[str], texts: Mapping[str, str]) -> Fingerprint:
    own: dict[str, str] = {}
    names = {part for path in (*reads.own, *reads.system) for part in path.split(os.sep)}
    real_folders: dict[str, str] = {}
    for spelled in reads.own:
        folder, name = os.path.split(spelled)
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder)
        path = os.path.join(real_folders[folder], name)
        path = os.path.realpath(path) if os.path.islink(path) else path
        facts = _of_text(texts[path]) if path in texts else _on_disk(path)
        own[path] = facts.digest
        names.update(facts.probed)
    folders = sorted({*search_path, *real_folders.values()})
    seen: set[str] = set()
    present = sorted(path for folder in folders for path in _present(folder, names, seen) if path not in own)
    system = [(path, signature(path), os.path.normpath(path) in texts) for path in reads.system]
    return Fingerprint(own, key_of(system, present))


def changed_since(paths: Iterable[str], start_ns: int) -> bool:
    now = time.time_ns()  # a time in the future is another machine's clock, not a change
    return any((found := signature(path)) is None or start_ns <= found[0] <= now for path in paths)


def _present(folder: str, names: set[str], seen: set[str]) -> Iterable[str]:
    """The files below `folder` whose paths are made of these names: all that an include could mean."""
    if folder in seen:
        return
    seen.add(folder)
    try:
        with os.scandir(folder) as entries:
            matching = [
                (entry.path, entry.is_dir(follow_symlinks=False)) for entry in entries if entry.name in names
            ]
    except OSError:
        return
    for path, is_folder in matching:
        yield from _present(path, names, seen) if is_folder else [path]


def _on_disk(path: str) -> _Facts:
    found = signature(path)
    settled = found is not None and time.time_ns() - found[0] > _SETTLE_NS
    return (_remembered if settled else _remembered.__wrapped__)(path, found)


@lru_cache(maxsize=20_000)
def _remembered(path: str, _signature: Signature) -> _Facts:
    text = read_source(path)
    return _Facts("", (), False) if text is None else _of_text(text)


def _of_text(text: str) -> _Facts:
    probed = tuple(part for name in _PROBED.findall(text) for part in name.split("/"))
    return _Facts(source.digest(text), probed, renumbers(text))
