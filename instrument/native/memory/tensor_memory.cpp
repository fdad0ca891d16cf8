#include "memory/tensor_memory.h"

#include <cstring>
#include <optional>

#include "core/memory_levels.h"
#include "core/op_counters.h"
#include "core/overhead_timer.h"
#include "core/segment.h"
#include "memory/live_blocks.h"
#include "module_parts.h"

namespace opprof {
namespace {

TensorLevels* all_levels = nullptr;

void move_level(TensorLevels& levels, uint16_t device, uint64_t change) {
  uint64_t& level = levels.bytes[device == kNoDevice ? kMaxDevices : device];
  const uint64_t bytes = __atomic_add_fetch(&level, change, __ATOMIC_RELAXED);
  // A block that was added while the levels were being reset could take one below 0.
  if (static_cast<int64_t>(bytes) < 0) return;
  record_tensor_level(levels.is_partial ? levels.partial_name : levels.whole_name, device, bytes);
}

std::optional<OverheadTimer> start_timer() {
  if (opprof_thread == nullptr) return {};
  return std::optional<OverheadTimer>(std::in_place, *opprof_thread);
}

PyObject* py_follow(PyObject*, PyObject*) {
  for (TensorLevels* levels = all_levels; levels != nullptr; levels = levels->next) {
    memset(levels->bytes, 0, sizeof levels->bytes);
    levels->is_partial = PyDict_GetItemString(PyImport_GetModuleDict(), levels->module) != nullptr;
  }
  forget_live_blocks();
  publish(follows_tensors, true);
  Py_RETURN_NONE;
}

PyObject* py_stop_following(PyObject*, PyObject*) {
  publish(follows_tensors, false);
  Py_RETURN_NONE;
}

PyObject* py_start_counting(PyObject*, PyObject*) {
  if (!owns_segment()) Py_RETURN_NONE;
  start_op_counter(OpCounter::kAllocations);
  start_op_counter(OpCounter::kAllocatedBytes);
  start_op_counter(OpCounter::kFrees);
  start_op_counter(OpCounter::kFreedBytes);
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"follow", py_follow, METH_NOARGS, nullptr},
    {"stop_following", py_stop_following, METH_NOARGS, nullptr},
    {"start_counting", py_start_counting, METH_NOARGS, nullptr},
    {},
};

const NativePart part{"tensor_memory", functions};

}  // namespace

TensorLevels::TensorLevels(const char* module_name, std::string_view whole,
                           std::string_view partial)
    : module(module_name), whole_name(whole), partial_name(partial), next(all_levels) {
  all_levels = this;
}

void count_tensor_bytes(int64_t change) {
  add_to_op_counter(change > 0 ? OpCounter::kAllocations : OpCounter::kFrees, 1);
  add_to_op_counter(change > 0 ? OpCounter::kAllocatedBytes : OpCounter::kFreedBytes,
                    static_cast<uint64_t>(change > 0 ? change : -change));
}

// A native worker that runs no ops must not become a thread of the profile. Its changes show with
// the next one that another thread makes.
void record_tensor_level(std::string_view name, uint16_t device, uint64_t bytes) {
  if (!is_counting_now()) return;
  ThreadState* thread = opprof_thread;
  if (thread == nullptr && PyGILState_GetThisThreadState() != nullptr) thread = adopt_thread();
  if (thread == nullptr) return;
  // A thread that only frees would otherwise never correct its clock.
  if (thread->depth == 0) checked_now(*thread);
  record_level(*thread, name, device, bytes);
}

void tensor_allocated(TensorLevels& levels, uint16_t device, uintptr_t address, uint64_t bytes) {
  if (!load(follows_tensors) || address == 0 || bytes == 0) return;
  const auto timer = start_timer();
  count_tensor_bytes(static_cast<int64_t>(bytes));
  uint64_t replaced_bytes;
  if (add_live_block(address, bytes, replaced_bytes)) {
    move_level(levels, device, bytes - replaced_bytes);
  } else if (is_recording()) {
    count_loss(Loss::kTooManyBlocks);
  }
}

uint64_t tensor_freed(TensorLevels& levels, uint16_t device, uintptr_t address) {
  const auto timer = start_timer();
  const uint64_t bytes = take_live_block(address);
  if (bytes != 0) move_level(levels, device, -bytes);
  return bytes;
}

}  // namespace opprof
