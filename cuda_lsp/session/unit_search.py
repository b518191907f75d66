"""Finds the unit through which a header is shown."""

from collections.abc import Sequence

from cuda_lsp.model.build import Build
from cuda_lsp.parse import source


class UnitSearch:
    """Takes the first candidate that instantiates the header's kernels, else the first that includes it."""

    def __init__(self, path: str, candidates: Sequence[str]) -> None:
        self._path = path
        self.unit, *self._untried = candidates
        self._including: str | None = None

    @property
    def is_settled(self) -> bool:
        return not self._untried and self._including is None

    def consider(self, build: Build, text: str) -> None:
        """Keeps `unit`, whose build this is, or moves on to another."""
        if self._is_served_by(build, text):
            self._untried, self._including = [], None
            return
        if self._including is None and self._path in build.sources.own:
            self._including = self.unit
            self._untried = [each for each in self._untried if each != self._path]
        if self._untried:
            self.unit = self._untried.pop(0)
        else:
            self.unit, self._including = self._including or self.unit, None

    def _is_served_by(self, build: Build, text: str) -> bool:
        if build.failed or self._path == build.command.unit:
            return True
        if "__global__" in source.mask(text):
            return any(kernel.place.file == self._path for kernel in build.kernels)
        return self._path in build.sources.own
