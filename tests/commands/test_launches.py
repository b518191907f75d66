"""Each `//! words` marks a `launch` error with those words. They match one to one, so a false alarm fails.

The limits are those that an H200's driver held such launches to.
"""

import re

import pytest
from raw import FIXTURES

from cuda_lsp.analysis.host_symbols import device_symbols

pytestmark = pytest.mark.usefixtures("no_lines")

WIDE = (FIXTURES / "too_many_registers.cu").read_text().partition("constexpr")[0]
HEAD = """\
#define KERNEL(name) __global__ void name(int* p) { extern __shared__ int s[]; *p = s[*p]; }
#define ALLOW(kernel, bytes) cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)
"""


def errors_in(found):
    return {each["line"]: each["message"] for each in found["diagnostics"] if each["code"] == "launch"}


def blocks_in(found):
    return {each["name"]: each["occupancy"] and each["occupancy"]["block"] for each in found["kernels"]}


@pytest.fixture
def check(report, put):
    def run(text, arch="sm_90", flags=()):
        found = report(put("marked.cu", text), arch, flags)
        lines = enumerate(text.split("\n"), 1)
        marks = {n: words for n, line in lines for words in re.findall(r"//! (.*)", line)}
        errors = errors_in(found)
        assert not any("Launches" in note for note in found["notes"]), found["notes"]
        assert {n: marks[n] if marks.get(n, "?") in said else said for n, said in errors.items()} == marks
        return found

    return run


@pytest.mark.core
@pytest.mark.long
def test_sizes_fail_only_when_certain(check):
    check(
        WIDE
        + HEAD
        + """
#ifdef __CUDA_ARCH__
#define PASS 512
#else
#define PASS 128
#endif
enum { kWarps = 16 };
struct Tile { static constexpr int N = 2048; float a[256][256]; };
void change(int& n);
int limit();
static KERNEL(plain)
__global__ void __launch_bounds__(128) bounded(int* p) { *p = 1; }
__global__ void bounded(float* p);
namespace other { __global__ void bounded(int* p); }
template <int N> __global__ void __launch_bounds__(N) sized(int* p) { *p = N; }
void constants(float* f, int* p, int n) {
  wide<<<n, 256>>>(f, f, n);
  wide<<<n, kWarps * 32>>>(f, f, n); //! 512 threads of 255 registers
  dim3 block(16, 32);
  wide<<<n, block>>>(f, f, n); //! at most 256 threads fit
  block.y = 2;
  wide<<<n, block>>>(f, f, n);
  int passed = 512;
  change(passed);
  wide<<<n, passed>>>(f, f, n);
  wide<<<n, PASS>>>(f, f, n);
  plain << <n, Tile::N >> > (p); //! 2048 threads
  plain<<<n, 32, sizeof(Tile)>>>(p); //! 262,144 bytes
  plain<<<dim3(65536, 65535), dim3(n, 1, 64)>>>(p);
  plain<<<dim3(1, 65536), 32>>>(p); //! grid's y is 65,536
  plain<<<1, dim3(n, 1, 65)>>>(p); //! block's z is 65
  plain<<<n / 8 * 0, 32>>>(p); //! grid's x is 0
  bounded<<<n, 128>>>(p);
  bounded<<<n, 129>>>(p); //! the 128 of its __launch_bounds__
  bounded<<<n, 129>>>(f);
  other::bounded<<<n, 129>>>(p);
  sized<64><<<n, 128>>>(p); //! the 64 of
  sized<256><<<n, 128>>>(p);
}
template <int Threads> void start(int* p) {
  if constexpr (Threads < 0) plain<<<1, 4096>>>(p);
  else plain<<<1, Threads>>>(p); //! 1025 threads
}
template <class Kernel> void wrapped(Kernel kernel, int threads, int* p) {
  kernel<<<1, threads>>>(p); //! the 32 of
}
void callers(int* p) { start<32>(p), start<1025>(p), wrapped(sized<32>, 64, p), wrapped(sized<64>, 64, p); }
inline void uncalled(int* p) { plain<<<1, 1026>>>(p); } //! 1026 threads
void branches(int* p, int n) {
  const int threads = 2048;
  if (threads <= 1024) plain<<<1, threads>>>(p);
  if (threads <= limit()) plain<<<1, threads>>>(p);
  int blocks = 0;
  if (n > 0) blocks = limit();
  plain<<<blocks, 32>>>(p);
  if (n > 0) limit();
}
void after_a_loop(int* p) {
  for (int i = 0; i < 4096; ++i) p[i] = limit();
  plain<<<1, 4096>>>(p); //! 4096 threads
}
void runtime(void** args, int* p) {
  cudaLaunchKernel((void*)plain, 1, 1024, args, 0, 0);
  cudaLaunchKernel(plain, 1, 2048, args); //! 2048 threads
  ::cudaLaunchCooperativeKernel((void*)sized<64>, 1, 65, args, 0, 0); //! the 64 of
  cudaLaunchConfig_t config = {};
  config.gridDim = 1, config.blockDim = 128;
  cudaLaunchKernelEx(&config, sized<256>, p);
  cudaLaunchKernelEx(&config, sized<64>, p); //! the 64 of
}
""",
        flags=["--default-stream=per-thread"],
    )


def test_shared_memory_needs_the_opt_in_for_that_very_kernel(check, put, project):
    put("vendor/allow.h", "template <class K> void allow(K kernel, int bytes) { ALLOW(kernel, bytes); }\n")
    put("prepare.cu", HEAD + "__global__ void shared(int*);\nvoid prepare() { ALLOW(shared, 65536); }\n")
    check(
        HEAD
        + """#include <allow.h>
KERNEL(bare) KERNEL(shared) KERNEL(raised) KERNEL(low) KERNEL(refused) KERNEL(helped) KERNEL(passed)
KERNEL(listed) KERNEL(unknown)
void elsewhere(void (*kernel)(int*));
void (*table[])(int*) = {listed};
void go(int* p, int n) {
  bare<<<1, 32, 48 * 1024>>>(p);
  bare<<<1, 32, 48 * 1024 + 1>>>(p); //! nothing raises
  shared<<<1, 32, 65536>>>(p);
#ifndef __CUDA_ARCH__
  ALLOW(raised, 163 * 1024), ALLOW(low, 60000), ALLOW(refused, 200 * 1024), ALLOW(unknown, n);
#endif
  raised<<<1, 32, 163 * 1024>>>(p);
  low<<<1, 32, 60001>>>(p); //! allows 60,000
  refused<<<1, 32, 65536>>>(p); //! which is refused
  allow(helped, 65536), elsewhere(passed);
  helped<<<1, 32, 65536>>>(p), passed<<<1, 32, 65536>>>(p), listed<<<1, 32, 65536>>>(p);
  unknown<<<1, 32, 163 * 1024 + 1>>>(p); //! can have 166,912
}
void for_hopper(int* p) { unknown<<<1, 32, 200 * 1024>>>(p); }
void dispatch(int* p, int capability) { if (capability >= 90) for_hopper(p); }
""",
        "sm_80",
        ["-isystem", project / "vendor"],
    )


def test_clusters_and_fixed_blocks(check):
    found = check(
        HEAD
        + """KERNEL(plain) KERNEL(large)
__global__ void __cluster_dims__(2, 1, 1) pairs(int* p) { *p = 1; }
__global__ void __launch_bounds__(128, 1, 2) ranked(int* p) { *p = 1; }
__global__ void __block_size__((256, 1, 1), (2, 1, 1)) fixed(int* p) { *p = 1; }
#define CLUSTER(kernel, blocks, size) { \\
  cudaLaunchAttribute a = {cudaLaunchAttributeClusterDimension}; \\
  a.val.clusterDim = {size, 1, 1}; \\
  cudaLaunchConfig_t config = {blocks, 32, 0, 0, &a, 1}; \\
  cudaLaunchKernelEx(&config, kernel, p); }
void go(int* p) {
  pairs<<<4, 32>>>(p);
  pairs<<<3, 32>>>(p); //! no multiple
  CLUSTER(pairs, 8, 2) CLUSTER(plain, 8, 8) CLUSTER(ranked, 8, 2)
  CLUSTER(pairs, 8, 4) //! __cluster_dims__ is 2
  CLUSTER(plain, 3, 2) //! no multiple
  CLUSTER(plain, 9, 9) //! NonPortable
  CLUSTER(ranked, 8, 4) //! allows 2
  cudaFuncSetAttribute(large, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  CLUSTER(large, 16, 16)
  fixed<<<3, 1>>>(p), fixed<<<3, 256>>>(p);
  fixed<<<3, 128>>>(p); //! __block_size__ is 256
}
"""
    )
    assert blocks_in(found)["fixed"] == 256


def test_each_instance_has_its_own_block(check, put, project):
    library = "template <int N> __global__ void lib(int* p) { *p = N; }\n"
    put("vendor/lib.h", library + "inline void run(int* p) { lib<1><<<1, 96>>>(p), lib<1><<<0, 96>>>(p); }\n")
    text = """#include <lib.h>
constexpr int kFew = 2;
template <int N> __global__ void fill(int* p) { extern __shared__ int s[]; *p = s[N]; }
template <class F> __global__ void apply(F f) { f(); }
template <class F> __global__ void twice(F f) { f(); }
namespace { __global__ void hidden(int* p) { *p = 1; } }
extern "C" __global__ void plain_c(int* p) { *p = 1; }
__global__ void __launch_bounds__(512) bounded(int* p) { *p = 1; }
__global__ void __launch_bounds__(256) by_device(int* p) { *p = 1; }
__global__ void __launch_bounds__(128) hold(unsigned* p) {
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 512;" :: "r"(*p));
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 512;" :: "r"(*p));
}
void go(int* p, int n) {
  size_t bytes = 160 * 1024;
  cudaFuncSetAttribute(fill<8>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  fill<kFew><<<n, 32>>>(p), fill<8><<<n, 384, bytes>>>(p), fill<9><<<n, n>>>(p);
  hidden<<<1, 64>>>(p), plain_c<<<1, 160>>>(p), bounded<<<1, n>>>(p), run(p);
  apply<<<1, 192>>>([=] __device__() { *p = 1; });
  twice<<<1, 224>>>([=] __device__() { *p = 2; }), twice<<<1, 288>>>([=] __device__() { *p = 3; });
  cudaDeviceGetAttribute(&n, cudaDevAttrComputeCapabilityMajor, 0);
  if (n > 10) by_device<<<1, 512>>>(p);
  else by_device<<<1, 128>>>(p);
}
"""
    flags = ["--extended-lambda", "-rdc=true", "-isystem", project / "vendor"]
    found = check(text, "sm_100a", flags)
    occupancies = {re.sub(r"<go.*", "", each["name"]): each["occupancy"] for each in found["kernels"]}
    assert {name: each and each["block"] for name, each in occupancies.items()} == {
        "fill<2>": 32,
        "fill<8>": 384,
        "fill<9>": None,
        "hidden": 64,
        "plain_c": 160,
        "bounded": 512,
        "apply": 192,
        "twice": None,
        "by_device": 128,
        "hold": 128,
        "lib<1>": 96,
    }
    assert occupancies["fill<8>"]["blocks_per_sm"] == 1
    assert (occupancies["hold"]["blocks_per_sm"], occupancies["hold"]["limiters"]) == (1, ["tensor memory"])


def test_a_private_kernel_is_not_taken_for_its_namesake():
    private, public = "_ZN30_GLOBAL__N__6d317a1e_4_a_cu_ck1kEPf", "_Z1kPf"
    assert device_symbols({public, "_ZN12_GLOBAL__N_11kEPf"}, {private}) == {
        "_ZN12_GLOBAL__N_11kEPf": private
    }


def test_a_failed_host_pass_leaves_the_bounds(report, put):
    text = """__global__ void __launch_bounds__(128) k(int* p) { *p = 1; }
void go(int* p) { k<<<1, 2048>>>(p); }
#ifndef __CUDA_ARCH__
#error only on the host
#endif
"""
    found = report(put("a.cu", text))
    assert (errors_in(found), blocks_in(found)) == ({}, {"k": 128})
    assert re.fullmatch(r"Launches are not known: .*only on the host.*", *found["notes"])


@pytest.mark.long
def test_the_last_launches_serve_until_the_unsaved_texts_are_known(start, put, rigged):
    text = (
        HEAD
        + """static KERNEL(k)
__global__ void __launch_bounds__(256) bounded(int* p) { *p = 1; }
void go(int* p) {
  bounded<<<1, 256>>>(p), ALLOW(k, 128 * 1024);
  k<<<1, 64, 128 * 1024>>>(p);
  k<<<0, 64, 128 * 1024>>>(p);
}
"""
    )
    file = put("a.cu", text)
    editor = start(file, settings={"archs": ["sm_80", "sm_86"]})

    def errors():
        return [(each["range"]["start"]["line"] + 1, each["message"]) for each in editor.diagnostics(file)]

    [(line, message), (_, everywhere)] = errors()
    assert line == 7 and message.startswith("This launch fails on sm_86. The block needs 131,072")
    assert everywhere == "This launch fails on sm_80 and sm_86. The grid's x is 0."
    held = rigged.folder / "held"
    held.touch()
    rigged.fault("cudafe++", f"while [ -f {held} ]; do sleep 0.05; done")
    edited = text.replace("64, 128 * 1024", "128, 1024").replace("<<<0", "<<<1").replace("256", "128")
    editor.edit(file, "\n" + edited)
    editor.until(lambda: "Stale:" not in editor.hover(file, 4))
    # The old launch of 256 threads is over the new bound, but that is no error of either text.
    editor.until(lambda: [line for line, said in errors() if said.endswith("is 0. (stale)")] == [9])
    assert 7 not in dict(errors())
    assert re.search(r"1 block of 64 threads .*\[line 8\].*earlier text", editor.hover(file, 4))
    held.unlink()
    editor.idle()
    assert errors() == []
    assert re.search(r"16 blocks of 128 threads", editor.hover(file, 4))
