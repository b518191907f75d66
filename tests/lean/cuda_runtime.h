// Stands in for the toolkit's header, which is nine tenths of a small compile.
#pragma once
#include <stddef.h>
#include <vector_types.h>
#include <device_launch_parameters.h>
extern "C" {
__device__ __device_builtin__ void __syncthreads();
__device__ __device_builtin__ float sinf(float) noexcept;
__host__ __device__ __device_builtin__ int printf(const char*, ...);
__host__ __device__ __device_builtin__ void* malloc(size_t) noexcept;
__host__ __device__ __device_builtin__ void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;
unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, struct CUstream_st* = 0);
}
