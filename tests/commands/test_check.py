"""`check` passes only what it has evaluated."""

import json

import pytest
from raw import NVCC, SIZED
from repository import commit

pytestmark = pytest.mark.usefixtures("figures_only")

LIMITED = "// cuda-lsp: expect smem<=64\n" + SIZED
LARGE, SMALL = LIMITED.replace("SIZE", "64"), LIMITED.replace("SIZE", "4")
EMPTY = "__global__ void plain(int* p) { *p = 1; }\n"
RECURSIVE = """__device__ __noinline__
int depth(int* p, int n) { return n ? depth(p, p[n]) + depth(p, p[n + 1]) : 1; }
// cuda-lsp: expect stack<=4096
__global__ void k(int* p) { *p = depth(p, *p); }
"""


def database(folder, *commands):
    entries = [
        {"directory": str(folder), "file": words[-1], "arguments": [str(NVCC), "-c", *words]}
        for words in map(str.split, commands)
    ]
    return json.dumps(entries)


def test_the_last_line_counts_what_was_held(cli, put):
    put("a.cu", SMALL + EMPTY)
    put("b.cu", EMPTY)
    last = cli("check", "--arch", "sm_80").stdout.splitlines()[-1]
    assert last == "Held 3 kernels in 2 units to 1 expectation: 0 failures, 0 errors."


@pytest.mark.parametrize(
    "databases",
    [
        {"compile_commands.json": ["-DSIZE=4 k.cu", "-DSIZE=64 k.cu"]},
        {
            "build/compile_commands.json": ["-DSIZE=4 k.cu"],
            "build-big/compile_commands.json": ["-DSIZE=64 k.cu"],
        },
        {"compile_commands.json": ["-DSIZE=(__CUDA_ARCH__/15-49) -arch=all-major k.cu"]},
    ],
)
def test_every_command_and_architecture_counts(cli, put, project, databases):
    put("k.cu", LIMITED)
    for name, commands in databases.items():
        put(name, database(project, *commands))
    assert "Expected smem<=64" in cli("check", status=1).stdout


def test_a_unit_that_no_database_lists_is_held_to_its_comments(cli, put, project):
    put("listed.cu", EMPTY)
    put("other.cu", LARGE)
    put("compile_commands.json", database(project, "listed.cu"))
    assert "other.cu:1" in cli("check", status=1).stdout


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"k.cu": RECURSIVE}, "decided at run time"),
        ({"k.cu": "/* Notes.\n * cuda-lsp: expect smem<=1\n */\n" + SIZED.replace("SIZE", "4")}, "smem<=1"),
        ({"k.cu": EMPTY + "// cuda-lsp: expect no-spill\n"}, "not above a kernel"),
        ({"k.cu": "// cuda-lsp: expect no-spill\ntemplate <int N> " + EMPTY}, "holds no kernel"),
        ({"k.cu": EMPTY, "unused.cuh": "#if 0\n" + SMALL + "#endif\n"}, "unused.cuh:2"),
        (
            {"k.cu": EMPTY, ".cuda-lsp.toml": '[[kernels]]\nname = "plian"\nexpect = "no-spill"'},
            "matches no kernel",
        ),
        ({"k.cu": EMPTY, "graph-build/k.cu": LARGE}, "smem<=64"),
        ({"k.cu": '#include "cutlass/k.cuh"', "cutlass/k.cuh": LARGE}, "smem<=64"),
        (
            {"k.cu": "#include <k.cuh>", "inc/k.cuh": LARGE, ".cuda-lsp.toml": 'flags = ["-isystem", "inc"]'},
            "smem<=64",
        ),
    ],
)
def test_what_does_not_pass(cli, put, files, says):
    for name, text in files.items():
        put(name, text)
    assert says in cli("check", "--arch", "sm_80", status=1).stdout


def test_a_launch_error_and_an_upper_bound_do_not_pass(cli, put, monkeypatch):
    monkeypatch.delenv("NVCC_APPEND_FLAGS")
    put(
        "k.cu",
        "// cuda-lsp: expect occupancy>=50\n"
        + EMPTY
        + "void run(int* p, int bytes) { plain<<<1, 256, bytes>>>(p); plain<<<1, 2048>>>(p); }\n",
    )
    broken = json.loads(cli("check", "--json", "--arch", "sm_80", status=1).stdout)["broken"]
    assert [(each["line"], each["code"]) for each in broken] == [(1, "expectation"), (3, "launch")]


def test_only_what_git_ignores_or_a_build_made_is_skipped(cli, put, project):
    for name in ("ignored/k.cu", "made/k.cu"):
        put(name, LARGE)
    put("made/CMakeCache.txt", "")
    put(".gitignore", "ignored/\n")
    put("k.cu", SMALL)
    commit(project)
    assert "in 1 unit " in cli("check", "--arch", "sm_80").stdout


def test_files_after_the_flags_are_checked(cli, put):
    put("large.cu", LARGE)
    put("small.cu", SMALL)
    cli("check", "small.cu", "--arch", "sm_80", "--", "-O3", "large.cu", status=1)
