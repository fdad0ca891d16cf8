// A stand-in for the profiler within torch: linked to CUPTI, and with its own buffers and clock.

#include <cupti.h>

#include <atomic>

#include "stand_in.h"

namespace {

constexpr size_t kBufferBytes = 1 << 16;
std::atomic<int> kernels{0};

void request(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(malloc(*size = kBufferBytes));
  *most_records = 0;
}

void complete(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes) {
  for (CUpti_Activity* record = nullptr;
       !cuptiActivityGetNextRecord(buffer, valid_bytes, &record);) {
    kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  }
  free(buffer);
}

}  // namespace

extern "C" {

// Older versions subscribe, and give up on the GPU if they cannot. Newer ones just go ahead.
int kineto_start(bool subscribes) {
  CUpti_SubscriberHandle handle;
  const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
  if (const int error = subscribes ? cuptiSubscribe(&handle, ignore, nullptr) : 0) return error;
  cuptiActivityRegisterCallbacks(request, complete);
  return cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

int kineto_count_kernels() {
  cuptiActivityFlushAll(0);
  return kernels;
}
}
