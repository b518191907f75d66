"""Who includes whom, from the text of `#include` lines. Conditions and macros are not evaluated."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from typing import NamedTuple

from cuda_lsp.host.files import StatCache, read_text, shared_depth

MAX_FILES = 50_000
_INCLUDE = re.compile(r'#[ \t]*include(?:[ \t]*([<"])([^>"\n\0]+)[>"]|[ \t]+[A-Za-z_\\/])')
_USUAL_INCLUDE_FOLDERS = ("include", "inc", "common")


class Include(NamedTuple):
    name: str
    quoted: bool


COMPUTED = Include("<macro>", False)  # stands for any include by a macro, and for the file that it leads to


class IncludeScanner:
    def __init__(self) -> None:
        self._scans = StatCache(lambda path: includes_in(read_text(path)))

    def includes_of(self, path: str) -> tuple[Include, ...]:
        try:
            return self._scans.get(path)
        except OSError:
            return ()


def includes_in(text: str) -> tuple[Include, ...]:
    # Searching for `#` and then looking back is many times faster than anchoring at each line.
    return tuple(
        Include(os.path.normpath(match[2].replace("\\", "/")), match[1] == '"') if match[1] else COMPUTED
        for match in _INCLUDE.finditer(text)
        if not text[text.rfind("\n", 0, match.start()) + 1 : match.start()].strip()
    )


class IncludeGraph:
    """One look at the disk.

    Reading each unit's include path would mean parsing every command, so a name is matched against the
    ends of the known files' paths, and `search_path` only settles doubts.
    """

    def __init__(self, scanner: IncludeScanner, files: Iterable[str], search_path: Collection[str] = ()):
        self._scanner = scanner
        self._search_path = search_path
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for path in files:
            self._by_name[os.path.basename(path)].add(path)
        self._resolved: dict[tuple[str, Include], list[str]] = {}

    def included_by(self, path: str, suffix: str = "") -> list[str]:
        folder = os.path.dirname(path)
        found = []
        for include in self._scanner.includes_of(path):
            if include.name.endswith(suffix):
                if (folder, include) not in self._resolved:
                    self._resolved[folder, include] = self._resolve(folder, include)
                found += self._resolved[folder, include]
        return [included for included in found if included != path]

    def distances_to(self, header: str, units: Iterable[str]) -> dict[str, int]:
        """How many includes lie between `header` and each file that the units lead to and that reaches it."""
        includers: dict[str, list[str]] = defaultdict(list)
        waiting = deque(units)
        seen = set(waiting)
        while waiting:
            path = waiting.popleft()
            for included in self.included_by(path):
                includers[included].append(path)
                if included not in seen and len(seen) < MAX_FILES:
                    seen.add(included)
                    waiting.append(included)

        distances = {header: 0}
        waiting.append(header)
        while waiting:
            path = waiting.popleft()
            for includer in includers[path]:
                if includer not in distances:
                    distances[includer] = distances[path] + 1
                    waiting.append(includer)
        return distances

    def _resolve(self, folder: str, include: Include) -> list[str]:
        name = include.name
        if include is COMPUTED:
            return [name]
        namesakes = self._by_name.get(os.path.basename(name), set())
        if include.quoted:
            beside = os.path.normpath(os.path.join(folder, name))
            if beside in namesakes:
                return [beside]
            if os.path.isfile(beside):
                return [os.path.realpath(beside)]
        ending = os.sep + name.rpartition(f"..{os.sep}")[2]
        bases = {path: path.removesuffix(ending) for path in namesakes if path.endswith(ending)}
        matches = [path for path, base in bases.items() if base in self._search_path]
        if not matches:
            # <math.h> is the system's, even if the project has a file of that name.
            doubtful = not include.quoted and os.sep not in name
            matches = [
                path
                for path, base in bases.items()
                if not doubtful or os.path.basename(base).lower() in _USUAL_INCLUDE_FOLDERS
            ]
        if len(matches) < 2:
            return matches
        shared = {path: shared_depth(path, folder) for path in matches}
        nearest = max(shared.values())
        return [path for path in matches if shared[path] == nearest]
