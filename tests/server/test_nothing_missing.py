"""Whatever the figures leave out is said."""

import json

import pytest
from raw import SIZED

KERNEL = "__global__ void k(int* p) { *p = 1; }\n"


def database(put, project, commands):
    entries = [
        {"directory": str(project), "file": file, "command": f"nvcc {flags} {file}"}
        for file, flags in commands.items()
    ]
    put("compile_commands.json", json.dumps(entries))


def test_a_dropped_flag_that_may_matter_is_named_beside_the_figures(
    figures_only, start, put, project, cli, report
):
    file = put("a.cu", KERNEL)
    database(put, project, {"a.cu": "-Xptxas --of-a-later-toolkit -Werror all-warnings -o a.o"})
    editor = start(file)
    lens = next(each["title"] for each in editor.lenses(file) if "without" in each["title"])
    (note,) = report(file)["notes"]
    for text in (lens, note, editor.hover(file, 1), cli("report", file).stdout, cli("check", file).stdout):
        assert "--of-a-later-toolkit" in text


def test_two_units_give_a_static_kernel_two_instances(figures_only, start, put, project):
    header = put("k.cuh", "static " + SIZED)
    units = [
        put(name, '#include "k.cuh"\nvoid go() { k<<<1, 1>>>(0); }\n') for name in ("a.cu", "b.cu", "c.cu")
    ]
    database(put, project, {"a.cu": "-DSIZE=8", "b.cu": "-DSIZE=64", "c.cu": "-DSIZE=8"})
    editor = start(*units, header)
    (kernel,) = editor.command("kernels", header)
    assert (kernel["instances"], kernel["smem"]) == (2, 256)
    assert "k in b.cu" in editor.hover(header, 1)


def test_an_architecture_without_figures_is_told(figures_only, start, put):
    file = put("a.cu", f"{KERNEL}#if __CUDA_ARCH__ == 800\n#error not here\n#endif\n")
    editor = start(file, settings={"archs": ["sm_90", "sm_35", "sm_80"]})
    assert ["sm_35" in message for message in editor.messages] == [True]
    assert all(f"No figures for {arch}" in editor.hover(file, 1) for arch in ("sm_35", "sm_80"))
    assert editor.status(file)["state"] == "current"


def test_a_tile_kernel_is_told(report, put):
    file = put("a.cu", f"__tile_global__ void blockwise(float* p) {{ *p = 1; }}\n{KERNEL}")
    assert report(file, "sm_100", ["-std=c++20", "-enable-tile"])["notes"] == [
        "blockwise is a tile kernel, and those are not analysed."
    ]


def test_a_mistyped_setting_is_told_and_leaves_the_others(figures_only, start, put):
    file = put("a.cu", KERNEL)
    editor = start(
        file, settings={"archs": ["sm_120"], "heldFiles": "two", "linehints": "all", "serverPath": "x"}
    )
    assert editor.labels(file)[1].endswith("sm_120")
    assert ["heldFiles" in editor.messages[0], "lineHints" in editor.messages[1]] == [True] * len(
        editor.messages
    )


def test_the_listing_of_a_kernel_that_is_gone_is_nobodys(lean_headers, start, put):
    file = put("a.cu", KERNEL + KERNEL.replace(" k(", " goes("))
    editor = start(file)
    key = editor.command("kernels", file)[1]["key"]
    assert "goes" in editor.command("listing", file, kernel=key)["title"]
    editor.edit(file, KERNEL)
    editor.idle()
    assert editor.command("listing", file, kernel=key) is None


@pytest.mark.parametrize(
    ("unit", "flags"),
    [("#define NAME(stem) <stem.cuh>\n#include NAME(fill)\n", "-I."), ("", "-include fill.cuh")],
    ids=["macro", "flag"],
)
def test_a_header_finds_a_unit_that_does_not_spell_its_name(figures_only, start, put, project, unit, flags):
    header = put("fill.cuh", "template <int N> __global__ void fill(int* p) { *p = N; }\n")
    put("a.cu", f"{unit}template __global__ void fill<3>(int*);\n")
    database(put, project, {"a.cu": flags})
    assert [each["name"] for each in start(header).command("kernels", header)] == ["fill<3>"]


@pytest.mark.parametrize(
    ("body", "flag", "terms", "status"),
    [
        ("*p = elsewhere(p);", "-rdc=true", "no-spill", 1),
        ("*p = here(p);", "-rdc=true", "regs<=255", 1),
        ("*p = here(p);", "-rdc=true", "no-spill", 0),
        ("*p = common[*p];", "-rdc=true", "smem<=9999", 1),
        ("*p = 1;", "-rdc=true", "regs<=255, stack<=0, smem<=0", 0),
        ("*p = 1;", "-dlto", "regs<=255", 1),
    ],
)
def test_check_passes_no_limit_that_linking_can_break(
    figures_only, unlinked, cli, put, body, flag, terms, status
):
    callees = "__device__ int elsewhere(int*);\n__device__ __noinline__ int here(int* p) { return p[1]; }\n"
    kernel = f"// cuda-lsp: expect {terms}\n__global__ void k(int* p) {{ {body} }}\n"
    file = put("a.cu", f"{callees}__shared__ int common[64];\n{kernel}")
    assert ("linking can raise" in cli("check", file, "--", flag, status=status).stdout) == bool(status)


def test_the_log_has_each_compiles_cause_route_and_steps(figures_only, start, put, cli):
    file = put("a.cu", KERNEL)
    editor = start(file)
    editor.replace(file, "= 1", "= 2")
    editor.idle()
    opened, edited = (line for line in editor.compile_log if not line.startswith("Launches"))
    assert "(a.cu was opened): staged + cut in" in opened
    assert all(
        part in edited
        for part in ("(edit of a.cu): staged + held + cut", "preprocessor", "front end", "ptxas")
    )
    assert "(command): staged" in cli("report", file, "--verbose").stderr
