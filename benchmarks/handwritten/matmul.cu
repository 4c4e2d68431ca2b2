// Blocks of 32 x 32 threads. Aligned tiles let a row be read 16 bytes at a time.
extern "C" __global__ void __launch_bounds__(1024) matmul(
    const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ out,
    unsigned rows, unsigned inner, unsigned cols)
{
    alignas(16) __shared__ float a_tile[32][32];
    alignas(16) __shared__ float b_tile[32][32];
    const unsigned tx = threadIdx.x, ty = threadIdx.y;
    const unsigned i = blockIdx.y * 32 + ty, j = blockIdx.x * 32 + tx;
    unsigned in_a = i * inner + tx, in_b = ty * cols + j;
    float sum = 0.0f;
    for (unsigned k0 = 0; k0 < inner; k0 += 32, in_a += 32, in_b += 32 * cols) {
        a_tile[ty][tx] = i < rows && k0 + tx < inner ? a[in_a] : 0.0f;
        b_tile[ty][tx] = k0 + ty < inner && j < cols ? b[in_b] : 0.0f;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 32; ++k) sum = fmaf(a_tile[ty][k], b_tile[k][tx], sum);
        __syncthreads();
    }
    if (i < rows && j < cols) out[i * cols + j] = sum;
}
