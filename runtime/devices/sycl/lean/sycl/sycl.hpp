// Stands in for DPC++'s own, which takes twice as long to compile: only what kernels use.
#pragma once

#include <sycl/detail/core.hpp>

#include <sycl/atomic_fence.hpp>
#include <sycl/atomic_ref.hpp>
#include <sycl/builtins.hpp>
#include <sycl/group_algorithm.hpp>
#include <sycl/group_barrier.hpp>
#include <sycl/sub_group.hpp>

#include <sycl/ext/oneapi/experimental/builtins.hpp>
#include <sycl/ext/oneapi/sub_group_mask.hpp>
