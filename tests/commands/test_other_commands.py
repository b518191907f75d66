import json
import os
import subprocess
import sys

import pytest
from raw import ARCH, FIXTURES, NVCC, TOOLKIT, Plain, figures_of
from repository import commit, git

pytestmark = pytest.mark.usefixtures("lean_headers")

KERNEL = "__global__ void {name}(float* p) {{ p[threadIdx.x] = p[0] * {factor}; }}\n"


def test_sass_is_interleaved_with_source_and_marks_spills(cli):
    file = FIXTURES / "spill_or_array.cu"
    text = cli("sass", file, "--arch", ARCH, "--kernel", "capped").stdout
    sass = Plain(file, disassemble=True).sass["_Z6cappedPKfPfi"]
    assert text.count(" spill /*") == sum("SpillRefill" in each for each in sass)
    assert "// spill_or_array.cu:12  acc[i] = acc[i] * in[k]" in text
    assert "lookup" not in text
    assert "fma.rn.f32" in cli("sass", file, "--arch", ARCH, "--kernel", "capped", "--ptx").stdout
    assert "capped, lookup, benign" in cli("sass", file, "--arch", ARCH, "--kernel", "x", status=2).stderr


def test_doctor_names_the_tools_and_what_was_dropped(figures_only, cli, put):
    entry = {"directory": ".", "file": "a.cu", "command": "nvcc -G -DX=1 -arch=sm_86 -c a.cu -o a.o"}
    file = put("a.cu", "")
    put("compile_commands.json", json.dumps([entry | {"directory": str(file.parent)}]))
    text = cli("doctor", file).stdout
    assert all(part in text for part in (str(NVCC), "compile_commands.json", "-DX=1", "sm_86", "unoptimised"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.cu"], "missing.cu is not a file"),
        (["a.cu", "--arch", "sm_70"], "does not support sm_70"),
        (["a.cu", "--arch", "fast"], "not an architecture"),
        (["a.cu", "--nvcc", "/nowhere/nvcc"], "/nowhere/nvcc"),
        (["a.cu", "--set", "jobs=many"], "jobs"),
        (["b.cu"], "add -I to flags"),
        (["c.h"], "no CUDA unit includes it"),
    ],
)
def test_bad_input_is_an_error_that_names_the_cause(figures_only, cli, put, arguments, cause):
    put("a.cu", "")
    put("b.cu", "#include <absent.h>\n")
    put("c.h", "int f();\n")
    assert cause in cli("report", *arguments, status=2).stderr


def test_source_text_cannot_steer_the_terminal(cli, put):
    file = put("a.cu", "__global__ void k(int* p) { *p = 1; } // \x1b[2J [bold]\n")
    text = cli("report", file).stdout + cli("sass", file).stdout
    assert "\x1b" not in text
    assert "[bold]" in text


def test_check_exits_0_1_and_2(figures_only, cli, put):
    registers = Plain(FIXTURES / "debug_or_release.cu").registers("product")
    text = (FIXTURES / "debug_or_release.cu").read_text()
    put("good.cu", f"// cuda-lsp: expect no-spill, regs<={registers}\n{text}")
    put("bad.cu", f"// cuda-lsp: expect regs<={registers - 1}\n{text}")
    put("broken.cu", "int f(\n")
    cli("check", "good.cu", "--arch", ARCH)
    assert (
        f"bad.cu:1: error: Expected regs<={registers - 1}"
        in cli("check", "bad.cu", "--arch", ARCH, status=1).stdout
    )
    sarif = json.loads(cli("check", ".", "--arch", ARCH, "--format", "sarif", status=2).stdout)["runs"][0]
    assert [
        each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in sarif["results"]
    ] == ["bad.cu"]
    assert not sarif["invocations"][0]["executionSuccessful"]


def test_check_holds_headers_and_name_patterns_for_every_instance(figures_only, cli, put):
    put("tile_instances.cu")
    header = put(
        "tile.cuh",
        (FIXTURES / "tile.cuh").read_text().replace("template", "// cuda-lsp: expect no-spill\ntemplate"),
    )
    put(".cuda-lsp.toml", 'archs = ["sm_80"]\n[[kernels]]\nname = "til*"\nexpect = "occupancy>=75"\n')
    for path in (".", "tile.cuh"):
        broken = json.loads(cli("check", path, "--json", status=1).stdout)["broken"]
        assert [(each["file"], each["line"]) for each in broken] == [(str(header), 3), (str(header), 5)]


def test_shards_cover_each_unit_once(figures_only, cli, put):
    files = [str(put(f"k{number}.cu", "")) for number in range(5)]
    shards = [
        json.loads(cli("check", ".", "--json", "--shard", f"{index}/3").stdout)["files"]
        for index in (1, 2, 3)
    ]
    assert sorted(file for shard in shards for file in shard) == files
    cli("check", ".", "--shard", "4/3", status=2)


@pytest.mark.long
def test_diff_follows_a_header_and_names_only_what_changed(cli, put, project):
    header = put("tile.cuh")
    put("src/tile_instances.cu", (FIXTURES / "tile_instances.cu").read_text().replace('"tile', '"../tile'))
    moved = put("moved.cu", KERNEL.format(name="same", factor=2) + KERNEL.format(name="gone", factor=3))
    put("untouched.cu", "#error never compiled\n")
    put(".gitignore", "generated/\n")
    put("generated/made.cu", KERNEL.format(name="made", factor=5))
    commit(project)
    before = Plain(project / "src/tile_instances.cu").kernels
    header.write_text("\n\n" + header.read_text().replace("* in[k]", "* in[Width == 16 ? k * k : k]"))
    moved.write_text(KERNEL.format(name="fresh", factor=4) + KERNEL.format(name="same", factor=2))
    state = git(project, "status", "--porcelain", "--ignored")

    found = json.loads(cli("diff", "--arch", ARCH, "--json").stdout)
    changes = {each["name"]: each for each in found["kernels"]}
    assert {name: each["change"] for name, each in changes.items()} == {
        "tile<float, 16>": "changed",
        "fresh": "added",
        "gone": "removed",
    }
    tile = changes["tile<float, 16>"]
    assert tile["before"]["registers"] == before[tile["mangled"]]["registers"]
    assert (
        tile["after"]["registers"]
        == Plain(project / "src/tile_instances.cu").kernels[tile["mangled"]]["registers"]
    )
    assert "| `tile<float, 16>` |" in cli("diff", "tile.cuh", "--arch", ARCH, "--markdown").stdout
    assert git(project, "status", "--porcelain", "--ignored") == state
    assert "no revision nope" in cli("diff", "--base", "nope", status=2).stderr


@pytest.mark.long
def test_diff_sees_any_ending_a_turned_link_and_a_new_header(cli, put, project):
    factors = {
        "ending": '#include "factor.def"',
        "link": '#include "link.h"',
        "probe": '#if __has_include("new.h")\n1 +\n#endif\n2',
    }
    for name, factor in factors.items():
        put(f"{name}.cu", f"constexpr int N =\n{factor}\n;\n" + KERNEL.format(name=name, factor="N"))
    for name, value in (("factor.def", "8"), ("small.h", "3"), ("big.h", "5")):
        put(name, value)
    (project / "link.h").symlink_to("small.h")
    commit(project)
    put("factor.def", "9")
    put("new.h", "")
    (project / "link.h").unlink()
    (project / "link.h").symlink_to("big.h")
    found = json.loads(cli("diff", "--json").stdout)["kernels"]
    assert {each["name"]: each["change"] for each in found} == dict.fromkeys(factors, "changed")


@pytest.mark.long
def test_a_wheel_built_from_a_git_url_reports_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "-q"]
    url = f"git+{FIXTURES.parent.resolve().as_uri()}"
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, url], check=True)
    site = tmp_path / "site"
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)
    environment = os.environ | {"PYTHONPATH": str(site), "CUDA_HOME": str(TOOLKIT)}

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        ).stdout

    assert str(site) in run(sys.executable, "-c", "import cuda_lsp; print(cuda_lsp.__file__)")
    file = FIXTURES / "debug_or_release.cu"
    found = json.loads(run(site / "bin/cuda-lsp", "report", "--json", file, "--arch", ARCH))
    assert figures_of(found) == Plain(file).kernels
