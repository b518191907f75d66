import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest
from editor import Editor
from raw import FIXTURES, NVCC, TOOLKIT
from rigged import RiggedToolkit

from cuda_lsp.project.trust import Trust


@pytest.fixture(autouse=True)
def private_environment(tmp_path_factory, monkeypatch):
    """Each test has its own cache, memory of trust and temporary folder."""
    for name in ("CUDA_LSP_CACHE", "XDG_STATE_HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("private")))
    monkeypatch.setenv("CUDA_HOME", str(TOOLKIT))
    if "CUDA_LSP_TEST_TOOLKIT" in os.environ:  # it is installed inside this repository, as the fixtures are
        Trust().record(str(NVCC), True)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def put(project):
    """Writes a file into the project. Without a text it copies the fixture of that name."""

    def write(name, text=None):
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            shutil.copy(FIXTURES / path.name, path)
        else:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def start(project):
    """Starts a server on the project, for sm_90 unless told otherwise. It must log no exception."""
    editors = []
    with contextlib.ExitStack() as stack:

        def start_editor(*files, settings=None, root=project, **options):
            defaults = {"archs": ["sm_90"], "autoTune": False}  # each spill would cost five more compiles
            editor = stack.enter_context(Editor(root, defaults | (settings or {}), **options))
            editors.append(editor)
            for file in files:
                editor.open(file)
                editor.idle()
            return editor

        yield start_editor
    assert [editor.log for editor in editors if "Traceback" in editor.log] == []


@pytest.fixture
def cli(project):
    def run(*arguments, status=0):
        command = [sys.executable, "-P", "-m", "cuda_lsp", *map(str, arguments)]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def report(cli):
    def run(file, arch="sm_90", flags=(), *options, status=0):
        archs = ["--arch", arch] if arch else []
        return json.loads(cli("report", "--json", file, *archs, *options, "--", *flags, status=status).stdout)

    return run


@pytest.fixture
def rigged(tmp_path, monkeypatch):
    toolkit = RiggedToolkit(tmp_path / "toolkit")
    monkeypatch.setenv("CUDA_HOME", str(toolkit.folder))
    return toolkit
