// Blocks of 512 threads. As shuffled_total, but each thread takes four elements, and loads them together.
#ifdef __GFX9__
constexpr unsigned WARP = 64;
#else
constexpr unsigned WARP = 32;
#endif

extern "C" __global__ void __launch_bounds__(512) unrolled_total(
    const float* __restrict__ x, float* __restrict__ out, unsigned n)
{
    alignas(16) __shared__ float partial[512 / WARP];
    const unsigned lid = threadIdx.x;
    float sum = 0.0f;
    const unsigned i = blockIdx.x * 2048 + lid;
#pragma unroll
    for (unsigned k = 0; k < 2048; k += 512) sum += i + k < n ? x[i + k] : 0.0f;
#pragma unroll
    for (unsigned stride = WARP / 2; stride > 0; stride /= 2) {
#ifdef __HIPCC_RTC__
        sum += __shfl_down(sum, stride);
#else
        sum += __shfl_down_sync(0xffffffff, sum, stride);
#endif
    }
    if (lid % WARP == 0) partial[lid / WARP] = sum;
    __syncthreads();
    if (lid > 0) return;
#pragma unroll
    for (unsigned warp = 1; warp < 512 / WARP; ++warp) sum += partial[warp];
    atomicAdd(out, sum);
}
