"""A file's text, with the results that can be shown on it."""

from cuda_lsp.ide.rendered import Rendered
from cuda_lsp.ide.snapshot import Snapshot


class SourceFile:
    def __init__(self, path: str, text: str, rendered: Rendered | None = None) -> None:
        self.path, self.text, self._rendered = path, text, rendered
        self.last_snapshot: tuple[object, Snapshot] | None = None  # with what it was made from

    def results(self) -> list[tuple[Rendered, bool]]:
        """Newest first, each with whether it is for the present inputs."""
        return [(self._rendered, True)] if self._rendered else []
