// A little of each family of machine instructions, to check the opcode table against nvdisasm.
// Nothing here is meant to run. Inline PTX stands in for the headers, which take seconds to compile.

__global__ void arithmetic(float* f, double* d, long long* l, int* i) {
  int t = threadIdx.x;
  f[t] = __sinf(f[t + 1]) / f[t + 2] + fminf(f[t + 3], i[t]) + (float)d[t + 3];
  d[t] = fma(d[t + 1], d[t + 2], (double)l[t]) + (d[t + 4] > 1.0 ? floor(d[t + 5]) : f[t + 4]);
  l[t] = min(l[t + 1], l[t + 2]) * l[t + 3] + (long long)d[t + 6] + clock64();
  i[t] = __popc(i[t + 1]) + __brev(i[t + 2]) + __clz(i[t + 3]) + i[t + 4] / i[t + 5];
  asm("fma.rn.f16x2 %0, %1, %2, %1;" : "=r"(i[t + 32]) : "r"(i[t + 6]), "r"(i[t + 7]));
}

__constant__ float weights[64];

__global__ void memory(float4* global, unsigned long long* counters, int* index, int** generic) {
  __shared__ float4 tile[64];
  int t = threadIdx.x;
  tile[t] = global[t];
  __syncthreads();
  global[t] = tile[index[t]];
  atomicAdd(&tile[0].x, weights[index[t]]);
  atomicMax(counters + t, atomicCAS(counters + 1, counters[t + 2], 5));
  **generic = __shfl_xor_sync(~0u, t, 1) + __ballot_sync(~0u, index[t + 1]) + __syncthreads_count(t & 1);
}

__global__ void images(cudaTextureObject_t texture, cudaSurfaceObject_t surface, float2* at) {
  float2 p = at[threadIdx.x];
  float4 texel = tex2D<float4>(texture, p.x, p.y);
  texel.x += tex1Dfetch<float>(texture, threadIdx.x) + tex3DLod<float>(texture, p.x, p.y, texel.y, 2);
  surf2Dwrite(texel, surface, threadIdx.x * 16, threadIdx.y);
}

__global__ void tensor_cores(float4* accumulators, const int4* tiles) {
  __shared__ int4 staged[64];
  unsigned shared = __cvta_generic_to_shared(staged + threadIdx.x);
  float4 c = accumulators[threadIdx.x];
  int4 a;
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(tiles + threadIdx.x));
  asm volatile("cp.async.wait_all;");
#endif
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w)
               : "r"(shared));
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
      : "r"(a.x), "r"(a.y), "r"(a.z));
#if __CUDA_ARCH__ >= 900
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 512;" ::"r"(shared));
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%0];"
      ::"r"(shared), "l"(tiles), "r"(blockIdx.x), "r"(blockIdx.y));
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("wgmma.fence.sync.aligned;");
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
               : "l"(tiles));
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
#endif
#ifdef __CUDA_ARCH_FEAT_SM100_ALL
  asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %0, 1;" ::"r"(blockIdx.x), "l"(tiles));
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x2.b32 {%0, %1}, [%2];" : "=f"(c.x), "=f"(c.y) : "r"(shared));
#endif
  accumulators[threadIdx.x] = c;
}

__device__ __noinline__ int called(int x) { return x * x + 1; }

__global__ void control(int* p, int n) {
  int x = p[threadIdx.x];
#pragma unroll 1
  for (int row = 0; row < n; row++) {
#pragma unroll 1
    for (int column = 0; column < x; column += 3) p[column] ^= row;
    asm volatile(
        "{ cases: .branchtargets a, b, c, d, e; brx.idx %0, cases;"
        "a: mul.lo.s32 %0, %0, %0; b: brev.b32 %0, %0; c: popc.b32 %0, %0; d: st.u32 [%1], %0; e: }"
        : "+r"(x)
        : "l"(p));
  }
  p[threadIdx.x] = called(x);
}
