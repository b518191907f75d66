"""A cubin gets the analyses of a source file, with nothing compiled and no PTX."""

import subprocess

import pytest
from raw import FIXTURES, NVCC, SIZED, Plain, figures_of


def built(source, arch, *flags):
    cubin = source.with_suffix(".cubin")
    subprocess.run([NVCC, "-cubin", f"-arch={arch}", *flags, source, "-o", cubin], check=True)
    return cubin


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "sm_120"])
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
    cubin = built(put("k.cu", SIZED.replace("SIZE", "8")), "sm_90")
    assert "-lineinfo" in cli("report", cubin).stdout
    whole = cubin.read_bytes()
    for data in (whole[: len(whole) // 2], b"", b"text", whole[:64] + bytes(len(whole) - 64)):
        cubin.write_bytes(data)
        assert "k.cubin" in cli("report", cubin, status=2).stderr
