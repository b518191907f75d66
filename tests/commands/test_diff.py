"""`diff` lists every kernel that a change reached, and no other."""

import json

import pytest
from repository import commit

KERNEL = "__global__ void scale(float* data) { data[threadIdx.x] *= FACTOR; }\n"
THREE, FIVE = "#define FACTOR 3\n", "#define FACTOR 5\n"
GLOBALS = """__device__ float low, high;
__global__ void set(float a, float b) { low = a; high = b; }
__global__ void get(float* data) { data[threadIdx.x] = low; }
"""
NAMESAKES = """__global__ void fill(float* data) { data[0] = 1; }
namespace { __global__ __attribute__((used)) void fill(float* data) { data[1] = 2; } }
"""
CALLS = "__device__ float relu(float x)BODY\n__global__ void k(float* p) { *p = relu(*p); }\n"
CALLEE = CALLS.replace("BODY", " { return x * 3; }").replace("__device__", "__device__ __noinline__")
LAMBDAS = """template <class F> __global__ void apply(float* data, F f) { *data = f(*data); }
void start(float* data) {
  // setup
  apply<<<1, 32>>>(data, [] __device__(float x) { return x * 3; });
  apply<<<1, 32>>>(data, [] __device__(float x) { return x + 5; });
}
"""


@pytest.fixture
def diff(cli, put, project):
    def run(before, after, *flags):
        for name, text in before.items():
            put(name, text)
        commit(project)
        for name, text in after.items():
            put(name, text) if text else (project / name).unlink()
        found = json.loads(cli("diff", "--json", "--arch", "sm_80", "--", *flags).stdout)
        return [f"{each['name']} {each['change']}" for each in found["kernels"]], found["identical"]

    return run


@pytest.mark.parametrize(
    ("include", "flag"),
    [("", "-include=inc/f.h"), ("#include <f.h>\n", "-Iinc"), ('#define F "f.h"\n#include F\n', "-Iinc")],
)
def test_a_header_is_followed_however_it_is_reached(lean_headers, diff, include, flag):
    assert diff({"k.cu": include + KERNEL, "inc/f.h": THREE}, {"inc/f.h": FIVE}, flag) == (
        ["scale changed"],
        0,
    )


def test_the_base_has_a_deleted_header_that_hid_another(lean_headers, diff):
    before = {"src/k.cu": '#include "f.h"\n' + KERNEL, "src/f.h": THREE, "inc/f.h": FIVE}
    assert diff(before, {"src/f.h": None}, "-Iinc") == (["scale changed"], 0)


@pytest.mark.parametrize(
    ("text", "old", "new", "flags", "expected"),
    [
        (GLOBALS, "= low;", "= high;", [], (["get changed"], 1)),
        (GLOBALS, "__device__ ", "__device__ int added;\n__device__ ", [], ([], 2)),
        (NAMESAKES, "= 2", "= 3", [], (["fill changed"], 1)),
        (CALLS.replace("BODY", ";"), "relu", "gelu", ["-rdc=true"], (["k changed"], 0)),
        (CALLEE, "* 3", "* 5", ["-rdc=true"], (["k changed"], 0)),
    ],
)
@pytest.mark.long
def test_code_is_compared_by_what_it_refers_to(lean_headers, diff, text, old, new, flags, expected):
    assert diff({"k.cu": text}, {"k.cu": text.replace(old, new)}, *flags) == expected


@pytest.mark.long
def test_renumbered_lambdas_are_the_same_kernels(diff):
    after = LAMBDAS.replace("// setup", "[](float x) { return x / 2; }(1);")
    assert diff({"k.cu": LAMBDAS}, {"k.cu": after}, "--extended-lambda") == ([], 2)
