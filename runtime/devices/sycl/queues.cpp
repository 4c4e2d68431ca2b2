// Memory, queues, events and launches, as C functions. Every parameter is 64 bits wide.

#include <sycl/kernel_bundle.hpp>
#include <sycl/usm.hpp>
#include <sycl/ext/oneapi/experimental/profiling_tag.hpp>

static void rethrow(const sycl::exception_list errors)
{
    for (const std::exception_ptr& error : errors) {
        std::rethrow_exception(error);
    }
}

EXPORTED create_context(const sycl::device* device, sycl::context** context)
{
    return guarded([&] { *context = new sycl::context(*device, rethrow); });
}

EXPORTED free_context(sycl::context* context)
{
    return guarded([&] { delete context; });
}

// Builds the kernel for the device. Gives 0 if the device lacks something that the kernel uses.
EXPORTED build(
    const sycl::context* context,
    const polykern::Entry* entry,
    std::uint64_t* multiple,
    std::uint64_t* max_group)
{
    namespace info = sycl::info::kernel_device_specific;
    return guarded([&] {
        const sycl::device device = context->get_devices().front();
        for (const sycl::kernel_id& id : sycl::get_kernel_ids()) {
            if (!std::strstr(id.get_name(), entry->scope)) {
                continue;
            }
            *max_group = 0;
            if (sycl::is_compatible({id}, device)) {
                const sycl::kernel kernel =
                    sycl::get_kernel_bundle<sycl::bundle_state::executable>(*context, {id})
                        .get_kernel(id);
                *multiple = kernel.get_info<info::preferred_work_group_size_multiple>(device);
                *max_group = kernel.get_info<info::work_group_size>(device);
            }
            return;
        }
        throw std::runtime_error("the compiled library holds no such kernel");
    });
}

EXPORTED launch(sycl::queue* queue, const polykern::Entry* entry, polykern::Slots slots)
{
    return guarded([&] { entry->submit(*queue, slots); });
}

// Gives null if there is no room.
EXPORTED allocate(const sycl::context* context, std::uint64_t size, std::uint64_t host, void** start)
{
    return guarded([&] {
        *start = host ? sycl::malloc_host(size, *context)
                      : sycl::malloc_device(size, context->get_devices().front(), *context);
    });
}

EXPORTED free_memory(const sycl::context* context, void* start)
{
    return guarded([&] { sycl::free(start, *context); });
}

EXPORTED copy(sycl::queue* queue, void* target, const void* source, std::uint64_t size)
{
    return guarded([&] { queue->memcpy(target, source, size); });
}

EXPORTED create_queue(const sycl::context* context, std::int64_t priority, sycl::queue** queue)
{
    using namespace sycl::property::queue;
    using namespace sycl::ext::oneapi::property::queue;
    return guarded([&] {
        const auto with = [&](auto... hint) {
            const sycl::property_list properties{in_order(), enable_profiling(), hint...};
            return new sycl::queue(*context, context->get_devices().front(), rethrow, properties);
        };
        *queue = priority < 0 ? with(priority_high()) : priority ? with(priority_low()) : with();
    });
}

EXPORTED free_queue(sycl::queue* queue)
{
    return guarded([&] { delete queue; });
}

EXPORTED synchronize(sycl::queue* queue)
{
    return guarded([&] { queue->wait_and_throw(); });
}

EXPORTED create_event(sycl::queue* queue, sycl::event** event)
{
    using sycl::ext::oneapi::experimental::submit_profiling_tag;
    return guarded([&] { *event = new sycl::event(submit_profiling_tag(*queue)); });
}

EXPORTED free_event(sycl::event* event)
{
    return guarded([&] { delete event; });
}

EXPORTED hold_queue(sycl::queue* queue, const sycl::event* event)
{
    return guarded([&] { queue->ext_oneapi_submit_barrier({*event}); });
}

EXPORTED wait_for(sycl::event* event)
{
    return guarded([&] { event->wait_and_throw(); });
}

EXPORTED has_happened(const sycl::event* event, std::uint64_t* answer)
{
    return guarded([&] {
        const auto status = event->get_info<sycl::info::event::command_execution_status>();
        *answer = status == sycl::info::event_command_status::complete;
    });
}

EXPORTED time_of(const sycl::event* event, std::uint64_t* nanoseconds)
{
    using sycl::info::event_profiling::command_end;
    return guarded([&] { *nanoseconds = event->get_profiling_info<command_end>(); });
}
