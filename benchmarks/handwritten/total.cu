// Blocks of 256 threads. The tree is unrolled, and a thread keeps its own sum in a register.
extern "C" __global__ void __launch_bounds__(256) total(
    const float* __restrict__ x, float* __restrict__ out, unsigned n)
{
    __shared__ float partial[256];
    const unsigned lid = threadIdx.x;
    float sum = 0.0f;
    for (unsigned i = blockIdx.x * 256 + lid; i < n; i += gridDim.x * 256) sum += x[i];
    partial[lid] = sum;
    __syncthreads();
#pragma unroll
    for (unsigned stride = 128; stride > 1; stride /= 2) {
        if (lid < stride) partial[lid] = sum += partial[lid + stride];
        __syncthreads();
    }
    if (lid == 0) atomicAdd(out, sum + partial[1]);
}
