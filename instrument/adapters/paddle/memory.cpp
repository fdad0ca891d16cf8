// Hooks the event through which Paddle's allocators report to its profiler, even when that is off.

#include "base/atomics.h"
#include "hooks/got.h"
#include "layout.h"
#include "memory/tensor_memory.h"
#include "module_parts.h"

namespace opprof::paddle {
namespace {

TensorLevels levels("paddle", "Paddle tensors", "Paddle tensors made while recording");
uintptr_t original;

// The start of a phi::Place. The Python side has checked it, and the numbers below.
struct Place {
  uint8_t device;
  uint8_t kind;
};

// The hook for the constructor of paddle::platform::RecordMemEvent.
void on_event(uintptr_t event, uintptr_t address, const Place* place, uint64_t bytes, int type) {
  constexpr int kAllocate = 0, kFree = 1;
  constexpr uint8_t kCpu = 1, kGpu = 2, kPinned = 3;
  call<void>(original, event, address, place, bytes, type);
  const bool is_on_host = place->kind == kCpu || place->kind == kPinned;
  if (!is_on_host && (place->kind != kGpu || place->device >= kMaxDevices)) return;
  const uint16_t device = is_on_host ? uint16_t{kNoDevice} : uint16_t{place->device};
  if (type == kAllocate) {
    tensor_allocated(&levels, device, address, bytes);
  } else if (type == kFree && load(follows_tensors) && address != 0 && bytes != 0) {
    tensor_freed(&levels, device, address);
    count_tensor_bytes(-static_cast<int64_t>(bytes));
  }
}

PyObject* py_hook(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "k", &original)) return nullptr;
  return original != 0 ? address_as_int(on_event) : PyErr_Format(PyExc_LookupError, "no target");
}

PyMethodDef functions[] = {
    {"hook", py_hook, METH_VARARGS, nullptr},
    {},
};

const NativePart part("paddle_memory", functions);

}  // namespace
}  // namespace opprof::paddle
