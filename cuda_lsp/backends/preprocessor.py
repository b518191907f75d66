"""Runs the preprocessor, or a tool that starts with it, on the text that the editor holds."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from cuda_lsp.backends import overlay
from cuda_lsp.backends.file_names import FileNames, without_marks
from cuda_lsp.backends.fingerprint import Reads
from cuda_lsp.backends.job import Job, Restart, Step
from cuda_lsp.backends.plan import CUBIN, PREPROCESSED, RESPONSE_FILE, SOURCE, with_source
from cuda_lsp.host.failures import Output
from cuda_lsp.host.files import is_in
from cuda_lsp.model.command import PATH_OPTIONS
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.sources import HEADER_ENDINGS
from cuda_lsp.syntax import line_directives, source
from cuda_lsp.syntax.preprocessed import included_files, inherited_names

_ATTEMPTS = 3
_SHELL_ACTS_ON = re.compile(r"[^\w@+=:./\\-]", re.A)


class WorkingFolder:
    """A scratch folder with an overlay of `texts`, and the command's options for the host compiler."""

    def __init__(self, job: Job, texts: Mapping[str, str]) -> None:
        self._job, self.path = job, job.folder()
        wanted = [os.path.dirname(job.main), *job.search_path, *job.needs.folders]
        self.overlay = overlay.Overlay(self.path, texts, filter(os.path.isdir, wanted), job.input.layout)
        self.names = FileNames(job.command, self.overlay)
        self._main = self.names.given(job.main, job.main)
        words = list(self._host_words())
        if job.tools.maps_file_names:
            words += self.names.options(tag for text in texts.values() for tag in line_directives.tags(text))
        Path(self.path, RESPONSE_FILE).write_bytes(source.encode("\n".join(map(_response_word, words))))

    def main(self, *, through_shell: bool = False) -> str:
        """The file to give the compiler."""
        main = self._main
        if self._job.unit.endswith(HEADER_ENDINGS) or (through_shell and _SHELL_ACTS_ON.search(main)):
            include = f"#include <{main}>\n" if '"' in main else f'#include "{main}"\n'
            Path(self.path, SOURCE).write_bytes(source.encode(include))
            return SOURCE
        return main

    def output(self, ending: str) -> bytes:
        """nvcc names its intermediate files after the source."""
        return next(filter(None, map(Path.read_bytes, Path(self.path).glob(f"*{ending}"))), b"")

    def as_from_disk(self, text: bytes) -> bytes:
        """Preprocessed text as if it came from the files themselves."""
        root = os.fsencode(self.overlay.root)
        return line_directives.with_true_lines(text.replace(root, b"")) if root else text

    def _host_words(self) -> Iterator[str]:
        job = self._job
        if job.tools.arch_list:
            yield from ("-U__CUDA_ARCH_LIST__", f"-D__CUDA_ARCH_LIST__={job.tools.arch_list}")
        # nvcc puts these flags before its own -include, where the project's come after it.
        if any(option == "-include" for option, _ in job.command.preprocessor):
            yield from ("-include", "cuda_runtime.h")
        for option, value in job.command.preprocessor:
            if option in PATH_OPTIONS and os.path.isabs(value):
                real = os.path.realpath(value)
                # The host compiler must see that nvcc names the toolkit's folders too.
                if not is_in(real, job.tools.include_folders):
                    # gcc shortens the paths of system headers.
                    value = self.names.given(real, value, keeps_mark=option not in ("-isystem", "-idirafter"))
            yield from (option, value)


class Preprocessed(Struct, frozen=True):
    folder: WorkingFolder
    output: Output
    text: bytes


async def preprocess(job: Job) -> Preprocessed:
    if (plan := job.tools.plan) is None:
        return await run_nvcc(job, ["-E"], CUBIN)
    return await run_preprocessor(job, plan.preprocess)


async def run_preprocessor(job: Job, step: tuple[str, ...]) -> Preprocessed:
    return await _run(job, lambda folder: with_source(step, folder.main()), Step.PREPROCESSOR, ".ii")


async def run_nvcc(
    job: Job, options: Sequence[str], preprocessed_ending: str, without: tuple[str, ...] = ()
) -> Preprocessed:
    nvcc = [job.tools.nvcc, *(each for each in job.tools.arguments if not each.startswith(without)), *options]
    return await _run(
        job, lambda folder: [*nvcc, folder.main(through_shell=True)], Step.NVCC, preprocessed_ending
    )


def reads_of(job: Job, text: bytes) -> Reads:
    """Sorts the files that the text came from into the project's and the system's."""
    files = {job.main: False} | {overlay.outside(path): flag for path, flag in included_files(text).items()}
    own: list[str] = []
    others: list[str] = []
    for path, flagged in files.items():
        if os.path.isabs(path):
            real = os.path.normpath(path) if flagged else job.resolve(path)
            foreign = flagged or is_in(real, job.tools.include_folders)
            mine = real == job.unit or real in job.input.texts  # an open file is never foreign
            (others if foreign and not mine else own).append(path)
    return Reads(tuple(own), tuple(others))


async def _run(job: Job, argv: Callable[[WorkingFolder], list[str]], step: Step, ending: str) -> Preprocessed:
    """Runs again, with more of the project in the overlay, if an include led out of it."""
    texts = job.changed_texts
    for _ in range(_ATTEMPTS):
        folder = WorkingFolder(job, texts)
        with open(os.path.join(folder.path, PREPROCESSED), "wb") as file:
            output = await job.run(argv(folder), folder.path, step, None if step is Step.NVCC else file)
        text = folder.output(ending)
        if not (folder.overlay.root and folder.overlay.missed(included_files(text))):
            _learn_inherited_names(job, folder, text)
            log = without_marks(output.log.replace(folder.overlay.root or "\0", ""))
            return Preprocessed(folder, Output(output.status, log), folder.as_from_disk(text))
        own = reads_of(job, text).own
        job.needs.folders.update(overlay.folders_along(own))
        texts = overlay.with_absolute_includes(own) | texts
    raise UserError("An include reaches an edited file by a path that hides its unsaved text. Save the file.")


def _learn_inherited_names(job: Job, folder: WorkingFolder, text: bytes) -> None:
    """A #line without a name keeps the one before it, and only the preprocessor knows which that is."""
    if any(map(line_directives.tags, job.changed_texts.values())):
        found = {tag: (used, folder.names.as_built(name)) for tag, used, name in inherited_names(text)}
        if wrong := {tag: name for tag, (used, name) in found.items() if used != name}:
            job.needs.inherited_names.update(wrong)
            raise Restart


def _response_word(word: str) -> str:
    return '"' + (word.replace("\\", "\\\\") if os.sep == "/" else word).replace('"', '\\"') + '"'
