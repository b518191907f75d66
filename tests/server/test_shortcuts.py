"""No shortcut may change an exact result, and each one must really save the work that it claims to."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from raw import ARCH, NVCC, SIZED, Plain
from rigged import descendants, eventually

from cuda_lsp.backends.incremental.preamble import Preamble

pytestmark = pytest.mark.usefixtures("lean_headers")

HEADER = """\
#ifndef PARTS_CUH
#define PARTS_CUH
#include <limits.h>
#define DEPTH 6
template <int N> __device__ float fold(const float* p) {
  float a[N];
  for (int i = 0; i < N; ++i) a[i] = p[i * 3];
  __syncthreads();
  for (int i = 0; i < N; ++i) a[0] += a[i] * a[(i + 2) % N];
  return a[0] * 1.0f;
}
#endif
"""
UNIT = """\
#include "parts.cuh"
#define WIDTH 12
__device__ int total;
__device__ __noinline__ float apart(float x) { return x * 2.0f + total; }
namespace {
__global__ void hidden(float* p) { p[0] = apart(p[1]) * 3.0f; }
}
template <int N> __global__ void __launch_bounds__(1024, 2) many(float* p) {
  p[threadIdx.x] = fold<N * DEPTH>(p) * 4.0f;
}
__global__ void last(float* p) {
  __shared__ float s[WIDTH + EXTRA];
  s[threadIdx.x] = p[0] * 5.0f;
  p[1] = fold<WIDTH>(s);
}
void go(float* p) { hidden<<<1, 32>>>(p); many<1><<<1, 32>>>(p); many<7><<<1, 32>>>(p); }
"""


def test_comments_undo_reopening_and_the_command_line_compile_nothing(rigged, start, put, cli):
    checked = (
        "#define CHECK(call) report(call, #call, __FILE__, __LINE__)\n"
        "int wait(); void report(int, const char*, const char*, int);\n"
    )
    original = (
        checked + "__global__ void k(int* p) {\n  p[0] = p[1] + p[2];\n}\n" + "void go() { CHECK(wait()); }\n"
    )
    file = put("a.cu", original)
    editor = start(file)
    editor.save(file)  # commands use only what an audit has confirmed
    editor.idle()
    editor.replace(file, "p[1] + p[2]", "p[1] * p[2]")
    editor.idle()
    runs, labels = rigged.runs(), editor.labels(file)
    editor.replace(file, "__global__", "// one\n\n/* two */ __global__")
    editor.replace(file, "p[1] * p[2]", "p[1]*p[2]")
    editor.idle()
    assert editor.labels(file) == {line + 2: label for line, label in labels.items()}
    editor.edit(file, original)
    editor.idle()
    editor.close(file)
    editor.open(file)
    editor.idle()
    assert editor.kernels(file)[3]["data"]["state"] == "exact"
    cli("report", file, "--arch", ARCH)
    assert rigged.runs() == runs


@pytest.mark.parametrize("edited", ["unit.cu", "parts.cuh"])
def test_an_edit_goes_to_the_held_front_end_and_assembles_only_what_changed(
    spares, figures_only, rigged, start, put, edited
):
    put("parts.cuh", HEADER.replace("#endif", "__global__ void inner(float* p) { *p *= 6.0f; }\n#endif"))
    file = put("unit.cu", UNIT.replace("1024, 2", "64")).with_name(edited)
    editor = start(file, settings={"flags": ["-DEXTRA=1"]})
    held = eventually(lambda: set(rigged.pids("cicc")) - set(rigged.pids("cicc", "ended")))
    rigged.fault("ptxas", f"cat unit.ptx >> {rigged.folder}/assembled")
    editor.edit(file, re.sub(r"[56]\.0f", "\n9.0f", editor.texts[file]))
    editor.idle()
    assert set(rigged.pids("cicc", "ended")[1:]) < held
    entries = re.findall(r"\.entry _Z\d+([a-z]+)", (rigged.folder / "assembled").read_text())
    assert entries == ["last" if edited == "unit.cu" else "inner"]


@pytest.mark.parametrize(("value", "front_ends"), [("2", 1), ("__COUNTER__", 2)])
def test_an_early_front_end_counts_only_if_the_text_after_the_header_is_the_same(
    figures_only, rigged, start, put, monkeypatch, value, front_ends
):
    header = put("first.cuh", "__global__ void first(int* p) { *p = 1; }\n")
    unit = put("unit.cu", '#include "first.cuh"\n' + SIZED.replace("SIZE", "__COUNTER__ + 2"))
    editor, preprocess = start(header, unit), Preamble.preprocess
    eventually(lambda: len(rigged.pids("cicc")) > rigged.runs()["cicc"])
    before = rigged.runs()["cicc"]

    async def slower_than_the_front_end(*arguments):
        text = await preprocess(*arguments)
        await asyncio.to_thread(eventually, lambda: rigged.runs()["cicc"] > before)
        return text

    monkeypatch.setattr(Preamble, "preprocess", slower_than_the_front_end)
    editor.replace(header, "= 1", f"= {value}")
    editor.idle()
    assert rigged.runs()["cicc"] - before == front_ends
    header.write_text(editor.texts[header])
    assert editor.command("kernels", unit)[0]["smem"] == Plain(unit).kernels["_Z1kPi"]["smem"]


PROBE = '#if __has_include("../big.h")\n#define SIZE 64\n#else\n#define SIZE 8\n#endif'


@pytest.mark.parametrize(
    ("includes", "change"),
    [
        ("#include <lib/size.h>", "mkdir first/lib; cp other/big.h first/lib/size.h"),
        ("#include <linked/size.h>", "cp other/big.h empty/size.h"),
        (PROBE, "touch big.h"),
        ("#include <big.h>\n#include <lib/size.h>\n#include <link.h>", "ln -sf ../other/big.h first/link.h"),
    ],
    ids=["hidden", "hidden behind a link", "probed", "link turned"],
)
def test_an_include_that_leads_elsewhere_now_is_not_served_from_the_cache(
    figures_only, report, put, project, includes, change
):
    for name, size in (("second/lib/size.h", 8), ("second/linked/size.h", 8), ("other/big.h", 64)):
        put(name, f"#undef SIZE\n#define SIZE {size}\n")
    links = "mkdir first empty; ln -s ../empty first/linked; ln -s ../second/lib/size.h first/link.h"
    subprocess.run(links, shell=True, cwd=project, check=True)
    file, flags = put("src/a.cu", f"{includes}\n{SIZED}"), ["-Ifirst", "-Isecond", "-Iother"]
    assert report(file, ARCH, flags)["kernels"][0]["smem"] == 32
    subprocess.run(change, shell=True, cwd=project, check=True)
    assert report(file, ARCH, flags)["kernels"][0]["smem"] == 256


def test_an_unknown_plan_falls_back_to_plain_nvcc(cli, put, tmp_path):
    wrapper = tmp_path / "nvcc"
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" = --dryrun ] && echo \'#$ newstep in out\' >&2\nexec {NVCC} "$@"\n'
    )
    wrapper.chmod(0o755)
    file = put("hidden_costs.cu")
    assert "plain nvcc" in cli("doctor", "--nvcc", wrapper).stdout
    assert cli("report", file, "--nvcc", wrapper).stdout == cli("report", file).stdout


def test_held_compilers_are_capped_and_released_when_idle(figures_only, start, put):
    files = [put(f"k{number}.cu", f"__global__ void k{number}() {{}}\n") for number in range(3)]
    editor = start(*files, settings={"heldFiles": 1, "heldIdleSeconds": 2})
    assert (
        eventually(lambda: descendants(editor, "cicc")) and len(descendants(editor, "cicc")) <= 4
    )  # with a preview, and spares
    eventually(lambda: len(descendants(editor)) == 1)  # the process that cleans up after a kill


def test_the_cache_stays_within_its_size(figures_only, cli, put):
    folder = Path(os.environ["CUDA_LSP_CACHE"], "results")
    folder.mkdir()
    for number in range(30):
        (folder / f"old{number}").write_bytes(bytes(100_000))
    cli("report", put("debug_or_release.cu"), "--set", "cacheSizeMb=1")
    assert 0 < sum(file.stat().st_size for file in folder.iterdir()) <= 1 << 20
    shutil.rmtree(folder)
