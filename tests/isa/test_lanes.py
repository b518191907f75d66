"""Each lane's address, against what the same expression gives on the host."""

import random
import subprocess

import pytest
from marks import also
from raw import ARCH, NVCC

from cuda_lsp.analysis.accesses import accesses_of
from cuda_lsp.analysis.instances import instances_of
from cuda_lsp.cli.options import in_workspace
from cuda_lsp.settings import Settings
from cuda_lsp.workspace import built_files

THREADS = 64
TYPES = "using U = unsigned; using L = unsigned long long; using S = long long;\n"
INTRINSICS = """#include <algorithm>
#include <bit>
#include <cstdio>
using std::max, std::min;
U __brev(U a) { U r = 0; for (int i = 0; i < 32; ++i) r |= (a >> i & 1) << (31 - i); return r; }
U __popc(U a) { return std::popcount(a); }
U __clz(U a) { return std::countl_zero(a); }
U __ffs(U a) { return __builtin_ffs(a); }
U __umulhi(U a, U b) { return L(a) * b >> 32; }
U __mulhi(int a, int b) { return S(a) * b >> 32; }
L __umul64hi(L a, L b) { return (unsigned __int128)a * b >> 64; }
U __funnelshift_l(U a, U b, U n) { return (L(b) << 32 | a) << (n & 31) >> 32; }
U __funnelshift_rc(U a, U b, U n) { return (L(b) << 32 | a) >> min(n, 32u); }
U __byte_perm(U a, U b, U s) {
  U r = 0;
  for (int i = 0; i < 4; ++i) r |= ((L(b) << 32 | a) >> 8 * (s >> 4 * i & 7) & 255) << 8 * i;
  return r;
}
"""
# a, b and c have 32 bits, x and y 64. Nothing overflows a signed type.
WORDS = """
{a} + {b} - {c}; {k} - {a}; ~{a} + {b}; {a} * {b} + {c}; {a} * {k} - {b}; ({a} << {n}) - {b}
({a} >> {n}) + {b}; (int({a}) >> {n}) + {b}; {a} << ({b} & 31); {a} >> ({b} & 31); int({a}) >> ({b} & 31)
{a} / {k}; {a} % {k}; int({a}) / {k}; int({a}) % {k}; {a} / ({b} % 999 + 1); int({a}) % int({b} % 99 + 1)
{a} & ~{b} | {c}; {a} ^ {b} & {c}; {a} & {b} | ~{a} & {c}; ~({a} | {b}); {a} & (1u << ({b} & 31)) - 1
min({a}, {b}); max(int({a}), int({b})); max(min({a}, {b}), {c}); min(int({a} + {b}), int({c}))
int({a} | 1) < 0 ? -int({a} | 1) : int({a} | 1); (signed char){a}; short({a}); int({a} << {n}) >> {n}
{a} < {b} ? {c} : {a}; int({a}) >= int({b}) || {c} & 4 ? {a} : {b}; ({a} & 8 && {b} > {c}) + {a}
({a} > {b}) != ({c} % 3 == 1) ? {a} : {c}; {x} < {y} ? {a} : {b}; S({x}) >= S({y}) ? {a} : {b}
__brev({a}); __popc({a}); __clz({a} >> {n}); __ffs({a} << {n}); __umulhi({a}, {b}) + {c}; __mulhi({a}, {b})
__funnelshift_l({a}, {b}, {c}); __funnelshift_rc({a}, {b}, {c} & 63); __byte_perm({a}, {b}, {c} & 0x7777)
{x} >> 32; {x} >> 32 ^ {x}; {x} >> {n}
"""
PAIRS = """
{x} + {y}; {x} - {y}; {x} + {y} + {a}; -{x}; {x} * {y}; L({a}) * {b} + {x}; S(int({a})) * int({b}) + {x}
{x} + (L(S(int({a}))) << {n}); {x} + ({y} << {n}); {x} << ({a} & 63); {x} >> ({a} & 63); S({x}) >> ({a} & 63)
{x} / {k}; S({x}) / {k}; __umul64hi({x}, {y}); min({x}, {y}); max(S({x}), S({y})); {x} ^ {y}
"""


def expression(chance, depth, is_pair=False):
    if not depth:
        factor = chance.getrandbits(64 if is_pair else 32) | 1
        return (
            f"(t * {factor}ull)" if is_pair else chance.choice(["t", f"(t * {factor}u)", f"(t * {factor}u)"])
        )
    form = chance.choice((PAIRS if is_pair else WORDS).strip().replace("\n", "; ").split("; "))
    parts = {
        name: expression(chance, max(chance.randrange(depth), name == "x" and depth == 3), name in "xy")
        for name in "abcxy"
    }
    text = form.format(k=chance.choice([2, 3, 7, 16, 100, 4097]), n=chance.randrange(1, 32), **parts)
    return f"{'L' if is_pair else 'U'}({text})"


@pytest.mark.parametrize("arch", [ARCH, *also("sm_75", "sm_90", "sm_100", "sm_120")])
def test_integer_arithmetic_is_the_hosts(arch, tmp_path):
    chance = random.Random(arch)
    words = [expression(chance, chance.choice([1, 2])) for _ in range(150)]
    words += [f"U({expression(chance, 1, True)} >> {chance.choice([16, 32])})" for _ in range(70)]
    stores = (f'asm volatile("st.volatile.shared.u8 [%0], 1;" :: "r"({each}));\n' for each in words)
    prints = (f'for (U t = 0; t < {THREADS}; ++t) printf("%u ", {each}); puts("");\n' for each in words)
    (tmp_path / "k.cu").write_text(
        f"{TYPES}__global__ void __launch_bounds__({THREADS}) k() {{ U t = threadIdx.x;\n{''.join(stores)}}}"
    )
    (tmp_path / "host.cc").write_text(f"{TYPES}{INTRINSICS}int main() {{\n{''.join(prints)}}}")
    subprocess.run([NVCC, "-w", "-cubin", f"-arch={arch}", "k.cu"], cwd=tmp_path, check=True)
    subprocess.run(["g++", "-w", "-std=c++20", "host.cc"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], text=True).splitlines()

    async def read(workspace):
        return await anext(built_files.binaries(workspace, str(tmp_path / "k.cubin"), bool))

    [kernel] = instances_of(in_workspace(Settings(), read))
    found, expected = {}, {}
    for word, line, access in zip(
        words, printed, accesses_of(kernel.function, arch, kernel.launch_facts), strict=True
    ):
        if access.pattern:
            addresses, offset = access.pattern
            found[word] = ((addresses + offset) % 2**32).ravel().tolist()
            expected[word] = [*map(int, line.split())]
    assert [each for each in found if found[each] != expected[each]] == []
    assert len(found) > 0.98 * len(set(words))  # a 16-bit division may be a call
