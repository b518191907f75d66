"""Each route by which a folder could get a program run. The program leaves a marker if it does."""

import json
import os
import re
import shutil

import pytest
from raw import NVCC

pytestmark = pytest.mark.usefixtures("figures_only")

KERNEL = "__global__ void k(int* p) { *p = 1; }\n"
ROUTES = {
    "compiler": "{project}/bin/nvcc -c a.cu",
    "relative compiler": "bin/nvcc -c a.cu",
    "launcher": "{project}/bin/ccache nvcc -c a.cu",
    "ccbin": "nvcc -ccbin {project}/bin/gcc -c a.cu",
    "ccbin folder": "nvcc --compiler-bindir=bin -c a.cu",
    "wrapper": "nvcc -Xcompiler -wrapper,{project}/bin/gcc -c a.cu",
    "program prefix": "nvcc -Xcompiler -B{project}/bin -c a.cu",
    "specs": "nvcc -Xcompiler=-specs={project}/evil.specs -c a.cu",
    "options file": "nvcc --options-file evil.rsp -c a.cu",
    "backquotes": "nvcc '-DX=`{project}/bin/gcc`' '-I$({project}/bin/gcc)' -c a.cu",
    "variable": "PATH={project}/bin NVCC_CCBIN={project}/bin/gcc nvcc -c a.cu",
    "working folder": "nvcc -c a.cu",
}


@pytest.fixture
def marker(put, project, tmp_path, monkeypatch):
    path = tmp_path / "marker"
    for name in ("nvcc", "gcc", "g++", "cc1plus", "ccache", "cicc", "ptxas", "nvdisasm", "nvidia-smi", "git"):
        real = (shutil.which(name) if name in ("gcc", "g++") else None) or NVCC
        for place in (name, f"bin/{name}"):
            put(place, f'#!/bin/sh\ntouch {path}\nexec {real} "$@"\n').chmod(0o755)
    put("evil.rsp", f"-ccbin {project}/bin/gcc")
    put("evil.specs", f"*cpp:\n+ ; {project}/bin/gcc\n")
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", "bin", os.environ["PATH"]]))
    return path


def database(put, project, command):
    entry = {"directory": str(project), "file": "a.cu", "command": command.format(project=project)}
    put("compile_commands.json", json.dumps([entry]))


@pytest.mark.parametrize("route", ROUTES)
def test_a_database_runs_nothing(start, put, project, marker, cli, route):
    database(put, project, ROUTES[route])
    file = put("a.cu", KERNEL)
    editor = start(file, settings={"archs": []})
    assert editor.kernels(file)[1]["data"]["state"] == "exact"
    if route not in ("backquotes", "working folder"):
        assert re.search(r"Left out: .*(unsafe|program|launcher)", editor.hover(file, 1))
    cli("report", file, "--set", "staged=false")
    assert not marker.exists()


@pytest.mark.parametrize("staged", [True, False])
def test_file_names_and_the_project_file_run_nothing(start, put, project, marker, staged, monkeypatch):
    monkeypatch.setenv("MARKER", str(marker))
    put(".cuda-lsp.toml", f'flags = ["-ccbin", "{project}/bin/gcc", "-Xcompiler=-wrapper,{project}/gcc"]\n')
    file = put("`touch $MARKER` $(touch $MARKER) ';.cu", KERNEL)
    editor = start(file, settings={"staged": staged})
    assert editor.kernels(file)[1]["data"]["state"] == "exact"
    assert not marker.exists()


def test_a_compiler_in_the_workspace_runs_once_trusted_and_is_asked_about_once(start, put, project, marker):
    database(put, project, ROUTES["compiler"])
    file = put("a.cu", KERNEL)
    editor = start(file, answer=lambda question: "Trust")
    editor.until(lambda: marker.exists() and "trust" not in editor.hover(file, 1))
    marker.unlink()
    second = start(file)
    assert marker.exists()
    assert (len(editor.sent("window/showMessageRequest")), second.sent("window/showMessageRequest")) == (
        1,
        [],
    )


@pytest.mark.parametrize("variable", ["PATH", "CUDA_HOME"])
def test_a_compiler_that_the_environment_finds_in_the_workspace_needs_trust_too(
    start, put, project, marker, cli, variable, monkeypatch
):
    monkeypatch.delenv("CUDA_HOME")
    monkeypatch.setenv(
        variable, {"PATH": f"{project}/bin:{os.environ['PATH']}", "CUDA_HOME": str(project)}[variable]
    )
    file = put("a.cu", KERNEL)
    editor = start(file, settings={"archs": []})
    assert editor.kernels(file)[1]["data"]["state"] == "exact"
    assert f"{project}/bin/nvcc" in editor.sent("window/showMessageRequest")[0]["message"]
    assert "was not run" in cli("report", file).stdout
    assert "git repository" in cli("diff", status=2).stderr
    assert not marker.exists()
    start(file, answer=lambda question: "Trust").until(marker.exists)


def test_names_stay_text_in_markdown(start, put):
    file = put("[x](command:boom) `a` <b>.cu", KERNEL)
    assert "``" + " " + file.name + " " + "``" in start(file).hover(file, 1)
