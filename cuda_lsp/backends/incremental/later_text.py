"""What a unit's preprocessed text will be after the header under edit.

No compiler can wait beyond the edited header, so all that the unit includes later is preprocessed anew, and
only then parsed. But an edit seldom changes that text. So the front end starts on the last one, while the
preprocessor is still at work. Its result is used only if the preprocessor then gives the very same bytes.
"""

from cuda_lsp.backends.job import Job
from cuda_lsp.syntax import source
from cuda_lsp.syntax.preprocessed import end_of_file


class LaterText:
    """From one compile, for the next."""

    def __init__(self, job: Job, preprocessed: bytes) -> None:
        self._key, self._texts, self._preprocessed = job.key, job.input.texts, preprocessed

    def expected(self, job: Job, header: str) -> bytes:
        """Empty where a directive has changed, since a wrong guess spends a waiting front end."""
        before = self._texts.get(header)
        if job.key != self._key or before is None or _directives(before) != _directives(job.text_of(header)):
            return b""
        return self._preprocessed[end_of_file(self._preprocessed, job.resolve, header) :]


def _directives(text: str) -> list[str]:
    return [text[each.start : each.end] for each in source.directives(source.mask(text))]
