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

// A leak check ends at the first of these limits, or when its small table of blocks is full.
constexpr uint64_t kCheckAllocations = 300'000;
constexpr uint64_t kCheckNs = 120'000'000'000;

struct {
  bool is_requested;
  bool is_on;
  uint64_t allocations;
  uint64_t deadline_ns;
} check;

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

uint64_t now_on_any_thread() {
  return opprof_thread != nullptr ? opprof_thread->clock.now() : monotonic_ns();
}

void stop_following() {
  publish(follows_tensors, false);
  freeze_tensor_groups();
}

void release(TensorLevels* levels, uint16_t device, LiveBlock block) {
  take_from_tensor_group(block.group, device, block.bytes);
  if (levels != nullptr) move_level(*levels, device, -block.bytes);
}

PyObject* py_follow(PyObject*, PyObject* arguments) {
  int is_check, counts_ops;
  if (!PyArg_ParseTuple(arguments, "pp", &is_check, &counts_ops)) return nullptr;
  stop_following();
  bool is_partial = false;
  for (TensorLevels* levels = all_levels; levels != nullptr; levels = levels->next) {
    memset(levels->bytes, 0, sizeof levels->bytes);
    levels->is_partial = PyDict_GetItemString(PyImport_GetModuleDict(), levels->module) != nullptr;
    is_partial |= levels->is_partial;
  }
  forget_live_blocks(is_check != 0);
  start_tensor_groups(is_check != 0, is_partial);
  publish(check.allocations, 0);
  publish(check.deadline_ns, monotonic_ns() + kCheckNs);
  publish(check.is_on, is_check != 0);
  publish(counts_tensor_bytes, counts_ops != 0);
  publish(follows_tensors, true);
  Py_RETURN_NONE;
}

PyObject* py_follow_in_child(PyObject*, PyObject*) {
  inherit_tensor_groups();
  Py_RETURN_NONE;
}

PyObject* py_stop_following(PyObject*, PyObject*) {
  publish(check.is_on, false);
  stop_following();
  Py_RETURN_NONE;
}

PyObject* py_is_following(PyObject*, PyObject*) { return PyBool_FromLong(load(follows_tensors)); }

PyObject* py_freeze(PyObject*, PyObject*) {
  freeze_tensor_groups();
  Py_RETURN_NONE;
}

PyObject* py_take_check_request(PyObject*, PyObject*) {
  return PyBool_FromLong(__atomic_exchange_n(&check.is_requested, false, __ATOMIC_RELAXED));
}

PyObject* py_start_counting(PyObject*, PyObject*) {
  if (!owns_segment() || !counts_tensor_bytes) Py_RETURN_NONE;
  start_op_counter(OpCounter::kAllocations);
  start_op_counter(OpCounter::kAllocatedBytes);
  start_op_counter(OpCounter::kFrees);
  start_op_counter(OpCounter::kFreedBytes);
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"follow", py_follow, METH_VARARGS, nullptr},
    {"follow_in_child", py_follow_in_child, METH_NOARGS, nullptr},
    {"stop_following", py_stop_following, METH_NOARGS, nullptr},
    {"is_following", py_is_following, METH_NOARGS, nullptr},
    {"freeze", py_freeze, METH_NOARGS, nullptr},
    {"take_check_request", py_take_check_request, METH_NOARGS, nullptr},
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
  if (!load(counts_tensor_bytes)) return;
  add_to_op_counter(change > 0 ? OpCounter::kAllocations : OpCounter::kFrees, 1);
  add_to_op_counter(change > 0 ? OpCounter::kAllocatedBytes : OpCounter::kFreedBytes,
                    static_cast<uint64_t>(change > 0 ? change : -change));
}

// A native worker that runs no ops must not become a thread of the profile. Its changes show with
// the next one that another thread makes.
void record_tensor_level(std::string_view name, uint16_t device, uint64_t bytes) {
  if (!is_counting_now() || load(check.is_on)) return;
  ThreadState* thread = opprof_thread;
  if (thread == nullptr && PyGILState_GetThisThreadState() != nullptr) thread = adopt_thread();
  if (thread == nullptr) return;
  // A thread that only frees would otherwise never correct its clock.
  if (thread->depth == 0) checked_now(*thread);
  record_level(*thread, name, device, bytes);
}

void tensor_allocated(TensorLevels* levels, uint16_t device, uintptr_t address, uint64_t bytes) {
  if (!load(follows_tensors) || address == 0 || bytes == 0) return;
  const auto timer = start_timer();
  count_tensor_bytes(static_cast<int64_t>(bytes));
  const GroupTag group = current_tensor_group(device);
  LiveBlock replaced;
  const bool has_room = add_live_block(address, {bytes, group}, replaced);
  if (has_room) {
    if (replaced.bytes != 0) release(levels, device, replaced);
    add_to_tensor_group(group, bytes, now_on_any_thread());
    if (levels != nullptr) move_level(*levels, device, bytes);
  }
  if (load(check.is_on)) {
    const uint64_t allocations = __atomic_add_fetch(&check.allocations, 1, __ATOMIC_RELAXED);
    if (!has_room || allocations >= kCheckAllocations) stop_following();
  } else if (!has_room && is_recording()) {
    count_loss(Loss::kTooManyBlocks);
  }
}

uint64_t tensor_freed(TensorLevels* levels, uint16_t device, uintptr_t address) {
  const auto timer = start_timer();
  const LiveBlock block = take_live_block(address);
  if (block.bytes != 0) release(levels, device, block);
  return block.bytes;
}

bool leak_check_needs_agent(uint64_t now_ns) {
  if (!is_recording()) return false;
  if (load(check.is_on) && (!load(follows_tensors) || now_ns > load(check.deadline_ns))) {
    stop_following();
    return __atomic_exchange_n(&check.is_on, false, __ATOMIC_RELAXED);
  }
  if (load(segment->control.wants_leak_check) == 0) return false;
  publish(segment->control.wants_leak_check, 0);
  if (load(follows_tensors)) return false;
  publish(check.is_requested, true);
  return true;
}

}  // namespace opprof
