// Lists the devices. This is apart from queues.cpp, whose headers take far longer to compile.

#include <algorithm>
#include <cstdio>
#include <sycl/device.hpp>
#include <sycl/memory_enums.hpp>
#include <sycl/platform.hpp>

struct Description {
    const sycl::device* device;
    char name[256], platform[256];
    std::uint64_t is_gpu, is_opencl, has_usm, has_float16, has_float64, has_atomic64;
    std::uint64_t has_subnormals, has_fences;
    std::uint64_t max_group_size, max_group_shape[3], max_groups[3];  // x, y, z
    std::uint64_t subgroup_size, shared_bytes, argument_bytes, max_allocation, compute_units;
};

template <typename T>
static bool has(const std::vector<T>& offered, T wanted)
{
    return std::find(offered.begin(), offered.end(), wanted) != offered.end();
}

static Description describe(const sycl::device& device)
{
    namespace info = sycl::info::device;
    using sycl::aspect;
    using sycl::ext::oneapi::experimental::info::device::max_work_groups;

    Description it{};
    std::snprintf(it.name, sizeof it.name, "%s", device.get_info<info::name>().c_str());
    const std::string platform = device.get_platform().get_info<sycl::info::platform::name>();
    std::snprintf(it.platform, sizeof it.platform, "%s", platform.c_str());
    it.is_gpu = device.is_gpu();
    it.is_opencl = device.get_backend() == sycl::backend::opencl;
    it.has_usm = device.has(aspect::usm_device_allocations)
        && device.has(aspect::usm_host_allocations);
    if (!it.has_usm) {
        return it;
    }
    it.has_float16 = device.has(aspect::fp16);
    it.has_float64 = device.has(aspect::fp64);
    it.has_atomic64 = device.has(aspect::atomic64);
    it.has_subnormals = has(device.get_info<info::single_fp_config>(), sycl::info::fp_config::denorm);
    it.has_fences =
        has(device.get_info<info::atomic_fence_order_capabilities>(), sycl::memory_order::seq_cst)
        && has(device.get_info<info::atomic_fence_scope_capabilities>(), sycl::memory_scope::device);
    it.max_group_size = device.get_info<info::max_work_group_size>();
    const sycl::id<3> shape = device.get_info<info::max_work_item_sizes<3>>();
    const sycl::id<3> groups = device.get_info<max_work_groups<3>>();
    for (int dimension = 0; dimension < 3; ++dimension) {  // SYCL's last is the fastest
        it.max_group_shape[dimension] = shape[2 - dimension];
        it.max_groups[dimension] = groups[2 - dimension];
    }
    // Kernels ask for this width, which stays 0 if none will do. Every Intel device offers 16.
    for (const std::size_t size : device.get_info<info::sub_group_sizes>()) {
        if (8 <= size && size <= 64 && it.subgroup_size != 16) {
            it.subgroup_size = size;
        }
    }
    it.shared_bytes = device.get_info<info::local_mem_size>();
    it.argument_bytes = device.get_info<info::max_parameter_size>();
    it.max_allocation = device.get_info<info::max_mem_alloc_size>();
    it.compute_units = device.get_info<info::max_compute_units>();
    it.device = new sycl::device(device);
    return it;
}

EXPORTED count_devices(std::uint64_t* count)
{
    return guarded([&] { *count = sycl::device::get_devices().size(); });
}

EXPORTED describe_device(std::uint64_t index, Description* description)
{
    return guarded([&] { *description = describe(sycl::device::get_devices().at(index)); });
}
