"""A built file gets the analyses of a source file, with nothing compiled."""

import os
import subprocess
import sys
import zipfile

import pytest
from marks import also
from raw import ARCH, FIXTURES, NVCC, SIZED, Plain, figures_of


def built(source, arch, *flags):
    cubin = source.with_suffix(".cubin")
    subprocess.run([NVCC, "-cubin", f"-arch={arch}", *flags, source, "-o", cubin], check=True)
    return cubin


@pytest.mark.parametrize("arch", ["sm_80", *also("sm_90a", "sm_120")])
@pytest.mark.live
def test_a_cubin_gives_the_report_of_its_source(lean_headers, report, put, rigged, arch):
    source = put(
        "k.cu",
        (FIXTURES / "spill_or_array.cu").read_text().replace("#include", "//") + SIZED.replace("SIZE", "64"),
    )
    found = report(built(source, arch, "-lineinfo"), None)
    assert rigged.runs()["cicc"] == rigged.runs()["ptxas"] == 0
    assert figures_of(found) == Plain(source, arch).kernels
    compiled = report(source, arch)
    for ours, theirs in zip(found["kernels"], compiled["kernels"], strict=True):
        keys = ("arch", "line", "lines", "main_loop", "peak")
        assert [ours[key] for key in keys] == [theirs[key] for key in keys]
    spills = [[each for each in one["diagnostics"] if each["code"] == "spill"] for one in (found, compiled)]
    assert spills[0] == spills[1] != []
    loops = [one["kernels"][0]["loops"][0] for one in (found, compiled)]
    assert loops[0]["mix"]["FFMA"] % 48 == 0
    assert 9 == loops[1]["line"] <= loops[0]["line"] <= 12  # only the PTX has the line of sm_120's branch


def test_a_cubin_without_lines_says_so_and_a_damaged_one_is_refused(lean_headers, cli, put):
    cubin = built(put("k.cu", SIZED.replace("SIZE", "8")), ARCH)
    assert "-lineinfo" in cli("report", cubin).stdout
    whole = cubin.read_bytes()
    for data in (whole[: len(whole) // 2], b"", b"text", whole[:64] + bytes(len(whole) - 64)):
        cubin.write_bytes(data)
        assert "k.cubin" in cli("report", cubin, status=2).stderr


SPILLING = (FIXTURES / "spill_or_array.cu").read_text().partition("// Local memory")[0].replace("#inc", "//")


@pytest.fixture
def containers(lean_headers, put, project):
    """Device code alone: a fatbin in the section where nvcc puts it."""
    source, both = (
        put("k.cu", SPILLING),
        ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"],
    )
    put("k.s", '.section .nv_fatbin, "a"\n.balign 8\n.incbin "k.fatbin"\n.section .note.GNU-stack\n')
    put("main.c", "int main(void) {}\n")
    for command in (
        [NVCC, "-fatbin", "-lineinfo", *both, source],
        [NVCC, "-ptx", "-lineinfo", "-arch=sm_90", source],
        ["gcc", "-c", "k.s"],
        ["ar", "rc", "k.a", "k.o"],
        ["gcc", "-shared", "k.o", "-o", "k.so.1"],
        ["gcc", "main.c", "k.o", "-o", "program"],
    ):
        subprocess.run(command, cwd=project, check=True)
    with zipfile.ZipFile(project / "k.whl", "w") as wheel:
        wheel.write(project / "k.so.1", "../k/_native.so")
        wheel.write("/bin/true", "k/plain")
    return source


@pytest.mark.long
def test_each_kind_of_built_file(containers, cli, report, project):
    plain = Plain(containers, "sm_90").kernels
    for name in ("k.fatbin", "k.ptx", "k.o", "k.a", "k.so.1", "program", "k.whl"):
        found = report(name, "sm_90")
        assert (name, figures_of(found)) == (name, plain)
        assert {each["file"] for each in found["diagnostics"] if each["code"] == "spill"} == {str(containers)}
    assert "assembled here" in cli("report", "k.ptx").stdout
    assert [each["arch"] for each in report("k.a", None)["kernels"]] == ["sm_80", "sm_90"]
    assert "no device code for sm_86" in cli("report", "k.a", "--arch", "86", status=2).stderr
    assert "No kernel is named other" in cli("report", "k.a", "--kernel", "other", status=2).stderr
    assert "STL" in cli("sass", "k.whl", "--kernel", "capped", "--arch", "80").stdout
    assert not (project.parent / "k").exists()


def test_a_damaged_file_is_refused_by_name(containers, cli, project):
    for name in ("k.fatbin", "k.ptx", "k.o", "k.a", "k.so.1", "program", "k.whl"):
        whole = (project / name).read_bytes()
        for data in (whole[: len(whole) // 2], whole[:20]):
            (project / name).write_bytes(data)
            assert name in cli("report", name, status=2).stderr


@pytest.mark.long
def test_check_holds_a_build_from_elsewhere_and_compiles_nothing(lean_headers, cli, put, project, rigged):
    def check(expectation, *flags, status, paths=()):
        text = f"// cuda-lsp: expect {expectation}\n" + SIZED.replace("SIZE", "64")
        cubin = built(put("../sandbox/src/k.cu", text), ARCH, *flags)
        put("src/k.cu", text), put("other/k.cu", "")
        cubin.with_suffix(".cu").unlink()
        done = cli("check", cubin, *paths, status=status)
        return done.stdout + done.stderr

    assert "1 kernel in 1 unit to 1 expectation" in check("smem<=256", "-lineinfo", status=0)
    assert "src/k.cu:1: error: Expected smem<=255" in check("smem<=255", "-lineinfo", status=1)
    assert "-lineinfo" in check("smem<=256", status=2)
    put("src/unbuilt.cu", "// cuda-lsp: expect no-spill\n__global__ void unbuilt() {}\n")
    assert "unbuilt.cu:1" in check("smem<=256", "-lineinfo", status=1, paths=["src"])
    assert rigged.runs()["cicc"] == rigged.runs()["ptxas"] == 0


def test_diff_of_two_builds(lean_headers, cli, put):
    old, new = (
        built(put(f"{size}.cu", SIZED.replace("SIZE", size) + "__global__ void same() {}\n"), ARCH)
        for size in ("8", "16")
    )
    printed = cli("diff", old, new).stdout
    assert "32 B → 64 B" in printed
    assert "1 kernel changed since 8.cubin; machine code identical for 1." in printed
    assert "in pairs" in cli("diff", old, status=2).stderr


def test_spills_that_a_cubin_does_not_mark_are_null(lean_headers, report, put):
    found = report(built(put("callee_spills.cu"), ARCH), None)
    assert {each["spill_with_callees"] for each in found["kernels"]} == {None}


def test_a_triton_cache_gives_the_launch_and_pythons_lines(lean_headers, report, put, project):
    script = put("model.py", "".join(f"step({line})\n" for line in range(1, 30)))
    cubin = built(put("../k.cu", f'#line 1 "{script}"\n{SPILLING}'), "sm_90", "-lineinfo")
    put("cache/AB/capped.cubin", cubin.read_bytes())
    put("cache/AB/capped.json", '{"num_warps": 4, "shared": 100000, "name": "capped"}')
    put("cache/AB/__grp__capped.json", "{}")
    found = report("cache", None)
    occupancy = found["kernels"][0]["occupancy"]
    assert (occupancy["block"], occupancy["blocks_per_sm"], occupancy["upper_bound"]) == (128, 2, False)
    assert {(each["file"], each["code"]) for each in found["diagnostics"]} >= {(str(script), "spill")}
    assert "launch" not in {each["code"] for each in found["diagnostics"]}


def test_the_real_process_shares_the_work_out_and_prints_the_same(lean_headers, cli, put):
    """It imports lazily, forks, and ends without Python's own clean-up."""
    long = "float x = *p;\n#pragma unroll\nfor (int i = 0; i < 1300; ++i) x = x * x + 1;"
    strided = "p[threadIdx.x * 32] = x;"
    source = put(
        "k.cu", "".join(f"__global__ void {name}(float* p) {{\n{long}\n{strided}\n}}\n" for name in "ab")
    )
    words = ["report", built(source, ARCH, "-lineinfo"), "--set", "jobs=2"]
    real = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cuda_lsp", *words],
        cwd=source.parent,
        env=os.environ | {"PYTHONUNBUFFERED": ""},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "concurrent.futures.process" in real.stderr
    assert real.stdout == cli(*words).stdout
    assert "32 sectors" in real.stdout
