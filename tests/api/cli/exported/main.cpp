// Launches the kernels of kernels.py, and says which expectations fail.

#include <cstdio>
#include <cstring>
#include <vector>

#include "number.h"
#include "saxpy.h"
#include "transpose.h"

#if defined(ON_OPENCL)
#define QUEUE queue,
static cl_context context;
static cl_command_queue queue;

static void start()
{
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, nullptr);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
}

template <typename T>
cl_mem send(std::vector<T>& host)
{
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, host.size() * sizeof(T), &host[0], 0);
}

template <typename T>
void fetch(std::vector<T>& host, cl_mem array)
{
    clEnqueueReadBuffer(queue, array, CL_TRUE, 0, host.size() * sizeof(T), &host[0], 0, 0, 0);
}
#elif defined(ON_SYCL)
#include <sycl/sycl.hpp>
#define QUEUE queue,
static sycl::queue* queue;

static void start() { queue = new sycl::queue(sycl::property::queue::in_order()); }

template <typename T>
T* send(std::vector<T>& host)
{
    T* array = sycl::malloc_device<T>(host.size(), *queue);
    queue->copy(&host[0], array, host.size()).wait();
    return array;
}

template <typename T>
void fetch(std::vector<T>& host, T* array) { queue->copy(array, &host[0], host.size()).wait(); }
#else
#ifdef ON_CUDA
#define QUEUE nullptr,
#else
#define QUEUE
#endif
static void start() {}

template <typename T>
T* send(std::vector<T>& host) { return &host[0]; }

template <typename T>
void fetch(std::vector<T>&, T*) {}
#endif

#define EXPECT(condition) if (!(condition)) return std::printf("not so: %s\n", #condition)

struct Cell {
    int8_t tag;
    int64_t value;
};

int main()
{
    start();
    const int n = 100003;
    std::vector<float> xs(n, 3), ys(n, 1);
    auto x = send(xs), y = send(ys);
    EXPECT(saxpy_launch(QUEUE 2, y, n, y, n, 0, n) == POLYKERN_OVERLAP);
    EXPECT(saxpy_launch(QUEUE 2, x, -1, y, n, 0, n) == POLYKERN_NEGATIVE_SIZE);
    EXPECT(saxpy_launch(QUEUE 2, x, n, y, n, 0, -1) == POLYKERN_NEGATIVE_SIZE);
    EXPECT(saxpy_launch(QUEUE 2, x, (1 << 30) + 1, y, n, 0, n) == POLYKERN_TOO_LARGE);
    EXPECT(saxpy_launch(QUEUE 2, x, n, y, n, 0, INT64_MAX) == POLYKERN_TOO_LARGE);
    EXPECT(saxpy_launch(QUEUE 2, x, n, y, n, INT32_MAX, n) == POLYKERN_TOO_LARGE);
    EXPECT(saxpy_launch(QUEUE 2, nullptr, n, y, n, 0, n) == POLYKERN_BAD_ARRAY);
    EXPECT(saxpy_launch(QUEUE 2, nullptr, 0, nullptr, 0, 0, 0) == POLYKERN_OK);
#ifdef ON_OPENCL
    EXPECT(saxpy_launch(QUEUE 2, x, n + 1, y, n, 0, n) == POLYKERN_BAD_ARRAY);
#else
    EXPECT(saxpy_launch(QUEUE 2, y + 9, 10, y, 10, 0, 10) == POLYKERN_OVERLAP);
#endif
    std::puts("refusals");
#ifndef ON_CUDA
    EXPECT(saxpy_launch(QUEUE 2, x, n, y, n, 10, n - 1) == POLYKERN_OK);
    fetch(ys, y);
    for (int i = 0; i < n; ++i) EXPECT(ys[i] == (i < n - 1 ? 17 : 1));

    std::vector<int64_t> matrix(7 * 19), turned(7 * 19);
    for (int k = 0; k < 7 * 19; ++k) matrix[k] = k;
    auto out = send(turned);
    auto a = send(matrix);
    EXPECT(transpose_launch(QUEUE a, 7, 19, out, 19, 7, -9, 2, 3) == POLYKERN_UNMET_CONDITION);
    EXPECT(transpose_launch(QUEUE a, 7, 19, out, 19, 7, 1 << 20, 2, 3) == POLYKERN_UNMET_CONDITION);
    EXPECT(transpose_launch(QUEUE a, 7, 19, out, 19, 7, 1, 2, 3) == POLYKERN_OK);
    fetch(turned, out);
    for (int k = 0; k < 7 * 19; ++k) EXPECT(turned[k] == k % 7 * 19 + k / 7);

    std::vector<Cell> cells(2 * 3 * 5 * 7);
    auto grid = send(cells);
    // As a bfloat16, 100.8 is 101.
    EXPECT(number_launch(QUEUE grid, 2, 3, 5, 7, -100.8f, true, 2, 3, 5, 7) == POLYKERN_OK);
    fetch(cells, grid);
    for (int k = 0; k < 210; ++k) {
        const int value = k / 105 * 1000 + k / 35 % 3 * 100 + k / 7 % 5 * 10 + k % 7;
        EXPECT(cells[k].tag == -101 && cells[k].value == -value);
    }
    std::puts("results");
#endif
}
