// A fake libcuda.so.1, with two GPUs, through which a test program gives them work.

#include <cupti.h>
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "fake.h"

namespace {

std::atomic<pid_t> owner{0};
std::atomic<bool> is_ready{false};
std::atomic<uint32_t> last_correlation{0}, contexts{0};
std::atomic<const Tracer*> tracer{nullptr};
std::atomic<bool> is_capturing{false};
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult readiness() {
  return is_ready && owner == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned) {
  if (owner.exchange(getpid()) != 0) return readiness();
  const char* path = getenv("CUDA_INJECTION64_PATH");
  if (void* library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr) {
    require(reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))() == 1,
            "the injection reports success");
  }
  is_ready = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = static_cast<int>(setting("FAKE_DRIVER_VERSION", 13000));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 2;
  return readiness();
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return readiness();
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  snprintf(name, static_cast<size_t>(size), "Simulated GPU %c", 'A' + device);
  return readiness();
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  memset(uuid, 0xa0 + device, sizeof *uuid);
  return readiness();
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned*, int* is_active) {
  *is_active = contexts >> device & 1;
  return readiness();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice) { return readiness(); }

CUresult cuCtxSetCurrent(CUcontext) { return readiness(); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(capture_mode, *mode);
  return readiness();
}

CUresult cuMemAlloc(CUdeviceptr*, size_t) { return readiness(); }

CUresult cuCtxSynchronize() {
  require(false, "a profiler adds no synchronisation");
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream) { return cuCtxSynchronize(); }

bool fake_attach(const Tracer* chosen) {
  const Tracer* present = nullptr;
  return tracer.compare_exchange_strong(present, chosen) || present == chosen;
}

void fake_detach() { tracer = nullptr; }

// For as long as this is so, a real program runs more slowly.
int fake_is_attached() { return tracer != nullptr; }

void fake_set_capturing(bool is_on) { is_capturing = is_on; }

bool fake_is_capturing() { return is_capturing; }

int fake_capture_mode() { return capture_mode; }

void fake_require_no_capture_at_risk() {
  require(!is_capturing || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED,
          "no call can ruin the capture of a graph");
}

void fake_require_own_cuda() {
  require(owner != 0, "CUPTI is left alone until the process uses CUDA");
  require(owner == getpid(), "a forked child makes no CUPTI call");
}

uint32_t fake_call(const Call* call) {
  const uint32_t correlation = ++last_correlation;
  if (const Tracer* attached = tracer) {
    attached->call(*call, correlation);
  } else {
    usleep(static_cast<useconds_t>(call->blocks_ns / 1000));
  }
  return correlation;
}

void fake_work(const Work* work) {
  const uint32_t device_bit = 1u << work->device % 32;
  const bool is_new_context = !(contexts.fetch_or(device_bit) & device_bit);
  if (const Tracer* attached = tracer) {
    if (is_new_context) attached->context_created();
    attached->work(*work);
  }
}

CUresult cuCtxGetCurrent(CUcontext*) {
  const Call call{true, CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent, 0, 0, nullptr};
  fake_call(&call);
  return readiness();
}

CUresult cuMemsetD8(CUdeviceptr, unsigned char, size_t bytes) {
  const Call call{true, CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2, 0, 0, nullptr};
  const uint64_t correlation = fake_call(&call), now_ns = monotonic_ns();
  const Work work{CUPTI_ACTIVITY_KIND_MEMSET, correlation, 0, 7, now_ns, now_ns + 1, bytes};
  fake_work(&work);
  return readiness();
}
}
