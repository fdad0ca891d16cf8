// Hooks the functions through which torch's allocators report to its profiler, even when that is
// off.

#include "core/recording.h"
#include "core/segment.h"
#include "hooks/got.h"
#include "memory/tensor_memory.h"
#include "module_parts.h"

namespace opprof::torch {
namespace {

TensorLevels levels("torch", "torch tensors", "torch tensors made while recording");

enum Hooked { kNew, kDelete, kReport, kHookedCount };
uintptr_t originals[kHookedCount];

// The hooks for c10::ProfiledCPUMemoryReporter::New and Delete.
void on_new(uintptr_t reporter, uintptr_t address, uint64_t bytes) {
  call<void>(originals[kNew], reporter, address, bytes);
  tensor_allocated(&levels, kNoDevice, address, bytes);
}

void on_delete(uintptr_t reporter, uintptr_t address) {
  if (load(follows_tensors) && address != 0) {
    if (const uint64_t bytes = tensor_freed(&levels, kNoDevice, address)) {
      count_tensor_bytes(-static_cast<int64_t>(bytes));
    } else if (levels.is_partial && load(counts_tensor_bytes) && is_counting_now()) {
      count_loss(Loss::kUnsizedFree);
    }
  }
  call<void>(originals[kDelete], reporter, address);
}

// The hook for c10::reportMemoryUsageToProfiler, which the CUDA caching allocator calls with the
// size and the level. A c10::Device is its type and its index, a byte each, in one register.
void on_report(uintptr_t address, int64_t change, uint64_t in_use, uint64_t reserved,
               uintptr_t device) {
  constexpr uint8_t kCuda = 1;
  call<void>(originals[kReport], address, change, in_use, reserved, device);
  const auto index = static_cast<uint8_t>(device >> 8);
  if (static_cast<uint8_t>(device) != kCuda || index >= kMaxDevices) return;
  if (!load(follows_tensors) || change == 0) return;
  if (change > 0) {
    tensor_allocated(nullptr, index, address, static_cast<uint64_t>(change));
  } else {
    tensor_freed(nullptr, index, address);
    count_tensor_bytes(change);
  }
  record_tensor_level(levels.whole_name, index, in_use);
}

PyObject* py_hook(PyObject*, PyObject* arguments) {
  uint8_t which;
  uintptr_t original;
  if (!PyArg_ParseTuple(arguments, "bk", &which, &original)) return nullptr;
  if (which >= kHookedCount || original == 0) return PyErr_Format(PyExc_LookupError, "no target");
  originals[which] = original;
  if (which == kNew) return address_as_int(on_new);
  return which == kDelete ? address_as_int(on_delete) : address_as_int(on_report);
}

PyMethodDef functions[] = {
    {"hook", py_hook, METH_VARARGS, nullptr},
    {},
};

const NativePart part("torch_memory", functions);

}  // namespace
}  // namespace opprof::torch
