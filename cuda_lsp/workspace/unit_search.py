"""Finds the unit through which a header is shown."""

from collections.abc import Sequence

from cuda_lsp.model.binary import Binary
from cuda_lsp.syntax import source


class UnitSearch:
    """Takes the first candidate that instantiates the header's kernels, else the first that includes it."""

    def __init__(self, path: str, candidates: Sequence[str]) -> None:
        self._path = path
        self.unit, *self._untried = candidates
        self._including: str | None = None

    @property
    def is_settled(self) -> bool:
        return not self._untried and self._including is None

    def consider(self, binary: Binary, text: str) -> None:
        """Keeps `unit`, whose binary this is, or moves on to another."""
        if self._is_served_by(binary, text):
            self._untried, self._including = [], None
            return
        if self._including is None and self._path in binary.sources.own:
            self._including = self.unit
            self._untried = [each for each in self._untried if each != self._path]
        if self._untried:
            self.unit = self._untried.pop(0)
        else:
            self.unit, self._including = self._including or self.unit, None

    def _is_served_by(self, binary: Binary, text: str) -> bool:
        if binary.failed or self._path == binary.command.unit:
            return True
        if "__global__" in source.mask(text):
            return any(kernel.place.file == self._path for kernel in binary.kernels)
        return self._path in binary.sources.own
