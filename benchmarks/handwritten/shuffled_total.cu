// Blocks of 256 threads. Each warp sums in its registers, and one thread adds the warps' sums.
#ifdef __GFX9__
constexpr unsigned WARP = 64;
#else
constexpr unsigned WARP = 32;
#endif

extern "C" __global__ void __launch_bounds__(256) shuffled_total(
    const float* __restrict__ x, float* __restrict__ out, unsigned n)
{
    alignas(16) __shared__ float partial[256 / WARP];
    const unsigned lid = threadIdx.x;
    float sum = 0.0f;
    for (unsigned i = blockIdx.x * 256 + lid; i < n; i += gridDim.x * 256) sum += x[i];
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
    for (unsigned warp = 1; warp < 256 / WARP; ++warp) sum += partial[warp];
    atomicAdd(out, sum);
}
