// A fake of another profiler in the program, with its own buffers.
//
// Linked to CUPTI, it is torch's. With LOOKS_UP it is Proton, JAX's or Paddle's, which open the
// library when they start, look its functions up, and keep the addresses.

#include <cupti.h>
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>

#include "fake.h"

#ifdef LOOKS_UP
#define CUPTI(name)                                                                   \
  ([] {                                                                               \
    static void* const kept = dlsym(dlopen(getenv("TOOLS_CUPTI"), RTLD_LAZY), #name); \
    return reinterpret_cast<decltype(&name)>(kept);                                   \
  }())
#else
#define CUPTI(name) name
#endif

namespace {

constexpr size_t kBufferBytes = 1 << 16;
std::atomic<int> kernels{0};
CUpti_SubscriberHandle subscriber;

void request(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(malloc(*size = kBufferBytes));
  *most_records = 0;
}

void complete(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes) {
  for (CUpti_Activity* record = nullptr;
       !CUPTI(cuptiActivityGetNextRecord)(buffer, valid_bytes, &record);) {
    kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  }
  free(buffer);
}

}  // namespace

extern "C" {

int tool_subscribe() {
  const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
  return CUPTI(cuptiSubscribe)(&subscriber, ignore, nullptr);
}

#ifdef SUBSCRIBES_ON_LOAD
// The loader's lock is held here, for longer than the collector's thread sleeps.
[[gnu::constructor]] static void subscribe_on_load() {
  usleep(250'000);
  require(tool_subscribe() == CUPTI_SUCCESS, "a library can subscribe in its constructor");
}
#endif

// As torch's does, with the counter of a 3 GHz processor.
int tool_set_clock() {
  return CUPTI(cuptiActivityRegisterTimestampCallback)([] { return 3 * monotonic_ns(); });
}

int tool_register() { return CUPTI(cuptiActivityRegisterCallbacks)(request, complete); }

int tool_enable() { return CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL); }

int tool_disable() { return CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL); }

int tool_unsubscribe() { return CUPTI(cuptiUnsubscribe)(subscriber); }

int tool_finalise() { return CUPTI(cuptiFinalize)(); }

int tool_count_kernels() {
  CUPTI(cuptiActivityFlushAll)(0);
  return kernels.exchange(0);
}
}
