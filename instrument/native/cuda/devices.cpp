#include "cuda/devices.h"

#include "cuda/cupti/library.h"
#include "cuda/cupti/pm_sampling.h"
#include "cuda/notes.h"

namespace opprof {
namespace {

uint64_t noted_devices = 0;

// NVML numbers the devices differently, so the sampler finds them by UUID.
void note_device(int ordinal) {
  CUdevice device = 0;
  CUuuid uuid{};
  char name[128] = "", digits[2 * sizeof uuid.bytes + 1];
  OPPROF_CALL(cuDeviceGet, &device, ordinal);
  OPPROF_CALL(cuDeviceGetName, name, static_cast<int>(sizeof name - 1), device);
  OPPROF_CALL(cuDeviceGetUuid_v2, &uuid, device);
  for (size_t index = 0; index < sizeof uuid.bytes; ++index) {
    snprintf(digits + 2 * index, 3, "%02x", static_cast<uint8_t>(uuid.bytes[index]));
  }
  note("device", "%d %s %s", ordinal, digits, name);
}

}  // namespace

uint64_t devices_with_a_context() {
  int count = 0;
  if (OPPROF_CALL(cuDeviceGetCount, &count) != CUDA_SUCCESS) return 0;
  uint64_t devices = 0;
  for (int ordinal = 0; ordinal < count && ordinal < int{kMaxGpus}; ++ordinal) {
    CUdevice device = 0;
    unsigned flags = 0;
    int is_active = 0;
    OPPROF_CALL(cuDeviceGet, &device, ordinal);
    OPPROF_CALL(cuDevicePrimaryCtxGetState, device, &flags, &is_active);
    if (is_active) devices |= uint64_t{1} << ordinal;
  }
  return devices;
}

void note_devices(uint64_t devices) {
  for (uint64_t left = devices & ~noted_devices; left != 0; left &= left - 1) {
    note_device(__builtin_ctzll(left));
  }
  noted_devices |= devices;
}

void forget_devices() { noted_devices = 0; }

}  // namespace opprof
