"""Notices changes on disk. What a file's status says decides, and events only prompt an early look.

Events alone would miss too much: there are none on network drives, on WSL's Windows drives, past the limit
on watches, or when a folder further up is swapped.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Iterable, Set
from concurrent.futures import ThreadPoolExecutor

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from cuda_lsp.host.files import changed_since, is_within, parents, signature

# Reads are left out: the compiler's own would start it again.
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]
_GATHER_SECONDS, _POLL_SECONDS = 0.03, 2.0
_POLL_SHARE = 0.02  # of the time, at most, where a look is slow
_MAX_WATCHES = 48  # each costs threads and one of the user's few inotify instances
_CLUSTER = 8  # this many folders under one include folder share a recursive watch


class Watcher(events.FileSystemEventHandler):
    """Calls `on_change` on the event loop, with files that changed and new ones that could hide them."""

    def __init__(self, on_change: Callable[[set[str]], None]) -> None:
        self._on_change = on_change
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._prompts: list[events.FileSystemEvent] = []
        self._relevant: tuple[set[str], set[str]] = set(), set()  # paths, and names
        # All below belongs to the worker.
        self._worker = ThreadPoolExecutor(1)
        self._observer = Observer()
        self._observer.start()
        self._watches: dict[tuple[str, bool], ObservedWatch] = {}
        self._files: dict[str, object] = {}
        self._include_folders: set[str] = set()

    def want(self, files: set[str], include_folders: set[str], read: Set[str], since_ns: int) -> None:
        """A new file counts as changed if it was written after `since_ns`, or was read and is gone."""
        self._worker.submit(self._want, files, include_folders, read, since_ns)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self._observer.stop()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths, names = self._relevant
        touched = [os.fsdecode(path) for path in (event.src_path, event.dest_path)]
        if any(path in paths or os.path.basename(path) in names for path in touched):
            self._call(self._prompt, event, _GATHER_SECONDS)

    def _call(self, function: Callable[..., object], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *arguments)

    def _prompt(self, event: events.FileSystemEvent | None, delay: float) -> None:
        self._prompts += [event] if event else []
        if self._timer is None or self._timer.when() > self._loop.time() + delay:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_later(delay, self._submit)

    def _submit(self) -> None:
        prompts, self._prompts, self._timer = self._prompts, [], None
        with contextlib.suppress(RuntimeError):  # closed
            self._worker.submit(self._look, prompts)

    def _want(self, files: set[str], include_folders: set[str], read: Set[str], since_ns: int) -> None:
        if files == self._files.keys() and include_folders == self._include_folders:
            return
        added = {path: _status(path) for path in files - self._files.keys()}
        expected = (path for path in added if path in read or os.path.isfile(path))
        missed = {path: "unseen" for path in expected if changed_since([path], since_ns)}
        self._files = {path: self._files.get(path) for path in files} | added | missed
        self._include_folders = include_folders
        above = {
            folder
            for start in {*map(os.path.dirname, files), *include_folders}
            for folder in (start, *parents(start))
        }
        self._relevant = files | above, {os.path.basename(path) for path in files}
        self._look([])

    def _look(self, prompts: list[events.FileSystemEvent]) -> None:
        gone = {os.fsdecode(e.src_path) for e in prompts if e.event_type in ("deleted", "moved")}
        self._arrange(gone)
        started = time.monotonic()
        now = {path: _status(path) for path in self._files}
        if now:
            self._call(self._prompt, None, max(_POLL_SECONDS, (time.monotonic() - started) / _POLL_SHARE))
        changed = {path for path, found in now.items() if found != self._files[path]}
        self._files = now
        arrivals = (
            os.fsdecode(e.dest_path or e.src_path) for e in prompts if e.event_type in ("created", "moved")
        )
        changed |= {
            path for path in arrivals if path not in now and os.path.basename(path) in self._relevant[1]
        }
        if changed:
            self._call(self._on_change, changed)

    def _arrange(self, gone: set[str]) -> None:
        """A watch dies with its folder, so it is made anew."""
        wanted = _folders(self._files, self._include_folders)
        alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
        for key, watch in list(self._watches.items()):
            if key not in wanted or watch not in alive or any(is_within(key[0], folder) for folder in gone):
                with contextlib.suppress(KeyError, OSError):
                    self._observer.unschedule(self._watches.pop(key))
        for key in wanted[:_MAX_WATCHES]:
            if key not in self._watches:
                try:
                    self._watches[key] = self._observer.schedule(
                        self, key[0], recursive=key[1], event_filter=_EVENTS
                    )
                except OSError:
                    return
        if _folders(self._files, self._include_folders) != wanted:  # one came or went meanwhile
            self._call(self._prompt, None, _GATHER_SECONDS)


def _status(path: str) -> object:
    """A link changes only when it leads elsewhere: what it leads to is watched under its own name."""
    if os.path.islink(path):
        return os.path.realpath(path), os.path.exists(path)
    return signature(path)


def _folders(files: Iterable[str], include_folders: set[str]) -> list[tuple[str, bool]]:
    """(folder, recursive). One that does not exist is awaited in the nearest that does."""
    starts = {*map(os.path.dirname, files), *include_folders}
    folders = {next(filter(os.path.isdir, (start, *parents(start))), os.sep) for start in starts}
    clusters = []
    for top in sorted(include_folders, key=len, reverse=True):
        below = {folder for folder in folders if is_within(folder, top)}
        if len(below) >= _CLUSTER:
            folders -= below
            clusters.append((top, True))
    return clusters + [(folder, False) for folder in sorted(folders)]
