#include "tasks/marks.h"

#include <algorithm>
#include <cstdlib>

#include "core/op_stack.h"
#include "core/recording.h"

namespace opprof {

// A range that is reference-counted by its ticket, its task, and the tasks created within it.
struct TaskRange {
  RangeLabel label;  // in its own task
  uint32_t references;
  uint32_t epoch;
  uint32_t name_epoch;  // the recording in which the name is valid, even if the call does not count
  NameId name;
  bool is_open;
};

struct HeldRange {
  TaskRange* range;
  RangeLabel label;
  bool is_inherited;
};

// An op is freed when it is neither in its task's list nor in `suspended_marks`.
struct SuspendedOp {
  TableKey key;  // the op's key and its thread
  SuspendedOp* next_in_bucket;
  SuspendedOp* inner;
  uint32_t name_epoch;
  bool is_in_task;
  bool is_in_table;
  OpFrame frame;
};

namespace {

// Only the innermost range labels an op. The others matter only if that ends before the child does.
constexpr uint32_t kMaxInheritedRanges = 8;

KeyTable<SuspendedOp> suspended_marks;

TableKey key_of(const ThreadState& owner, OpKey key) {
  return {key, reinterpret_cast<uintptr_t>(&owner)};
}

void release(TaskRange* range) {
  if (__atomic_sub_fetch(&range->references, 1, __ATOMIC_ACQ_REL) == 0) free(range);
}

bool still_labels(const HeldRange& held) {
  return load(held.range->is_open) && held.range->name_epoch == load(recording.epoch);
}

HeldRange* hold(Task& task, TaskRange* range, bool is_inherited) {
  if (task.range_count == task.range_capacity) {
    const uint32_t capacity = std::max(2 * task.range_capacity, 2u);
    void* larger = realloc(task.ranges, capacity * sizeof(HeldRange));
    if (larger == nullptr) return nullptr;
    task.ranges = static_cast<HeldRange*>(larger);
    task.range_capacity = capacity;
  }
  __atomic_add_fetch(&range->references, 1, __ATOMIC_RELAXED);
  return &(task.ranges[task.range_count++] = {range, {}, is_inherited});
}

void drop_ended_ranges(ThreadState& thread, Task& task, uint64_t now_ns) {
  uint32_t kept = 0;
  for (uint32_t index = 0; index < task.range_count; ++index) {
    const HeldRange held = task.ranges[index];
    if (still_labels(held)) {
      task.ranges[kept++] = held;
    } else {
      remove_label(&thread, held.label, now_ns);
      release(held.range);
    }
  }
  task.range_count = kept;
}

void show(ThreadState& thread, HeldRange& held, uint64_t now_ns) {
  held.label = add_label(thread, held.range->name, held.range->epoch, now_ns);
  if (held.is_inherited) return;
  publish(held.range->label.entry, held.label.entry);
  publish(held.range->label.serial, held.label.serial);
}

void suspend_ops(ThreadState& thread, Task& task, uint32_t first_frame, uint64_t now_ns) {
  while (thread.depth > first_frame) {
    auto* op = static_cast<SuspendedOp*>(malloc(sizeof(SuspendedOp)));
    if (op == nullptr) return;
    const OpFrame frame = suspend_op(thread, now_ns);
    const bool is_mark = frame.role == OpRole::kMark && frame.key != kAbandoned;
    *op = {key_of(thread, frame.key), nullptr, task.ops, recording.epoch, true, is_mark, frame};
    task.ops = op;
    if (is_mark) suspended_marks.add(op);
  }
}

SuspendedOp* take_outermost_op(Task& task) {
  SuspendedOp* op = std::exchange(task.ops, task.ops->inner);
  op->is_in_task = false;
  return op;
}

// An op that cannot go back on the stack is still counted when it ends, if it is a mark.
void resume_ops(ThreadState& thread, Task& task, uint64_t now_ns) {
  while (task.ops != nullptr) {
    SuspendedOp* op = take_outermost_op(task);
    // The keys differ on another thread than the one that began the op.
    const bool is_valid = op->key == key_of(thread, op->frame.key) && op->frame.key != kAbandoned &&
                          op->name_epoch == load(recording.epoch);
    if (is_valid && resume_op(thread, op->frame, now_ns) && std::exchange(op->is_in_table, false)) {
      suspended_marks.remove(op);
    }
    if (!op->is_in_table) free(op);
  }
}

}  // namespace

Task* new_task() { return static_cast<Task*>(calloc(1, sizeof(Task))); }

Task* new_child_task(const Task& parent) {
  const HeldRange* const end = parent.ranges + parent.range_count;
  const HeldRange* first = end;
  uint32_t count = 0;
  while (first != parent.ranges && count < kMaxInheritedRanges) count += still_labels(*--first);
  Task* child = count > 0 ? new_task() : nullptr;
  for (; child != nullptr && first != end; ++first) {
    if (still_labels(*first)) hold(*child, first->range, true);
  }
  return child;
}

void delete_task(Task* task) {
  if (task == nullptr) return;
  while (task->ops != nullptr) {
    if (SuspendedOp* op = take_outermost_op(*task); !op->is_in_table) free(op);
  }
  for (uint32_t index = 0; index < task->range_count; ++index) release(task->ranges[index].range);
  free(task->ranges);
  free(task);
}

void suspend_task(ThreadState& thread, Task& task, uint32_t first_frame, uint64_t now_ns) {
  suspend_ops(thread, task, first_frame, now_ns);
  for (uint32_t index = task.range_count; index-- > 0;) {
    remove_label(&thread, std::exchange(task.ranges[index].label, {}), now_ns);
  }
  drop_ended_ranges(thread, task, now_ns);
}

void resume_task(ThreadState& thread, Task& task, uint64_t now_ns) {
  drop_ended_ranges(thread, task, now_ns);
  for (uint32_t index = 0; index < task.range_count; ++index) {
    show(thread, task.ranges[index], now_ns);
  }
  resume_ops(thread, task, now_ns);
}

TaskRange* begin_task_range(ThreadState& thread, Task& task, const RangeTicket& ticket,
                            uint64_t now_ns) {
  drop_ended_ranges(thread, task, now_ns);
  auto* range = static_cast<TaskRange*>(malloc(sizeof(TaskRange)));
  if (range == nullptr) return nullptr;
  *range = {{}, 1, ticket.epoch, load(recording.epoch), ticket.name, true};
  if (HeldRange* held = hold(task, range, false)) show(thread, *held, now_ns);
  return range;
}

RangeLabel end_task_range(TaskRange* range) {
  const RangeLabel label{load(range->label.entry), load(range->label.serial)};
  publish(range->is_open, false);
  release(range);
  return label;
}

bool is_any_mark_suspended() { return !suspended_marks.is_empty(); }

bool end_if_suspended(const ThreadState& owner, OpKey key) {
  SuspendedOp* op = suspended_marks.take(key_of(owner, key));
  if (op == nullptr) return false;
  end_suspended_op(op->frame);
  op->frame.key = kAbandoned;
  op->is_in_table = false;
  if (!op->is_in_task) free(op);
  return true;
}

OpFrame* suspended_frame(const ThreadState& owner, OpKey key) {
  SuspendedOp* op = suspended_marks.find(key_of(owner, key));
  return op != nullptr ? &op->frame : nullptr;
}

}  // namespace opprof
