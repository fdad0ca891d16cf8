#include "adapters/torch/autograd.h"

#include <algorithm>

#include "base/memory_access.h"
#include "call_sites/backward.h"
#include "hooks/got.h"
#include "module_parts.h"

namespace opprof::torch {
namespace {

// Addresses in libtorch_cpu.so, in the order in which adapters/torch/autograd.py passes them.
struct {
  uintptr_t next_sequence_number;
  uintptr_t current_thread_id;
  uintptr_t construct;  // these three are methods of RecordFunction
  uintptr_t set_async;
  uintptr_t destroy;
} library;

// Offsets in a RecordFunction, or 0 while they are unknown.
uintptr_t sequence_number_offset, forward_thread_offset;

constexpr uint64_t kNoSequenceNumber = UINT64_MAX;

// Each thread counts its nodes from 0.
NodeKey key_of_node(uint64_t thread_id, uint64_t sequence_number) {
  return hash_word(thread_id) + sequence_number;
}

// torch calls this for each node that it makes, and so never in inference.
uint64_t next_sequence_number() {
  const auto number = call<uint64_t>(library.next_sequence_number);
  if (ThreadState* thread = is_recording() ? opprof_thread : nullptr) {
    note_new_node(*thread, key_of_node(call<uint64_t>(library.current_thread_id), number));
  }
  return number;
}

// Finds the offsets in a RecordFunction that is never started. Running a real node would start the
// engine, after which a forked child cannot use it. The object ends in the sequence number (-1),
// the inputs and outputs, the forward thread, a handle, the flag of _setAsync, and a handle (-1).
bool find_offsets() {
  constexpr uint8_t kBackwardScope = 1;
  constexpr size_t kWords = 256;
  uint64_t fields[kWords] = {}, before[kWords];
  call<void>(library.construct, fields, kBackwardScope);
  std::copy_n(fields, kWords, before);
  call<void>(library.set_async, fields);
  const auto flag =
      static_cast<size_t>(std::mismatch(fields, fields + kWords, before).first - fields);
  call<void>(library.destroy, fields);
  if (flag < 2 || flag + 1 >= kWords || before[flag + 1] != UINT64_MAX) return false;
  if (before[flag - 1] != 0 || before[flag - 2] != 0) return false;
  size_t number = flag - 2;
  while (number > 0 && before[number] != kNoSequenceNumber) --number;
  sequence_number_offset = number * sizeof(uint64_t);
  forward_thread_offset = (flag - 2) * sizeof(uint64_t);
  return number > 0;
}

PyObject* py_hook(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "kkkkk", &library.next_sequence_number,
                        &library.current_thread_id, &library.construct, &library.set_async,
                        &library.destroy)) {
    return nullptr;
  }
  return find_offsets() ? address_as_int(next_sequence_number) : PyLong_FromLong(0);
}

PyMethodDef functions[] = {{"hook", py_hook, METH_VARARGS, nullptr}, {}};

const NativePart part("torch_autograd", functions);

}  // namespace

void join_to_forward(ThreadState& thread, uintptr_t function) {
  thread.backward.nodes[thread.depth - 1].is_joined = true;
  if (sequence_number_offset == 0) return;
  const auto number = read_at<uint64_t>(function + sequence_number_offset);
  if (number == kNoSequenceNumber) return;  // AccumulateGrad, which has no forward op
  join_node(thread, key_of_node(read_at<uint64_t>(function + forward_thread_offset), number));
}

}  // namespace opprof::torch
