import json
import shutil

import pytest
from marks import also
from raw import Plain, shown_registers
from rigged import descendants

pytestmark = pytest.mark.usefixtures("figures_only")

TEMPLATE = "template <int N> __global__ void fill(int* p) { p[N] = N; }\n"


def lens_title(editor, file):
    return next(each["title"] for each in editor.lenses(file) if " of " in each["title"])


@pytest.mark.batches
@pytest.mark.long
def test_a_header_alone_shows_its_units_instances_with_unsaved_text(start, put, tmp_path):
    header, unit = put("tile.cuh"), put("tile_instances.cu")
    editor = start(header, settings={"archs": ["sm_90", "sm_86"]})
    assert lens_title(editor, header) == "tile<double, 96>: 1 of 5, 2 spill"
    rows = [row for row in editor.hover(header, 4).split("\n") if " regs" in row]
    assert [row.count("spill") for row in rows] == [2, 2, 0, 0, 0]
    assert "`double, Width=96`" in rows[0]

    editor.replace(header, "512, 2", "128, 1")
    editor.idle()
    (tmp_path / "tile.cuh").write_text(editor.texts[header])
    plain = Plain(shutil.copy(unit, tmp_path))
    hint = editor.kernels(header)[4]
    assert shown_registers(hint) == plain.kernels[hint["data"]["kernel"]]["registers"] > 64

    choice = editor.actions(header, 4)["Show instance tile<float, 8>"]["command"]
    editor.request("workspace/executeCommand", choice)
    editor.command("selectArch", header, arch="sm_86")
    editor.idle()
    hint = editor.kernels(header)[4]
    assert hint["data"] == {"kernel": "_Z4tileIfLi8EEvPKT_PS0_i", "state": "exact"}
    assert shown_registers(hint) == Plain(tmp_path / unit.name, "sm_86").registers("IfLi8E")


@pytest.mark.parametrize("staged", [True, *also(False)])
@pytest.mark.parametrize(
    "route",
    ['"../../inc/k.cuh"', "<k.cuh>", '"../../link/k.cuh"', '"{project}/inc/k.cuh"', '"../../other/via.h"'],
)
def test_unsaved_text_is_seen_by_every_route(start, put, project, route, staged):
    header = put("inc/k.cuh", "#pragma once\n__global__ void before() {}\n")
    put("other/via.h", '#include "../inc/k.cuh"\n')
    (project / "link").symlink_to("inc")
    unit = put("src/deep/a.cu", f'#include {route.format(project=project)}\n#include "../../inc/k.cuh"\n')
    editor = start(unit, header, settings={"flags": ["-Iinc"], "staged": staged, "lineHints": "none"})
    for name in ("after", "again"):
        editor.edit(header, f"#pragma once\n__global__ void {name}() {{}}\n")
        editor.idle()
        assert editor.kernels(header)[2]["data"] == {"kernel": f"_Z5{name}v", "state": "exact"}


@pytest.mark.core
def test_results_of_open_units_land_on_the_header_and_another_can_be_picked(start, put):
    header = put("fill.cuh", TEMPLATE + "template <int N> __global__ void never() {}\n")
    one, two = (
        put(f"u{n}.cu", f'#include "fill.cuh"\ntemplate __global__ void fill<{n}>(int*);\n') for n in (1, 2)
    )
    editor = start(two, header)
    assert lens_title(editor, header) == "fill<2>: 1 of 1"
    assert editor.labels(header)[2] == "template not instantiated"
    editor.open(one)
    editor.idle()
    assert lens_title(editor, header).endswith("1 of 2")
    editor.close(one)
    editor.close(two)
    editor.answer = lambda question: next(
        each["title"] for each in question["actions"] if "u1.cu" in each["title"]
    )
    editor.command("selectUnit", header)
    editor.idle()
    assert lens_title(editor, header) == "fill<1>: 1 of 1"


def test_a_unit_that_instantiates_nothing_is_passed_over(start, put):
    header = put("fill.cuh", TEMPLATE)
    idle = put("fill.cu", '#include "fill.cuh"\n')
    put("user.cu", '#include "fill.cuh"\n#define MAKE(k) template __global__ void k<3>(int*);\nMAKE(fill)\n')
    assert lens_title(start(idle, header), header) == "fill<3>: 1 of 1"


def test_a_lone_cuda_header_is_compiled_and_a_cpp_header_is_not(start, put):
    plain, lone = (
        put("plain.hpp", "int f();\n"),
        put("lone.cuh", "#pragma once\n__global__ void k(int* p) { *p = 1; }\n"),
    )
    editor = start(plain)
    assert (editor.hints(plain), editor.sent("cudaLsp/status"), descendants(editor)) == ({}, [], [])
    editor.open(lone)
    editor.idle()
    assert (list(editor.kernels(lone)), editor.diagnostics(lone)) == ([2], [])


def test_a_librarys_kernel_is_shown_on_the_users_code(start, put):
    put(
        "lib/include/cutlass/run.h",
        """namespace cutlass {
template <class Op> __global__ void device_kernel(Op op, int* p) { op(p); }
template <int N> __global__ void clear(int* p) { p[N] = 0; }
template <class Op> void run(Op op, int* p) { device_kernel<<<1, 32>>>(op, p); }
template <int N> void wipe(int* p) { clear<N><<<1, 32>>>(p); }
}
""",
    )
    file = put(
        "a.cu",
        """#include <cutlass/run.h>
struct Triple {
  __device__ void operator()(int* p) {
    *p *= 3;
  }
};
void go(int* p) {
  cutlass::run(Triple{}, p);
  cutlass::wipe<4>(p);
}
""",
    )
    editor = start(file, settings={"flags": ["-isystem", "lib/include"]})
    shown = {line: hint["data"]["kernel"] for line, hint in editor.kernels(file).items()}
    assert list(shown) == [3, 9]
    assert set(shown.values()) == Plain(file, flags=[f"-I{file.parent}/lib/include"]).kernels.keys()
    assert editor.diagnostics(file) == []


def test_the_database_is_watched_through_a_deleted_build_folder(start, put, project):
    file = put("debug_or_release.cu")

    def configure(flags):
        entry = {"directory": str(project), "file": file.name, "command": f"nvcc {flags} -c {file.name}"}
        return put("build/compile_commands.json", json.dumps([entry]))

    def arch_becomes(arch):
        editor.until(
            lambda: editor.kernels(file)[2]["data"]["state"] == "exact" and arch in editor.labels(file)[2]
        )

    database = configure("-arch=sm_86 -G")
    editor = start(file, settings={"archs": []})
    assert shown_registers(editor.kernels(file)[2]) == Plain(file, "sm_86").registers("product")
    assert "unoptimised" in editor.hover(file, 2)
    database.write_text(database.read_text()[:20])  # half written
    configure("-arch=sm_89")
    arch_becomes("sm_89")
    shutil.rmtree(database.parent)
    configure("-arch=sm_75 -dlto -dc")
    arch_becomes("before linking · sm_75")
    configure("-arch=sm_86")
    arch_becomes("sm_86")
    put(".cuda-lsp.toml", "arch = 90\n")
    editor.until(lambda: any(".cuda-lsp.toml" in message for message in editor.messages))
    put(".cuda-lsp.toml", 'archs = ["sm_120"]\n')
    arch_becomes("sm_120")
