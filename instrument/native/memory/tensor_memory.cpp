// --memory: stand-ins for the functions through which allocators report to their framework's own
// profiler. They are called whether or not that is on.

#include <cstring>
#include <optional>

#include "core/memory_levels.h"
#include "core/overhead_timer.h"
#include "core/segment.h"
#include "hooks/got.h"
#include "memory/live_blocks.h"
#include "module_parts.h"

namespace opprof {
namespace {

constexpr size_t kMaxDevices = 128;  // both frameworks number them in a signed byte

struct Lanes {
  std::string_view whole_name;
  std::string_view partial_name;  // for when the framework had tensors before it was followed
  bool is_partial;
  uint64_t bytes[kMaxDevices + 1];  // the last is the CPU's
};

Lanes torch_lanes{"torch tensors", "torch tensors made while recording", false, {}};
Lanes paddle_lanes{"Paddle tensors", "Paddle tensors made while recording", false, {}};

// Blocks are followed through the warm-up and through a fork as well, when nothing is counted.
bool is_following = false;

enum Original { kTorchNew, kTorchDelete, kTorchReport, kPaddleEvent, kOriginalCount };
uintptr_t originals[kOriginalCount];

void add(uint64_t& counter, uint64_t amount) {
  __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED);
}

bool is_counting_now() { return load(recording.counting_epoch) != 0; }

void count(int64_t change) {
  if (!is_counting_now()) return;
  NameId op = kNoRange;
  if (ThreadState* thread = opprof_thread; thread != nullptr && thread->depth > 0) {
    if (!is_counting(thread->top().epoch)) return;
    op = thread->top().name;
  }
  TensorMemory& sums = segment->tensor_memory[op];
  add(change > 0 ? sums.allocations : sums.frees, 1);
  add(change > 0 ? sums.allocated_bytes : sums.freed_bytes,
      static_cast<uint64_t>(change > 0 ? change : -change));
}

// A native worker that runs no ops must not become a thread of the profile. Its changes show with
// the next one that another thread makes.
void show(std::string_view lane, uint16_t device, uint64_t bytes) {
  if (!is_counting_now()) return;
  ThreadState* thread = opprof_thread;
  if (thread == nullptr && PyGILState_GetThisThreadState() != nullptr) thread = adopt_thread();
  if (thread == nullptr) return;
  // A thread that only frees would otherwise never correct its clock.
  if (thread->depth == 0) now_with_upkeep(*thread);
  record_level(*thread, lane, device, bytes);
}

void move_level(Lanes& lanes, uint16_t device, uint64_t change) {
  uint64_t& level = lanes.bytes[device == kNoDevice ? kMaxDevices : device];
  const uint64_t bytes = __atomic_add_fetch(&level, change, __ATOMIC_RELAXED);
  // A block that was added while the levels were being reset could take one below 0.
  if (static_cast<int64_t>(bytes) < 0) return;
  show(lanes.is_partial ? lanes.partial_name : lanes.whole_name, device, bytes);
}

std::optional<HookTimer> start_timer() {
  if (opprof_thread == nullptr) return {};
  return std::optional<HookTimer>(std::in_place, *opprof_thread);
}

void allocated(Lanes& lanes, uint16_t device, uintptr_t address, uint64_t bytes) {
  if (!load(is_following) || address == 0 || bytes == 0) return;
  const auto timer = start_timer();
  count(static_cast<int64_t>(bytes));
  uint64_t replaced_bytes;
  if (add_live_block(address, bytes, replaced_bytes)) {
    move_level(lanes, device, bytes - replaced_bytes);
  } else if (is_recording()) {
    count_loss(Loss::kTooManyBlocks);
  }
}

// Returns the block's size, or 0 if it is not in the lane.
uint64_t freed(Lanes& lanes, uint16_t device, uintptr_t address) {
  const auto timer = start_timer();
  const uint64_t bytes = take_live_block(address);
  if (bytes != 0) move_level(lanes, device, -bytes);
  return bytes;
}

// c10::ProfiledCPUMemoryReporter::New and Delete.
void torch_new(uintptr_t reporter, uintptr_t address, uint64_t bytes) {
  call<void>(originals[kTorchNew], reporter, address, bytes);
  allocated(torch_lanes, kNoDevice, address, bytes);
}

void torch_delete(uintptr_t reporter, uintptr_t address) {
  if (load(is_following) && address != 0) {
    if (const uint64_t bytes = freed(torch_lanes, kNoDevice, address)) {
      count(-static_cast<int64_t>(bytes));
    } else if (torch_lanes.is_partial && is_counting_now()) {
      count_loss(Loss::kUnsizedFree);
    }
  }
  call<void>(originals[kTorchDelete], reporter, address);
}

// c10::reportMemoryUsageToProfiler, as the CUDA caching allocator calls it. That knows the sizes
// and the level itself. A c10::Device is its type and its index, a byte each, in one register.
void torch_report(uintptr_t address, int64_t change, uint64_t in_use, uint64_t reserved,
                  uintptr_t device) {
  constexpr uint8_t kCuda = 1;
  call<void>(originals[kTorchReport], address, change, in_use, reserved, device);
  const auto index = static_cast<uint8_t>(device >> 8);
  if (static_cast<uint8_t>(device) != kCuda || index >= kMaxDevices) return;
  if (!load(is_following) || change == 0) return;
  count(change);
  show(torch_lanes.whole_name, index, in_use);
}

// The start of a phi::Place. allocators.py has checked it, and the numbers below.
struct Place {
  uint8_t device;
  uint8_t kind;
};

// The constructor of paddle::platform::RecordMemEvent.
void paddle_event(uintptr_t event, uintptr_t address, const Place* place, uint64_t bytes,
                  int type) {
  constexpr int kAllocate = 0, kFree = 1;
  constexpr uint8_t kCpu = 1, kGpu = 2, kPinned = 3;
  call<void>(originals[kPaddleEvent], event, address, place, bytes, type);
  const bool is_on_host = place->kind == kCpu || place->kind == kPinned;
  if (!is_on_host && (place->kind != kGpu || place->device >= kMaxDevices)) return;
  const uint16_t device = is_on_host ? uint16_t{kNoDevice} : uint16_t{place->device};
  if (type == kAllocate) {
    allocated(paddle_lanes, device, address, bytes);
  } else if (type == kFree && load(is_following) && address != 0 && bytes != 0) {
    freed(paddle_lanes, device, address);
    count(-static_cast<int64_t>(bytes));
  }
}

PyObject* py_stand_in(PyObject*, PyObject* arguments) {
  const void* const stand_ins[kOriginalCount] = {
      reinterpret_cast<void*>(torch_new), reinterpret_cast<void*>(torch_delete),
      reinterpret_cast<void*>(torch_report), reinterpret_cast<void*>(paddle_event)};
  uint8_t role;
  uintptr_t original;
  if (!PyArg_ParseTuple(arguments, "bk", &role, &original)) return nullptr;
  if (role >= kOriginalCount || original == 0) return PyErr_Format(PyExc_LookupError, "no target");
  originals[role] = original;
  return PyLong_FromVoidPtr(const_cast<void*>(stand_ins[role]));
}

PyObject* py_follow(PyObject*, PyObject* arguments) {
  int torch_is_partial, paddle_is_partial;
  if (!PyArg_ParseTuple(arguments, "pp", &torch_is_partial, &paddle_is_partial)) return nullptr;
  memset(torch_lanes.bytes, 0, sizeof torch_lanes.bytes);
  memset(paddle_lanes.bytes, 0, sizeof paddle_lanes.bytes);
  forget_live_blocks();
  torch_lanes.is_partial = torch_is_partial != 0;
  paddle_lanes.is_partial = paddle_is_partial != 0;
  publish(is_following, true);
  Py_RETURN_NONE;
}

PyObject* py_stop_following(PyObject*, PyObject*) {
  publish(is_following, false);
  Py_RETURN_NONE;
}

PyObject* py_start_counting(PyObject*, PyObject*) {
  if (!owns_segment()) Py_RETURN_NONE;
  memset(segment->tensor_memory, 0, sizeof segment->tensor_memory);
  __atomic_fetch_or(&segment->header.options, static_cast<uint64_t>(Option::kMemory),
                    __ATOMIC_RELEASE);
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"stand_in", py_stand_in, METH_VARARGS, nullptr},
    {"follow", py_follow, METH_VARARGS, nullptr},
    {"stop_following", py_stop_following, METH_NOARGS, nullptr},
    {"start_counting", py_start_counting, METH_NOARGS, nullptr},
    {},
};

const NativePart part{"tensor_memory", functions};

}  // namespace
}  // namespace opprof
