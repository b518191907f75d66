"""Each kind of unit on which a shortcut could give another result than nvcc. No audit runs here."""

import json
import os
import re

import pytest
from marks import also
from raw import ARCH, SIZED, Plain, figures_of

pytestmark = pytest.mark.usefixtures("figures_only")

MIX = """\
template <int N> __device__ __forceinline__ float mix(const float* in, int n) {
  float v[N];
  for (int i = 0; i < N; ++i) v[i] = in[i * n];
#pragma unroll 1
  for (int k = 0; k < n; ++k)
    for (int i = 0; i < N; ++i) v[i] = v[i] * v[(i + 1) % N] + in[k];
  for (int i = 1; i < N; ++i) v[0] += v[i];
  return v[0];
}
__device__ __noinline__ float callee(const float* in, int n) { return mix<40>(in, n); }
__global__ void caller(float* out, int n) { out[threadIdx.x] = callee(out + threadIdx.x, n) + 1.5f; }
"""
BOUNDED = "__global__ void __launch_bounds__(1024, 2) bounded(float* p, int n) { *p = callee(p, n); }\n"
TEMPLATE = "template <int N> " + SIZED.replace("SIZE", "N")
AT = "constexpr int at(const char*, int n) { return n; }\n"
CHECK = "int check(const char*, int);\n"


def sized(size):
    return SIZED.replace("SIZE", size)


def shown(editor, file):
    return {
        each["mangled"]: (each["registers"], each["smem"], each["state"])
        for each in editor.command("kernels", file)
    }


def expected(file, flags=()):
    return {
        name: (each["registers"], each["smem"], "exact")
        for name, each in Plain(file, flags=flags).kernels.items()
    }


def edited(editor, file, old, new):
    """It reaches the disk for plain nvcc, but the editor does not save: that would start an audit."""
    editor.replace(file, old, new)
    editor.idle()
    file.write_text(editor.texts[file])


@pytest.mark.parametrize(
    ("other", "flags", "is_cut"),
    [
        (BOUNDED, [], True),
        ("__global__ void publish(void** slot) { *slot = (void*)&callee; }\n", [], False),
        ("__device__ void* table[] = {(void*)&callee};\n", [], False),
        (
            "__device__ int f(int n) { return n < 2 ? n : f(n - 1) * f(n - 2); }\n"
            "__global__ void r(int* p) { *p = f(*p); }",
            [],
            False,
        ),
        (BOUNDED, ["-Ofc=max"], False),
        (BOUNDED, ["-Xptxas=-c"], False),
        (BOUNDED, ["-Xptxas=-opt-fp-atomics"], False),
    ],
    ids=["separable", "address taken", "table", "recursion", "fast compile", "compile only", "unknown flag"],
)
def test_ptx_is_cut_only_where_kernels_are_independent(unlinked, start, put, other, flags, is_cut):
    file = put("a.cu", MIX + other)
    editor = start(file, settings={"flags": flags})
    edited(editor, file, "1.5f", "2.5f")
    assert shown(editor, file) == expected(file, flags)
    assert editor.routes[1] == "staged + held" + " + cut" * is_cut


def test_a_shared_callees_spills_count_for_each_kernel(report, put):
    file = put("a.cu", MIX + BOUNDED)
    spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", Plain(file, flags=["-Ofc=max"]).log)))
    assert [each["spill_with_callees"] for each in report(file, ARCH, ["-Ofc=max"])["kernels"]] == [
        spilled
    ] * 2
    assert spilled


@pytest.mark.parametrize(
    "text",
    [
        "// here\n" + sized("__LINE__").rstrip() + "  // step 2\n",
        "#define HERE __LINE__\n// here\n#if HERE > 3\n#define SIZE 64\n#else\n#define SIZE 8\n#endif\n"
        + SIZED,
        f"{TEMPLATE}{CHECK}// here\nvoid go() {{ k<__LINE__><<<1, 1>>>(0); check(__FILE__, __LINE__); }}\n",
        TEMPLATE + AT + '// here\nvoid go() { k<at("", __LINE__)><<<1, 1>>>(0); }\n',
        TEMPLATE + AT + '// here\nvoid go() { const int n = at("", __LINE__); k<n><<<1, 1>>>(0); }\n',
        "__device__ constexpr int at(int n = __builtin_LINE()) { return n; }\n// here\n" + sized("at()"),
        sized('sizeof(R"(\n\n)")').replace('R"(', 'R"(// here'),
        f"{TEMPLATE}#define LENGTH(words) sizeof(#words)\nvoid go() {{ k<LENGTH(a+b)><<<1, 1>>>(0); }}\n",
    ],
    ids=[
        "line",
        "condition",
        "launch",
        "call in a template",
        "constant",
        "builtin",
        "raw string",
        "stringized",
    ],
)
def test_layout_that_is_code_is_compiled(start, put, text):
    file = put("a.cu", text)
    editor = start(file)
    before = shown(editor, file)
    edited(editor, file, *(("a+b", "a + b") if "a+b" in text else ("// here", "// here\n")))
    assert before != shown(editor, file) == expected(file)


def test_a_character_that_only_looks_like_a_space_is_an_error(start, put):
    file = put("a.cu", sized("8"))
    editor = start(file)
    edited(editor, file, "= 1", "=\xa01")
    assert editor.codes(file) == [(1, "compile")]


def test_a_line_number_in_a_hosts_error_check_only_moves(start, put):
    file = put(
        "a.cu",
        sized("8") + CHECK + "void go() { do { if (1) { check(__FILE__, __LINE__); } } while (0); }\n",
    )
    editor = start(file)
    edited(editor, file, "__global__", "// note\n__global__")
    assert "moved" in editor.routes[1]
    assert list(editor.kernels(file)) == [2]


@pytest.mark.parametrize(
    "header",
    [
        "#ifndef SHARED\n#define SHARED\n#include <limits.h>\n#endif\n{}",
        "#ifndef SHARED\n#define SHARED\n#include <limits.h>\n{}#else\n__global__ void k() {{}}\n#endif\n",
        "#ifndef SHARED\n#define SHARED\n#include <limits.h>\n{}#undef SHARED\n#endif\n",
    ],
    ids=["partly guarded", "else", "undefined again"],
)
def test_a_header_that_only_looks_guarded_is_included_again(start, put, header):
    header = put("k.cuh", header.format(sized("WIDTH").replace(" k(", " NAME(")))
    use = '#undef NAME\n#undef WIDTH\n#define NAME {}\n#define WIDTH {}\n#include "k.cuh"\n'
    unit = put("a.cu", use.format("narrow", 8) + use.format("wide", 64))
    editor = start(header)
    edited(editor, header, "[WIDTH]", "[WIDTH * 2]")
    kernels, plain = editor.command("kernels", header), Plain(unit).kernels
    assert "held" in editor.routes[1]
    assert sum(each["instances"] for each in kernels) == len(plain) == 2
    assert max(each["smem"] for each in kernels) == max(each["smem"] for each in plain.values())


def test_the_include_level_is_the_builds(start, put):
    put("level.h", "#define LEVEL __INCLUDE_LEVEL__\n")
    file = put("a.cu", '#include "level.h"\n' + sized("LEVEL + 4"))
    editor = start(file)
    edited(editor, file, "+ 4", "+ 8")
    assert shown(editor, file) == expected(file)


def test_warnings_at_the_end_of_the_unit_stay_after_an_edit(start, put):
    file = put(
        "a.cu", f"#include <limits.h>\n{sized('8')}static __device__ int f() {{ return 1; }}\nstatic int x;\n"
    )
    editor = start(file)
    edited(editor, file, "[8]", "[16]")
    warned = sorted(map(int, re.findall(r"a\.cu\((\d+)\): warning", Plain(file).log)))
    assert any("held" in route for route in editor.routes)
    assert [line for line, _ in editor.codes(file)] == warned == [3, 4]


@pytest.mark.parametrize("staged", [True, *also(False)])
@pytest.mark.parametrize(
    ("lead", "flags"),
    [
        ("", []),
        ("#line 7\n", []),
        ('#line 7 "x.y"\n', []),
        ("", ["-Xcompiler=-fmacro-prefix-map=../=/a/long/way/"]),
    ],
    ids=["relative", "line", "named line", "the build's own map"],
)
def test_file_names_are_the_builds(start, put, project, staged, lead, flags):
    header = put("inc/k.cuh", lead + sized("sizeof(__FILE__) * 100 + UNIT"))
    unit = put("src/a.cu", "constexpr int UNIT = sizeof(__FILE__);\n#include <k.cuh>\n")
    flags = [f"-arch={ARCH}", "-I../inc", *flags]
    entry = {"directory": str(unit.parent), "file": "a.cu", "arguments": ["nvcc", *flags, "a.cu"]}
    put("compile_commands.json", json.dumps([entry]))
    editor = start(header, settings={"staged": staged})
    edited(editor, header, "* 100", "* 200")
    (kernel,) = editor.command("kernels", header)
    assert kernel["smem"] == Plain.of_build(unit, ARCH, flags).kernels["_Z1kPi"]["smem"]
    assert kernel["line"] == lead.count("\n")


@pytest.mark.parametrize(
    "flags",
    [
        ["-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_80,code=sm_80"],
        ["-arch=all-major"],
        ["-arch=sm_80", "-Xcompiler", r"-Wp\,-DWIDE"],
        ["-arch=sm_80", "-forward-unknown-to-host-compiler", "-Wp,-DWIDE"],
        ["-arch=sm_80", "-Xcompiler", "-fsanitize=address"],
    ],
    ids=" ".join,
)
def test_the_command_is_the_builds(report, put, project, flags):
    wide = (
        "#if defined(WIDE) || defined(__SANITIZE_ADDRESS__)\n#define BASE 64\n#else\n#define BASE 0\n#endif\n"
    )
    file = put(
        "a.cu", wide + "constexpr int archs[] = {__CUDA_ARCH_LIST__};\n" + sized("BASE + sizeof archs")
    )
    put(
        "compile_commands.json",
        json.dumps([{"directory": str(project), "file": "a.cu", "arguments": ["nvcc", *flags]}]),
    )
    found = report(file, "sm_80")
    assert figures_of(found) == Plain.of_build(file, "sm_80", flags).kernels != Plain(file, "sm_80").kernels
    assert found["notes"] == []


def test_an_editing_sequence_writes_nothing_into_a_project_of_links(
    start, put, project, tmp_path, monkeypatch
):
    monkeypatch.setattr("secrets.token_hex", lambda _: "known")
    (outside := tmp_path / "outside").mkdir()
    ours = ["unit.cu", "unit.ii", "unit.ptx", "host.rsp", "out.cubin", "cuda-lsp-overlay", ".cuda-lsp-body"]
    unit, header = (
        put("src/a.cu", '#include "../inc/k.cuh"\n#include <other/k.cuh>\n'),
        put("inc/k.cuh", "#pragma once\n" + sized("8")),
    )
    for name in [*ours, *(f"cuda_lsp_known.{part}" for part in ("rest", "whole"))]:
        put(f"src/{name}", "the user's")
        (outside / name).write_text("the user's")
        (project / "inc" / name).symlink_to(outside / name)
        (project / name).symlink_to(outside / "dangling")
    (project / "other").symlink_to("inc")
    (project / "inc/up").symlink_to("..")
    (alias := project / "alias.cuh").symlink_to(header)

    def tree():
        paths = (
            os.path.join(top, name)
            for root in (project, outside)
            for top, folders, files in os.walk(root)
            for name in folders + files
        )
        return {path: (os.lstat(path).st_mtime_ns, os.lstat(path).st_size) for path in paths}

    before = tree()
    editor = start(unit, header, settings={"flags": ["-I."]})
    for file, old, new in (
        (header, "[8]", "[16]"),
        (unit, "\n#", "\n\n#"),
        (header, "[16]", "[32]"),
        (unit, "\n\n", "\n#line 9\n"),
    ):
        editor.replace(file, old, new)
        editor.idle()
    editor.open(alias)
    editor.replace(alias, "[8]", "[64]")
    editor.idle()
    assert [each["smem"] for each in editor.command("kernels", alias)] == [256]
    editor.shut_down()
    assert tree() == before
