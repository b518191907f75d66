"""Inputs of any size, for seeing how the work grows."""

import json


def kernels(count):
    """Each with a constant, a helper, a finding, an expectation, a warning from ptxas and a launch."""
    return "".join(
        f"constexpr int threads{n} = 64;\n"
        f"__device__ float helper{n}(float x) {{ return x * {n}.1; }}\n"
        "// cuda-lsp: expect no-spill\n"
        f"__global__ void __launch_bounds__(1024, 9) k{n}(float* p) {{\n"
        f"  p[0] = helper{n}(p[1]);\n"
        "  p[2] *= 0.3;  // cuda-lsp: allow fp64\n"
        "}\n"
        f"void go{n}(float* p) {{ k{n}<<<1, threads{n}>>>(p); }}\n"
        for n in range(count)
    )


def instances(count):
    launches = "".join(f"  many<{n}><<<1, 64>>>(p);\n" for n in range(count))
    template = "template <int N> __global__ void many(float* p) {\n  p[N] = p[N + 1] * N;\n}\n"
    return f"{template}void go(float* p) {{\n{launches}}}\n"


def lines(count):
    """One kernel, with a function inlined on each line."""
    helpers = "".join(
        f"__device__ void step{n}(volatile float* p) {{ p[{n}] = p[7] * 3; }}\n" for n in range(count)
    )
    calls = "".join(f"  step{n}(p);\n" for n in range(count))
    return f"{helpers}__global__ void long_one(float* p) {{\n{calls}}}\n"


def database(folder, count):
    """The last entry is for a.cu."""
    flags = " ".join(f"-I{folder}/include{n} -DOPTION{n}=1" for n in range(10))
    files = [*(f"d{n % 100}/u{n}.cu" for n in range(count - 1)), "a.cu"]
    entries = [
        {"directory": str(folder), "file": file, "command": f"nvcc {flags} -c {file}"} for file in files
    ]
    return json.dumps(entries)
