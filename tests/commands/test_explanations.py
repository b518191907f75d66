"""What a loop costs, what holds the registers, and what fills the stack."""

import re
from collections import Counter

import pytest
from raw import ARCH, FIXTURES, Plain

pytestmark = pytest.mark.usefixtures("lean_headers")

PRODUCT = (FIXTURES / "outer_product.cu").read_text()
CAPPED = (FIXTURES / "spill_or_array.cu").read_text().partition("// Local memory")[0].replace("#inc", "//")
HOISTED = """__global__ void k(const float* in, float* out, int n, float w) {
  float sum = 0;
#pragma unroll 1
  for (int pass = 0; pass < n; ++pass) {
#pragma unroll
    for (int i = 0; i < 40; ++i) {
      float weight = w * (threadIdx.x + i);
      sum += weight * in[pass * 40 + i];
    }
  }
  out[threadIdx.x] = sum;
}
"""


def named(found, name):
    return next(each for each in found["kernels"] if each["name"] == name)


@pytest.mark.parametrize("arch", ["sm_86", "sm_120"])
@pytest.mark.live
@pytest.mark.long
def test_a_pass_its_holders_and_the_locals(report, put, arch):
    file = put("outer_product.cu")
    found, sass = report(file, arch), Plain(file, arch, disassemble=True).sass["_Z13outer_productPKfPfi"]
    kernel = named(found, "outer_product")
    [loop] = kernel["loops"]
    end = max(index for index, text in enumerate(sass) if re.match(r"@\S+ BRA|BRA\S* !?UP", text))
    body = sass[end + 1 - loop["instructions"] : end + 1]
    opcodes = Counter(re.match(r"(?:@\S+ )?(\w+)", text)[1] for text in body)
    assert Counter(name.split(".")[0] for name in Counter(loop["mix"]).elements()) == opcodes
    assert (loop["line"], loop["mix"]["FFMA"], loop["mix"]["LDS.128"]) == (12, 64, 4)

    peak = kernel["peak"]
    assert sum(each["registers"] for each in peak["holders"]) == peak["live"]
    assert peak["live"] == max(each["live_registers"] for each in kernel["lines"])
    assert sum(each["registers"] for each in peak["holders"] if each["name"] == "sums") == 64
    locals_ = [(each["name"], each["line"], each["bytes"]) for each in named(found, "two_arrays")["locals"]]
    assert locals_ == [("weights", 23, 800), ("counts", 24, 200)]


@pytest.mark.live
def test_the_hints_and_the_change_of_a_pass(start, put):
    file = put("a.cu", PRODUCT)
    editor = start(file)
    labels = editor.labels(file)
    assert labels[10] == "holds 64 regs at the peak"
    assert labels[12].startswith("per pass: 64 FFMA · 4 LDS")
    assert labels[23] == "800 B local: indexed at run time on 26"
    assert not any("fully" in label for label in labels.values())
    assert "128 operations for each thread; 32 per byte from global memory, 2 per byte" in editor.hover(
        file, 12
    )
    editor.replace(file, "i < 8; ++i", "i < 4; ++i")
    editor.idle()
    assert editor.labels(file)[12].startswith("per pass: 32 FFMA (-32) · 3 LDS (-1)")
    hover = editor.hover(file, 8)
    assert hover.index("Against the baseline") < hover.index("Occupancy:") < hover.index("Peak")
    assert not re.search(r"\b0 B\b", hover)


@pytest.mark.live
def test_the_hover_leads_to_hoisted_values(start, put):
    file = put("a.cu", HOISTED)
    hover = start(file).hover(file, 1)
    assert re.search(r"\*\*40\*\* for `weight`, from \[line 7\]\S+ hoisted out of the loop", hover)


def test_a_spill_names_its_values_and_breaks_a_term(check):
    terms = "// cuda-lsp: expect no-loop-spill, loop.FFMA>=48, loop.LDS<=0, loop<=10"
    text = CAPPED.replace("__global__", f"{terms} //! expectation\n// cuda-lsp: allow spill\n__global__")
    [broken] = check(text)
    assert re.findall(r"Expected (\S+),", broken) == ["no-loop-spill", "loop<=10"]
    outside = check(
        text.replace("1024, 2", "1024, 1").replace(", loop<=10", "").replace(" //! expectation", "")
    )
    assert outside == []


def test_spilled_values_and_a_spill_on_the_second_architecture(start, put):
    file = put(
        "a.cu", CAPPED.replace("1024, 2", "BOUNDS").replace("//lude <cstdio>", "#define BOUNDS 1024, 2")
    )
    editor = start(file)
    assert (
        "Spilled: acc"
        in next(each for each in editor.diagnostics(file) if "inside a loop" in each["message"])["message"]
    )
    other = put("b.cu", file.read_text().replace("1024, 2", "__CUDA_ARCH__ >= 900 ? 1024 : 64, 2"))
    [spill] = start(other, settings={"archs": ["sm_80", "sm_90"]}).diagnostics(other)
    assert spill["message"].startswith("Spills on sm_90")


def test_slow_paths_are_counted_apart(start, put):
    file = put("a.cu", "__global__ void k(float* p) {\n  p[0] = p[1] / p[2];\n  p[3] = sinf(p[4]);\n}\n")
    editor = start(file, settings={"lineHints": "all"})
    for line in (2, 3):
        usual, slow = map(
            int, re.match(r"(\d+) instr · (\d+) on a slow path", editor.labels(file)[line]).groups()
        )
        assert usual < 45 < slow
    assert "Slow path" in editor.hover(file, 3)
    assert "array or struct" not in editor.hover(file, 3)


def test_only_copies_of_the_body_count_as_unrolling(start, put):
    file = put(
        "a.cu",
        """__global__ void k(float* p, int n) {
  float a = 0, b = 0;
  _Pragma("unroll 1") for (int k = 0; k < 64; ++k) {
    a = a * b + float(2 * k);
    b = b * a + 1;
  }
  _Pragma("unroll 1") for (int k = 0; k < n; k++) { p[k++] = a; p[k] = b; }
  _Pragma("unroll 2") for (int k = 0; k < n; ++k) p[k] = p[n + k] * 3;
}
""",
    )
    labels = start(file).labels(file)
    assert ["unrolled" in labels[line] for line in (3, 7)] == [False, False]
    assert labels[8].endswith("unrolled ×2")


def test_a_recursive_kernel_shows_no_bound(start, put):
    file = put("callee_spills.cu")
    assert "stack ≥" in start(file).labels(file)[4]


def test_the_next_step_keeps_the_block_and_can_be_reached(start, put):
    file = put("a.cu", PRODUCT + "__global__ void __launch_bounds__(1024) k(int* p) { *p = 1; }\n")
    editor = start(file, settings={"archs": ["sm_86"]})
    assert "67%" in editor.hover(file, 31)
    assert "Next step" not in editor.hover(file, 31)
    tight = put("b.cu", PRODUCT.replace("(256)", "(512)"))
    editor.open(tight)
    editor.idle()
    assert "limited by registers" in editor.hover(tight, 8)
    assert "Next step" not in editor.hover(tight, 8)  # a second block would leave 64, which the sums take


def test_a_wgmma_is_on_its_own_line(cli, put):
    put(
        "a.cu",
        """__global__ void k(float* p, unsigned long a, unsigned long b, int n) {
  float d[4] = {};
  for (int i = 0; i < n; ++i) {
    asm volatile("wgmma.fence.sync.aligned;");
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(a + i), "l"(b));
    asm volatile("wgmma.commit_group.sync.aligned;");
    asm volatile("wgmma.wait_group.sync.aligned 0;");
  }
  p[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
}
""",
    )
    stretches = cli("sass", "a.cu", "--arch", "sm_90a").stdout.split("// a.cu:")
    assert {each.split()[0] for each in stretches if "HGMMA.64x8x16" in each} == {"5"}


def test_a_librarys_kernel_is_shown_on_the_struct_and_the_launch(start, put, tmp_path, cli):
    (library := tmp_path / "library/include").mkdir(parents=True)
    (library / "run.cuh").write_text(
        "__device__ inline void put(float* p, float x) { p[threadIdx.x] = x * x; }\n"
        "template <class Op> __global__ void run(float* p) { Op::work(p); }\n"
        "template <class Op> void launch(float* p) { run<Op><<<1, 32>>>(p); }\n"
    )
    file = put(
        "a.cu",
        "#include <run.cuh>\nstruct Mine "
        "{\n  static __device__ void work(float* p) {\n    put(p, p[9]);\n  }\n};\n"
        "void host(float* p) { launch<Mine>(p); }\n",
    )
    editor = start(file, settings={"flags": [f"-I{library}"]})
    assert list(editor.kernels(file)) == [2, 7]
    assert re.search(
        r"// a.cu:4 .*\n( .*\n)*//   run.cuh:1 ", editor.command("listing", file, line=1)["text"]
    )


def test_instances_are_told_apart_by_name(start, put, cli):
    long = "AVeryLongNameThatLeavesNoRoomForWhatComesAfterItInTheTable"
    file = put(
        "a.cu",
        f"struct {long};\ntemplate <class T, int ROWS, bool EDGE = false>\n__global__ void k(int* p) "
        f"{{ *p = ROWS; }}\n"
        + "".join(f"template __global__ void k<{long}, {rows}>(int*);\n" for rows in (64, 128)),
    )
    assert "`ROWS=128`" in start(file).hover(file, 3)
    assert re.findall(r"^k with (\d+)", cli("report", file, "--arch", ARCH).stdout, re.M) == ["128", "64"]


def test_twins_are_told_apart_by_the_parameter_that_they_are_passed_as(report, put):
    file = put(
        "a.cu",
        """struct Ring { int slots[16], at; };
__device__ void push(int x, Ring& one, Ring& other) {
  one.slots[one.at++ & 15] = x;
  other.slots[other.at++ & 15] = x + 1;
}
__global__ void k(Ring* rings, int n) {
  Ring first = rings[0];
  Ring second = rings[1];
  _Pragma("unroll 1") for (int i = 0; i < n; ++i) push(i, second, first);
  rings[2] = first, rings[3] = second;
}
""",
    )
    found = report(file)["diagnostics"]
    causes = [re.match(r"(\w+) takes .* on line (\d)", each["message"]).groups() for each in found]
    assert causes == [("first", "4"), ("second", "3")]
