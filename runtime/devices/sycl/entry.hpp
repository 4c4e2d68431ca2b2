// How queues.cpp calls the functions that the sycl target writes.

#include <cstdint>
#include <cstring>
#include <utility>

namespace polykern {

// The groups and a group's size, each as x, y and z, and then one slot for each argument.
using Slots = const std::uint64_t*;

struct Entry {
    const char* scope;  // the function's namespace, which is in its kernel's name
    void (*submit)(sycl::queue&, Slots);
};

template <typename T>
T read(std::uint64_t slot)
{
    T value;
    std::memcpy(&value, &slot, sizeof value);
    return value;
}

template <int Rank, typename... Parameters>
using Function = sycl::event (*)(sycl::queue&, sycl::nd_range<Rank>, Parameters...);

template <int Rank, typename... Parameters, std::size_t... positions>
void call(
    Function<Rank, Parameters...> function,
    sycl::queue& queue,
    Slots slots,
    std::index_sequence<positions...>)
{
    sycl::range<Rank> items, group;
    for (int dimension = 0; dimension < Rank; ++dimension) {  // SYCL's last is the fastest
        group[Rank - 1 - dimension] = slots[3 + dimension];
        items[Rank - 1 - dimension] = slots[3 + dimension] * slots[dimension];
    }
    function(queue, sycl::nd_range<Rank>(items, group), read<Parameters>(slots[6 + positions])...);
}

template <auto function, std::size_t parameters>
void submit(sycl::queue& queue, Slots slots)
{
    call(function, queue, slots, std::make_index_sequence<parameters>());
}

}  // namespace polykern
