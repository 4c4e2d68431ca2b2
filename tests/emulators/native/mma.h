// WMMA. Every lane holds the whole of a fragment, where a GPU deals its elements out.
#include "cuda_bf16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <typename Use, int M, int N, int K, typename T, typename Layout = void>
struct fragment {
    typedef T element_type;
    static constexpr int rows = __is_same(Use, matrix_b) ? K : M;
    static constexpr int columns = __is_same(Use, matrix_a) ? K : N;
    static constexpr int num_elements = rows * columns;
    static constexpr layout_t layout = __is_same(Layout, col_major) ? mem_col_major : mem_row_major;
    T x[num_elements];

    static size_t place(const T* start, unsigned stride, layout_t layout, int k)
    {
        if ((size_t)start % 32 || stride * sizeof(T) % 16) {
            __builtin_trap();
        }
        const size_t row = k / columns, column = k % columns;
        return layout == mem_row_major ? row * stride + column : column * stride + row;
    }
};

template <typename F>
void fill_fragment(F& f, typename F::element_type value)
{
    for (auto& element : f.x) {
        element = value;
    }
}

template <typename F>
void load_matrix_sync(
    F& f, const typename F::element_type* start, unsigned stride, layout_t layout = F::layout)
{
    __syncwarp();
    for (int k = 0; k < F::num_elements; ++k) {
        f.x[k] = start[F::place(start, stride, layout, k)];
    }
    __syncwarp();
}

template <typename F>
void store_matrix_sync(
    typename F::element_type* start, const F& f, unsigned stride, layout_t layout)
{
    __syncwarp();
    for (int k = emulator_lane; k < F::num_elements; k += warpSize) {
        start[F::place(start, stride, layout, k)] = f.x[k];
    }
}

template <typename C, typename A, typename B>
void mma_sync(C& d, const A& a, const B& b, const C& c)
{
    __syncwarp();
    for (int k = 0; k < C::num_elements; ++k) {
        const int row = k / C::columns, column = k % C::columns;
        float total = c.x[k];
        for (int j = 0; j < A::columns; ++j) {
            total += (float)a.x[row * A::columns + j] * (float)b.x[j * B::columns + column];
        }
        d.x[k] = total;
    }
}

}  // namespace nvcuda::wmma
