// Blocks of 32 x 32 threads. The tile's spare column keeps its columns off one bank.
extern "C" __global__ void __launch_bounds__(1024) transpose(
    const float* __restrict__ a, float* __restrict__ out, unsigned rows, unsigned cols)
{
    __shared__ float tile[32][33];
    const unsigned tx = threadIdx.x, ty = threadIdx.y;
    const unsigned top = blockIdx.y * 32, left = blockIdx.x * 32;
    if (top + ty < rows && left + tx < cols) tile[ty][tx] = a[(top + ty) * cols + left + tx];
    __syncthreads();
    if (left + ty < cols && top + tx < rows) out[(left + ty) * rows + top + tx] = tile[tx][ty];
}
