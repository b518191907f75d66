"""The commands that `capture` has seen, in the user's state folder. This is a stored format."""

import hashlib
import os
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace
lazy import platformdirs

from cuda_lsp.host.files import read_text, unreadable, write_whole
from cuda_lsp.model.errors import Fault
from cuda_lsp.project.database import Database, Entry, load_database

_VERSION = 1


class Capture(Struct, frozen=True, rename="kebab"):
    command: tuple[str, ...]
    directory: str
    build_files: dict[str, str]  # each with the digest of its text at that time
    entries: tuple[Entry, ...]  # as in compile_commands.json; `file` is absolute


class _Version(Struct, frozen=True):
    version: int


class _StoredCaptures(_Version, frozen=True):
    project: str
    captures: tuple[Capture, ...] = ()  # newest first, and no two have the same file


class Recorded(Database):
    def __init__(self, path: str, captures: Sequence[Capture]) -> None:
        # A configured folder lies in the cache, which may have been deleted.
        entries = (each for capture in captures for each in capture.entries if os.path.isdir(each.directory))
        super().__init__(path, entries)
        self.captures = {each.file: capture for capture in captures for each in capture.entries}


def record_path(project: str) -> str:
    name = hashlib.sha256(os.fsencode(project)).hexdigest()[:32]
    return os.path.join(_folder(), f"{name}.json")


def load_any_database(path: str) -> Database:
    return Recorded(path, _captures(path)) if os.path.dirname(path) == _folder() else load_database(path)


def add_capture(project: str, new: Capture) -> None:
    """A build compiles only what has changed, so other files keep their earlier commands."""
    path, files = record_path(project), {each.file for each in new.entries}
    try:
        earlier = _captures(path) if os.path.exists(path) else ()
    except OSError as error:
        raise unreadable(path, error) from error
    kept = (
        replace(capture, entries=tuple(each for each in capture.entries if each.file not in files))
        for capture in earlier
    )
    stored = _StoredCaptures(_VERSION, project, (new, *(each for each in kept if each.entries)))
    write_whole(path, msgspec.json.format(msgspec.json.encode(stored)))


def _captures(path: str) -> tuple[Capture, ...]:
    text = read_text(path)
    try:
        if msgspec.json.decode(text, type=_Version).version > _VERSION:
            raise Fault(f"{path} was recorded by a newer cuda-lsp. Upgrade, or delete it and capture again.")
        return msgspec.json.decode(text, type=_StoredCaptures).captures
    except (msgspec.DecodeError, RecursionError) as error:
        raise Fault(f"{path} is damaged ({error}). Delete it, and capture again.") from error


def _folder() -> str:
    return os.path.join(platformdirs.user_state_dir("cuda-lsp"), "captures")
