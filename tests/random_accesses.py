"""Seeded kernels with random index expressions, widths and shapes, as a program that Nsight Compute can run.

    python tests/random_accesses.py FIRST COUNT > accesses.cu
    nvcc -arch=sm_90 -lineinfo accesses.cu && ncu --section SourceCounters ./a.out

Each kernel takes three lines. The access of interest is on the second, and no other is in its space.
"""

import random
import sys

HEAD = """\
#define SHARED __shared__ __align__(128) char s[32768]; unsigned base = __cvta_generic_to_shared(s)
#define INDEXES unsigned x = threadIdx.x, y = threadIdx.y, z = threadIdx.z, b = blockIdx.x, sum = 0, \\
  t = x + blockDim.x * (y + blockDim.y * z), lane = t % 32, i = b * blockDim.x + x
"""
HEAD_LINES, KERNEL_LINES = HEAD.count("\n"), 3
SHAPES = [
    (32,),
    (64,),
    (96,),
    (128,),
    (256,),
    (48,),
    (16, 16),
    (32, 4),
    (8, 8),
    (4, 16),
    (24, 4),
    (8, 4, 4),
    (4, 4, 4),
]
TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "uint2", 16: "uint4"}
FOLDS = {8: "v.x ^ v.y", 16: "v.x ^ v.y ^ v.z ^ v.w"}
GUARDS = [
    "lane < 16",
    "t % 2",
    "lane % 4 == 0",
    "x < 5",
    "lane >= 9",
    "t % 3",
    "lane == 7",
    "(lane & 8) == 0",
    "t < 40",
]
LOOPS = [
    "int k = 0; k < 8; ++k",
    "int k = 1; k < 40; k *= 2",
    "int k = 16; k; k /= 2",
    "int k = lane; k < 100; k += 32",
]


def expression(chance, names, depth):
    if depth == 0:
        return chance.choice(names)
    one, other = (expression(chance, names, chance.randrange(depth)) for _ in range(2))
    small, power = chance.choice([2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 32, 33, 64]), chance.randrange(1, 6)
    forms = [
        f"{one} * {small}",
        f"{one} / {small}",
        f"{one} % {small}",
        f"{one} + {small}",
        f"{one} * {small} + {other}",
        f"{one} / {small} * {1 << power} + {other} % {small}",
        f"{one} << {power}",
        f"{one} >> {power}",
        f"{one} ^ {other}",
        f"{one} ^ {other} >> {power}",
        f"{one} & {chance.randrange(256)}",
        f"__brev({one}) >> {32 - power - 2}",
        f"__byte_perm({one}, {other}, 0x{chance.choice(['3340', '7704', '3320'])})",
        f"min({one}, {small}u)",
        f"lane & {1 << power - 1} ? {one} : {other}",
        f"{one} * n + {other}",
        f"unsigned((unsigned long long){one} * 6000000007 >> 31)",
    ]
    return f"({chance.choice(forms)})"


def access(chance, index):
    """Its statement, and the space that it is measured in."""
    size, space = chance.choice(list(TYPES)), chance.choice(["global", "shared", "shared"])
    memory, length = ("g", 1 << 24) if space == "global" else ("s", 32768)
    tiles, row = chance.choice([1, 2, 4]), f"base + {index} % 2048 * 16"
    registers = "{" + ",".join(f"%{each}" for each in range(tiles)) + "}"
    element = f"(({TYPES[size]}*){memory})[{index} % {length // size}]"
    match chance.choice(["load"] * 8 + ["store"] * 5 + ["atomic", "ldmatrix", "stmatrix", "copy"]):
        case "load":
            return f"{{ auto v = {element}; sum += {FOLDS.get(size, 'v')}; }}", space, True
        case "store":
            return f"{element} = {{{', '.join(['(unsigned char)t'] * max(1, size // 4))}}};", space, True
        case "atomic":
            return f"sum += atomicMax((unsigned*){memory} + {index} % {length // 4}, t);", space, True
        case "ldmatrix":
            results = ", ".join(f'"=r"(v[{each}])' for each in range(tiles))
            text = f'"ldmatrix.sync.aligned.m8n8.x{tiles}.shared.b16 {registers}, [%{tiles}];"'
            return (
                f'{{ unsigned v[4]; asm volatile({text} : {results} : "r"({row})); sum += v[0]; }}',
                "shared",
                False,
            )
        case "stmatrix":
            text = f'"stmatrix.sync.aligned.m8n8.x{tiles}.shared.b16 [%{tiles}], {registers};"'
            return f'asm volatile({text} :: {'"r"(t), ' * tiles}"r"({row}));', "shared", False
    size, other = max(size, 4), chance.choice([index, "t"])
    text = (
        f'"cp.async.{chance.choice(["ca", "cg"]) if size == 16 else "ca"}.shared.global [%0], [%1], {size};"'
    )
    target = f'"r"(base + {other} % 2048 * {size})'
    return f'asm volatile({text} :: {target}, "l"(g + {index} % 65536 * {size}));', "global", True


def kernel(seed):
    """Its text, its launch, and the space of its access."""
    chance = random.Random(seed)
    shape, loop = chance.choice(SHAPES), chance.choice([None] * 8 + LOOPS)
    names = ["x", "t", "t", "lane", "lane", "i", *"yz"[: len(shape) - 1], *"kk" * bool(loop)]
    statement, space, may_diverge = access(chance, expression(chance, names, chance.choice([1, 1, 2, 2, 3])))
    if not may_diverge:
        shape, loop = (shape if shape != (48,) else (64,)), loop and LOOPS[0]
    elif chance.random() < 0.3:
        statement = f"if ({chance.choice(GUARDS)}) {statement}"
    if loop:
        statement = f'_Pragma("unroll {chance.choice([1, 1, 2])}") for ({loop}) {statement}'
    keep = "sum += ((volatile unsigned*)s)[n & 1023]; " * (space == "shared")
    text = (
        f"__global__ void k{seed}(char* g, unsigned* out, unsigned n) {{ SHARED; INDEXES;\n"
        f"  {statement}\n  __syncthreads(); {keep}out[t] = sum; }}\n"
    )
    sizes = f"{chance.choice([1, 2, 4, 8])}, dim3({', '.join(map(str, shape))})"
    return text, f"  k{seed}<<<{sizes}>>>(g, out, {chance.choice([3, 32, 33, 100, 1024])});\n", space


def program(seeds):
    texts, launches, _ = zip(*map(kernel, seeds), strict=True)
    start = "int main() {\n  char* g; unsigned* out; cudaMalloc(&g, 1 << 24); cudaMalloc(&out, 4096);\n"
    return "".join([HEAD, *texts, start, *launches, "  return cudaDeviceSynchronize();\n}\n"])


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(program(range(first, first + count)), end="")
