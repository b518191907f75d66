import contextlib
import io
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial, partialmethod
from pathlib import Path

import pytest
from editor import Editor, ServerProcess, ServerThread
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.protocol import default_converter
from raw import ARCH, FIXTURES, NVCC, TOOLKIT
from rigged import RiggedToolkit

from cuda_lsp.backends.disassembly import Disassembly
from cuda_lsp.backends.tools import ToolFinder
from cuda_lsp.cli.main import main
from cuda_lsp.project.trust import Trust


async def _no_listing(*_):
    return io.BytesIO()


@pytest.fixture(autouse=True, scope="session")
def answers_once():
    """The real nvcc tells its version and its plan once for each command, and not once for each test."""
    run, answers = ToolFinder._run, {}

    async def remembered(finder, argv, environment, host_options=""):
        if argv[0] != str(NVCC):
            return await run(finder, argv, environment, host_options)
        key = *argv, host_options, environment.get("PATH")
        if key not in answers or answers[key].status:
            answers[key] = await run(finder, argv, environment, host_options)
        return answers[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ToolFinder, "_run", remembered)
        yield


@pytest.fixture(autouse=True, scope="session")
def one_converter():
    """Each server would generate its code for the protocol's types anew."""
    shared = partialmethod(LanguageServer.__init__, converter_factory=cache(default_converter))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LanguageServer, "__init__", shared)
        yield


@pytest.fixture
def new_folder(tmp_path_factory):
    """These are removed after the test, since an overlay links every neighbour of a project."""
    with contextlib.ExitStack() as stack:
        make = partial(
            tempfile.TemporaryDirectory, dir=tmp_path_factory.getbasetemp(), ignore_cleanup_errors=True
        )
        yield lambda: stack.enter_context(make())


@pytest.fixture
def tmp_path(new_folder):
    return Path(new_folder())


@pytest.fixture(autouse=True)
def private_environment(tmp_path_factory, new_folder, monkeypatch, request):
    """Each test has its own memory of trust and temporary folder.

    The cache is the whole run's, so a kernel that many tests use is assembled and disassembled once.
    """
    for name in ("XDG_STATE_HOME", "TMPDIR"):
        monkeypatch.setenv(name, new_folder())
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    if not request.node.get_closest_marker("live"):
        monkeypatch.setattr(Disassembly, "_live_listing", _no_listing)
        folder = folder.with_name("cache-without-live")
    monkeypatch.setenv("CUDA_LSP_CACHE", str(folder))
    monkeypatch.setenv("CUDA_HOME", str(TOOLKIT))
    # Whether a unit is slow enough for a preview would depend on the machine's load.
    monkeypatch.setattr("cuda_lsp.backends.incremental.preview._WORTH_A_PREVIEW", math.inf)
    # A spare doubles the compilers that every server starts.
    monkeypatch.setattr("cuda_lsp.backends.incremental.pool._ROOM_FOR_SPARES", math.inf)
    if not request.node.get_closest_marker("batches"):
        monkeypatch.setattr("cuda_lsp.backends.incremental.batches._WORTH_A_BATCH", sys.maxsize)
    if "CUDA_LSP_TEST_TOOLKIT" in os.environ:  # it is installed inside this repository, as the fixtures are
        Trust().record(str(NVCC), True)


@pytest.fixture
def empty_cache(new_folder, monkeypatch):
    monkeypatch.setenv("CUDA_LSP_CACHE", new_folder())


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "project"
    folder.mkdir(exist_ok=True)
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
def lean_headers(monkeypatch):
    """For the product and for plain nvcc alike."""
    monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-I{Path(__file__).with_name('lean')}")


@pytest.fixture
def spares(monkeypatch):
    monkeypatch.setattr("cuda_lsp.backends.incremental.pool._ROOM_FOR_SPARES", 0)


@pytest.fixture
def unlinked(monkeypatch):
    """For tests that hold a unit to plain nvcc, which does not link."""

    async def skip(*_):
        pass

    monkeypatch.setattr("cuda_lsp.workspace.linking._Linker.link", skip)


@pytest.fixture
def no_lines(empty_cache, monkeypatch):
    """nvdisasm would take most of a small test's time to start."""

    async def skip(*_):
        pass

    monkeypatch.setattr(Disassembly, "run", skip)


@pytest.fixture
def figures_only(lean_headers, no_lines):
    """For tests of when and on what the compiler runs."""


@pytest.fixture
def start(project, caplog, monkeypatch, request):
    """Starts a server on the project, for ARCH unless told otherwise. It must log no exception."""
    editors = []
    monkeypatch.chdir(project)
    with contextlib.ExitStack() as stack:

        def start_editor(*files, settings=None, stdio=False, env=None, launcher=(), **options):
            defaults = {"archs": [ARCH], "autoTune": False}  # each spill would cost five more compiles
            if request.path.parent.name != "server":  # only those are about edits that meet a held compiler
                defaults["heldFiles"] = 0
            server = ServerProcess(project, env, launcher) if stdio or env or launcher else ServerThread()
            editor = stack.enter_context(
                Editor(project, defaults | (settings or {}), server=server, **options)
            )
            editors.append(editor)
            for file in files:
                editor.open(file)
                editor.idle()
            return editor

        yield start_editor
    assert [editor.log for editor in editors if "Traceback" in editor.log] == []
    logged = [each.exc_info[1] for each in caplog.get_records("call") if each.exc_info]
    assert [each for each in logged if not isinstance(each, JsonRpcException)] == []


@pytest.fixture
def cli(project):
    def run(*arguments, status=0):
        stdout, stderr = io.StringIO(), io.StringIO()
        with (
            contextlib.chdir(project),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
        ):
            try:
                ended = main(list(map(str, arguments)))
            except SystemExit as refusal:
                ended = refusal.code
        done = subprocess.CompletedProcess(arguments, ended, stdout.getvalue(), stderr.getvalue())
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def report(cli):
    def run(file, arch=ARCH, flags=(), *options, status=0):
        archs = ["--arch", arch] if arch else []
        return json.loads(cli("report", "--json", file, *archs, *options, "--", *flags, status=status).stdout)

    return run


@pytest.fixture
def rigged(tmp_path, monkeypatch):
    toolkit = RiggedToolkit(tmp_path / "toolkit")
    monkeypatch.setenv("CUDA_HOME", str(toolkit.folder))
    return toolkit
