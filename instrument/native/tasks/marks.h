// The marks that a task or a greenlet has open. While it runs, its ops are on the thread's stack
// and its ranges among the thread's labels, so that an op never has to ask which task is running.
// They are taken off when the task is suspended, and put back when it resumes. All of this needs
// the GIL, except for beginning and ending a range.
#pragma once

#include "base/key_table.h"
#include "core/ranges.h"

namespace opprof {

struct SuspendedOp;
struct HeldRange;

struct Task {
  TableKey key;
  Task* next_in_bucket;
  SuspendedOp* ops;   // the outermost first
  HeldRange* ranges;  // the outermost first, so inherited ones come before its own
  uint32_t range_count;
  uint32_t range_capacity;
  uint8_t outer_phase;  // its phase mark on an op that is open around the whole event loop

  bool is_empty() const { return ops == nullptr && range_count == 0 && outer_phase == 0; }
};

// Return null if memory runs out. A child is also null if the parent has no open range.
Task* new_task();
Task* new_child_task(const Task& parent);

// Frees a task, which may be null. The marks that the task has left open can still end.
void delete_task(Task* task);

// Moves the thread's ops from number `first_frame` on into the task, and removes its labels.
void suspend_task(ThreadState& thread, Task& task, uint32_t first_frame, uint64_t now_ns);
void resume_task(ThreadState& thread, Task& task, uint64_t now_ns);

// Begins a range in the running task. Returns null if memory runs out.
TaskRange* begin_task_range(ThreadState& thread, Task& task, const RangeTicket& ticket,
                            uint64_t now_ns);

// Returns the label that the range had last, for the caller to remove.
RangeLabel end_task_range(TaskRange* range);

// An op mark can end while its task is suspended or gone, as when a generator is collected.
bool is_any_mark_suspended();
[[gnu::noinline]] bool end_if_suspended(const ThreadState& owner, OpKey key);  // true if it was
OpFrame* suspended_frame(const ThreadState& owner, OpKey key);

}  // namespace opprof
