"""Under separate compilation, a kernel's figures are nvlink's."""

import json
import re
import subprocess

import pytest
from marks import also
from raw import NVCC

pytestmark = pytest.mark.usefixtures("figures_only")

CALLER = """__device__ float middle(const float*, int);
__global__ void caller(float* p, int n) { p[threadIdx.x] = middle(p, n); }
__global__ void alone(float* p) { *p = 1; }
"""
MIDDLE = """__device__ float heavy(const float*, int);
__device__ float middle(const float* p, int n) { return heavy(p, n) + 1; }
"""
HEAVY = """__device__ float heavy(const float* p, int n) {
  __shared__ float s[9];
  float sums[64] = {}, spare[40], total = s[n];
  __syncthreads();
  for (int k = 0; k < n; ++k) {
    spare[k] = s[k] = p[k];
    for (int i = 0; i < 64; ++i) sums[i] = sums[i] * p[k] + p[i + k];
  }
  for (int i = 0; i < 64; ++i) total += sums[i] * sums[63 - i];
  return total + spare[n / 2];
}
"""
UNITS = {"caller": CALLER, "middle": MIDDLE, "heavy": HEAVY}


@pytest.fixture
def program(put, project):
    def write(flag="-dc", **texts):
        units = {name: text for name, text in (UNITS | texts).items() if text}
        entries = [
            {
                "directory": str(project),
                "file": str(put(f"{name}.cu", text)),
                "command": f"nvcc -arch=sm_86 {flag}",
            }
            for name, text in units.items()
        ]
        put("compile_commands.json", json.dumps(entries))
        return project / "caller.cu"

    return write


def by_nvlink(project):
    for name in UNITS:
        subprocess.run([NVCC, "-arch=sm_86", "-rdc=true", "-cubin", f"{name}.cu"], cwd=project, check=True)
    command = [
        NVCC.with_name("nvlink"),
        "-v",
        "-arch=sm_86",
        *(f"{name}.cubin" for name in UNITS),
        "-o",
        "all",
    ]
    log = subprocess.run(command, cwd=project, capture_output=True, text=True, check=True).stderr
    found = re.search(r"callerPfi':\n.*used (\d+) registers.* (\d+) stack, (\d+) bytes smem", log)
    return tuple(map(int, found.groups()))


def caller(found):
    return next(each for each in found["kernels"] if each["name"] == "caller")


def test_the_editor_shows_them_and_follows_a_callee(program, start, project):
    file = program(unrelated="__device__ float broken(")
    editor = start(file, settings={"archs": []})

    def shown():
        kernel = editor.command("kernels", file)[0]
        return kernel["registers"], kernel["stack"], kernel["smem"]

    first = by_nvlink(project)
    assert shown() == first
    assert not any("linking" in label for label in editor.labels(file).values())
    assert "Linked with middle.cu, heavy.cu." in editor.hover(file, 2)
    (project / "heavy.cu").write_text(HEAVY.replace("64", "32").replace("63", "31"))
    second = by_nvlink(project)
    editor.until(lambda: shown() == second != first)


def test_check_holds_them(program, cli, project):
    program()
    registers = by_nvlink(project)[0]
    for most, status in ((registers, 0), (registers - 1, 1)):
        text = CALLER.replace(
            "__global__ void caller", f"// cuda-lsp: expect regs<={most}\n__global__ void caller"
        )
        cli("check", program(caller=text), status=status)


def test_a_callee_that_is_not_found_is_named(program, report):
    found = report(program(heavy=""), None)
    assert [each["before_linking"] for each in found["kernels"]] == [True, False]
    assert "No unit defines heavy." in found["notes"][0]
    found = report(program(twin=HEAVY), None)
    assert caller(found)["before_linking"]
    assert "Both heavy.cu and twin.cu define heavy." in found["notes"][0]


def test_what_nvcc_does_not_link_stays_unlinked(program, report):
    found = report(
        program(
            "-Xptxas=-c", caller=HEAVY.replace("float heavy", "__noinline__ float heavy") + MIDDLE + CALLER
        ),
        None,
    )
    assert caller(found)["before_linking"]
    assert "ptxas's -c" in found["notes"][0]


def test_a_program_past_the_limit_is_not_linked_in_part(program, report, monkeypatch):
    monkeypatch.setattr("cuda_lsp.workspace.linking._MAX_UNITS", 1)
    found = report(program("-dlto -dc"), None)
    assert caller(found)["before_linking"]


@pytest.mark.core
@pytest.mark.parametrize("arch", ["sm_100", *also("sm_90", "sm_120")])
def test_shared_memory_is_without_what_the_system_reserves(report, put, arch):
    found = caller(report(put("a.cu", HEAVY + MIDDLE + CALLER), arch, ["-rdc=true"]))
    assert (found["smem"], found["before_linking"]) == (36, False)


def test_nvlinks_error_is_on_the_kernel(program, report):
    found = report(
        program(caller=CALLER.replace("void caller", "void __maxnreg__(32) caller")), None, status=2
    )
    [error] = found["diagnostics"]
    assert (error["line"], error["severity"]) == (2, "error")
    assert "max regcount of 32" in error["message"]


def test_link_time_optimisation_inlines_the_callees(program, report, put):
    linked = caller(report(program("-dlto -dc"), None))
    whole = caller(report(put("../whole/a.cu", HEAVY + MIDDLE + CALLER), "sm_86"))
    assert not linked["before_linking"]
    assert (linked["registers"], linked["smem"]) == (pytest.approx(whole["registers"], abs=8), 36)
