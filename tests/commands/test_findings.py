"""Each diagnostic is on the right line, and only there."""

import re

import pytest
from raw import ARCH, FIXTURES, Plain

CAPPED = (FIXTURES / "spill_or_array.cu").read_text().partition("// Local memory from a run-time")[0]


@pytest.mark.parametrize(
    ("name", "arch", "expected"),
    [
        ("spill_or_array.cu", "sm_90", {"spill": [8, 9, 12, 16], "local-memory": [21]}),
        ("host_only.cu", ARCH, {}),
        ("device_functions.cu", ARCH, {}),
        ("debug_or_release.cu", "sm_86", {"reload": [7]}),
        ("callee_spills.cu", ARCH, {"compile": [4]}),
        ("hidden_costs.cu", ARCH, {"fp64": [2], "division": [3]}),
        ("hidden_costs.cu", "sm_120", {"fp64": [2], "division": [3]}),
        ("advisory.cu", "sm_90a", {"advisory": [5, 19]}),
        ("too_many_registers.cu", "sm_90", {"spill": [5, 6, 8, 10], "launch": [17]}),
    ],
)
@pytest.mark.long
def test_fixtures(report, name, arch, expected):
    found = {}
    for each in report(FIXTURES / name, arch)["diagnostics"]:
        found.setdefault(each["code"], []).append(each["line"])
    assert found == expected


def test_ignored_bounds_and_an_adjusted_cap_are_advisories(figures_only, check):
    messages = check(
        "__global__ void\n__launch_bounds__(1024, 2) //! advisory\nk(int* p) { *p = 1; }\n", "sm_86"
    )
    assert "launch_bounds" in messages[0]
    assert "24" in check("__global__ void k(int* p) { *p = 1; } //! advisory\n", flags=["-maxrregcount=8"])[0]


def test_setmaxnreg_is_flagged_only_where_it_was_dropped(lean_headers, check):
    check(
        """__global__ void __launch_bounds__(384, 1) kept(float* p) {
  if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  p[threadIdx.x] = 1;
}
__global__ void dropped(float* p) {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 40;"); //! advisory
  p[threadIdx.x] = 1;
}
""",
        "sm_90a",
    )


def test_fp64_only_for_accidents(check):
    check("""typedef double real;
__global__ void k(float* f, double* d, real scale, int n) {
  f[0] = f[1] * 0.3 + f[2]; //! fp64
  f[3] = f[4] * 0.3f;
  f[5] = (double)f[6] * 0.3 + f[7];
  f[8] = f[9] * scale + 0.3;
  d[0] = f[10] * 0.3;
  double sum = f[11] * 0.7;
  f[12] = sum * 0.3 + f[13];
  f[14] = 0.3;
  f[15] = f[16] * (float)(1.0 / 3.0);
  if (f[17] * 1.1 > f[18]) f[19] = 0; //! fp64
}
__global__ void widened_once(float* f) {
  float x = f[0];
  f[1] = x * 0.1; //! fp64
  f[2] = sqrt(2.1 * x); //! fp64
  f[3] = pow(x, 2); //! fp64
  f[4] = sin(x * 2.0); //! fp64
  f[5] = pow(x, 2.5f) + x * 2.0f;
}
""")


def test_division_only_where_it_calls(lean_headers, check):
    check("""__global__ void k(long long* l, int* i, float* f) {
  l[0] = l[1] % l[2]; //! division
  l[3] = l[4] / 7;
  i[0] = i[1] / i[2];
  f[0] = f[1] / f[2];
}
__global__ void beside(const float* in, float* out, long long columns) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  float value = in[i] / 3.0f;
  long long row = i / columns; //! division
  out[row] = value;
}
""")


def test_local_memory_only_for_the_users_own_data(check):
    check("""#include <cassert>
#include <cstdio>
__device__ __noinline__ float many(float4 a, float4 b, float4 c) { return a.x * b.y + c.z; }
__device__ __noinline__ void set(int* out, int* from) { *out = *from; }
__global__ void scalar(int* p) { int value = p[2]; set(&value, p); set(p, &value); p[1] = value; }
__global__ void quiet(float* f, double* d, float4* v) {
  f[0] = tanf(f[1]) + cosf(f[2]);
  d[0] = sin(d[1]);
  printf("%d %f %p\\n", threadIdx.x,
         f[3], d);
  assert(f[4] > 0);
  f[5] = many(v[0], v[1], v[2]);
}
__global__ void indexed(float* f, int n) {
  float table[64]; //! local-memory
  for (int i = 0; i < n; ++i) table[i & 63] = f[i];
  f[0] = table[n & 63];
}
""")


def test_one_diagnostic_for_each_object_names_its_cause(lean_headers, check):
    messages = check("""struct Curve { float gain[200]; int count; };
__device__ __noinline__ float at(const Curve& curve, int i) { return curve.gain[i % curve.count]; }
__global__ void copied(float* out, const Curve curve) { //! local-memory
  *out = at(curve, threadIdx.x);
}
__global__ void in_place(float* out, const __grid_constant__ Curve curve) { *out = at(curve, threadIdx.x); }
__global__ void written(float* out, Curve curve, int n) { //! local-memory
  curve.gain[n] = 0;
  *out = curve.gain[threadIdx.x];
}
__device__ int most(const int* in, int n) {
  int bins[16] = {}; //! local-memory
  for (int k = 0; k < n; ++k) bins[in[k] & 15] += 1;
  return bins[n & 15];
}
__global__ void twice(int* p) { p[0] = most(p, p[1]) + most(p + 64, p[2]); }
__global__ void allowed_on_a_use(int* p) {
  int bins[16] = {};
  bins[p[0] & 15] = 1;
  *p = bins[p[1] & 15]; // cuda-lsp: allow local-memory
}
""")
    assert "curve takes 804 B" in messages[0]
    assert ["__grid_constant__" in each for each in messages] == [True, False, False]
    assert "bins takes 64 B of local memory. It is indexed at run time on line 13" in messages[2]


def test_registers_that_callees_save_are_no_spills(lean_headers, check):
    check("""struct Shape { __device__ virtual float area() const = 0; };
#define ON_GPU __device__
struct Disc : Shape { float r; ON_GPU Disc(float r) : r(r) {} ON_GPU float area() const { return r * r; } };
struct Line : Shape { float w; ON_GPU Line(float w) : w(w) {} ON_GPU float area() const { return w; } };
__global__ void measure(float* p) {
  Disc disc(p[0]); //! local-memory
  Line line(p[1]); //! local-memory
  const Shape* shape = p[2] > 0 ? static_cast<const Shape*>(&disc) : &line;
  *p = shape->area();
}
""")


@pytest.mark.parametrize(("arch", "mark"), [("sm_75", "//! stub"), ("sm_80", "")])
def test_stubs(check, arch, mark):
    check(
        """#include <cstdio>
__global__ void traps(int* p) { MARK
#if __CUDA_ARCH__ >= 800
  *p = 1;
#else
  printf("no code for %d\\n", __CUDA_ARCH__);
  __trap();
#endif
}
__global__ void empty(int* p) { MARK
#if __CUDA_ARCH__ >= 800
  *p = 1;
#endif
}
__global__ void checked(int* p) {
#if 1
  if (*p < 0) __trap();
#endif
}
__global__ void meant() {}
""".replace("MARK", mark),
        arch,
    )


def test_allow_covers_a_line_or_a_kernel(lean_headers, check):
    check(
        CAPPED.replace("__global__", "// cuda-lsp: allow spill\n__global__")
        + """__global__ void k(float* f) {
  f[0] = f[1] * 0.3; // cuda-lsp: allow fp64
  // cuda-lsp: allow division, fp64
  f[2] = f[3] * 0.7;
  f[4] = f[5] * 0.9; //! fp64
}
// cuda-lsp: allow spills //! expectation
"""
    )


def test_expectations(figures_only, check):
    messages = check("""// cuda-lsp: expect no-spill, regs<=32, smem<=1KB, stack<=0, occupancy>=50
__global__ void __launch_bounds__(256) holds(int* p) { *p = 1; }
// cuda-lsp: expect smem<=100 //! expectation
template <int N>
__global__ void some(int* p) { __shared__ int s[N]; s[*p] = 1; __syncthreads(); *p = s[0]; }
template __global__ void some<2>(int*);
template __global__ void some<64>(int*);
// cuda-lsp: expect registers<=32 //! expectation
__global__ void misspelt(int* p) { *p = 1; }
// cuda-lsp: expect occupancy>=10 //! expectation
__global__ void unknown(int* p) { *p = 1; }
// cuda-lsp: expects no-spill //! expectation
__global__ void verb(int* p) { *p = 1; }
// cuda-lsp: expect no-spill //! expectation
void host() {}
""")
    assert "some<64> uses 256 B of smem" in messages[0]


def test_too_much_shared_memory_keeps_the_figures(figures_only, report):
    file = FIXTURES / "too_much_shared.cu"
    found = report(file, status=2)
    assert {kernel["mangled"] for kernel in found["kernels"]} == Plain(file).kernels.keys() != set()
    assert [(each["line"], each["severity"]) for each in found["diagnostics"]] == [(4, "error")]


@pytest.mark.long
def test_under_separate_compilation_what_a_callee_saves_is_counted_in_its_caller(report, put):
    found = report(file := put("callee_spills.cu"), ARCH, ["-rdc=true"])
    spilled = int(re.search(r"_Z5pathsi\n.*frame, (\d+) bytes", Plain(file, flags=["-rdc=true"]).log)[1])
    assert found["kernels"][0]["spill_with_callees"] == spilled > 0
    assert found["diagnostics"] == []
