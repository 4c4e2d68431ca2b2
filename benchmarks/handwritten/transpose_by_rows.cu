// Blocks of 32 x 8 threads move 32 x 32 tiles, so each thread has four loads in flight.
extern "C" __global__ void __launch_bounds__(256) transpose_by_rows(
    const float* __restrict__ a, float* __restrict__ out, unsigned rows, unsigned cols)
{
    __shared__ float tile[32][33];
    const unsigned tx = threadIdx.x, ty = threadIdx.y;
    const unsigned top = blockIdx.y * 32, left = blockIdx.x * 32;
#pragma unroll
    for (unsigned k = 0; k < 32; k += 8) {
        const unsigned i = top + ty + k, j = left + tx;
        if (i < rows && j < cols) tile[ty + k][tx] = a[i * cols + j];
    }
    __syncthreads();
#pragma unroll
    for (unsigned k = 0; k < 32; k += 8) {
        const unsigned i = left + ty + k, j = top + tx;
        if (i < cols && j < rows) out[i * rows + j] = tile[tx][ty + k];
    }
}
