"""A build's own flags, with the real make, CMake, Meson and setuptools."""

import json
import os
import sys
import sysconfig
from pathlib import Path

import pytest
from raw import NVCC, SIZED

from cuda_lsp.project.build_output import printed_entries
from cuda_lsp.project.records import record_path

MAKEFILE = f"""\
RAN := $(shell touch ../make-ran)
SIZE ?= 7
all: a.o b.o
%.o: src/%.cu
\t@{NVCC} -arch=sm_86 -DSIZE=$(SIZE) '-DTEXT="a; b"' \\
\t  -cubin $< -o $@
"""
SETUP = f"""\
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, extension):
        self.spawn(["{NVCC}", "-arch=sm_86", "-DSIZE=7", "-cubin", *extension.sources, "-o", "a.cubin"])

setup(name="sample", packages=[], ext_modules=[Extension("a", ["src/a.cu"])], cmdclass={{"build_ext": Build}})
"""
CONFIGURED = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.25)
file(TOUCH ${CMAKE_SOURCE_DIR}/../cmake-ran)
project(sample LANGUAGES NONE)
option(WITH_CUDA "Use the GPU" OFF)
if(WITH_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES 86)
  set(CMAKE_CUDA_COMPILER_WORKS ON)
  enable_language(CUDA)
  add_library(sample OBJECT src/a.cu)
  target_compile_definitions(sample PRIVATE SIZE=7)
endif()
""",
    "meson.build": "project('sample', 'cuda')\n"
    "static_library('a', 'src/a.cu', cuda_args: ['-DSIZE=7', '-arch=sm_86'])\n",
}


@pytest.fixture
def unit(put, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))
    put(".git/HEAD", "")
    put("src/b.cu", SIZED)
    return put("src/a.cu", "#ifndef SIZE\n#define SIZE 1\n#endif\n" + SIZED)


@pytest.fixture
def built_as(report, lean_headers):
    def run(file):
        found = report(file, None)
        return [(each["arch"], each["smem"]) for each in found["kernels"]], found["notes"]

    return run


def tree(folder):
    return sorted(folder.rglob("*"))


@pytest.mark.parametrize("options", [["-n"], ["-s", "-j2"]])
def test_make_whether_it_prints_or_runs(figures_only, cli, built_as, put, unit, options):
    put("Makefile", MAKEFILE)
    assert "2 CUDA files" in cli("capture", "--", "make", *options).stderr
    assert built_as(unit) == ([("sm_86", 28)], [])


def test_a_later_capture_keeps_the_other_files(figures_only, cli, built_as, put, unit):
    makefile = put("Makefile", MAKEFILE)
    cli("capture", "--", "make", "-n")
    cli("capture", "--", "make", "-n", "SIZE=9", "b.o")
    assert (built_as(unit)[0], built_as(unit.with_name("b.cu"))[0]) == ([("sm_86", 28)], [("sm_86", 36)])
    makefile.write_text(MAKEFILE.replace("?= 7", "?= 8"))
    assert "Makefile has changed since it was read" in built_as(unit)[1][0]


def test_setuptools(figures_only, cli, built_as, put, unit):
    put("setup.py", SETUP)
    assert "pip install" in built_as(unit)[1][0]
    cli("capture", "--", sys.executable, "setup.py", "--quiet", "build_ext")
    assert built_as(unit) == ([("sm_86", 28)], [])


def test_a_database_on_request(cli, put, project, unit):
    put("Makefile", MAKEFILE)
    other = {"directory": "/", "file": "x.cpp", "command": "g++ x.cpp", "output": "x.o"}
    database = put("compile_commands.json", json.dumps([other]))
    for _ in range(2):
        cli("capture", "--output", database, "--", "make", "-n", "a.o")
    kept, new = json.loads(database.read_text())
    assert (kept, new["file"], new["arguments"][3]) == (other, str(unit), '-DTEXT="a; b"')
    assert not os.path.exists(record_path(str(project)))


def test_failures_are_named(cli, put, unit):
    assert "compiled no CUDA file" in cli("capture", "--", "true", status=2).stderr
    assert "no-such-program cannot be run" in cli("capture", "--", "no-such-program", status=2).stderr
    assert "after --" in cli("capture", status=2).stderr
    put("CMakeLists.txt", "project(x NONE)\nmessage(FATAL_ERROR Boost)\n")
    assert "Boost" in cli("capture", "CMakeLists.txt", status=2).stderr


@pytest.mark.parametrize("name", ["Makefile", *CONFIGURED])
@pytest.mark.long
def test_the_editor_asks_first_and_runs_what_it_showed(start, put, project, unit, name):
    build_file = put(name, CONFIGURED.get(name, MAKEFILE))
    questions, answers, before = [], ["Not now", "Run it"], tree(project)

    def answer(question):
        questions.append(question["message"])
        return answers.pop(0) if answers else None

    editor = start(unit, settings={"archs": []}, answer=answer)
    editor.until(lambda: questions)
    assert f"guessed flags: read {name}" in [each["title"] for each in editor.lenses(unit)]
    assert not list(project.parent.glob("*-ran"))

    editor.command("readBuild", unit)
    editor.idle()
    assert f"` in {project}?" in questions[0] == questions[1]
    assert editor.labels(unit)[4].endswith("28 B smem · sm_86")
    assert (tree(project), editor.messages) == (before, [])

    build_file.write_text(build_file.read_text() + "\n# changed\n")
    editor.until(lambda: len(questions) == 3)
    assert f"{name} has changed" in questions[2]


def test_a_declined_question_is_not_asked_again(start, put, unit, figures_only):
    put("Makefile", MAKEFILE)
    editors = [start(unit), start(unit)]
    assert [len(each.sent("window/showMessageRequest")) for each in editors] == [1, 0]


def test_recorded_commands_pass_the_same_rules(cli, workspace, unit):
    line = f"{workspace.program('tools/nvcc')} -Xcompiler -wrapper,tools/run -ccbin tools/gcc -c src/a.cu"
    workspace.program("tools/gcc")
    cli("capture", "--", "echo", line)
    command = workspace.project().command_for(str(unit))
    assert (command.origin, command.nvcc, command.host_compiler) == ("the captured echo", None, None)
    assert (command.flags, workspace.marker.exists()) == ((), False)


def test_version_1_of_the_record_opens(cli, workspace, unit):
    entry = {"file": str(unit), "directory": str(workspace.root), "arguments": ["nvcc", "-DA", "src/a.cu"]}
    capture = {"command": ["make"], "directory": str(workspace.root), "build-files": {}, "entries": [entry]}
    record = {"version": 1, "project": str(workspace.root), "captures": [capture]}
    path = Path(workspace.write(record_path(str(workspace.root)), json.dumps(record)))
    assert workspace.project().command_for(str(unit)).preprocessor == (("-D", "A"),)
    for text, cause in (('{"version": 2}', "newer cuda-lsp"), ('{"version": 1, "pro', "is damaged")):
        path.write_text(text)
        assert cause in cli("report", unit, status=2).stderr
        assert cause in cli("capture", "--", "echo", "nvcc src/a.cu", status=2).stderr
        assert path.read_text() == text


@pytest.mark.parametrize(
    ("lines", "folder"),
    [
        (["make[1]: Entering directory '{}/src'", "nvcc -c a.cu"], "src"),
        (["make: Entering directory '{}/src'", "make: Leaving directory '{}/src'", "nvcc -c src/a.cu"], ""),
        (["make[1]: Entering directory '{}/src'", "make[1]: Entering directory '/usr'", "nvcc a.cu"], "src"),
        (["mkdir -p o && cd src && CUDA=1 ccache /opt/bin/nvcc -c a.cu -o o/a.o || exit 1\r"], "src"),
        (["\x1b[1m[3/7] nvcc -c \\", "  src/a.cu"], ""),
        (["if true; then nvcc -c src/a.cu; fi"], ""),
        (["echo nvcc -c src/a.cu", "nvcc -M src/a.cu", "nvcc -c gone.cu", "g++ -c src/a.cu # nvcc"], None),
    ],
)
def test_printed_commands(project, unit, lines, folder):
    found = printed_entries([each.replace("{}", str(project)) for each in lines], str(project))
    expected = [] if folder is None else [(str(unit), str(project / folder))]
    assert [(each.file, each.directory) for each in found] == expected
