"""No shortcut may change an exact result, and each one must really save the work that it claims to."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from raw import NVCC, SIZED, Plain
from rigged import descendants, eventually

HEADER = """\
#ifndef PARTS_CUH
#define PARTS_CUH
#include <cassert>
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


def mutate(rng, text):
    lines = text.split("\n")
    at = rng.randrange(len(lines) - 1)
    number = str(rng.randrange(2, 20))
    kind = rng.choice(["body", "body", "macro", "comment", "spacing", "include", "line", "error", "warning"])
    if "undeclared" in text:
        return text.replace(" + undeclared", "")
    if kind == "comment":
        lines.insert(at, rng.choice(["// note", "", "/* two\n lines */"]))
        return "\n".join(lines)
    if kind == "include":
        return (
            text.replace("#include <cstdio>\n", "")
            if "cstdio" in text
            else text.replace("#include", "#include <cstdio>\n#include", 1)
        )
    pattern, replacement = {
        "body": (r"\d+\.0f", rng.choice([f"{number}.0f", f"p[{number}] * 7.0f", "sinf(*p) * 7.0f"])),
        "macro": (r"(?<=[TP]H )\d+", number),
        "spacing": (r" \* ", "*"),
        "line": (r"\d+\.0f(?=;)", "(assert(*p > 0), __LINE__) * 8.0f"),
        "error": (r"\.0f(?=;)", ".0f + undeclared"),
        "warning": (r"\.0f;\n", f".0f; int unused{rng.randrange(999)};\n"),
    }[kind]
    found = rng.choice(list(re.finditer(pattern, text)) or [None])
    return text[: found.start()] + replacement + text[found.end() :] if found else text + "\n"


def comparable(sass):
    """Without branch targets, and the slots of the unit's address table."""
    return [re.sub(r"`\(.*\)|c\[0x4\]\[\w+\]|(?<=MOV R)\d+, 0x\w\w?$| +\(\*.*", "", text) for text in sass]


def assert_equals_plain(editor, unit, header, flags, folder):
    for file in (unit, header):
        (folder / file.name).write_text(editor.texts[file])
    plain = Plain(folder / unit.name, flags=["-lineinfo", *flags], disassemble=True)
    messages = re.findall(r"(\w+\.cuh?)\((\d+)\): (?:error|warning)", plain.log)
    for file in (unit, header):
        shown = {
            each["range"]["start"]["line"] + 1
            for each in editor.diagnostics(file)
            if each["code"] == "compile" and not re.match(r"In |\S+ does not compile", each["message"])
        }
        assert shown == {int(line) for name, line in messages if name == file.name}
    kernels = editor.command("kernels", unit)
    assert {each["state"] for each in kernels} == {"stale" if plain.failed else "exact"}
    for kernel in kernels if not plain.failed else ():
        symbol = next(
            each
            for each in plain.kernels
            if each == kernel["mangled"] or ("hidden" in each and kernel["name"] == "hidden")
        )
        figures = plain.kernels[symbol]
        assert (kernel["registers"], kernel["smem"]) == (figures["registers"], figures["smem"])
        assert kernel["name"].split("<")[0] in editor.texts[unit].split("\n")[kernel["line"]]
        text = editor.command("listing", unit, kernel=kernel["key"])["text"]
        sass = comparable(re.findall(r"\*/ (.*?) ;", text))
        assert sass == comparable(plain.sass[symbol])[: len(sass)]
    return plain


@pytest.mark.parametrize("seed", [pytest.param(1, marks=pytest.mark.core), 2])
def test_random_edits_give_what_a_fresh_plain_compile_gives(start, put, tmp_path, seed):
    rng = random.Random(seed)
    header, unit, flags = put("parts.cuh", HEADER), put("unit.cu", UNIT), ["-DEXTRA=1"]
    editor = start(unit, header, settings={"flags": flags})
    file, history = unit, []
    for _ in range(int(os.environ.get("CUDA_LSP_TEST_EDITS", "12"))):
        history.append(dict(editor.texts))
        action = rng.random()
        file = (
            rng.choice([unit, header])
            if rng.random() < 0.3 and "undeclared" not in editor.texts[file]
            else file
        )
        if action < 0.1:
            flags = [f"-DEXTRA={rng.randrange(9)}", *rng.sample(["--use_fast_math", "-maxrregcount=40"], 1)]
            editor.notify("workspace/didChangeConfiguration", {"settings": {"cudaLsp": {"flags": flags}}})
        elif action < 0.2:
            editor.edit(file, rng.choice(history)[file])
        else:
            editor.edit(file, mutate(rng, editor.texts[file]))
        if rng.random() < 0.5:
            editor.save(file)
        editor.idle()
        assert_equals_plain(editor, unit, header, flags, tmp_path)

    # Lines too: all that is shown equals what a server without shortcuts shows.
    editor.command("setBaseline", unit, to="now")
    for file in (unit, header):
        editor.replace(file, "\n", "\n")
        editor.edit(file, editor.texts[file].replace(" + undeclared", ""))
        editor.save(file)
    editor.idle()
    fresh = start(unit, header, settings={"flags": flags, "staged": False, "cacheSizeMb": 0})
    for file in (unit, header):
        editor.command("setBaseline", file, to="now")
        editor.idle()
        assert (editor.labels(file), editor.diagnostics(file)) == (
            fresh.labels(file),
            fresh.diagnostics(file),
        )


def test_comments_undo_reopening_and_the_command_line_compile_nothing(rigged, start, put, cli):
    checked = (
        "#define CHECK(call) report(call, #call, __FILE__, __LINE__)\n"
        "void report(int, const char*, const char*, int);\n"
    )
    original = (
        checked
        + "__global__ void k(int* p) {\n  p[0] = p[1] + p[2];\n}\n"
        + "void go() { CHECK(cudaDeviceSynchronize()); }\n"
    )
    file = put("a.cu", original)
    editor = start(file)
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
    cli("report", file, "--arch", "sm_90")
    assert rigged.runs() == runs


def test_a_moved_line_that_uses_its_number_is_compiled_again(start, put):
    file = put(
        "a.cu",
        "#define HERE __LINE__\n__global__ void k(int* p) {\n  __shared__ int s[HERE];\n"
        "  s[*p] = 1; __syncthreads(); *p = s[1];\n}\n",
    )
    editor = start(file)
    editor.replace(file, "__global__", "// moved\n__global__")
    editor.save(file)
    editor.idle()
    assert editor.command("kernels", file)[0]["smem"] == Plain(file).kernels["_Z1kPi"]["smem"] == 16


def test_edits_that_only_look_like_spacing_are_compiled(start, put):
    sizes = "#define HERE __LINE__\n#if HERE > 2\n#define SIZE 64\n#else\n#define SIZE 8\n#endif\n"
    file = put("a.cu", sizes + SIZED)
    editor = start(file)
    editor.edit(file, f"// moved\n{sizes}{SIZED}")
    editor.idle()
    assert editor.command("kernels", file)[0]["smem"] == 256
    editor.replace(file, "= 1", "=\xa01")
    editor.idle()
    assert editor.codes(file) == [(8, "compile")]


@pytest.mark.parametrize("edited", ["unit.cu", "parts.cuh"])
def test_an_edit_goes_to_the_held_front_end_and_assembles_only_what_changed(rigged, start, put, edited):
    put("parts.cuh", HEADER.replace("#endif", "__global__ void inner(float* p) { *p *= 6.0f; }\n#endif"))
    file = put("unit.cu", UNIT.replace("1024, 2", "64")).with_name(edited)
    editor = start(file, settings={"flags": ["-DEXTRA=1"]})
    held = eventually(lambda: set(rigged.pids("cicc")) - set(rigged.pids("cicc", "ended")))
    rigged.fault("ptxas", f"cat unit.ptx >> {rigged.folder}/assembled")
    editor.edit(file, re.sub(r"[56]\.0f", "\n9.0f", editor.texts[file]))
    editor.idle()
    assert set(rigged.pids("cicc", "ended")[1:]) == held
    entries = re.findall(r"\.entry _Z\d+([a-z]+)", (rigged.folder / "assembled").read_text())
    assert entries == ["last" if edited == "unit.cu" else "inner"]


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
    report, put, project, includes, change
):
    for name, size in (("second/lib/size.h", 8), ("second/linked/size.h", 8), ("other/big.h", 64)):
        put(name, f"#undef SIZE\n#define SIZE {size}\n")
    links = "mkdir first empty; ln -s ../empty first/linked; ln -s ../second/lib/size.h first/link.h"
    subprocess.run(links, shell=True, cwd=project, check=True)
    file, flags = put("src/a.cu", f"{includes}\n{SIZED}"), ["-Ifirst", "-Isecond", "-Iother"]
    assert report(file, "sm_90", flags)["kernels"][0]["smem"] == 32
    subprocess.run(change, shell=True, cwd=project, check=True)
    assert report(file, "sm_90", flags)["kernels"][0]["smem"] == 256


@pytest.mark.parametrize("agrees", [True, False])
def test_a_slow_unit_gets_previews_until_one_disagrees(rigged, start, put, agrees):
    instances = "".join(f"template __global__ void k<{size}>(float*);\n" for size in (2, 3, 9))
    body = "for (int i = 0; i < N; ++i) p[i] = p[i + N] * 2.0f;"
    file = put("a.cu", f"template <int N> __global__ void k(float* __restrict__ p) {{ {body} }}\n{instances}")
    rigged.fault("cicc", f"rm {rigged.folder}/cicc.fault; sleep 4.1")
    editor = start(file, settings={"jobs": 4})
    editor.command("selectInstance", file, line=0, instance="k<9>")
    editor.idle()
    flag = "" if agrees else "-O0"
    go, previews = rigged.folder / "go", rigged.folder / "previews"
    rigged.fault(
        "ptxas",
        f'if [ $(grep -c .entry unit.ptx) = 1 ]; then echo >> {previews}; set -- "$@" {flag}\n'
        f"else until [ -f {go} ]; do sleep 0.1; done; fi",
    )

    def state():
        return editor.kernels(file)[1]["data"]["state"]

    editor.replace(file, "2.0f", "p[i * i] / p[0]")
    editor.save(file)
    editor.until(lambda: state() == "preview")
    hint = editor.kernels(file)[1]
    registers = Plain(file).kernels[hint["data"]["kernel"]]["registers"]
    assert hint["label"].startswith(f"~{registers} regs") == agrees
    go.touch()
    editor.idle()
    assert state() == "exact"

    if agrees:
        go.unlink()
    editor.replace(file, "p[0]", "p[1]")
    editor.until(lambda: state() == ("preview" if agrees else "exact"))
    assert previews.read_text().count("\n") == 1 + agrees


def test_an_unknown_plan_falls_back_to_plain_nvcc(cli, put, tmp_path):
    wrapper = tmp_path / "nvcc"
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" = --dryrun ] && echo \'#$ newstep in out\' >&2\nexec {NVCC} "$@"\n'
    )
    wrapper.chmod(0o755)
    file = put("hidden_costs.cu")
    assert "plain nvcc" in cli("doctor", "--nvcc", wrapper).stdout
    assert cli("report", file, "--nvcc", wrapper).stdout == cli("report", file).stdout


def test_held_compilers_are_capped_and_released_when_idle(start, put):
    files = [put(f"k{number}.cu", f"__global__ void k{number}() {{}}\n") for number in range(3)]
    editor = start(*files, settings={"heldFiles": 1, "heldIdleSeconds": 3})
    assert eventually(lambda: descendants(editor, "cicc")) and len(descendants(editor, "cicc")) == 1
    eventually(lambda: len(descendants(editor)) == 1)  # the process that cleans up after a kill


def test_the_cache_stays_within_its_size(cli, put):
    folder = Path(os.environ["CUDA_LSP_CACHE"], "results")
    folder.mkdir()
    for number in range(30):
        (folder / f"old{number}").write_bytes(bytes(100_000))
    cli("report", put("debug_or_release.cu"), "--set", "cacheSizeMb=1")
    assert 0 < sum(file.stat().st_size for file in folder.iterdir()) <= 1 << 20
    shutil.rmtree(folder)
