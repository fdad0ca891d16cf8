// A fake libnvidia-ml.so.1. It numbers the fake driver's two GPUs the other way round.

#include <cstring>

#include "fake.h"

namespace {

constexpr int kSuccess = 0, kInvalid = 2, kNotFound = 6;
constexpr unsigned kSm = 2, kTensor = 5, kDram = 10;
constexpr uint64_t kReservedBytes = 500 << 20;

struct Device {
  const char* uuid;
  uint64_t used_bytes;
} devices[] = {{"GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1", 2 << 20},
               {"GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", 1 << 20}};

struct Metrics {
  unsigned version, count;
  const uint64_t *earlier, *later;
  struct {
    unsigned id, result;
    double value;
    const char* description[3];
  } metrics[3];
};

}  // namespace

extern "C" {

int nvmlInitWithFlags(unsigned) { return kSuccess; }

int nvmlDeviceGetHandleByUUID(const char* uuid, Device** found) {
  for (Device& device : devices) {
    if (strcmp(device.uuid, uuid) == 0) return *found = &device, kSuccess;
  }
  return kNotFound;
}

int nvmlDeviceGetMemoryInfo(const Device* device, uint64_t (*total_free_used)[3]) {
  return (*total_free_used)[2] = device->used_bytes + kReservedBytes, kSuccess;
}

int nvmlDeviceGetMemoryInfo_v2(const Device* device,
                               uint64_t (*version_total_reserved_free_used)[5]) {
  return (*version_total_reserved_free_used)[4] = device->used_bytes, kSuccess;
}

int nvmlDeviceGetUtilizationRates(const Device*, unsigned (*gpu_memory)[2]) {
  return (*gpu_memory)[0] = 90, (*gpu_memory)[1] = 30, kSuccess;
}

int nvmlGpmQueryDeviceSupport(const Device*, unsigned (*version_supported)[2]) {
  return (*version_supported)[1] = setting("FAKE_GPM") != 0, kSuccess;
}

int nvmlGpmSampleAlloc(uint64_t** sample) { return *sample = new uint64_t{}, kSuccess; }

int nvmlGpmSampleGet(const Device*, uint64_t* sample) {
  static uint64_t serial = 0;
  return *sample = ++serial, kSuccess;
}

int nvmlGpmMetricsGet(Metrics* asked) {
  if (*asked->earlier == 0 || *asked->earlier >= *asked->later) return kInvalid;
  for (auto& metric : asked->metrics) {
    metric.result = kSuccess;
    metric.value = metric.id == kSm ? 60 : metric.id == kTensor ? 20 : metric.id == kDram ? 40 : -1;
  }
  return kSuccess;
}
}
