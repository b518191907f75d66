"""A small project that has each construct on which a shortcut could go wrong, and random edits of it.

`«a|b|c»` is a choice that an edit can change. Other edits change only comments and spacing.
"""

import re

UNIT = """\
#include "parts.cuh"
«|#include <stdint.h>|#include "./parts.cuh"»
#define WIDTH «12|4|30»
#define LENGTH(words) sizeof(#words)
#define CHECK(call) report((call), #call, __FILE__, __LINE__)
#define NAME narrow
#include "twice.cuh"
#undef NAME
«|#define NAME wide
#include "twice.cuh"»
int report(int, const char*, const char*, int);
constexpr int line_of(const char*, int line) { return line; }
constexpr int archs[] = {__CUDA_ARCH_LIST__};
__device__ int total;
«|static int never_read;|static __device__ int never_called() { return 1; }|__constant__ float bias[4];»
__device__ __noinline__ float apart(const float* p) { return fold<«3|14|22»>(p) * «2|3».0f + total; }
«|||__device__ int walk(const int* p, int n) { return n < 2 ? p[n] : walk(p, n - 1) * walk(p, n - 2); }
__global__ void recursive(int* p) { *p = walk(p, *p); }»
«|||__global__ void publish(void** slot) { *slot = (void*)&apart; }»
«||||__device__ decltype(&apart) table[] = {apart};
__global__ void indirect(float* p) { *p = table[*(int*)p](p); }»
«||||struct Shape { __device__ virtual float area(const float* p) { return fold<9>(p); } };
__global__ void make(Shape* s) { Shape one; *(void**)s = *(void**)&one; }
__global__ void dispatch(Shape* s, float* p) { *p = s->area(p); }»
namespace {
__global__ void hidden(float* p) { p[0] = apart(p) * «3.0f|p[5]|sinf(*p)»; «|printf("%f", *p);» }
}
template <int N> __global__ void «__launch_bounds__(1024, 2)|__launch_bounds__(64)|» many(float* p) {
  p[threadIdx.x] = fold<N % 8 * DEPTH + 1>(p) * «4.0f|p[9]|5.0f|6.0f|7.0f|8.0f|undeclared»;
  «||*(void**)p = malloc(8);|int unused;»
}
__global__ void last(float* p) {
  __shared__ float s[WIDTH + EXTRA + «0|0|0|__LINE__|__COUNTER__|LENGTH(a + b)|sizeof archs|sizeof __FILE__»];
  s[threadIdx.x] = p[0] * «5.0f|total|apart(p)»;
  «||if (*p < 0) __assert_fail("p", __FILE__, __LINE__, "last");|printf("%d", total);»
  p[1] = fold<WIDTH>(s);
}
void go(float* p) {
  CHECK(1);
  hidden<<<1, 32>>>(p);
  many<«1|2|3|__LINE__|__COUNTER__|LENGTH(a + b)|line_of("file", __LINE__)»><<<1, 32>>>(p); CHECK(2);
  many<7><<<1, 32>>>(p);
}
"""
PARTS = """\
«#ifndef PARTS_CUH
#define PARTS_CUH|#pragma once
#if 1»
#include <limits.h>
#define DEPTH «6|2|3»
template <int N> __device__ float fold(const float* p) {
  float a[N];
  for (int i = 0; i < N; ++i) a[i] = p[i * «3|5|7|__LINE__|__COUNTER__|__INCLUDE_LEVEL__»];
  __syncthreads();
  for (int i = 0; i < N; ++i) a[0] += a[i] * a[(i + 2) % N];
  return a[0] * «1.0f|2.0f|p[3]»;
}
#endif
"""
TWICE = """\
#ifndef TWICE_SHARED
#define TWICE_SHARED
#include "parts.cuh"
#endif
__global__ void NAME(float* p) { *p = fold<«2|5|9|sizeof(__func__)|__COUNTER__ + 1»>(p) * «1.5f|2.5f»; }
"""
FLAGS = [
    *[[]] * 6,
    ["--use_fast_math"],
    ["-maxrregcount=40"],
    ["-fmad=false"],
    ["-rdc=true"],
    ["-G"],
    ["-Ofc=max"],
    ["-Ofc=min"],
    ["-Xptxas=-O1"],
    ["-Xptxas=-c"],
    ["-Xptxas=-dlcm=cg"],
    ["--extra-device-vectorization"],
]
ARCHS = [["90"], ["80"], ["86", "90"], ["120", "80", "90"], ["75"]]
_CHOICE = re.compile("«(.*?)»", re.S)


class RandomFile:
    def __init__(self, template, rng):
        parts = _CHOICE.split(template)
        self._rng, self._options = rng, [each.split("|") for each in parts[1::2]]
        self._pieces = [each.split("|")[0] if at % 2 else each for at, each in enumerate(parts)]
        self._history = []

    @property
    def text(self):
        return "".join(self._pieces)

    def edit(self):
        rng, pieces = self._rng, self._pieces
        self._history.append(list(pieces))
        kind, fixed = rng.random(), 2 * rng.randrange(len(self._options) + 1)
        if "undeclared" in pieces:
            pieces[pieces.index("undeclared")] = "9.0f"
        elif kind < 0.1:
            self._pieces = list(rng.choice(self._history))
        elif kind < 0.3:
            fixed = rng.choice([at for at in range(0, len(pieces), 2) if "\n" in pieces[at]])
            added = rng.choice(["// note\n", "\n", "/* two\n lines */\n", "\n" * 9])
            pieces[fixed] = self._replace_one(pieces[fixed], "\n", "\n" + added)
        elif kind < 0.4:
            spaced = [at for at, each in enumerate(pieces) if re.search(r" [*+] |\w[*+]\w", each)]
            at = rng.choice(spaced or [fixed])
            old, new = rng.choice(
                [(" * ", "*"), (" + ", "+"), ("+", " + ")]
                if "a+b" in pieces[at]
                else [(" * ", "*"), (" + ", "+")]
            )
            pieces[at] = self._replace_one(pieces[at], old, new)
        else:
            at = rng.randrange(len(self._options))
            pieces[2 * at + 1] = rng.choice(self._options[at])
        if self.text == "".join(self._history[-1]):
            self.edit()

    def _replace_one(self, text, old, new):
        at = self._rng.choice([found.start() for found in re.finditer(re.escape(old), text)] or [-1])
        return text if at < 0 else text[:at] + new + text[at + len(old) :]
