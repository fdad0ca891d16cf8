// Reports to libc10.so as torch's CUDA caching allocator does, with torch's own declarations.

#include <c10/core/Allocator.h>

extern "C" void report(int64_t change, size_t in_use, int index) {
  const c10::Device device(c10::DeviceType::CUDA, static_cast<c10::DeviceIndex>(index));
  c10::reportMemoryUsageToProfiler(&change, change, in_use, 1 << 21, device);
}

extern "C" void report_block(void* address, int64_t change) {
  c10::reportMemoryUsageToProfiler(address, change, 0, 0, c10::Device(c10::DeviceType::CUDA, 0));
}

// As a kernel with scratch space for each of its threads does.
extern "C" void allocate_on_three_threads(size_t bytes) {
#pragma omp parallel num_threads(3)
  c10::GetAllocator(c10::DeviceType::CPU)->allocate(bytes);
}
