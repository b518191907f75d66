"""Against the real CMake, Meson and nvcc."""

import re
import subprocess

import pytest
from build_systems import CMAKE_GENERATORS, build, cmake_project, meson_project, wheel_nvcc
from raw import figures_in, figures_of

from cuda_lsp.model.command import Target
from cuda_lsp.project.forwarded import TOOL_GRAMMARS
from cuda_lsp.project.nvcc_options import NVCC, Role
from cuda_lsp.project.words import split_posix


def figures(log):
    found = re.findall(r"Used \d+ registers.*|\d+ bytes stack frame.*", log)
    assert found
    return found


@pytest.mark.parametrize("generator", CMAKE_GENERATORS)
@pytest.mark.long
def test_cmake_figures_equal_the_builds(workspace, run_nvcc, report, generator):
    unit = cmake_project(workspace.root, generator)
    command = workspace.project().command_for(str(unit))
    assert (command.origin, command.borrowed) == ("build/compile_commands.json", False)
    assert command.nvcc == str(wheel_nvcc())
    assert command.targets == (Target("compute_86", "sm_86"),)
    assert not [dropped for dropped in command.dropped if dropped.reason.startswith(("unsafe", "not a"))]
    log = build(workspace.root)
    assert figures(run_nvcc(command)) == figures(log)
    assert figures_of(report(unit, None)) == figures_in(log) != {}


@pytest.mark.long
def test_meson_figures_equal_the_builds(workspace, run_nvcc, report):
    unit = str(meson_project(workspace.root))
    assert workspace.project().command_for(unit).debug_dropped
    command = workspace.project(keepDebug=True).command_for(unit)
    log = build(workspace.root)
    assert figures(run_nvcc(command)) == figures(log)
    assert figures_of(report(unit, None, (), "--set", "keepDebug=true")) == figures_in(log) != {}


def test_the_table_has_every_option_of_nvcc():
    text = subprocess.run([wheel_nvcc(), "--help"], capture_output=True, text=True, check=True).stdout
    listed = re.findall(r"^(--\S+)(.*?)\((-\S+)\) *$", text, re.M)
    assert len(listed) > 100
    for long, value, short in listed:
        assert NVCC.options[long] is NVCC.options[short]
        # The help leaves out the value of these two.
        assert NVCC.options[long].takes_value == (bool(value.strip()) or short in ("-MF", "-qpp-config"))


def test_kept_ptxas_options_exist():
    ptxas = wheel_nvcc().with_name("ptxas")
    text = subprocess.run([ptxas, "--help"], capture_output=True, text=True, check=True).stdout
    for spelling, option in TOOL_GRAMMARS["-Xptxas"].options.items():
        assert option.role is not Role.KEEP or spelling in text


def test_nvcc_accepts_the_canonical_spellings(workspace, run_nvcc):
    workspace.write("a.cu", "__global__ void k() {}\n")
    command = workspace.command(
        "nvcc --std c++17 --optimize 2 --maxrregcount 64 --ftz true --default-stream per-thread -dlto"
        " --expt-extended-lambda --diag-suppress 177,550 -Xcudafe --diag_suppress=set_but_not_used"
        " -Xptxas --opt-level,2,--def-load-cache=cg --ptxas-options=--register-usage-level=3 -Xcicc -O3"
        " -Xcompiler -fPIC,-march=native -pthread a.cu"
    )
    assert not command.dropped
    assert "warning" not in run_nvcc(command)


MACROS = [
    *("-DA=1,B=2", r"-DA=1\,2", '-DA="x,y"', '-DA="a b"', "-DA=a b", r"-DA=\"q\"", "-DA='c'", r"-DA=a\nb"),
    *("-DA=f(a,b)", "-D=A=2", "-DA=", r'-DA="a\,b"', '-Xcompiler=-DA=1,-DB="x y"', r"-Xcompiler=-DA=1\,2"),
]
IN_OPTIONS_FILES = ['-DA="x y"', r"-DA=\"s\"", r"-DA=\\\"s\\\"", r"-DA=1\\,2", '"-DA=1,B"', r"-DA=a\ b"]


@pytest.mark.parametrize(
    ("word", "in_file"), [(word, False) for word in MACROS] + [(word, True) for word in IN_OPTIONS_FILES]
)
def test_macros_are_what_nvcc_hands_to_the_host_compiler(workspace, word, in_file):
    workspace.write("a.cu")
    words = ["-optf", workspace.write("flags.rsp", word)] if in_file else [word]
    steps = subprocess.run(
        [wheel_nvcc(), "--dryrun", "-cubin", workspace.unit, *words], capture_output=True, text=True
    ).stderr
    preprocess = next(line for line in steps.splitlines() if " -E " in line)
    handed = [word.removeprefix("-D") for word in split_posix(preprocess.replace(' -D "', ' -D"'))]
    expected = [("-D", word) for word in handed if re.match(r"[ABb]\b", word)]
    assert list(workspace.command(["nvcc", *words]).preprocessor) == expected != []
