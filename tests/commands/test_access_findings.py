"""Each finding about memory, beside a clean twin that must stay quiet."""

import pytest

STRIDES = """// cuda-lsp: block 128
__global__ void rows(const float* in, float* out, const int* index) {
  float sum = in[threadIdx.x + 1] + in[2 * threadIdx.x + 4096] + in[index[threadIdx.x]];
  sum += in[threadIdx.x * 64 + 9000];  //! uncoalesced
  out[threadIdx.x] = sum;
  if (threadIdx.x % 32 == 0) out[threadIdx.x * 64 + 128] = sum;
}
// cuda-lsp: block 32,8
__global__ void banks(const float* in, float* out) {
  __shared__ float plain[32][32], padded[32][33];
  plain[threadIdx.y][threadIdx.x] = padded[threadIdx.y][threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  float sum = plain[threadIdx.x][threadIdx.y];  //! bank-conflict
  sum += plain[threadIdx.x][threadIdx.y + 8];
  sum += padded[threadIdx.x][threadIdx.y];
  out[threadIdx.x] = sum + plain[threadIdx.x][threadIdx.y ^ threadIdx.x];
}
"""
POINTERS = """typedef unsigned long uintptr_t;
__global__ void rounded(float* data) {
  extern __shared__ char raw[];
  float* tile = (float*)((uintptr_t(raw) + 63) & ~uintptr_t(63));
  tile[threadIdx.x] = data[threadIdx.x];  //! generic-access
  __syncthreads();
  data[threadIdx.x] = tile[threadIdx.x ^ 1];
}
__global__ void from_memory(float** rows) { rows[blockIdx.x][threadIdx.x] = 0; }
struct Pair { float low, high; };
struct alignas(8) Aligned { float low, high; };
__global__ void pairs(const Pair* in, float* out) {
  Pair pair = in[threadIdx.x];  //! split-access
  out[threadIdx.x] = pair.low * pair.high;
}
__global__ void widest(const double3* in, double3* out) {
  out[threadIdx.x] = in[threadIdx.x];
}
__global__ void aligned(const Aligned* in, float* out) {
  Aligned pair = in[threadIdx.x];
  out[threadIdx.x] = pair.low * pair.high;
}
"""
LOOPS = """__global__ void aliased(const float* x, float* y, int n) {
  for (int k = 0; k < n; ++k)
    y[threadIdx.x] += x[k];  //! reload
}
__global__ void restricted(const float* __restrict__ x, float* __restrict__ y, int n) {
  for (int k = 0; k < n; ++k)
    y[threadIdx.x] += x[k];
}
__global__ void asked(const float* x, float* y, int n) {
  float sum = 0;
#pragma unroll
  for (int k = 0; k < n; ++k) sum += x[k];  //! unroll
#pragma unroll 2
  for (int k = 0; k < n; ++k) sum *= x[k];
#pragma unroll
  for (int k = 0; k < 8; ++k) sum -= x[k];
  y[threadIdx.x] = sum;
}
"""
ATOMICS = """__global__ void k(const int* bin, float* out, int* counts) {
  __shared__ float sums[64];
  __shared__ int tally[64];
  atomicAdd(&sums[bin[threadIdx.x]], 0.5f);  //! atomic-loop
  atomicAdd(&tally[bin[threadIdx.x]], 2);
  __syncthreads();
  atomicAdd(&out[threadIdx.x], sums[threadIdx.x]);
  for (int old = 0; atomicCAS(counts, old, old + tally[1]) != old;) ++old;
}
"""


@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_each_says_what_to_change(check, arch):
    sectors, banks, generic, split, reload, unroll, atomic = check(STRIDES + POINTERS + LOOPS + ATOMICS, arch)
    assert "load of in takes 32 sectors, 4 needed. Lanes are 256 B apart." in sectors
    assert banks.startswith("32-way conflict on this load of plain.")
    assert "passes through an integer" in generic
    assert "alignas(8)" in split
    assert reload.startswith("The same element of y is stored again")
    assert "give the pragma a factor" in unroll
    assert "compare-and-swap loop" in atomic
