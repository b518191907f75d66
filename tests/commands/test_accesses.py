"""Sectors and wavefronts, against what Nsight Compute measured on an H100."""

import csv
import re
from collections import defaultdict
from pathlib import Path

import pytest
import random_accesses
from marks import also
from raw import ARCH

DATA = Path(__file__).parent.parent / "data"
COLUMN = """__global__ void k(const float* in, float* out, const int* index) {
  __shared__ float tile[32][32];
  tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 32 + threadIdx.x];
  __syncthreads();
  out[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
"""


def ratios(found):
    """Cost over ideal for each kernel, line and space, or None."""
    accesses = defaultdict(list)
    for kernel in found["kernels"]:
        for each in kernel["accesses"]:
            accesses[kernel["mangled"], each["line"], each["space"]].append((each["cost"], each["ideal"]))
    return {
        key: None if (None, None) in own else sum(each[0] for each in own) / sum(each[1] for each in own)
        for key, own in accesses.items()
    }


@pytest.mark.parametrize("arch", ["sm_90", *also("sm_75", "sm_86", "sm_100", "sm_120")])
def test_each_line_is_as_measured(report, put, arch):
    """Other architectures have other code for the same addresses."""
    found = ratios(report(put("access.cu", (DATA / "access.cu").read_text()), arch))
    rows = csv.DictReader((DATA / "h100_access.csv").read_text().splitlines())
    measured = {
        (row["kernel"], int(row["line"]), row["space"]): pytest.approx(
            int(row["cost"]) / int(row["ideal"]), 0.05
        )
        for row in rows
        if row["file"] == "access.cu"
    }
    gather = "_Z9global_1dPKfPKiPfi", 16, "global"
    assert {key: found.get(key, "missing") for key in measured} == measured | {gather: None}


@pytest.mark.long
def test_random_kernels_are_as_measured(report, put):
    """The table has the sums of each access that was one instruction, and that no whole warp skipped."""
    rows = list(csv.DictReader((DATA / "h100_random_accesses.csv").read_text().splitlines()))
    seeds = sorted({int(row["seed"]) for row in rows})
    kernels = {
        each["name"]: each for each in report(put("a.cu", random_accesses.program(seeds)), "sm_90")["kernels"]
    }
    found, measured = {}, {}
    for row in rows:
        kernel, key = kernels[f"k{row['seed']}"], (row["seed"], row["space"])
        own = [
            each
            for each in kernel["accesses"]
            if (each["line"], each["space"]) == (kernel["line"] + 1, key[1])
        ]
        if len(own) == 1 and own[0]["cost"]:
            names = ("cost", "ideal") if row["space"] == "global" else ("cost",)
            found[key] = [own[0][name] for name in names]
            measured[key] = pytest.approx([int(row[name]) / int(row["requests"]) for name in names], 0.05)
    assert found == measured
    assert len(found) > 0.9 * len(rows)


@pytest.mark.usefixtures("lean_headers")
class TestTheBlock:
    def worst(self, report, file, *options):
        [kernel] = report(file, ARCH, (), *options)["kernels"]
        return [
            each["cost"] for each in kernel["accesses"] if each["line"] == 5 and each["space"] == "shared"
        ]

    def test_without_a_shape_no_figure_is_made_up(self, report, put):
        assert self.worst(report, put("a.cu", COLUMN)) == [None]

    def test_the_hover_then_says_how_to_give_one(self, start, put):
        file = put("a.cu", COLUMN)
        assert "// cuda-lsp: block X,Y" in start(file).hover(file, 5)

    def test_the_option_and_the_comment_give_it(self, report, put):
        assert self.worst(report, put("a.cu", COLUMN), "--block", "32,8") == [32]
        commented = COLUMN.replace("index) {", "index) {  // cuda-lsp: block 8,32")
        assert self.worst(report, put("a.cu", commented)) == [8]

    def test_a_launch_comes_first(self, report, put):
        launched = COLUMN + "void run() { k<<<1, dim3(16, 16)>>>(0, 0, 0); }\n"
        assert self.worst(report, put("a.cu", launched), "--block", "32,8") == [16]

    def test_a_bad_shape_is_refused(self, cli, report, put):
        assert "block" in cli("report", put("a.cu", COLUMN), "--block", "32x", status=2).stderr
        found = report(put("a.cu", "// cuda-lsp: block wide\n" + COLUMN))["diagnostics"]
        assert (found[0]["line"], found[0]["code"]) == (1, "expectation")


def test_expectations(lean_headers, cli, put):
    cases = [
        ("coalesced, conflict<=32", "threadIdx.y * 32 + threadIdx.x", None),
        ("no-conflict", "threadIdx.x", "32-way conflict"),
        ("sectors<=2x", "2 * threadIdx.x", None),
        ("coalesced", "2 * threadIdx.x", "8 sectors, 4 needed"),
        ("sectors<=8x", "index[threadIdx.x]", "not known"),
    ]
    kernels = [
        f"// cuda-lsp: block 32,8\n// cuda-lsp: expect {terms}\n"
        + COLUMN.replace("in[threadIdx.y * 32 + threadIdx.x]", f"in[{source}]").replace(" k(", f" k{number}(")
        for number, (terms, source, _) in enumerate(cases)
    ]
    put("a.cu", kernels[0] + kernels[2])
    assert "0 failures" in cli("check", "--arch", ARCH).stdout
    put("a.cu", "".join(kernels))
    printed = cli("check", "--arch", ARCH, status=1).stdout
    errors = {int(line) // 8: text for line, text in re.findall(r"a\.cu:(\d+): error: (.*)", printed)}
    failures = {number: failure for number, (_, _, failure) in enumerate(cases) if failure}
    assert errors.keys() == failures.keys()
    assert [each for number, each in failures.items() if each not in errors[number]] == []


@pytest.mark.usefixtures("lean_headers")
def test_the_report_and_the_listing_show_them(cli, put):
    file = put("a.cu", "// cuda-lsp: block 32,8\n" + COLUMN)
    assert "32-way conflict" in cli("report", file, "--arch", ARCH).stdout
    listing = cli("sass", file, "--arch", ARCH).stdout.splitlines()
    assert "32-way conflict" in next(line for line in listing if " LDS" in line)
    assert "4 sectors, 4 needed" in next(line for line in listing if " LDG" in line)


def test_a_long_loop_whose_exit_is_a_call(lean_headers, start, put):
    """Before sm_90, ptxas leaves such a loop by a CALL to a label."""
    file = put(
        "a.cu",
        """__global__ void __launch_bounds__(32) k(float* p, int n) {
  float x = 0;
  for (int j = 0; j < n; ++j) {
    x += p[threadIdx.x * 8 + j * 256];
    _Pragma("unroll") for (int i = 0; i < 600; ++i) x = x * x + i;
  }
  p[threadIdx.x] = x;
}
""",
    )
    editor = start(file)
    assert "CALL" in (hover := editor.hover(file, 3)) and "function that it calls" not in hover
    assert editor.labels(file)[4] == "32 sectors, 4 needed"


def test_a_divisor_leaves_waste_in_doubt_only_where_it_parts_the_lanes(lean_headers, check):
    check("""__global__ void __launch_bounds__(32) k(float* p, int n) {
  p[blockIdx.x / n * 256 + threadIdx.x * 8] = 1; //! uncoalesced
}
__global__ void __launch_bounds__(32) l(float* p, int n) { p[threadIdx.x % n * 8] = 1; }
""")


def test_a_known_row_length_that_starts_rows_in_mid_sector(lean_headers, report, put):
    """Nsight Compute measured 4.9 sectors for a softmax over rows of 50,257."""
    file = put(
        "a.cu",
        """__global__ void k(float* p, int n) { p[blockIdx.x * n + threadIdx.x] = 0; }
void run(float* p) { k<<<8192, 128>>>(p, 50257); }
""",
    )
    [access] = report(file)["kernels"][0]["accesses"]
    assert (access["cost"], access["ideal"]) == (pytest.approx(4.9, 0.01), 4)


def test_passes_that_start_alike_make_no_figure_where_later_ones_differ(lean_headers, report, put):
    file = put(
        "a.cu",
        """__global__ void __launch_bounds__(32) k(volatile float* p, int n) {
  __shared__ volatile float s[4096];
  _Pragma("unroll 1") for (int j = 0; j < n; ++j) p[threadIdx.x << (j >> 2)] = 0;
  _Pragma("unroll 1") for (int j = 0; j < n; ++j) s[(threadIdx.x << (j >> 2)) + j] = 0;
  _Pragma("unroll 1") for (int j = 0; j < n; ++j) s[threadIdx.x * 2 + j] = 0;
}
""",
    )
    assert [each["cost"] for each in report(file)["kernels"][0]["accesses"]] == [None, None, 2]


@pytest.mark.parametrize("arch", [ARCH, *also("sm_90")])
def test_arguments_of_many_kilobytes(lean_headers, report, put, arch):
    file = put(
        "a.cu",
        """struct Table { int at[8000]; };
__global__ void k(int step, const __grid_constant__ Table table, float* p) { p[threadIdx.x * step] = 0; }
void run(float* p) { k<<<1, 32>>>(2, Table{}, p); }
""",
    )
    [access] = report(file, arch)["kernels"][0]["accesses"]
    assert (access["cost"], access["ideal"]) == (8, 4)


SPIN = "while (((volatile int*)a)[t]) s++;"
# Statements, the index of the store after them, and its sectors by the source: None where they are unknown.
LAST_STORES = {
    "a counter that the data stops": ("ROLLED while (a[t] > k * k) k++;", "k", None),
    "the same, tested at the end": ("ROLLED do k++; while (a[t] > k * k);", "k", None),
    "a counter that each lane stops elsewhere": ("ROLLED while (k * k < (t + 1) * 10000) k++;", "k", None),
    "the same, by an argument": ("ROLLED while (k * k < t * n) k++;", "k", None),
    "lanes that stop together": ("ROLLED for (k = t; k < n; k += 32) s += a[k];", "k", 4),
    "the rest of an unrolled loop": ("for (k = t * 8; k < n; k += 256) s += a[k];", "k", 32),
    "one lane that an argument picks": ("if (t + 1 != n) return;", "t * 8", None),
    "one lane of each warp": ("if (threadIdx.y + n != t) return;", "t * 8", None),
    "lanes that meet after two tests": (
        "if (a[t] || a[t + 32]) ROLLED while (k < n) s += a[k++];",
        "t * 8",
        32,
    ),
    "lanes that meet after a break": (
        "ROLLED for (; k < n; ++k) if ((s += a[t + k]) < 0) break;",
        "t * 8",
        32,
    ),
    "lanes that wait for memory, and so not for each other": (SPIN, "t * 8", None),
    "half a warp that waits for memory": (f"if (t < 16) {SPIN.replace('[t]', '[0]')}", "t * 8", None),
    "all of them, after a barrier": (SPIN + "__syncthreads();", "t * 8", 32),
    "lanes that may have returned": ("ROLLED for (; k < n; ++k) if (a[t] == k) return;", "t * 8", None),
    "a counter of one byte": (
        "unsigned char c = 0; ROLLED for (; k < n; ++k) if (++c % 5) s += a[c];",
        "t + (c >> 7) * 32",
        4,
    ),
    "a 64-bit division": ("long long i = blockIdx.x * 32ll + t;", "i / wide % n * wide + i % wide", 4),
    "a prepared division": ("unsigned q = __umulhi(t, d.x) + t >> d.y;", "q * n + (t - q * d.z)", 4),
    "a sum that is written as an OR": ("", "n << 5 | t", 4),
    "an argument as a mask": ("", "t & n << 1", None),
    "an argument as a bit": ("", "t | n", None),
    "a shift by an argument": ("", "t >> n", None),
}


@pytest.mark.parametrize("arch", [ARCH, *also("sm_90", "sm_120")])
def test_what_is_known_after_loops_branches_and_divisions(report, put, arch):
    kernels = (
        f"__global__ void __launch_bounds__(32) k{number}"
        "(const int* a, int* p, int n, long long wide, uint3 d)"
        f" {{ int t = threadIdx.x, k = 0, s = 1; {statements}\n  p[{index}] = s; }}\n"
        for number, (statements, index, _) in enumerate(LAST_STORES.values())
    )
    file = put("a.cu", '#define ROLLED _Pragma("unroll 1")\n' + "".join(kernels))
    found = {
        [*LAST_STORES][int(kernel["name"][1:])]: [
            each["cost"] for each in kernel["accesses"] if each["kind"] == "store"
        ]
        for kernel in report(file, arch)["kernels"]
    }
    assert found == {name: [cost] for name, (_, _, cost) in LAST_STORES.items()}


def test_a_stride_that_may_be_one_element_gives_the_worst_case(lean_headers, start, put):
    file = put(
        "a.cu",
        """__global__ void __launch_bounds__(32) k(volatile float* p, int n, int m) {
  p[threadIdx.x * m] = 0;
  _Pragma("unroll 1") for (int j = 0; j < n; ++j) p[threadIdx.x * n + j] = 0;
}
""",
    )
    editor = start(file)
    labels = editor.labels(file)
    assert (labels[2], "≤" in labels[3], "32 sectors, 4 needed" in labels[3]) == (
        "≤32 sectors, 4 needed",
        False,
        True,
    )
    assert "A small stride takes less." in editor.hover(file, 2)


@pytest.mark.parametrize("arch", ["sm_120", *also("sm_75", "sm_90", "sm_100")])
def test_each_size_of_the_launch_is_read_from_its_own_place(report, put, arch):
    sizes = [f"{whole}Dim.{axis}" for whole in ("block", "grid") for axis in "xyz"]
    stores = "".join(f"p[min(threadIdx.x + 1, {each}) * 8] = 0;\n" for each in sizes)
    file = put(
        "a.cu",
        f"__global__ void k(volatile float* p) {{\n{stores}}}\n"
        "void run(float* p) { k<<<dim3(5, 7, 9), dim3(32, 2, 3)>>>(p); }\n",
    )
    assert [each["cost"] for each in report(file, arch)["kernels"][0]["accesses"]] == [32, 2, 3, 5, 7, 9]


def test_a_long_loop_that_loses_lanes_has_no_figure_from_its_first_passes(lean_headers, report, put):
    file = put(
        "a.cu",
        """__global__ void __launch_bounds__(32) k(float* p) {
  _Pragma("unroll 1") for (int j = 0; j < threadIdx.x * 50 + 100; ++j) p[threadIdx.x * 2000 + j] = 0;
  _Pragma("unroll 1") for (int j = 0; j < threadIdx.x + 1000; ++j) p[threadIdx.x * 2000 + j] = 1;
  _Pragma("unroll 1") for (int j = 0; j <= threadIdx.x; ++j) p[threadIdx.x * 2000 + j] = 2;
}
""",
    )
    costs = {each["line"]: each["cost"] for each in report(file)["kernels"][0]["accesses"]}
    assert costs == {2: None, 3: 32, 4: sum(range(1, 33)) / 32}


@pytest.mark.parametrize("body", ["p[t * 8] = 0;", "{ __threadfence(); p[t * 8] = 0; __syncthreads(); }"])
def test_an_access_that_only_later_passes_make_fails_an_expectation(cli, put, body):
    put(
        "a.cu",
        f"""// cuda-lsp: expect coalesced
__global__ void __launch_bounds__(32) k(volatile float* p, int n) {{
  int t = threadIdx.x;
  _Pragma("unroll 1") for (int j = 0; j < n; ++j) {{ p[t] = j; if (j % 16 == 15) {body} }}
}}
""",
    )
    assert "not known" in cli("check", "--arch", ARCH, status=1).stdout
