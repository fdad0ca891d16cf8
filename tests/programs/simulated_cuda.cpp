// A simulated device for CuPy: the driver's API, cuBLAS's, and the Cython functions that wrap the
// runtime. Memory is the host's, and kernels do nothing but get counted. See simulated_cupy.py.

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

extern "C" {
extern char _Py_NoneStruct;
void Py_IncRef(void*);
void* Py_BuildValue(const char*, ...);
}

namespace {

constexpr int kIllegalAddress = 700;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;

using Launches = std::map<std::string, long>;

std::mutex lock;
Launches launches;
thread_local int current_device = 0;

void* none() {
  Py_IncRef(&_Py_NoneStruct);
  return &_Py_NoneStruct;
}

int count_launch(const std::string& name) {
  const std::lock_guard<std::mutex> guard{lock};
  ++launches[name];
  return name == "faulty" ? kIllegalAddress : 0;
}

}  // namespace

extern "C" {

// Lines of a kernel's name and its launches since the last call.
const char* take_launches() {
  static std::string lines;
  const std::lock_guard<std::mutex> guard{lock};
  lines.clear();
  for (const auto& [name, count] : launches) lines += name + " " + std::to_string(count) + "\n";
  launches.clear();
  return lines.c_str();
}

int succeed() { return 0; }

int cuGetErrorName(int, const char** name) {
  *name = "CUDA_ERROR_ILLEGAL_ADDRESS";
  return 0;
}

int cuGetErrorString(int, const char** text) {
  *text = "simulated";
  return 0;
}

int cuModuleLoadData(void** module, const void*) {
  *module = &launches;
  return 0;
}

int cuModuleUnload(void*) { return 0; }

int cuModuleGetFunction(const char** function, void*, const char* name) {
  *function = strdup(name);
  return 0;
}

// The last argument is the furthest on the stack, and so shows whether a hook passed all on.
int cuLaunchKernel(const char* function, int, int, int, int, int, int, int, void*, void**,
                   void** extra) {
  if (extra != nullptr) abort();
  return count_launch(function);
}

int cuLaunchCooperativeKernel(const char* function) { return count_launch(function); }

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) {
  *blocks = 16;
  return 0;
}

int cublasCreate_v2(void** handle) {
  *handle = &launches;
  return 0;
}

int cublasGemmEx(void*, int, int, int, int, int, void*, void*, int, int, void*, int, int, void*,
                 void*, int, int, int, int algorithm) {
  return count_launch("cublasGemmEx:" + std::to_string(algorithm));
}

int cublasGemmStridedBatchedEx(void*, int, int, int, int, int, void*, void*, int, int, long, void*,
                               int, int, long, void*, void*, int, int, long, int batches) {
  return count_launch("cublasGemmStridedBatchedEx:" + std::to_string(batches));
}

void* nvrtc_getVersion() { return Py_BuildValue("ii", 12, 0); }

int runtime_getDevice() { return current_device; }
int runtime_getDeviceCount() { return 2; }
int runtime_driverGetVersion() { return 13000; }
int runtime_runtimeGetVersion() { return 13000; }
int runtime_streamIsCapturing() { return 0; }
void* runtime__ensure_context() { return none(); }
void* runtime_deviceSynchronize() { return none(); }
void* runtime_streamSynchronize() { return none(); }

int runtime_deviceGetAttribute(int attribute) {
  if (attribute == kComputeCapabilityMinor) return 0;
  return attribute == kComputeCapabilityMajor ? 9 : 1024;
}

void* runtime_setDevice(int device) {
  current_device = device;
  return none();
}

void* runtime_malloc(size_t size) { return calloc(size, 1); }
void* runtime_hostAlloc(size_t size) { return calloc(size, 1); }

void* runtime_free(void* memory) {
  free(memory);
  return none();
}

void* runtime_freeHost(void* memory) { return runtime_free(memory); }

void* runtime_memcpy(void* to, const void* from, size_t size) {
  memmove(to, from, size);
  return none();
}

void* runtime_memcpyAsync(void* to, const void* from, size_t size) {
  return runtime_memcpy(to, from, size);
}

void* runtime_memsetAsync(void* memory, int value, size_t size) {
  memset(memory, value, size);
  return none();
}
}
