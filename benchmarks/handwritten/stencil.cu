// Blocks of 256 x 1 threads, and at least 2 x 2 elements. Each axis needs one unsigned test.
extern "C" __global__ void __launch_bounds__(256) stencil(
    const float* __restrict__ a, float* __restrict__ out, unsigned rows, unsigned cols)
{
    const unsigned i = blockIdx.y, j = blockIdx.x * 256 + threadIdx.x;
    if (i - 1 >= rows - 2 || j - 1 >= cols - 2) return;
    const unsigned at = i * cols + j;
    const float* centre = a + at;
    const int down = cols;
    out[at] = 0.2f * (centre[0] + centre[-down] + centre[down] + centre[-1] + centre[1]);
}
